//! Copies of subplans that give the same rows as the original.

use rustc_hash::FxHashMap;
use shardlift_plan::{
    AggregateFunction, Column, ColumnId, Error, Expr, Operator, Plan, Result, Sort, SortKey,
    SqlState,
};

use crate::columns::ColumnSet;
use crate::expr::substitute;
use crate::passes::Statement;
use crate::shared::set_aside;
use crate::tree::{any_operator, is_volatile, rename, size, take};

/// Copies may hold copies. Sharing whatever has more operators keeps them from multiplying.
const LARGEST_COPY: usize = 32;
/// They still can where a working table is read.
const MOST_COPIED_OPERATORS: usize = 20_000;

/// Which column stands for which.
#[derive(Default)]
pub(crate) struct Renaming(pub FxHashMap<ColumnId, Column>);

impl Renaming {
    pub fn apply(&self, expr: &mut Expr) {
        substitute(expr, &|id| self.0.get(&id).map(|&column| column.into()));
    }

    pub fn applied(&self, mut exprs: Vec<Expr>) -> Vec<Expr> {
        exprs.iter_mut().for_each(|expr| self.apply(expr));
        exprs
    }
}

pub(super) fn is_better_shared(plan: &Plan) -> bool {
    size(plan) > LARGEST_COPY || any_operator(plan, &Operator::may_vary)
}

/// The rows of `plan` once more, with new columns. It mentions no outer column, and may lose its order.
pub(super) fn copy(plan: &mut Plan, statement: &mut Statement) -> Result<(Plan, Renaming)> {
    make_repeatable(plan, statement)?;
    statement.copied += size(plan);
    if statement.copied > MOST_COPIED_OPERATORS {
        return Err(Error::new(SqlState::TOO_COMPLEX, "subqueries are nested too deeply to plan"));
    }
    Ok(renamed(plan, statement))
}

/// A copy with new columns, which may choose other rows than `plan` does.
pub(crate) fn renamed(plan: &Plan, statement: &mut Statement) -> (Plan, Renaming) {
    let (mut copy, mut renaming) = (plan.clone(), Renaming::default());
    give_new_columns(&mut copy, &mut renaming, statement);
    (copy, renaming)
}

fn give_new_columns(plan: &mut Plan, renaming: &mut Renaming, statement: &mut Statement) {
    plan.for_each_output(&mut |column| {
        renaming.0.entry(column.id).or_insert_with(|| statement.another(column));
    });
    plan.inputs.iter_mut().for_each(|input| give_new_columns(input, renaming, statement));
    rename(&mut plan.operator, &|id| *id = renaming.0.get(id).map_or(*id, |column| column.id));
}

/// Shares what is large or may vary. What reads a working table differs from round to round, and
/// so is made to choose among rows by their values instead.
fn make_repeatable(plan: &mut Plan, statement: &mut Statement) -> Result<()> {
    if plan.working_tables() == 0 {
        if is_better_shared(plan) {
            set_aside(plan, statement);
        }
        return Ok(());
    }
    if is_volatile(&plan.operator) || sums_floats(&plan.operator) {
        return Err(Error::unsupported(
            "a volatile function or a sum of floats in a recursion's rows that a subquery reads twice",
        ));
    }
    plan.inputs.iter_mut().try_for_each(|input| make_repeatable(input, statement))?;
    match &mut plan.operator {
        Operator::Window(window) => break_ties(&mut window.order, &plan.inputs[0]),
        Operator::Limit(_) => sort_totally(&mut plan.inputs[0]),
        _ => {}
    }
    Ok(())
}

/// Their last digits depend on the order of the rows.
fn sums_floats(operator: &Operator) -> bool {
    use AggregateFunction::{Avg, Moments, Sum};
    matches!(operator, Operator::Aggregate(aggregate) if aggregate.calls.iter().any(|(_, call)| {
        matches!(call.function, Sum | Avg | Moments) && call.args[0].ty.is_float()
    }))
}

fn sort_totally(plan: &mut Plan) {
    match &mut plan.operator {
        Operator::Sort(sort) => break_ties(&mut sort.keys, &plan.inputs[0]),
        Operator::Project(_) | Operator::Filter(_) | Operator::Limit(_) => {
            sort_totally(&mut plan.inputs[0]);
        }
        _ => {
            let mut keys = Vec::new();
            break_ties(&mut keys, plan);
            if !keys.is_empty() {
                *plan = take(plan).then(Operator::Sort(Sort { keys, limit: None }));
            }
        }
    }
}

fn break_ties(order: &mut Vec<SortKey>, input: &Plan) {
    let sorted: ColumnSet = order.iter().map(|key| key.column.id).collect();
    let rest = input.columns().into_iter().filter(|column| !sorted.contains(column.id));
    order.extend(rest.map(|column| SortKey { column, descending: false, nulls_first: false }));
}
