//! Redistributes the tables that were written for another number of nodes.
//!
//! When a database is opened, each table is rewritten in a transaction of its own, so a crash
//! leaves it as it was or as it should be, and the next opening goes on with the rest.

use std::sync::Arc;

use shardlift_plan::{Settings, TableId};
use shardlift_storage::{Change, Relation, StoredTable, WritePlan};

use crate::database::Engine;
use crate::edit::with_id;
use crate::planner::{Planner, all_rows};
use crate::transaction::Transaction;
use crate::wait::Deadline;
use crate::work::Load;
use crate::{Error, Metrics, Result};

pub(crate) fn all(engine: &Arc<Engine>) -> Result<()> {
    let nodes = engine.cluster.shards(&engine.catalog.snapshot());
    let is_stale = |table: &&Arc<StoredTable>| !table.is_replicated() && table.shards() != nodes;
    let stale: Vec<_> =
        engine.catalog.snapshot().tables().filter(is_stale).map(|it| it.id()).collect();
    for id in stale {
        let table = engine.catalog.snapshot().table(id)?.clone();
        let (name, shards) = (table.definition().name(), table.shards());
        reshard(engine, table).map_err(|error| {
            let message = format!("could not redistribute table \"{name}\": {error}");
            let hint = format!("The table is as it was, divided for a cluster of {shards}.");
            Error::new(error.code(), message).with_hint(hint)
        })?;
    }
    Ok(())
}

fn reshard(engine: &Arc<Engine>, old: Arc<StoredTable>) -> Result<()> {
    let mut transaction = Transaction::begin(engine);
    rewrite(engine, &mut transaction, &old, &Deadline::NEVER)?;
    drop(old);
    transaction.commit(engine, None, &Settings::default(), &Deadline::NEVER)
}

/// Replaces a table by one with as many shards as `transaction` has.
pub(crate) fn rewrite(
    engine: &Arc<Engine>,
    transaction: &mut Transaction,
    old: &Arc<StoredTable>,
    deadline: &Deadline,
) -> Result<()> {
    let (id, shards) =
        (engine.catalog.new_table_id(), engine.cluster.shards(transaction.snapshot()));
    transaction.apply(engine, Change::drop(Relation::Table(old)))?;
    transaction
        .apply(engine, engine.catalog.create_table(with_id(old.definition(), id), shards))?;
    // One at a time, because each shard has dictionaries of its own.
    for shard in 0..old.shards() {
        let load = copy(engine, transaction, old.shard(shard, old.id())?, id)?;
        load.finish(engine, transaction, deadline, &mut Metrics::default())?;
    }
    Ok(())
}

fn copy(
    engine: &Arc<Engine>,
    within: &Transaction,
    from: StoredTable,
    to: TableId,
) -> Result<Load> {
    let (source, target) = (from.table().clone(), within.snapshot().table(to)?.clone());
    let snapshot = within.snapshot().with(from);
    engine.on_worker(&Deadline::NEVER, move |engine| {
        let rows = all_rows(&source);
        let plan = WritePlan::of(target.table());
        let run = Planner::new(engine, &Settings::default(), snapshot).load(rows, plan, target)?;
        Ok(Load { table: to, run, may_repeat_keys: false })
    })
}
