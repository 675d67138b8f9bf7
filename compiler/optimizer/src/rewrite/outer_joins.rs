//! Narrows outer joins whose padded rows are dropped anyway.

use shardlift_plan::{JoinKind, Operator, Plan};

use crate::columns::ColumnSet;
use crate::facts::{add_rejected_nulls, add_strict_columns};

/// A join need not pad an input if rows with a NULL in one of that input's columns are dropped
/// above it. Right joins become left ones, so that later passes meet one form.
pub(crate) fn run(mut plan: Plan) -> Plan {
    narrow(&mut plan, ColumnSet::default());
    plan
}

/// Rows of `plan` with a NULL in a `rejected` column have no effect on the result.
fn narrow(plan: &mut Plan, mut rejected: ColumnSet) {
    match &plan.operator {
        Operator::Join(_) => return narrow_join(plan, rejected),
        Operator::Filter(terms) => terms.iter().for_each(|t| add_rejected_nulls(t, &mut rejected)),
        Operator::Project(outputs)
        | Operator::Aggregate(shardlift_plan::Aggregate { keys: outputs, .. }) => {
            let mut below = ColumnSet::default();
            for (_, expr) in outputs.iter().filter(|(column, _)| rejected.contains(column.id)) {
                add_strict_columns(expr, &mut below);
            }
            rejected = below;
        }
        Operator::Sort(sort) if sort.limit.is_none() => {}
        _ => rejected = ColumnSet::default(),
    }
    plan.inputs.iter_mut().for_each(|input| narrow(input, rejected.clone()));
}

fn narrow_join(plan: &mut Plan, rejected: ColumnSet) {
    use JoinKind::*;
    let Operator::Join(join) = &mut plan.operator else { return };
    if matches!(join.kind, Left | Right | Full) {
        let rejects = |input: &Plan| input.columns().iter().any(|c| rejected.contains(c.id));
        let keeps_left = join.kind != Right && !rejects(&plan.inputs[1]);
        let keeps_right = join.kind != Left && !rejects(&plan.inputs[0]);
        join.kind = match (keeps_left, keeps_right) {
            (true, true) => Full,
            (false, false) => Inner,
            _ => Left,
        };
        if keeps_right && !keeps_left {
            plan.inputs.swap(0, 1);
        }
    }
    let mut unmatched = rejected.clone();
    join.condition.iter().for_each(|term| add_rejected_nulls(term, &mut unmatched));
    let (left, right) = match join.kind {
        Inner | Semi => (unmatched.clone(), unmatched),
        Left | Anti | Mark(_) | Single => (rejected, unmatched),
        _ => (rejected, ColumnSet::default()),
    };
    narrow(&mut plan.inputs[0], left);
    narrow(&mut plan.inputs[1], right);
}
