//! One node's part of every table.
//!
//! Writers stage segments under a [`WriteId`], where no reader sees them. Committing files them
//! under a version, and a snapshot holds the segments up to its own.

mod coder;
mod dictionary;
mod integers;
mod pending;
mod segment;
#[cfg(test)]
mod tests;
mod texts;
mod writer;

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use shardlift_builtins::column::{Segment, TableData};
use shardlift_plan::{Error, Result, Table, TableId};

use crate::{Statistics, Version};
use coder::TableCoder;
pub use writer::TableWriter;

/// Names the rows that one statement adds to one table. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WriteId(pub u64);

#[derive(Default)]
pub struct Store(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    tables: FxHashMap<TableId, LocalTable>,
    writes: FxHashMap<WriteId, (TableId, Arc<Mutex<Staged>>)>,
    /// Versions before this one may lack tables that have been freed.
    complete_from: Version,
}

struct LocalTable {
    coder: Arc<TableCoder>,
    commits: Vec<Commit>,
    dropped_at: Option<Version>,
}

struct Commit {
    write: WriteId,
    version: Version,
    segments: Vec<Arc<dyn Segment>>,
}

/// What the finished writers of one write have made.
#[derive(Default)]
struct Staged {
    segments: Vec<Arc<dyn Segment>>,
    statistics: Statistics,
    /// Writers that took rows and have not finished.
    unfinished: usize,
}

impl Store {
    /// One driver's writer. Every write must end in [`commit`](Self::commit) or
    /// [`abort`](Self::abort), after its last writer was made.
    pub fn writer(&self, write: WriteId, table: &Table) -> TableWriter {
        let mut contents = self.0.lock();
        let local = contents.tables.entry(table.id).or_insert_with(|| LocalTable {
            coder: Arc::new(TableCoder::new(&table.columns)),
            commits: Vec::new(),
            dropped_at: None,
        });
        let coder = local.coder.clone();
        let (_, staged) = contents.writes.entry(write).or_insert((table.id, Arc::default()));
        TableWriter::new(table, coder, staged.clone())
    }

    /// Makes sure that a write can be committed, and describes its rows on this node.
    pub fn prepare(&self, write: WriteId) -> Result<Statistics> {
        let Some((_, staged)) = self.0.lock().writes.get(&write).cloned() else {
            return Ok(Statistics::default());
        };
        let staged = staged.lock();
        if staged.unfinished > 0 {
            return Err(Error::internal("a write was prepared before its writers finished"));
        }
        Ok(staged.statistics.clone())
    }

    /// Adds a prepared write's rows to `version` and all later ones. The catalog must not have
    /// published `version` yet.
    pub fn commit(&self, write: WriteId, version: Version) {
        let mut contents = self.0.lock();
        if let Some((table, staged)) = contents.writes.remove(&write)
            && let Some(table) = contents.tables.get_mut(&table)
        {
            let segments = std::mem::take(&mut staged.lock().segments);
            table.commits.push(Commit { write, version, segments });
        }
    }

    /// Discards a write's rows, even if they were committed here. The catalog must not have
    /// published them.
    pub fn abort(&self, write: WriteId) {
        let Contents { tables, writes, .. } = &mut *self.0.lock();
        writes.remove(&write);
        tables.retain(|id, table| {
            table.commits.retain(|commit| commit.write != write);
            !table.commits.is_empty() || writes.values().any(|(table, _)| table == id)
        });
    }

    /// Notes that the catalog has published `version` without this table.
    pub fn drop_table(&self, table: TableId, version: Version) {
        if let Some(table) = self.0.lock().tables.get_mut(&table) {
            table.dropped_at = Some(version);
        }
    }

    /// Frees what only versions before `oldest` need. Snapshots already taken stay whole.
    pub fn release(&self, oldest: Version) {
        let mut contents = self.0.lock();
        let unreachable = |table: &LocalTable| table.dropped_at.is_some_and(|at| at <= oldest);
        let freed: Vec<_> = contents.tables.extract_if(|_, table| unreachable(table)).collect();
        let drops = freed.iter().filter_map(|(_, table)| table.dropped_at);
        contents.complete_from = drops.fold(contents.complete_from, Version::max);
        // Giving a large table's memory back takes too long to keep readers waiting.
        drop(contents);
    }

    /// This node's rows of a table at `version`. If it never had any, there are no dictionaries
    /// either, not even absent ones.
    pub fn snapshot(&self, table: TableId, version: Version) -> Result<TableData> {
        let contents = self.0.lock();
        let Some(table) = contents.tables.get(&table) else {
            if version < contents.complete_from {
                return Err(Error::internal("a statement read a version that was released"));
            }
            return Ok(TableData::default());
        };
        let visible = table.commits.iter().filter(|commit| commit.version <= version);
        let segments = visible.flat_map(|commit| &commit.segments).cloned().collect();
        let coder = table.coder.clone();
        drop(contents);
        Ok(TableData { segments, dictionaries: coder.dictionaries() })
    }
}
