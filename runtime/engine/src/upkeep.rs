//! The thread that removes garbage and compacts tables, so that no statement waits for either.
//!
//! A compaction is an ordinary write: a scan of the chosen segments into their own table.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex};
use shardlift_plan::{ColumnIds, Destination, Fragment, FragmentId, Settings, Site, TableId};
use shardlift_storage::{Origins, StoredTable, WritePlan};

use crate::database::Engine;
use crate::planner::{Planner, scan};
use crate::wait::Deadline;
use crate::{Error, Result, cluster};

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

/// Says whether it has changed anything.
fn compact(engine: &Arc<Engine>, id: TableId) -> Result<bool> {
    let snapshot = engine.catalog.snapshot();
    let table = snapshot.table(id)?.clone();
    let Some(source) = table.to_compact()? else { return Ok(false) };
    let (excerpt, never) = (snapshot.with(source), &Deadline::NEVER);
    let source = excerpt.table(id)?.clone();
    cluster::copy_back(engine, &snapshot, &source.files()?)?;
    let layout = snapshot.layout().cloned();
    drop(snapshot);
    let mut run = engine.on_worker(never, move |engine| {
        // One driver keeps the rows in order, makes full segments, and leaves cores to queries.
        let settings = Settings { max_drivers: 1, ..Settings::default() };
        let plan = WritePlan { origins: Some(Origins::Moved), ..WritePlan::of(table.table()) };
        Planner::new(engine, &settings, excerpt).write(vec![rewrite(&table)], plan, table)
    })?;
    let reports = never.wait(run.finish())?;
    let written: Vec<_> = reports.into_iter().filter_map(|report| report.written).collect();
    if !source.is_improved_by(&written)? {
        return Ok(false);
    }
    let files: Vec<_> = written.iter().flat_map(|it| it.files(source.table())).collect();
    cluster::secure(engine, layout.as_ref(), &files, never)?;
    let turn = engine.catalog.turn();
    cluster::secure_since(engine, layout.as_ref(), || files, never)?;
    let outcome = turn.compact(&source, written);
    // The catalog has taken the files over, whatever it has made of them.
    run.keep();
    outcome.map(|()| true)
}

/// Each row, with its id, is written on the node where it is.
fn rewrite(table: &StoredTable) -> Fragment {
    let with_id = 0..=table.table().columns.len();
    Fragment {
        id: FragmentId(0),
        plan: scan(table.table(), with_id, &mut ColumnIds::default()),
        site: if table.is_replicated() { Site::Coordinator } else { Site::AllNodes },
        destination: Destination::Table(table.id()),
        facts: Vec::new(),
    }
}
