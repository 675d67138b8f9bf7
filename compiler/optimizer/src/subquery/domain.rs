//! The domain of a subquery: the different values of the outer columns that it mentions.

use shardlift_plan::{Column, Expr, JoinKind, Operator, Plan, Result};

use super::copy::{Renaming, copy, is_better_shared};
use crate::columns::ColumnSet;
use crate::passes::Statement;
use crate::tree::{aggregate, filter, pads, passed};

/// Holds once each combination of `columns` in the rows of `outer` that pass `guard`, and perhaps
/// others.
pub(super) fn domain(
    outer: &mut Plan,
    columns: &[Column],
    guard: &[Expr],
    statement: &mut Statement,
) -> Result<(Plan, Renaming)> {
    let mut read = columns.to_vec();
    guard.iter().for_each(|term| term.for_each_column(&mut |column| read.push(column)));
    let (plan, renaming) = copy(source_of(outer, &read), statement)?;
    let plan = filter(plan, renaming.applied(guard.to_vec()));
    let keys = passed(columns.iter().map(|column| renaming.0[&column.id]));
    Ok((plan.then(Operator::Aggregate(aggregate(keys, Vec::new()))), renaming))
}

/// The part of `plan` to copy. Operators that drop rows are kept where possible, because they
/// keep the domain small and the subquery away from values that it might fail on. So are those that
/// need their input's order, which sharing would lose.
fn source_of<'p>(plan: &'p mut Plan, columns: &[Column]) -> &'p mut Plan {
    let (keeps_rows, padded) = match &plan.operator {
        Operator::Join(join) => (
            matches!(join.kind, JoinKind::Left | JoinKind::Single | JoinKind::Mark(_)),
            pads(join.kind),
        ),
        Operator::Filter(_) | Operator::Limit(_) => (false, [false; 2]),
        Operator::Aggregate(aggregate) => (!aggregate.keeps_order(), [false; 2]),
        _ => (true, [false; 2]),
    };
    // What reads a working table cannot be shared, so as little as possible is taken of it.
    let may_skip = keeps_rows || plan.working_tables() > 0 && is_better_shared(plan);
    let provider = plan.inputs.iter().zip(padded).position(|(input, padded)| {
        let provided = ColumnSet::of(input);
        !padded && columns.iter().all(|column| provided.contains(column.id))
    });
    match provider {
        Some(input) if may_skip => source_of(&mut plan.inputs[input], columns),
        _ => plan,
    }
}
