//! The domain of a subquery: the different values of the outer columns that it mentions.

use shardlift_plan::{AggregateFunction, Column, Error, Expr, JoinKind, Operator, Plan, Result};

use super::copy::{Renaming, copy};
use crate::columns::ColumnSet;
use crate::passes::Statement;
use crate::tree::{aggregate, any_operator, filter, is_volatile, pads, passed, size};

/// An outer side with more operators is not copied whole if a part of it has the columns.
const LARGEST_WHOLE_COPY: usize = 32;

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
    let source = source_of(outer, &read);
    if read.iter().any(|column| column.ty.is_float()) && any_operator(source, &sums_floats) {
        // The copy may add in another order, and then its values match no outer row.
        return Err(Error::unsupported("a subquery that compares with an outer sum of floats")
            .with_hint("Store the sums in a table first."));
    }
    let (plan, renaming) = copy(source, statement)?;
    let plan = filter(plan, renaming.applied(guard.to_vec()));
    let keys = passed(columns.iter().map(|column| renaming.0[&column.id]));
    Ok((plan.then(Operator::Aggregate(aggregate(keys, Vec::new()))), renaming))
}

fn sums_floats(operator: &Operator) -> bool {
    matches!(operator, Operator::Aggregate(aggregate) if aggregate.calls.iter().any(|(_, call)| {
        matches!(call.function, AggregateFunction::Sum | AggregateFunction::Avg | AggregateFunction::Moments)
            && call.args[0].ty.is_float()
    }))
}

/// The part of `plan` to copy. Operators that drop rows are kept where possible, because they
/// keep the domain small and the subquery away from values that it might fail on.
fn source_of<'p>(plan: &'p mut Plan, columns: &[Column]) -> &'p mut Plan {
    let (keeps_rows, padded) = match &plan.operator {
        Operator::Join(join) => (
            matches!(join.kind, JoinKind::Left | JoinKind::Single | JoinKind::Mark(_)),
            pads(join.kind),
        ),
        Operator::Filter(_) | Operator::Limit(_) => (false, [false; 2]),
        _ => (true, [false; 2]),
    };
    let may_skip =
        keeps_rows || size(plan) > LARGEST_WHOLE_COPY || any_operator(plan, &is_volatile);
    let provider = plan.inputs.iter().zip(padded).position(|(input, padded)| {
        let provided = ColumnSet::of(input);
        !padded && columns.iter().all(|column| provided.contains(column.id))
    });
    match provider {
        Some(input) if may_skip => source_of(&mut plan.inputs[input], columns),
        _ => plan,
    }
}
