//! The right to make the next version. Readers never need it.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::MutexGuard;
use shardlift_plan::{Error, Result};

use super::change::{Change, RowChange, Step};
use super::compaction::Moves;
use super::record::Difference;
use super::{Catalog, Draft, Piece, Snapshot, StoredTable};
use crate::piece::PieceId;
use crate::store::Written;

pub struct Turn<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) history: MutexGuard<'a, History>,
}

#[derive(Default)]
pub(super) struct History {
    moves: Moves,
    /// Versions that a draft may still be based on, oldest first, each with the segments that the
    /// next one emptied by compaction.
    superseded: VecDeque<(Weak<Snapshot>, Vec<PieceId>)>,
    /// What commits have added that only the standby may have.
    pub doubtful: Vec<Arc<Piece>>,
}

impl Turn<'_> {
    /// The same changes on top of the latest version. Fails if they conflict with a later commit.
    pub fn rebase(&self, draft: Draft) -> Result<Draft> {
        let mut rebased = self.catalog.begin();
        if Arc::ptr_eq(&draft.base, &rebased.base) {
            return Ok(draft);
        }
        for change in draft.log {
            rebased.apply_after(change, &self.history.moves)?;
        }
        Ok(rebased)
    }

    /// Fails if `change`, which is to follow those of `draft`, is already sure to conflict.
    pub fn foresee(&self, draft: &Draft, change: &Change) -> Result<()> {
        let (Step::Write(change), latest) = (&change.0, self.catalog.snapshot()) else {
            return Ok(());
        };
        let seen = draft.base.tables.get(&change.table.table.id);
        let Some(seen) = seen.filter(|seen| Arc::ptr_eq(&seen.definition, &change.table)) else {
            return Ok(());
        };
        if latest.tables.get(&seen.id()).is_some_and(|latest| Arc::ptr_eq(latest, seen)) {
            return Ok(());
        }
        // The draft's own segments are nobody else's business.
        let contents = seen.contents()?;
        let shared = contents.segments.iter().map(|segment| segment.piece.id);
        let deleted = shared.filter_map(|id| Some((id, change.deleted.get(&id)?.clone())));
        let trial = RowChange {
            table: change.table.clone(),
            deleted: deleted.collect(),
            segments: Vec::new(),
            entries: Vec::new(),
            statistics: None,
        };
        Snapshot::clone(&latest).apply(&Change(Step::Write(Arc::new(trial))), &self.history.moves)
    }

    /// Commits a draft that is based on the latest version. It is durable when this returns.
    pub fn publish(&mut self, draft: Draft) -> Result<()> {
        if !Arc::ptr_eq(&draft.base, &self.catalog.snapshot()) {
            return Err(Error::internal("a commit is not based on the latest version"));
        }
        let frees_space = draft.frees_space();
        self.advance(Arc::unwrap_or_clone(draft.current), frees_space, Moves::default())
    }

    /// Commits the rewriting of `source`, which [`StoredTable::to_compact`] chose. No draft
    /// conflicts with that.
    pub fn compact(mut self, source: &StoredTable, reports: Vec<Written>) -> Result<()> {
        let mut next = Snapshot::clone(&self.catalog.snapshot());
        let Some(table) = next.tables.get_mut(&source.id()) else {
            return RowChange::new(source, reports).map(drop);
        };
        let moves = StoredTable::make_mut(table)?.compact(source, reports)?;
        self.advance(next, false, moves)
    }

    pub(super) fn store_estimates(self) -> Result<()> {
        let (latest, mut difference) = (self.catalog.snapshot(), Difference::default());
        if !difference.add_late_estimates(&latest) {
            return Ok(());
        }
        self.store(&difference, latest.version, false)
    }

    fn advance(&mut self, mut next: Snapshot, frees_space: bool, moves: Moves) -> Result<()> {
        let latest = self.catalog.snapshot();
        next.version = latest.version + 1;
        next.stamp = rand::random();
        if self.catalog.is_durable() {
            let difference = Difference::new(&self.catalog.root(&next), &latest, &next);
            self.store_everywhere(&difference, &next, frees_space)?;
        }
        if let Some(old) =
            latest.layout().filter(|&old| !next.layout().is_some_and(|new| Arc::ptr_eq(old, new)))
        {
            self.catalog.old_layouts.lock().push(Arc::downgrade(old));
        }
        *self.catalog.latest.lock() = Arc::new(next);

        let History { moves: all, superseded, .. } = &mut *self.history;
        superseded.push_back((Arc::downgrade(&latest), all.add(moves)));
        drop(latest);
        while let Some((_, emptied)) = superseded.pop_front_if(|(old, _)| old.strong_count() == 0) {
            all.forget(&emptied);
        }
        Ok(())
    }

    pub(super) fn store(
        &self,
        difference: &Difference,
        version: u64,
        frees_space: bool,
    ) -> Result<()> {
        let Some(file) = &self.catalog.shared.file else { return Ok(()) };
        let outcome = file.commit(&difference.edits, frees_space);
        // A commit in doubt keeps its files. The next opening finds out whether they are needed.
        let may_be_stored = outcome.is_ok() || file.is_in_doubt();
        difference.added.iter().for_each(|piece| piece.is_stored.store(may_be_stored, Relaxed));
        outcome?;
        difference.note_committed();
        // The commit stands without its witness.
        _ = file.folder.witness(version);
        Ok(())
    }
}
