//! Turns subqueries into ordinary joins: removes correlation and `Any`, and drops the check for a
//! second row where there can be none.

mod any;
pub(crate) mod copy;
mod domain;
mod unnest;

use shardlift_plan::{Expr, ExprKind, JoinKind, Limit, Operator, Plan, Result};

use self::unnest::Unnester;
use crate::columns::ColumnSet;
use crate::expr::{coalesce, not};
use crate::facts::{columns_without_nulls, drop_null_safety, is_one_row, matches_at_most_once};
use crate::passes::Statement;
use crate::rewrite::{filters, outer_joins};
use crate::tree::{any_expr, any_operator, both, extend, filter, is_passed, only, try_map_inputs};

pub(crate) fn run(mut plan: Plan, statement: &mut Statement) -> Result<Plan> {
    if statement.context.settings.optimizer && has_subquery(&plan) {
        // Otherwise a copy of the outer side could be a cross product, and `IN` under a filter
        // would be lowered although it is a plain semi join.
        plan = filters::run(outer_joins::run(plan));
    }
    remove(plan, statement)
}

fn has_subquery(plan: &Plan) -> bool {
    let here = matches!(&plan.operator, Operator::Join(join)
        if is_dependent(join.kind, &plan.inputs[0], &plan.inputs[1]));
    here || plan.inputs.iter().any(has_subquery)
}

fn is_correlated(left: &Plan, right: &Plan) -> bool {
    let has_exprs = |operator: &Operator| any_expr(operator, |_| true);
    any_operator(right, &has_exprs) && {
        let outer = ColumnSet::of(left);
        any_operator(right, &|operator| any_expr(operator, |expr| outer.touches(expr)))
    }
}

/// Whether a join of this kind is not yet an ordinary one.
fn is_dependent(kind: JoinKind, left: &Plan, right: &Plan) -> bool {
    matches!(kind, JoinKind::Any(_)) || is_correlated(left, right)
}

/// Works inwards, from a plan that mentions no outer column. So whatever must be read twice
/// mentions none either, and can be computed once.
fn remove(plan: Plan, statement: &mut Statement) -> Result<Plan> {
    let Operator::Join(join) = plan.operator else {
        return try_map_inputs(plan, |input| remove(input, statement));
    };
    let (left, right) = both(plan.inputs);
    apply(remove(left, statement)?, join.kind, right, join.condition, statement)
}

/// Joins `left`, which is finished, with a `right` that mentions no outer columns but those of `left`.
fn apply(
    mut left: Plan,
    kind: JoinKind,
    right: Plan,
    mut condition: Vec<Expr>,
    statement: &mut Statement,
) -> Result<Plan> {
    let mut right = as_needed(right, kind, &condition);

    let mut lifted = Vec::new();
    if is_correlated(&left, &right) {
        if kind == JoinKind::Inner && is_function_of_a_row(&right) {
            return Ok(filter(graft(left, right), condition));
        }
        let filters: &[Expr] = if let JoinKind::Any(_) = kind { &[] } else { &condition };
        let mut unnester = Unnester::new(left, filters, statement);
        let pads = matches!(kind, JoinKind::Left | JoinKind::Single) && !condition.is_empty();
        if is_one_row(&right) && !pads {
            return Ok(test_row(unnester.append(right)?, kind, condition));
        }
        (right, lifted) = unnester.unnest(right)?;
        left = unnester.into_outer();
    } else {
        right = remove(right, statement)?;
    }

    if let JoinKind::Any(mark) = kind {
        return any::lower(left, right, mark, condition, lifted, statement);
    }
    condition.splice(..0, lifted);
    self::join(left, kind, right, condition, statement)
}

/// Whether `plan` only computes, filters and repeats, starting from a row without columns.
fn is_function_of_a_row(plan: &Plan) -> bool {
    match &plan.operator {
        Operator::Values { columns, rows } => columns.is_empty() && rows.len() == 1,
        Operator::Project(_) | Operator::Filter(_) | Operator::Repeat(_) => {
            is_function_of_a_row(&plan.inputs[0])
        }
        _ => false,
    }
}

/// Applies such a plan to each row of `rows`.
fn graft(rows: Plan, function: Plan) -> Plan {
    match function.operator {
        Operator::Values { .. } => rows,
        Operator::Project(mut outputs) => {
            outputs.retain(|output| !is_passed(output));
            extend(graft(rows, only(function.inputs)), outputs)
        }
        operator => graft(rows, only(function.inputs)).then(operator),
    }
}

/// An uncorrelated join, null-safe only where there may be NULLs.
fn join(
    left: Plan,
    kind: JoinKind,
    right: Plan,
    mut condition: Vec<Expr>,
    statement: &mut Statement,
) -> Result<Plan> {
    if condition.iter().any(|term| term.kind == ExprKind::NotDistinct) {
        let mut known = columns_without_nulls(&left, statement)?;
        known.add_all(&columns_without_nulls(&right, statement)?);
        condition.iter_mut().for_each(|term| drop_null_safety(term, &known));
    }
    Ok(join_simply(left, kind, right, condition))
}

/// The right input of a join, without what the join cannot tell.
fn as_needed(right: Plan, kind: JoinKind, condition: &[Expr]) -> Plan {
    if !kind.outputs_right() && condition.is_empty() { without_outputs(right) } else { right }
}

/// Drops what does not change whether there is a row.
fn without_outputs(plan: Plan) -> Plan {
    match plan.operator {
        Operator::Project(_)
        | Operator::Sort(_)
        | Operator::Limit(Limit { offset: 0, count: None | Some(1..) }) => {
            without_outputs(only(plan.inputs))
        }
        _ => plan,
    }
}

/// Finishes a join whose only right row has been appended to each left row.
fn test_row(plan: Plan, kind: JoinKind, condition: Vec<Expr>) -> Plan {
    let is_true = |terms| coalesce(Expr::all(terms), Expr::boolean(false));
    match kind {
        JoinKind::Any(mark) => extend(plan, vec![(mark, Expr::all(condition))]),
        JoinKind::Mark(mark) => extend(plan, vec![(mark, is_true(condition))]),
        JoinKind::Anti => filter(plan, vec![not(is_true(condition))]),
        _ => filter(plan, condition),
    }
}

/// An uncorrelated join, as the simplest kind that gives the same rows.
fn join_simply(left: Plan, mut kind: JoinKind, mut right: Plan, condition: Vec<Expr>) -> Plan {
    match kind {
        JoinKind::Single if condition.is_empty() && is_one_row(&right) => kind = JoinKind::Inner,
        JoinKind::Single if matches_at_most_once(&right, &condition) => kind = JoinKind::Left,
        JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) => {
            let columns = ColumnSet::of(&right);
            if !condition.iter().any(|term| columns.touches(term) || term.is_volatile()) {
                right = right.then(Operator::Limit(Limit { offset: 0, count: Some(1) }));
            }
        }
        _ => {}
    }
    left.join(kind, right, condition)
}
