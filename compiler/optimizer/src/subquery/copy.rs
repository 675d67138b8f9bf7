//! Copies of subplans that give the same rows as the original.

use rustc_hash::FxHashMap;
use shardlift_plan::{
    Column, ColumnId, Error, Expr, Operator, Plan, Result, Sort, SortKey, SqlState,
};

use crate::columns::ColumnSet;
use crate::expr::substitute;
use crate::passes::Statement;
use crate::tree::{is_volatile, rename, size, take};

/// Copies may hold copies, so their total is limited.
const MOST_COPIED_OPERATORS: usize = 10_000;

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

/// A copy with new columns. Where `plan` may choose among rows, it is first made to choose by value.
pub(super) fn copy(plan: &mut Plan, statement: &mut Statement) -> Result<(Plan, Renaming)> {
    statement.copied += size(plan);
    if statement.copied > MOST_COPIED_OPERATORS {
        return Err(Error::new(SqlState::TOO_COMPLEX, "subqueries are nested too deeply to plan"));
    }
    make_repeatable(plan)?;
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

fn make_repeatable(plan: &mut Plan) -> Result<()> {
    if is_volatile(&plan.operator) {
        return Err(Error::unsupported("a volatile function in rows that a subquery reads twice")
            .with_hint("Store those rows in a table first."));
    }
    plan.inputs.iter_mut().try_for_each(make_repeatable)?;
    match &mut plan.operator {
        Operator::Window(window) => break_ties(&mut window.order, &plan.inputs[0]),
        Operator::Limit(_) => sort_totally(&mut plan.inputs[0]),
        _ => {}
    }
    Ok(())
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
