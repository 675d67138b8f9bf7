//! What is certain about a plan's rows. Unlike estimates, these may remove work.

use shardlift_builtins::function::definition;
use shardlift_plan::{
    AggregateFunction, AggregatePhase, Comparison, Expr, ExprKind, JoinKind, Operator, Plan,
    Result, WindowFunction,
};

use crate::columns::ColumnSet;
use crate::expr::{equated, is_strict};
use crate::passes::Statement;
use crate::tree::pads;

/// Adds the columns whose being NULL makes `expr` NULL.
pub(crate) fn add_strict_columns(expr: &Expr, columns: &mut ColumnSet) {
    match expr.kind {
        ExprKind::Column(id) => columns.add(id),
        _ if is_strict(expr) => expr.args.iter().for_each(|arg| add_strict_columns(arg, columns)),
        _ => {}
    }
}

/// Adds the columns that are not NULL in any row for which `term` is true.
pub(crate) fn add_rejected_nulls(term: &Expr, columns: &mut ColumnSet) {
    match term.kind {
        ExprKind::And => term.args.iter().for_each(|arg| add_rejected_nulls(arg, columns)),
        ExprKind::Or => {
            let branches = term.args.iter().map(|branch| {
                let mut rejected = ColumnSet::default();
                add_rejected_nulls(branch, &mut rejected);
                rejected
            });
            columns.add_all(&branches.reduce(|a, b| a.intersection(&b)).unwrap_or_default());
        }
        ExprKind::Not if term.args[0].kind == ExprKind::IsNull => {
            add_strict_columns(&term.args[0].args[0], columns);
        }
        _ => add_strict_columns(term, columns),
    }
}

/// Whether `expr` is never NULL, given columns that never are.
pub(crate) fn never_null(expr: &Expr, columns: &ColumnSet) -> bool {
    let holds = |arg| never_null(arg, columns);
    match &expr.kind {
        ExprKind::Column(id) => columns.contains(*id),
        ExprKind::Literal(value) => !value.is_null(),
        ExprKind::IsNull | ExprKind::NotDistinct => true,
        ExprKind::Coalesce => expr.args.iter().any(holds),
        ExprKind::Call(function) if definition(*function).may_be_null => false,
        _ => expr.args.iter().all(holds),
    }
}

/// The output columns of `plan` that are never NULL in this snapshot.
pub(crate) fn columns_without_nulls(plan: &Plan, statement: &mut Statement) -> Result<ColumnSet> {
    let inputs = plan.inputs.iter().map(|input| columns_without_nulls(input, statement));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let mut known = ColumnSet::default();
    let mut add_if = |id, holds| {
        if holds {
            known.add(id);
        }
    };
    match &plan.operator {
        Operator::Scan(scan) => {
            let (_, stats) = statement.describe(&scan.source)?;
            for (column, position) in &scan.columns {
                let nulls = stats.columns.get(*position).map(|column| column.nulls);
                add_if(column.id, stats.exact && nulls == Some(0));
            }
        }
        Operator::Values { columns, rows } => {
            for (position, column) in columns.iter().enumerate() {
                add_if(column.id, rows.iter().all(|row| !row[position].is_null()));
            }
        }
        Operator::Project(outputs) => {
            outputs.iter().for_each(|(c, expr)| add_if(c.id, never_null(expr, &inputs[0])));
        }
        Operator::Aggregate(aggregate) => {
            aggregate.keys.iter().for_each(|(c, key)| add_if(c.id, never_null(key, &inputs[0])));
            for (column, call) in &aggregate.calls {
                add_if(column.id, call.function == AggregateFunction::Count);
            }
        }
        Operator::UnionAll { columns, inputs: sources } => {
            for (position, column) in columns.iter().enumerate() {
                let mut branches = inputs.iter().zip(sources);
                add_if(column.id, branches.all(|(known, ids)| known.contains(ids[position])));
            }
        }
        Operator::Join(join) => {
            for (input, padded) in inputs.iter().zip(pads(join.kind)) {
                if !padded {
                    known.add_all(input);
                }
            }
        }
        Operator::Filter(terms) => {
            known.add_all(&inputs[0]);
            terms.iter().for_each(|term| add_rejected_nulls(term, &mut known));
        }
        _ => inputs.iter().for_each(|input| known.add_all(input)),
    }
    // A subquery's filter says nothing about the outer rows that it does not match.
    Ok(known.intersection(&ColumnSet::of(plan)))
}

