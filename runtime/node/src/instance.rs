//! One fragment on one node: what it reads and writes, and how it ends.

use std::pin::pin;
use std::sync::Arc;

use arrow_array::RecordBatch;
use futures_util::future::{BoxFuture, Either, select};
use rustc_hash::FxHashMap;
use shardlift_builtins::column::{Dictionary, TableData};
use shardlift_builtins::key_set::KeySet;
use shardlift_builtins::memory::Memory;
use shardlift_builtins::scan::Sift;
use shardlift_plan::{
    ColumnId, Destination, Error, Fragment, FragmentId, JoinFilterId, Operator, Result, Scan,
    Schedule, Source, TableId,
};
use shardlift_storage::{Feed, FeedReader, Share, Write};

use crate::deal::FileScans;
use crate::exchange::{Outbox, Receiver, Routing, Sender};
use crate::execute::{BatchReader, BatchSource, BatchWriter, FragmentIo, Watch};
use crate::message::{COORDINATOR, Purpose, Report};
use crate::query::Query;
use crate::relay::Round;
use crate::spill::Space;
use crate::spool::{Spool, Spools};
use crate::verify::refusal;
use crate::write::Writer;

pub(crate) struct Instance {
    query: Arc<Query>,
    id: FragmentId,
    share: Share,
    file_scans: FileScans,
    spools: Arc<Spools>,
    output: Option<Output>,
    watch: Watch,
}

enum Output {
    Exchange(Arc<Outbox>, Routing),
    Shared(Arc<Spool>),
    Table(Arc<Write>),
}

impl Instance {
    pub async fn run(
        query: Arc<Query>,
        share: Share,
        spools: Arc<Spools>,
        fragment: Fragment,
    ) -> Result<Report> {
        let (executor, id) = (query.node.executor(), fragment.id);
        let output = Output::of(&query, &spools, share, &fragment)?;
        let instance = Arc::new(Self {
            query: query.clone(),
            id,
            share,
            file_scans: FileScans::of(&fragment),
            spools,
            output,
            watch: Watch::new(query.deployment.settings.traces && share.node == 0),
        });
        let mut report = Report::default();
        let running =
            executor.run(&fragment, &query.deployment.settings, &query.allowance, instance.clone());
        match (&instance.output, &query.deployment.purpose) {
            (_, Purpose::List(listing)) => {
                report.listings.push((id, executor.list(&fragment.plan, *listing, &*instance)?));
            }
            (Some(Output::Exchange(outbox, _)), _) => {
                if let Some(usage) =
                    instance.while_wanted(outbox.wanted(), running, outbox.unwanted()).await
                {
                    report.usage = usage?;
                    query.send_round(Round::End(id), outbox.streams(), outbox.ends());
                }
                report.bytes_sent = outbox.bytes_sent();
            }
            (Some(Output::Shared(spool)), _) => {
                if let Some(usage) =
                    instance.while_wanted(spool.wanted(), running, spool.unwanted()).await
                {
                    report.usage = usage?;
                    spool.end();
                }
                report.usage.peak_memory += spool.peak_memory();
            }
            (Some(Output::Table(write)), _) => {
                report.usage = running.await?;
                report.written = Some(query.node.disk().prepare(write.clone()).await?);
            }
            (None, _) => return Err(Error::internal("a fragment's rows have nowhere to go")),
        }
        instance.leave();
        report.figures.actuals = instance.watch.read(query.seat);
        if query.deployment.settings.traces {
            instance.watch.trace(id, query.seat, &mut report.figures);
        }
        report
            .figures
            .sent_by
            .extend(report.figures.actuals.first().map(|_| (id, report.bytes_sent)));
        Ok(report)
    }

    /// Runs the fragment when the schedule says so. One that is far from writing a row must stop
    /// too when none is wanted, and then gives `None`.
    async fn while_wanted<T>(
        &self,
        wanted: impl Future<Output = ()>,
        running: impl Future<Output = T>,
        unwanted: impl Future<Output = ()>,
    ) -> Option<T> {
        let scheduled = async {
            if self.query.deployment.settings.schedule == Schedule::Phased {
                wanted.await;
            }
            running.await
        };
        match select(pin!(scheduled), pin!(unwanted)).await {
            Either::Left((outcome, _)) => Some(outcome),
            Either::Right(_) => None,
        }
    }

    /// Releases all who might still be working or waiting for this instance.
    fn leave(&self) {
        self.query.close_inboxes(self.id);
        self.spools.values().for_each(|spool| spool.leave(self.id));
        let own = self.query.filters.iter().filter(|filter| filter.builder() == self.id);
        own.for_each(|filter| filter.send(&self.query, None));
    }
}

