//! Keeps a subquery from failing for the rows that CASE or COALESCE excludes.
//!
//! A subquery is joined with every row. So the guard becomes a column of those rows, the *gate*,
//! and whatever can fail inside the subquery is put under a CASE on it. That correlates the
//! subquery, which the optimizer undoes as it does for any other.

use rustc_hash::FxHashSet;
use shardlift_builtins::function::{as_like, definition};
use shardlift_plan::{
    AggregateCall, AggregateFunction, Arithmetic, Column, ColumnId, ColumnIds, Comparison,
    DataType, Expr, ExprKind, JoinKind, Operator, Plan, Result, Value,
};

use super::aggregate_table::only_when;
use super::subquery::has_one_row_at_most;
use crate::rows::Rows;

/// Whether it fails on everyday values. An overflow is not worth a correlation.
fn is_risky(expr: &Expr) -> bool {
    match expr.kind {
        ExprKind::Arithmetic(Arithmetic::Divide | Arithmetic::Remainder) => {
            matches!(expr.args[1].as_literal(), None | Some(Value::Int(0) | Value::Float(0.0)))
        }
        ExprKind::Cast => expr.args[0].ty.is_text() && !expr.ty.is_text(),
        ExprKind::Call(function) => definition(function).may_fail && as_like(expr).is_none(),
        _ => false,
    }
}

fn may_find_two_rows(plan: &Plan) -> bool {
    matches!(&plan.operator, Operator::Join(join) if join.kind == JoinKind::Single)
        && !has_one_row_at_most(&plan.inputs[1])
}

/// The uses of a WITH query must stay alike, and a recursion cannot always be correlated.
fn is_closed(plan: &Plan) -> bool {
    matches!(plan.operator, Operator::Cte(_) | Operator::Recursion { .. })
}

pub(super) fn needs_gate(plan: &Plan) -> bool {
    let mut is_needed = may_find_two_rows(plan);
    plan.operator.for_each_expr(|expr| is_needed |= expr.any(&mut is_risky));
    !is_closed(plan) && (is_needed || plan.inputs.iter().any(needs_gate))
}

/// Whether a copy of the rows, which the optimizer may need, would have the same gates.
pub(super) fn can_carry_gate(plan: &Plan) -> bool {
    let mut can = true;
    plan.walk(&mut |plan| {
        plan.operator.for_each_expr(|expr| can &= !expr.is_volatile());
        can &= match &plan.operator {
            Operator::WorkingTable { .. } => false,
            // Their last digits depend on the order of the rows.
            Operator::Aggregate(aggregate) => !aggregate.calls.iter().any(|(_, call)| {
                use AggregateFunction::{Avg, Moments, Sum};
                matches!(call.function, Sum | Avg | Moments) && call.args[0].ty.is_float()
            }),
            _ => true,
        };
    });
    can
}

/// The subquery `plan`, which cannot fail where `gate` is false, and whose rows mean nothing there.
pub(super) fn gated(plan: Plan, gate: Option<Column>, ids: &mut ColumnIds) -> Result<Rows> {
    let (gate, is_single) = (gate.filter(|_| !is_closed(&plan)), may_find_two_rows(&plan));
    let inputs = plan.inputs.into_iter().map(|input| gated(input, gate, ids));
    let (mut inputs, mut operator) = (inputs.collect::<Result<Vec<_>>>()?, plan.operator);
    let Some(gate) = gate else { return Rows::new(operator, inputs) };
    let own: FxHashSet<ColumnId> =
        inputs.iter().flat_map(|input| input.plan.columns()).map(|column| column.id).collect();
    let mentions = |expr: &Expr, is_own: bool| {
        expr.any(&mut |it| it.as_column().is_some_and(|it| own.contains(&it.id) == is_own))
    };
    let if_correlated = |expr: &Expr| mentions(expr, false).then(|| gate.into());
    match &mut operator {
        Operator::Join(join) => {
            join.condition.iter_mut().for_each(|term| shield(term, &mut |it| if_correlated(it)));
            join.condition.extend(is_single.then(|| gate.into()));
        }
        Operator::Filter(terms) => {
            // A term that mentioned the gate would be tested for every pair with an outer row.
            let mut count = None;
            for term in terms {
                // It may be the key of a join below, which must stay one.
                let is_key = term.kind == ExprKind::Compare(Comparison::Equal)
                    && term.args.iter().all(|side| mentions(side, true));
                shield(term, &mut |risky| match if_correlated(risky) {
                    None if !is_key && mentions(risky, true) => {
                        let count = *count.get_or_insert_with(|| ids.add("open", DataType::BigInt));
                        let none = Expr::literal(Value::Int(0), DataType::BigInt);
                        Some(Expr::compare(Comparison::Greater, count.into(), none))
                    }
                    test => test,
                });
            }
            if let Some(count) = count {
                let (columns, rows) = (inputs[0].plan.columns(), inputs.remove(0));
                let joined = rows.join(JoinKind::Inner, counted(gate, count)?, Vec::new())?;
                return joined.then(operator)?.keep(columns);
            }
        }
        _ => operator.for_each_expr_mut(|expr| shield(expr, &mut |_| Some(gate.into()))),
    }
    Rows::new(operator, inputs)
}

/// Puts each outermost risky part under the test that it is given, if any.
fn shield(expr: &mut Expr, test: &mut dyn FnMut(&Expr) -> Option<Expr>) {
    match is_risky(expr).then(|| test(expr)).flatten() {
        Some(test) => *expr = only_when(test, std::mem::replace(expr, Expr::boolean(true))),
        None => expr.args.iter_mut().for_each(|arg| shield(arg, test)),
    }
}

/// One row, whose `count` is 1 where the gate is true, and else 0.
fn counted(gate: Column, count: Column) -> Result<Rows> {
    let function = AggregateFunction::Count;
    let call = AggregateCall { function, args: Vec::new(), distinct: false, filter: None };
    let rows = Rows::values(Vec::new(), vec![Vec::new()]).filter(gate.into())?;
    rows.aggregate(Vec::new(), vec![(count, call)])
}

/// Takes the gate out of an expression again.
pub(super) fn open(expr: &mut Expr, gate: Column) {
    if expr.as_column() == Some(gate) {
        *expr = Expr::boolean(true);
    }
    expr.args.iter_mut().for_each(|arg| open(arg, gate));
}
