//! A transaction's changes, and the snapshot in which it sees them.

use std::sync::Arc;

use shardlift_plan::{Result, TableId};

use super::change::{Change, Step};
use super::compaction::Moves;
use super::snapshot::Snapshot;
use crate::store::Placed;

/// Dropping it discards the changes, and the segments that only they hold.
pub struct Draft {
    pub(super) base: Arc<Snapshot>,
    pub(super) current: Arc<Snapshot>,
    pub(super) log: Vec<Change>,
}

/// A state to which a draft can go back.
pub struct Mark {
    current: Arc<Snapshot>,
    changes: usize,
}

impl Draft {
    /// Only a draft of a published version can be committed.
    pub fn new(base: Arc<Snapshot>) -> Self {
        Self { current: base.clone(), base, log: Vec::new() }
    }

    /// The version that it started from.
    pub fn base(&self) -> &Arc<Snapshot> {
        &self.base
    }

    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.current
    }

    pub fn is_empty(&self) -> bool {
        self.log.is_empty()
    }

    /// After an error the draft must be reverted or dropped.
    pub fn apply(&mut self, change: Change) -> Result<()> {
        self.apply_after(change, &Moves::default())
    }

    pub(super) fn apply_after(&mut self, change: Change, moves: &Moves) -> Result<()> {
        Arc::make_mut(&mut self.current).apply(&change, moves)?;
        self.log.push(change);
        Ok(())
    }

    pub fn mark(&self) -> Mark {
        Mark { current: self.current.clone(), changes: self.log.len() }
    }

    pub fn revert(&mut self, mark: &Mark) {
        self.current = mark.current.clone();
        self.log.truncate(mark.changes);
    }

    /// The tables whose rows it changes, some perhaps more than once or since dropped.
    pub fn written(&self) -> impl Iterator<Item = TableId> {
        self.log.iter().filter_map(|change| match &change.0 {
            Step::Write(change) => Some(change.table.table.id),
            _ => None,
        })
    }

    /// The files that it adds.
    pub fn files(&self) -> Vec<Placed> {
        let writes = self.log.iter().filter_map(|change| match &change.0 {
            Step::Write(change) => Some(change),
            _ => None,
        });
        writes
            .flat_map(|it| it.segments.iter().filter_map(|new| new.file(&it.table.table)))
            .collect()
    }

    /// Whether it drops something and writes no rows, and so may use the disk's reserve.
    pub(super) fn frees_space(&self) -> bool {
        let drops = |change: &Change| matches!(change.0, Step::Drop(_) | Step::DropSchema(_));
        self.log.iter().any(drops) && self.written().next().is_none()
    }
}
