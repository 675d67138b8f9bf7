//! Keeps a subquery from failing for the rows that CASE or COALESCE excludes.
//!
//! A subquery is joined with every row. So the guard becomes a column of those rows, the *gate*,
//! and whatever can fail inside the subquery is put under a CASE on it. That correlates the
//! subquery, which the optimizer undoes as it does for any other.

use rustc_hash::FxHashSet;
use shardlift_builtins::function::{as_like, definition};
use shardlift_plan::{
    Aggregate, AggregateCall, AggregateFunction, AggregatePhase, Arithmetic, Column, ColumnIds,
    Comparison, DataType, Expr, ExprKind, Join, JoinKind, MAX_PRECISION, Operator, Plan, Result,
    Value,
};

use super::subquery::has_one_row_at_most;
use crate::rows::Rows;
use crate::typing::{bigint, only_when};

/// Whether it can fail for some values. A constant that overflows does so in PostgreSQL too.
fn is_risky(expr: &Expr) -> bool {
    let may_overflow = || {
        !matches!(expr.ty, DataType::Decimal { precision, .. } if precision < MAX_PRECISION)
            && expr.any(&mut |it| it.as_column().is_some())
    };
    match expr.kind {
        ExprKind::Arithmetic(Arithmetic::Divide | Arithmetic::Remainder) => {
            matches!(expr.args[1].as_literal(), None | Some(Value::Int(0) | Value::Float(0.0)))
        }
        ExprKind::Arithmetic(_) => may_overflow(),
        ExprKind::Cast if expr.args[0].ty.is_text() => !expr.ty.is_text(),
        ExprKind::Cast => is_narrowing(expr.args[0].ty, expr.ty),
        ExprKind::Call(function) => definition(function).may_fail && as_like(expr).is_none(),
        _ => false,
    }
}

/// Whether some numbers of one type lie outside the other.
fn is_narrowing(from: DataType, to: DataType) -> bool {
    let greatest = |ty: DataType| match ty.bounds() {
        Some(bounds) => bounds.max as f64 / 10_f64.powi(ty.scale().into()),
        None if ty == DataType::Real => f32::MAX.into(),
        None => f64::MAX,
    };
    from.is_numeric() && to.is_numeric() && greatest(from) > greatest(to)
}

fn may_find_two_rows(plan: &Plan) -> bool {
    matches!(&plan.operator, Operator::Join(join) if join.kind == JoinKind::Single)
        && !has_one_row_at_most(&plan.inputs[1])
}

/// A recursion cannot always be correlated. A use of a WITH query becomes a copy of its own by that,
/// and must still have the rows of the others.
fn is_closed(plan: &Plan) -> bool {
    match &plan.operator {
        Operator::Cte(cte) => {
            let mut is_closed = cte.materialized;
            plan.walk(&mut |plan| is_closed |= plan.operator.may_vary());
            is_closed
        }
        operator => matches!(operator, Operator::Recursion { .. }),
    }
}

pub(super) fn needs_gate(plan: &Plan) -> bool {
    let mut is_needed = may_find_two_rows(plan);
    plan.operator.for_each_expr(|expr| is_needed |= expr.any(&mut is_risky));
    (is_needed || plan.inputs.iter().any(needs_gate)) && !is_closed(plan)
}

/// The subquery `plan`, which cannot fail where `gate` is false, and whose rows mean nothing there.
pub(super) fn gated(mut plan: Plan, gate: Column, ids: &mut ColumnIds) -> Result<Rows> {
    Gate { column: gate, ids, counts: Vec::new() }.close(&mut plan);
    Rows::of(plan)
}

struct Gate<'i> {
    column: Column,
    ids: &'i mut ColumnIds,
    /// The columns that [`Self::test_in`] has added.
    counts: Vec<Column>,
}

