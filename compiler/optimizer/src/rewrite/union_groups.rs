//! Aggregates each table of a UNION ALL by itself, if that leaves few rows. Its scan then groups by
//! codes and bounds, which rows lose on their way through the union.

use shardlift_plan::{Aggregate, AggregateCall, Column, Operator, Plan, Result};

use super::plain_scans::{are_many, most_values, table_rows};
use crate::passes::Statement;
use crate::subquery::copy::Renaming;
use crate::tree::{aggregate, is_volatile, passed, try_map_inputs};

const CLEAR_REDUCTION: f64 = 16.0;

pub(crate) fn run(plan: Plan, statement: &mut Statement) -> Result<Plan> {
    let plan = try_map_inputs(plan, |input| run(input, statement))?;
    let (Operator::Aggregate(whole), [union]) = (&plan.operator, &plan.inputs[..]) else {
        return Ok(plan);
    };
    let Operator::UnionAll { columns, inputs } = &union.operator else { return Ok(plan) };
    if whole.keeps_order() || is_volatile(&plan.operator) {
        return Ok(plan);
    }
    let (mut rows, mut groups, mut branches) = (0, 0.0, Vec::new());
    for (branch, sources) in union.inputs.iter().zip(inputs) {
        let Some(own_rows) = table_rows(branch, statement)? else { return Ok(plan) };
        let sources = columns.iter().zip(sources).map(|(&it, &id)| (it.id, Column { id, ..it }));
        let own = over(whole, &Renaming(sources.collect()), statement);
        let values = own.keys.iter().map(|(_, key)| most_values(key, branch, statement));
        groups += values.product::<Result<f64>>()?.min(own_rows as f64);
        rows += own_rows;
        branches.push(branch.clone().then(Operator::Aggregate(own)));
    }
    if !are_many(Some(rows)) || groups * CLEAR_REDUCTION > rows as f64 {
        return Ok(plan);
    }
    let mut columns: Vec<Column> =
        whole.keys.iter().map(|(key, _)| statement.another(*key)).collect();
    let keys = whole.keys.iter().zip(passed(columns.clone())).map(|(key, part)| (key.0, part.1));
    let mut merged = Aggregate { phase: whole.phase, ..aggregate(keys.collect(), Vec::new()) };
    for (column, call) in &whole.calls {
        let part = statement.another(*column);
        columns.push(part);
        merged.calls.push((*column, call.merging(part.into())));
    }
    let inputs = branches.iter().map(|it| it.columns().iter().map(|it| it.id).collect()).collect();
    Ok(Plan::new(Operator::UnionAll { columns, inputs }, branches)
        .then(Operator::Aggregate(merged)))
}

/// The same aggregate of other columns, with new results.
fn over(whole: &Aggregate, renaming: &Renaming, statement: &mut Statement) -> Aggregate {
    let mut own = aggregate(whole.keys.clone(), Vec::new());
    for (column, key) in &mut own.keys {
        *column = statement.another(*column);
        renaming.apply(key);
    }
    for (column, call) in &whole.calls {
        let call = AggregateCall { args: renaming.applied(call.args.clone()), ..call.clone() };
        own.calls.push((statement.another(*column), call));
    }
    own
}