/// Whether `plan` always has exactly one row.
pub(crate) fn is_one_row(plan: &Plan) -> bool {
    match &plan.operator {
        Operator::Project(_) => is_one_row(&plan.inputs[0]),
        Operator::Aggregate(aggregate) => aggregate.keys.is_empty(),
        Operator::Values { rows, .. } => rows.len() == 1,
        _ => false,
    }
}

/// Whether at most one row of `plan` passes `terms`, for any values of the other columns in them.
pub(crate) fn matches_at_most_once(plan: &Plan, terms: &[Expr]) -> bool {
    is_unique(plan, with_equated(plan, terms, ColumnSet::default()))
}

/// Adds the columns of `plan` that `terms` equate with something that does not depend on its row.
fn with_equated(plan: &Plan, terms: &[Expr], mut fixed: ColumnSet) -> ColumnSet {
    let own = ColumnSet::of(plan);
    for (a, b) in terms.iter().filter_map(equated) {
        for (column, value) in [(a, b), (b, a)] {
            if let Some(column) = column.as_column()
                && !own.touches(value)
                && !value.is_volatile()
            {
                fixed.add(column.id);
            }
        }
    }
    fixed
}

/// Whether no two rows of `plan` agree on all of its columns that are in `fixed`.
fn is_unique(plan: &Plan, mut fixed: ColumnSet) -> bool {
    match &plan.operator {
        Operator::Aggregate(aggregate) => {
            aggregate.phase == AggregatePhase::Complete
                && aggregate.keys.iter().all(|(key, _)| fixed.contains(key.id))
        }
        Operator::Values { rows, .. } => rows.len() <= 1,
        Operator::Limit(limit) if limit.count.is_some_and(|count| count <= 1) => true,
        Operator::Window(window)
            if window.partition.iter().all(|column| fixed.contains(column.id))
                && window.calls.iter().any(|(column, call)| {
                    call.function == WindowFunction::RowNumber && fixed.contains(column.id)
                }) =>
        {
            true
        }
        Operator::Project(outputs) => {
            for (column, expr) in outputs {
                if let Some(source) = expr.as_column().filter(|_| fixed.contains(column.id)) {
                    fixed.add(source.id);
                }
            }
            is_unique(&plan.inputs[0], fixed)
        }
        Operator::Filter(terms) => is_unique(&plan.inputs[0], with_equated(plan, terms, fixed)),
        Operator::Join(join) if !pads(join.kind)[0] && join.kind.outputs_left() => {
            let multiplies = matches!(join.kind, JoinKind::Inner | JoinKind::Left);
            is_unique(&plan.inputs[0], fixed)
                && (!multiplies || matches_at_most_once(&plan.inputs[1], &join.condition))
        }
        Operator::Limit(_) | Operator::Sort(_) | Operator::Window(_) => {
            is_unique(&plan.inputs[0], fixed)
        }
        _ => false,
    }
}

/// Turns a filtering `IS NOT DISTINCT FROM` into `=` if an operand is never NULL. Only `=` makes
/// join filters and classes of equal columns.
pub(crate) fn drop_null_safety(term: &mut Expr, known: &ColumnSet) {
    if term.kind == ExprKind::NotDistinct && term.args.iter().any(|arg| never_null(arg, known)) {
        term.kind = ExprKind::Compare(Comparison::Equal);
    }
}
