//! Turns a window whose calls all aggregate whole partitions into a join with those aggregates,
//! where its input is a large table. Reading that twice takes less than sorting it.

use shardlift_plan::{
    AggregateCall, Exclusion, Expr, ExprKind, FrameBound, JoinKind, Operator, Plan, Result, Window,
    WindowCall, WindowFunction,
};

use super::plain_scans::{are_many, table_rows};
use crate::passes::Statement;
use crate::subquery::copy::renamed;
use crate::tree::{aggregate, only, passed, try_map_inputs};

pub(crate) fn run(plan: Plan, statement: &mut Statement) -> Result<Plan> {
    let plan = try_map_inputs(plan, |input| run(input, statement))?;
    let Operator::Window(window) = &plan.operator else { return Ok(plan) };
    let calls =
        window.calls.iter().map(|(column, call)| Some((*column, of_partition(window, call)?)));
    let Some(mut calls) = calls.collect::<Option<Vec<_>>>() else { return Ok(plan) };
    if !are_many(table_rows(&plan.inputs[0], statement)?) {
        return Ok(plan);
    }
    let (copy, renaming) = renamed(&plan.inputs[0], statement);
    calls.iter_mut().flat_map(|(_, call)| &mut call.args).for_each(|arg| renaming.apply(arg));
    let (mut keys, mut same) = (Vec::new(), Vec::new());
    for &column in &window.partition {
        let key = statement.another(column);
        keys.push((key, renaming.0[&column.id].into()));
        same.push(Expr::predicate(ExprKind::NotDistinct, vec![column.into(), key.into()]));
    }
    let (groups, outputs) =
        (copy.then(Operator::Aggregate(aggregate(keys, calls))), plan.columns());
    Ok(only(plan.inputs)
        .join(JoinKind::Inner, groups, same)
        .then(Operator::Project(passed(outputs))))
}

/// Without an order, all of a partition's rows are peers.
fn of_partition(window: &Window, call: &WindowCall) -> Option<AggregateCall> {
    let WindowFunction::Aggregate(function) = call.function else { return None };
    let is_open =
        |bound: &FrameBound<Expr>| matches!(bound, FrameBound::Unbounded | FrameBound::Groups(0));
    let is_whole = window.order.is_empty()
        && call.frame.exclusion == Exclusion::Nothing
        && call.frame.bounds.iter().all(is_open);
    is_whole.then(|| AggregateCall {
        function,
        args: call.args.clone(),
        distinct: false,
        filter: None,
    })
}
