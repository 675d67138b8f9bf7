//! The thread that removes garbage and compacts tables, so that no statement waits for either.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex};
use shardlift_plan::TableId;

use crate::compaction::compact;
use crate::database::Engine;
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct Upkeep {
    due: Mutex<Due>,
    changed: Condvar,
}

#[derive(Default)]
struct Due {
    /// Tables that have changed since they were last looked at.
    tables: BTreeSet<TableId>,
    has_garbage: bool,
    is_closing: bool,
}

impl Upkeep {
    pub fn look_at(&self, tables: impl IntoIterator<Item = TableId>) {
        self.note(|due| due.tables.extend(tables));
    }

    /// Has the thread end once it has done what is due.
    pub fn close(&self) {
        self.note(|due| due.is_closing = true);
    }

    fn note(&self, change: impl FnOnce(&mut Due)) {
        change(&mut self.due.lock());
        self.changed.notify_one();
    }

    /// Waits for work, and gives the next table if there is one. `None` once closed.
    fn next(&self, is_durable: bool) -> Option<Option<TableId>> {
        let mut due = self.due.lock();
        let is_idle = |due: &Due| due.tables.is_empty() && !due.has_garbage;
        self.changed.wait_while(&mut due, |due| is_idle(due) && !due.is_closing);
        // Short-lived processes would otherwise never compact their database.
        if due.is_closing && (is_idle(&due) || !is_durable) {
            return None;
        }
        due.has_garbage = false;
        Some(due.tables.pop_first())
    }
}

pub(crate) fn start(engine: &Arc<Engine>) -> Result<JoinHandle<()>> {
    let (engine, upkeep, opened) =
        (engine.clone(), engine.upkeep.clone(), engine.catalog.snapshot());
    engine.catalog.on_garbage(move || upkeep.note(|due| due.has_garbage = true));
    // Whatever fails here loses nothing, and is tried again after the next opening or write.
    let work = move || {
        _ = engine.catalog.sweep_earlier(&opened);
        drop(opened);
        while let Some(table) = engine.upkeep.next(engine.catalog.is_durable()) {
            engine.collect_garbage();
            if table.is_some_and(|table| compact(&engine, table) == Ok(true)) {
                engine.upkeep.look_at(table);
            }
        }
    };
    thread::Builder::new().name("upkeep".to_owned()).spawn(work).map_err(Error::internal)
}
