//! One fragment on one node: what it reads and writes, and how it ends.

use std::pin::pin;
use std::sync::Arc;

use arrow_array::RecordBatch;
use futures_util::future::{BoxFuture, Either, select};
use shardlift_builtins::column::TableData;
use shardlift_plan::{Destination, Error, Fragment, Operator, Result, TableId};
use shardlift_storage::{Feed, FeedReader, Share, Write};

use crate::exchange::{Outbox, Receiver, Routing, Sender};
use crate::execute::{BatchReader, BatchSource, BatchWriter, FragmentIo};
use crate::message::{Purpose, Report};
use crate::query::Query;
use crate::write::Writer;

pub(crate) struct Instance {
    query: Arc<Query>,
    share: Share,
    output: Option<Output>,
}

enum Output {
    Exchange(Arc<Outbox>, Routing),
    Table(Arc<Write>),
}

impl Instance {
    pub async fn run(query: Arc<Query>, share: Share, fragment: Fragment) -> Result<Report> {
        let (executor, plan) = (query.node.executor(), &fragment.plan);
        let output = Output::of(&query, &fragment)?;
        let instance = Arc::new(Self { query: query.clone(), share, output });
        let mut report = Report::default();
        let running = executor.run(plan, &query.deployment.settings, instance.clone());
        match (&instance.output, &query.deployment.purpose) {
            (_, Purpose::List(listing)) => {
                report.listings.push((fragment.id, executor.list(plan, *listing, &*instance)?));
            }
            (Some(Output::Exchange(outbox, _)), _) => {
                // A fragment that is far from writing a row must stop too when none is wanted.
                if let Either::Left((usage, _)) =
                    select(pin!(running), pin!(outbox.unwanted())).await
                {
                    report.usage = usage?;
                    outbox.end();
                }
                report.bytes_sent = outbox.bytes_sent();
            }
            (Some(Output::Table(write)), _) => {
                report.usage = running.await?;
                report.written = Some(query.node.disk().prepare(write.clone()).await?);
            }
            (None, _) => return Err(Error::internal("a fragment's rows have nowhere to go")),
        }
        query.close_inboxes(fragment.id);
        Ok(report)
    }
}

impl Output {
    fn of(
        query: &Query,
        Fragment { id, plan, destination, .. }: &Fragment,
    ) -> Result<Option<Self>> {
        if let Destination::Table(_) = destination {
            return Ok(query.write().cloned().map(Self::Table));
        }
        let Some(outbox) = query.outbox(*id) else { return Ok(None) };
        let turn = query.id.0 as usize + query.node.me();
        let routing = Routing::new(destination, &plan.columns(), query.node.shards(), turn)?;
        Ok(Some(Self::Exchange(outbox.clone(), routing)))
    }
}

impl FragmentIo for Instance {
    fn table(&self, table: TableId) -> Result<TableData> {
        self.query.tables()?.open(table)
    }

    fn batches(&self, source: &Operator) -> Result<Arc<dyn BatchSource>> {
        match source {
            Operator::Scan(scan) => Ok(Arc::new(Feed::open(scan, self.share)?)),
            Operator::Receive { from, columns, order } => {
                let inbox = self.query.inbox(*from);
                let inbox = inbox.ok_or_else(|| Error::internal("nobody sends to a receiver"))?;
                Ok(Receiver::start(inbox.clone(), columns, order)?)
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
                Box::new(Writer::new(write.clone(), self.query.node.disk().clone()))
            }
            None => unreachable!("a fragment without an output is only listed"),
        }
    }
}

impl BatchSource for Feed {
    fn reader(self: Arc<Self>) -> Box<dyn BatchReader> {
        Box::new(Feed::reader(&self))
    }
}

impl BatchReader for FeedReader {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<RecordBatch>>> {
        Box::pin(async { Iterator::next(self).transpose() })
    }
}
