//! Aggregates once at the finest level before rows are repeated for their grouping sets.

use std::mem;

use shardlift_plan::{Aggregate, Column, Expr, Join, JoinKind, Operator, Plan, Result};

use super::set_scans;
use crate::columns::ColumnSet;
use crate::expr::{can_fail, interchangeable};
use crate::passes::Statement;
use crate::tree::{aggregate, is_volatile, passed, take, try_map_inputs};

/// Grouping sets are bound as an aggregate over a join with literal rows that number the sets.
/// If the calls read only the other input, that is first grouped by the columns
/// which the keys and the join read, because they cannot tell the rows of such a group apart.
pub(crate) fn run(plan: Plan, statement: &mut Statement) -> Result<Plan> {
    let mut plan = try_map_inputs(plan, |input| run(input, statement))?;
    if let (Operator::Aggregate(whole), [join]) = (&plan.operator, &plan.inputs[..])
        && let Some(finest) = finest_keys(whole, join)
        && let Some(scans) = set_scans::plan(whole, join, &finest, statement)?
    {
        return Ok(scans);
    }
    if let (Operator::Aggregate(merged), [join]) = (&mut plan.operator, &mut plan.inputs[..])
        && let Some(keys) = finest_keys(merged, join)
    {
        let mut finest = aggregate(passed(keys), Vec::new());
        for (column, call) in &mut merged.calls {
            let partial = statement.another(*column);
            finest.calls.push((partial, mem::replace(call, call.merging(partial.into()))));
        }
        join.inputs[0] = take(&mut join.inputs[0]).then(Operator::Aggregate(finest));
    }
    Ok(plan)
}

fn finest_keys(aggregate: &Aggregate, join: &Plan) -> Option<Vec<Column>> {
    let Operator::Join(Join { kind: JoinKind::Inner, condition, .. }) = &join.operator else {
        return None;
    };
    let (rows, sets) = (&join.inputs[0], ColumnSet::of(&join.inputs[1]));
    let is_set = |(_, key): &(Column, Expr)| key.as_column().is_some_and(|it| sets.contains(it.id));
    let is_repeated =
        matches!(&join.inputs[1].operator, Operator::Values { rows, .. } if rows.len() > 1);
    // Arguments now meet the rows that the join's condition drops.
    let may_move = |arg: &Expr| !sets.touches(arg) && (condition.is_empty() || !can_fail(arg));
    let can_merge = aggregate.calls.iter().all(|(_, call)| call.args.iter().all(may_move));
    if !is_repeated
        || is_volatile(&join.operator)
        || !can_merge
        || !aggregate.keys.iter().any(is_set)
    {
        return None;
    }
    let mut read = ColumnSet::default();
    condition
        .iter()
        .chain(aggregate.keys.iter().map(|(_, key)| key))
        .for_each(|it| read.add_mentions(it));
    let mut keys = rows.columns();
    keys.retain(|column| read.contains(column.id));
    // Without keys there would be a group even for no rows.
    (!keys.is_empty() && keys.iter().all(|&key| interchangeable(key, key))).then_some(keys)
}
