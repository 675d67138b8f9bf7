//! Aggregates with several different DISTINCT arguments, over a large table.
//!
//! A table's columns are read apart anyway. So a scan for each argument costs little more than one
//! for all, and gives each a table of groups with a narrower key, which is often an array.

use shardlift_plan::{
    Aggregate, AggregateCall, AggregateFunction, Column, Expr, Operator, Plan, Value,
};

use crate::passes::Statement;
use crate::subquery::copy::renamed;
use crate::tree::{aggregate, extend, passed};

/// Each branch has every group once, with the calls of one argument and NULL for the others. The
/// first also has those without DISTINCT. `lower` makes an aggregate with one argument into a plan.
pub(super) fn plan(
    whole: Aggregate,
    arguments: &[Expr],
    input: &Plan,
    statement: &mut Statement,
    lower: fn(Aggregate, Plan, &mut Statement) -> Plan,
) -> Plan {
    let (mut branches, mut inputs) = (Vec::new(), Vec::new());
    for (number, argument) in arguments.iter().enumerate() {
        let (copy, renaming) = renamed(input, statement);
        let (mut own, mut padding, mut outputs) =
            (aggregate(Vec::new(), Vec::new()), Vec::new(), Vec::new());
        for (column, key) in &whole.keys {
            let (column, mut key) = (statement.another(*column), key.clone());
            renaming.apply(&mut key);
            own.keys.push((column, key));
            outputs.push(column.id);
        }
        for (column, call) in &whole.calls {
            let column = statement.another(*column);
            if if call.distinct { call.args[0] == *argument } else { number == 0 } {
                let args = renaming.applied(call.args.clone());
                own.calls.push((column, AggregateCall { args, ..call.clone() }));
            } else {
                padding.push((column, Expr::literal(Value::Null, column.ty)));
            }
            outputs.push(column.id);
        }
        branches.push(extend(lower(own, copy, statement), padding));
        inputs.push(outputs);
    }
    let mut columns: Vec<Column> = whole.keys.iter().map(|(column, _)| *column).collect();
    let mut merged = aggregate(passed(columns.clone()), Vec::new());
    for (column, _) in whole.calls {
        let part = statement.another(column);
        columns.push(part);
        let (function, args) = (AggregateFunction::Max, vec![part.into()]);
        merged
            .calls
            .push((column, AggregateCall { function, args, distinct: false, filter: None }));
    }
    Plan::new(Operator::UnionAll { columns, inputs }, branches).then(Operator::Aggregate(merged))
}
