//! Changes that become the next version together, or not at all.
//!
//! A transaction reads the version that was the latest when it began, with its own changes. It
//! holds no lock until its commit, which is where it finds out about others.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use shardlift_plan::{Settings, TableId};
use shardlift_storage::{Change, Draft, Snapshot};

use crate::database::Engine;
use crate::wait::Deadline;
use crate::{Result, keys};

pub(crate) struct Transaction {
    draft: Draft,
    /// The tables in which it may have repeated a key.
    keyed: BTreeSet<TableId>,
}

/// Whether a statement of a transaction block has failed. A query's rows fail after their statement
/// has returned, so they share it.
#[derive(Clone, Default)]
pub(crate) struct Failed(Arc<AtomicBool>);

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

    pub fn check_keys_at_commit(&mut self, table: TableId) {
        self.keyed.insert(table);
    }

    pub fn commit(
        self,
        engine: &Arc<Engine>,
        settings: &Settings,
        deadline: Deadline,
    ) -> Result<()> {
        if self.draft.is_empty() {
            return Ok(());
        }
        let turn = engine.catalog.turn();
        let draft = turn.rebase(self.draft)?;
        for table in self.keyed {
            keys::check(engine, &draft, table, settings, deadline)?;
        }
        let written: BTreeSet<_> = draft.written().collect();
        turn.publish(draft)?;
        // Whoever drops a table expects its space to be free for the next statement.
        engine.collect_garbage();
        engine.upkeep.look_at(written);
        Ok(())
    }
}

impl Failed {
    pub fn set(&self, has_failed: bool) {
        self.0.store(has_failed, Relaxed);
    }
}
