//! The tables of one query: what the coordinator tells each node, and what the node makes of that.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardlift_builtins::column::TableData;
use shardlift_plan::{Error, Fragment, Operator, Result, Source, TableId};
use shardlift_storage::{
    LocalPart, Part, Piece, Shipment, Snapshot, Store, StoredTable, Write, WritePlan,
};

use crate::ArrowTable;
use crate::message::{Purpose, Route};

/// The tables as the statement sees them. A run keeps their pieces for as long as it lasts.
#[derive(Clone, Default)]
pub struct Tables {
    pub read: Arc<Snapshot>,
    /// For [`Purpose::Write`]. The snapshot lacks it if the statement creates it.
    pub written: Option<Arc<StoredTable>>,
    /// What [`Source::Arrow`] counts in.
    pub arrow: Vec<Arc<ArrowTable>>,
}

/// One seat's parts of them.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Parts {
    read: Vec<(TableId, Part)>,
    written: Option<Part>,
    #[serde(skip)]
    arrow: Vec<Arc<ArrowTable>>,
}

/// The parts, found in the member's store.
#[derive(Default)]
pub(crate) struct LocalTables {
    read: Vec<(TableId, LocalPart)>,
    pub write: Option<Arc<Write>>,
    pub arrow: Vec<Arc<ArrowTable>>,
}

impl Tables {
    /// What a `seat` needs for its fragments, and the pieces that it must have first.
    pub(crate) fn parts(
        &self,
        fragments: &[Fragment],
        routes: &[Route],
        seat: usize,
        data_seats: Range<usize>,
    ) -> Result<(Parts, Vec<Arc<Piece>>)> {
        let mut scanned = BTreeMap::<TableId, Vec<usize>>::new();
        let runs_here =
            |fragment: &&Fragment| routes[fragment.id.0 as usize].senders.contains(&seat);
        for fragment in fragments.iter().filter(runs_here) {
            fragment.plan.walk(&mut |plan| {
                if let Operator::Scan(scan) = &plan.operator
                    && let Source::Table(id) = scan.source
                {
                    scanned.entry(id).or_default().extend(scan.columns.iter().map(|it| it.1));
                }
            });
        }
        let node = |table: &StoredTable| match data_seats.clone().position(|it| it == seat) {
            None if !table.is_replicated() => {
                Err(Error::internal("the coordinator has no part of a distributed table"))
            }
            node => Ok(node.unwrap_or(0)),
        };
        let (mut parts, mut pieces) =
            (Parts { arrow: self.arrow.clone(), ..Parts::default() }, Vec::new());
        let mut unpack = |Shipment { part, carried }| {
            pieces.extend(carried);
            part
        };
        for (id, mut columns) in scanned {
            columns.sort_unstable();
            columns.dedup();
            let table = self.read.table(id)?;
            let shipment = table.for_reading(node(table)?, data_seats.len(), &columns)?;
            parts.read.push((id, unpack(shipment)));
        }
        if let Some(table) = self.written.as_ref().filter(|_| routes[0].senders.contains(&seat)) {
            parts.written = Some(unpack(table.for_writing(node(table)?)?));
        }
        Ok((parts, pieces))
    }
}

impl LocalTables {
    /// Must be called in the order of the coordinator's requests, before a later one releases a
    /// piece.
    pub fn find(store: &Arc<Store>, parts: Parts, purpose: &Purpose) -> Result<Self> {
        let read = parts.read.into_iter().map(|(id, part)| Ok((id, store.find(part)?)));
        let start = |plan: &Arc<WritePlan>, part| {
            Ok::<_, Error>(Arc::new(Write::new(store.clone(), plan.clone(), store.find(part)?)))
        };
        let write = match (purpose, parts.written) {
            (Purpose::Write(plan), Some(part)) => Some(start(plan, part)?),
            _ => None,
        };
        Ok(Self { read: read.collect::<Result<_>>()?, write, arrow: parts.arrow })
    }

    pub fn open(&self, table: TableId) -> Result<TableData> {
        let part = self.read.iter().find(|(id, _)| *id == table);
        part.ok_or_else(|| Error::internal("a scanned table was not deployed"))?.1.open()
    }
}
