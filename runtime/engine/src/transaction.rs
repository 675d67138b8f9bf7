//! Changes that become the next version together, or not at all.
//!
//! A transaction reads the version that was the latest when it began, with its own changes. It
//! holds no lock until its commit, which is where it finds out about others.

use std::collections::BTreeSet;
use std::sync::Arc;

use shardlift_plan::{Settings, TableId};
use shardlift_storage::{Change, Draft, Mark, Snapshot, Turn};

use crate::database::Engine;
use crate::wait::Deadline;
use crate::{Result, cluster, compaction, keys};

pub(crate) struct Transaction {
    draft: Draft,
    /// The tables in which it may have repeated a key.
    keyed: BTreeSet<TableId>,
}

impl Transaction {
    pub fn begin(engine: &Engine) -> Self {
        Self { draft: engine.catalog.begin(), keyed: BTreeSet::new() }
    }

    pub fn snapshot(&self) -> &Arc<Snapshot> {
        self.draft.snapshot()
    }

    pub fn apply(&mut self, engine: &Engine, change: Change) -> Result<()> {
        // The commit would tell too. Telling now spares the rest of a doomed transaction.
        engine.catalog.try_turn().map(|turn| turn.foresee(&self.draft, &change)).transpose()?;
        self.draft.apply(change)
    }

    pub fn merge_segments(
        &mut self,
        engine: &Arc<Engine>,
        table: TableId,
        deadline: &Deadline,
    ) -> Result<()> {
        compaction::merge_own(engine, &mut self.draft, table, deadline)
    }

    pub fn check_keys_at_commit(&mut self, table: TableId) {
        self.keyed.insert(table);
    }

    pub fn mark(&self) -> Mark {
        self.draft.mark()
    }

    pub fn revert(&mut self, mark: &Mark) {
        self.draft.revert(mark);
    }

    /// Waits for its `turn`, unless it has that already.
    pub fn commit(
        self,
        engine: &Arc<Engine>,
        turn: Option<Turn>,
        settings: &Settings,
        deadline: &Deadline,
    ) -> Result<()> {
        if self.draft.is_empty() {
            return Ok(());
        }
        let mut turn = turn.map_or_else(|| deadline.turn(&engine.catalog), Ok)?;
        let layout = self.draft.base().layout().cloned();
        let draft = turn.rebase(self.draft)?;
        cluster::secure_since(engine, layout.as_ref(), || draft.files(), deadline)?;
        for table in self.keyed {
            keys::check(engine, &draft, table, settings, deadline)?;
        }
        let written: BTreeSet<_> = draft.written().collect();
        turn.publish(draft)?;
        drop(turn);
        // Whoever drops a table expects its space to be free for the next statement.
        engine.collect_garbage();
        engine.upkeep.look_at(written);
        Ok(())
    }
}
