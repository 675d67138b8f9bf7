//! Rewrites small and wasteful segments, by an ordinary write: a scan of them into their own table.

use std::sync::Arc;

use shardlift_node::Run;
use shardlift_plan::{ColumnIds, Destination, Fragment, FragmentId, Settings, Site, TableId};
use shardlift_storage::{
    Change, Draft, Origins, Placed, Snapshot, StoredTable, WritePlan, Written,
};

use crate::database::Engine;
use crate::planner::{Planner, scan};
use crate::wait::Deadline;
use crate::{Result, cluster};

/// New segments with the rows of `source`. Their files go with `run`, unless that is kept.
struct Rewritten {
    source: Arc<StoredTable>,
    written: Vec<Written>,
    files: Vec<Placed>,
    run: Run,
}

/// Commits a compaction of the table if one is due, and says whether it was.
pub(crate) fn compact(engine: &Arc<Engine>, id: TableId) -> Result<bool> {
    let (snapshot, never) = (engine.catalog.snapshot(), &Deadline::NEVER);
    let Some(source) = snapshot.table(id)?.to_compact()? else { return Ok(false) };
    let layout = snapshot.layout().cloned();
    let Some(Rewritten { source, written, files, run }) = rewrite(engine, snapshot, source, never)?
    else {
        return Ok(false);
    };
    let turn = engine.catalog.turn();
    cluster::secure_since(engine, layout.as_ref(), || files, never)?;
    let outcome = turn.compact(&source, written);
    // The catalog has taken the files over, whatever it has made of them.
    run.keep();
    outcome.map(|()| true)
}

/// Merges the small segments that `draft` has written to a table, if that is due. Each statement
/// of a long transaction would otherwise read one more segment than the last.
pub(crate) fn merge_own(
    engine: &Arc<Engine>,
    draft: &mut Draft,
    id: TableId,
    deadline: &Deadline,
) -> Result<()> {
    let Some(source) = draft.to_merge(id)? else { return Ok(()) };
    let rewritten = rewrite(engine, draft.snapshot().clone(), source, deadline)?;
    let Some(Rewritten { source, written, run, .. }) = rewritten else { return Ok(()) };
    let change = Change::merge(draft.snapshot().table(id)?, &source, written)?;
    run.keep();
    draft.apply(change)
}

/// `None` if the new segments are no better.
fn rewrite(
    engine: &Arc<Engine>,
    snapshot: Arc<Snapshot>,
    source: StoredTable,
    deadline: &Deadline,
) -> Result<Option<Rewritten>> {
    let table = snapshot.table(source.id())?.clone();
    let excerpt = snapshot.with(source);
    let source = excerpt.table(table.id())?.clone();
    cluster::copy_back(engine, &snapshot, &source.files()?)?;
    let layout = snapshot.layout().cloned();
    drop(snapshot);
    let mut run = engine.on_worker(deadline, move |engine| {
        // One driver keeps the rows in order, makes full segments, and leaves cores to queries.
        let settings = Settings { max_drivers: 1, ..Settings::default() };
        let plan = WritePlan { origins: Some(Origins::Moved), ..WritePlan::of(table.table()) };
        Planner::new(engine, &settings, excerpt).write(vec![in_place(&table)], plan, table)
    })?;
    let reports = deadline.wait(run.finish())?;
    let written: Vec<_> = reports.into_iter().filter_map(|report| report.written).collect();
    if !source.is_improved_by(&written)? {
        return Ok(None);
    }
    let files: Vec<_> = written.iter().flat_map(|it| it.files(source.table())).collect();
    cluster::secure(engine, layout.as_ref(), &files, deadline)?;
    Ok(Some(Rewritten { source, written, files, run }))
}

/// Each row, with its id, is written on the node where it is.
fn in_place(table: &StoredTable) -> Fragment {
    let with_id = 0..=table.table().columns.len();
    Fragment {
        id: FragmentId(0),
        plan: scan(table.table(), with_id, &mut ColumnIds::default()),
        site: if table.is_replicated() { Site::Coordinator } else { Site::AllNodes },
        destination: Destination::Table(table.id()),
        facts: Vec::new(),
    }
}
