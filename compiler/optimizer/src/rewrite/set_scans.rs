//! Grouping sets over a large table that each have few groups, though their keys together have
//! about as many as there are rows. Grouping by all keys first gains nothing then, and a scan for
//! each set gives it a small table of its own.

use std::collections::HashSet;

use shardlift_plan::{
    Aggregate, AggregateCall, Column, Expr, ExprKind, Join, Operator, Plan, Result, Value,
};

use super::plain_scans::{are_many, most_values, table_rows};
use crate::columns::ColumnSet;
use crate::passes::Statement;
use crate::subquery::copy::renamed;
use crate::tree::{aggregate, extend};

const MOST_SCANS: usize = 8;
const ROWS_PER_GROUP: f64 = 8.0;

/// `whole` aggregates the inner `join` of an input with literal rows, and its calls read only that
/// input, of which its keys read the `finest` columns. One key must differ in all the literal rows,
/// so that no two of them share a group.
pub(super) fn plan(
    whole: &Aggregate,
    join: &Plan,
    finest: &[Column],
    statement: &mut Statement,
) -> Result<Option<Plan>> {
    let (input, Some(sets)) = (&join.inputs[0], keys_of_sets(whole, join)) else { return Ok(None) };
    let rows = table_rows(input, statement)?;
    if !are_many(rows) {
        return Ok(None);
    }
    let rows = rows.unwrap_or(0) as f64;
    let mut groups = |keys: &[Expr]| {
        keys.iter().map(|key| most_values(key, input, statement)).product::<Result<f64>>()
    };
    let largest = sets.iter().try_fold(0.0, |most, keys| groups(keys).map(|it| it.max(most)))?;
    let finest = Vec::from_iter(finest.iter().map(|&column| column.into()));
    if largest * ROWS_PER_GROUP > rows || groups(&finest)? < rows {
        return Ok(None);
    }
    let (inputs, branches) = sets
        .into_iter()
        .map(|keys| branch(whole, keys, input, statement))
        .unzip::<Vec<Column>, _, Vec<_>, _>();
    let inputs = inputs.iter().map(|own| own.iter().map(|column| column.id).collect()).collect();
    let columns = whole.keys.iter().map(|key| key.0).chain(whole.calls.iter().map(|call| call.0));
    Ok(Some(Plan::new(Operator::UnionAll { columns: columns.collect(), inputs }, branches)))
}

/// For each literal row, what the keys come to with its values.
fn keys_of_sets(whole: &Aggregate, join: &Plan) -> Option<Vec<Vec<Expr>>> {
    let (Operator::Join(Join { keys, condition, .. }), Operator::Values { columns, rows }) =
        (&join.operator, &join.inputs[1].operator)
    else {
        return None;
    };
    let place = |expr: &Expr| columns.iter().position(|&column| Some(column) == expr.as_column());
    let numbers_rows = |at: usize| {
        rows.iter().filter_map(|row| row[at].as_int()).collect::<HashSet<_>>().len() == rows.len()
    };
    let is_numbered = whole.keys.iter().filter_map(|(_, key)| place(key)).any(numbers_rows);
    if !(is_numbered && keys.is_empty() && condition.is_empty() && rows.len() <= MOST_SCANS) {
        return None;
    }
    let literals = ColumnSet::of(&join.inputs[1]);
    let resolved = |key: &Expr, row: &[Value]| {
        let key = match (&key.kind, &key.args[..]) {
            _ if let Some(at) = place(key) => Expr::literal(row[at].clone(), key.ty),
            (ExprKind::Case, [test, yes, no]) if let Some(at) = place(test) => {
                if row[at] == Value::Int(1) { yes } else { no }.clone()
            }
            _ => key.clone(),
        };
        (!literals.touches(&key)).then_some(key)
    };
    rows.iter().map(|row| whole.keys.iter().map(|(_, key)| resolved(key, row)).collect()).collect()
}

/// The aggregate of one set, and its columns for those of `whole`.
fn branch(
    whole: &Aggregate,
    keys: Vec<Expr>,
    input: &Plan,
    statement: &mut Statement,
) -> (Vec<Column>, Plan) {
    let (copy, renaming) = renamed(input, statement);
    let (mut own, mut padding, mut outputs) =
        (aggregate(Vec::new(), Vec::new()), Vec::new(), Vec::new());
    for ((column, _), key) in whole.keys.iter().zip(renaming.applied(keys)) {
        let column = statement.another(*column);
        // The set's number stays a key, so that an empty input has no group.
        let is_absent = key.as_literal().is_some_and(Value::is_null);
        if is_absent { &mut padding } else { &mut own.keys }.push((column, key));
        outputs.push(column);
    }
    for (column, call) in &whole.calls {
        let (column, args) = (statement.another(*column), renaming.applied(call.args.clone()));
        own.calls.push((column, AggregateCall { args, ..call.clone() }));
        outputs.push(column);
    }
    (outputs, extend(copy.then(Operator::Aggregate(own)), padding))
}