impl Gate<'_> {
    fn close(&mut self, plan: &mut Plan) {
        if !needs_gate(plan) {
            return;
        }
        let (gate, is_single, columns) = (self.column, may_find_two_rows(plan), plan.columns());
        plan.inputs.iter_mut().for_each(|input| self.close(input));
        let (inputs, counts) = (&mut plan.inputs, self.counts.len());
        match &mut plan.operator {
            Operator::Cte(_) => *plan = inputs.remove(0),
            Operator::Join(join) => {
                self.shield_terms(&mut join.condition, inputs);
                join.condition.extend(is_single.then(|| gate.into()));
            }
            Operator::Filter(terms) => self.shield_terms(terms, inputs),
            operator => operator.for_each_expr_mut(|expr| shield(expr, &mut |_| gate.into())),
        }
        if self.counts.len() > counts {
            let kept = columns.into_iter().map(|column| (column, column.into())).collect();
            put_on(plan, Operator::Project(kept), None);
        }
    }

    /// A term that mentioned the gate would be tested for every pair with an outer row, so only
    /// the parts that are correlated anyway do.
    fn shield_terms(&mut self, terms: &mut [Expr], inputs: &mut [Plan]) {
        let own: FxHashSet<_> = inputs.iter().flat_map(Plan::columns).map(|it| it.id).collect();
        for term in terms {
            shield(term, &mut |risky| {
                let mut read = Vec::new();
                risky.for_each_column(&mut |column| read.push(column));
                if read.iter().any(|column| !own.contains(&column.id)) {
                    return self.column.into();
                }
                let input = provider(inputs, &read).unwrap_or(0);
                self.test_in(&mut inputs[input], &read)
            });
        }
    }

    /// The gate as a test on a column of `plan`. That is added to the side of its inner joins which
    /// has the columns `read`, so that an expression of them can still be the key of a join.
    fn test_in(&mut self, plan: &mut Plan, read: &[Column]) -> Expr {
        let known = plan.columns().into_iter().find(|column| self.counts.contains(column));
        let is_inner = matches!(&plan.operator, Operator::Join(it) if it.kind == JoinKind::Inner);
        let is_counted =
            known.is_some_and(|it| plan.inputs.last().is_some_and(|last| last.columns() == [it]));
        let count = match (provider(&plan.inputs, read), known) {
            (Some(input), _) if is_inner && !is_counted => {
                return self.test_in(&mut plan.inputs[input], read);
            }
            (_, Some(count)) => count,
            _ => {
                let count = self.ids.add("open", DataType::BigInt);
                self.counts.push(count);
                let join = Join { kind: JoinKind::Inner, keys: Vec::new(), condition: Vec::new() };
                put_on(plan, Operator::Join(join), Some(counted(self.column, count)));
                count
            }
        };
        Expr::compare(Comparison::Greater, count.into(), bigint(0))
    }
}

/// Which of `inputs` has all these columns.
fn provider(inputs: &[Plan], read: &[Column]) -> Option<usize> {
    inputs.iter().map(Plan::columns).position(|own| read.iter().all(|it| own.contains(it)))
}

fn put_on(plan: &mut Plan, operator: Operator, right: Option<Plan>) {
    let left = std::mem::replace(plan, Plan::new(operator, Vec::new()));
    plan.inputs.extend([left].into_iter().chain(right));
}

/// Puts each outermost risky part under the test that it is given.
fn shield(expr: &mut Expr, test: &mut dyn FnMut(&Expr) -> Expr) {
    match is_risky(expr) {
        true => *expr = only_when(test(expr), std::mem::replace(expr, Expr::boolean(true))),
        false => expr.args.iter_mut().for_each(|arg| shield(arg, test)),
    }
}

/// One row, whose `count` is 1 where the gate is true, and else 0.
fn counted(gate: Column, count: Column) -> Plan {
    let function = AggregateFunction::Count;
    let call = AggregateCall { function, args: Vec::new(), distinct: false, filter: None };
    let (keys, calls, phase) = (Vec::new(), vec![(count, call)], AggregatePhase::Complete);
    let open = Rows::one().plan.then(Operator::Filter(vec![gate.into()]));
    open.then(Operator::Aggregate(Aggregate { keys, calls, phase, leading_keys: None }))
}

/// Takes the gate out of an expression again.
pub(super) fn open(expr: &mut Expr, gate: Column) {
    if expr.as_column() == Some(gate) {
        *expr = Expr::boolean(true);
    }
    expr.args.iter_mut().for_each(|arg| open(arg, gate));
}