impl Output {
    fn of(
        query: &Query,
        spools: &Spools,
        share: Share,
        Fragment { id, plan, destination, .. }: &Fragment,
    ) -> Result<Option<Self>> {
        if let Destination::Table(_) = destination {
            return Ok(query.write().cloned().map(Self::Table));
        }
        if let Destination::Shared(id) = destination {
            return Ok(spools.get(id).cloned().map(Self::Shared));
        }
        let Some(outbox) = query.outbox(*id) else { return Ok(None) };
        let turn = query.id.number as usize + query.seat;
        let routing = Routing::new(
            destination,
            &plan.columns(),
            &query.shards,
            turn,
            share.nodes == outbox.streams(),
        )?;
        Ok(Some(Self::Exchange(outbox.clone(), routing)))
    }
}

impl FragmentIo for Instance {
    fn table(&self, table: TableId) -> Result<TableData> {
        self.query.tables()?.open(table)
    }

    fn batches(&self, source: &Operator, sift: &Sift) -> Result<Arc<dyn BatchSource>> {
        match source {
            Operator::Scan(scan @ Scan { source: Source::Shared { id, .. }, .. }) => {
                self.spools[id].open(self.id, scan)
            }
            Operator::Scan(scan @ Scan { source: Source::Arrow(number), .. }) => {
                let table = self.query.tables()?.arrow.get(*number as usize);
                table
                    .ok_or_else(|| {
                        refusal("a malformed plan", "registered data is on another node")
                    })?
                    .open(scan, sift)
            }
            Operator::Scan(scan) => {
                let memory: Memory = self.query.allowance.memory.clone();
                let mut feed = Feed::open(scan, sift, self.share, &memory)?;
                if let Source::Files(layout) = &scan.source
                    && self.share.nodes > 1
                {
                    feed = feed.dealt_by(self.file_scans.dealer(layout, &self.query)?);
                }
                Ok(Arc::new(Fed {
                    feed: feed.into(),
                    scan: scan.clone(),
                    query: self.query.clone(),
                }))
            }
            Operator::Receive { from, columns, order } => {
                let inbox = self.query.inbox(*from);
                let inbox = inbox.ok_or_else(|| Error::internal("nobody sends to a receiver"))?;
                Receiver::start(inbox.clone(), columns, order, sift.is_read_in_place)
            }
            _ => Err(Error::internal("batches are read from an operator that has none")),
        }
    }

    fn writer(&self) -> Box<dyn BatchWriter> {
        match &self.output {
            Some(Output::Exchange(outbox, routing)) => {
                Box::new(Sender::new(outbox.clone(), routing.clone()))
            }
            Some(Output::Table(write)) => {
                let (node, memory) = (&self.query.node, self.query.allowance.memory.clone());
                let drivers = node.executor().pool().threads();
                Box::new(Writer::new(write.clone(), node.disk().clone(), memory, drivers))
            }
            Some(Output::Shared(spool)) => Box::new(spool.clone()),
            None => unreachable!("a fragment without an output is only listed"),
        }
    }

    fn takes_codes(&self) -> bool {
        matches!(&self.output, Some(Output::Exchange(_, routing)) if !matches!(routing, Routing::Prompt))
    }

    fn filter(&self, id: JoinFilterId, probes: u64) -> BoxFuture<'_, Result<Option<KeySet>>> {
        Box::pin(async move {
            match self.query.filter(id).filter(|filter| filter.builder() != self.id) {
                Some(filter) => filter.receive(&self.query, probes).await,
                None => Ok(None),
            }
        })
    }

    fn dictionaries(&self) -> BoxFuture<'_, Result<FxHashMap<ColumnId, Arc<Dictionary>>>> {
        Box::pin(async {
            let mut found = FxHashMap::default();
            for dictionaries in &self.query.dictionaries {
                dictionaries.receive(&self.query, self.id, &mut found).await?;
            }
            Ok(found)
        })
    }

    fn publish(&self, id: JoinFilterId, keys: Option<&KeySet>) {
        if let Some(filter) = self.query.filter(id) {
            filter.send(&self.query, keys);
        }
    }

    fn note_progress(&self, scanned: Option<(&Scan, f64)>) {
        self.query.note_progress(scanned);
    }

    fn has_peers(&self) -> bool {
        let is_alone = self.query.deployment.data_seats().contains(&COORDINATOR);
        !is_alone || cfg!(debug_assertions)
    }

    fn space(&self) -> &Space {
        &self.query.allowance.space
    }

    fn watch(&self) -> &Watch {
        &self.watch
    }
}

/// A scan of anything but a table, which tells its query how far it is.
struct Fed {
    feed: Arc<Feed>,
    scan: Scan,
    query: Arc<Query>,
}

impl BatchSource for Fed {
    fn reader(self: Arc<Self>) -> Box<dyn BatchReader> {
        Box::new((self.feed.clone().reader(), self))
    }
}

impl BatchReader for (FeedReader, Arc<Fed>) {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<RecordBatch>>> {
        let (reader, fed) = self;
        Box::pin(async move {
            let batch = reader.read().await;
            fed.query.note_progress(Some((&fed.scan, reader.taken())));
            batch
        })
    }
}
