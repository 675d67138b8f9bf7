//! Moves limits down to the sorts that they cut short.

use shardlift_plan::{Limit, Operator, Plan};

use crate::tree::{map_inputs, only, values};

pub(crate) fn run(plan: Plan) -> Plan {
    match plan.operator {
        Operator::Limit(limit) => push(only(plan.inputs), limit),
        _ => map_inputs(plan, run),
    }
}

/// How many leading rows of its input a limit looks at.
pub(crate) fn rows_read(limit: Limit) -> Option<u64> {
    limit.count.map(|count| count.saturating_add(limit.offset))
}

/// A limit passes what keeps both the number and the order of rows.
fn push(mut plan: Plan, limit: Limit) -> Plan {
    let mut whole = limit.count.is_none();
    match &mut plan.operator {
        _ if limit.count == Some(0) => return values(plan.columns(), Vec::new()),
        Operator::Project(_) => return map_inputs(plan, |input| push(input, limit)),
        Operator::Limit(inner) => {
            let left = inner.count.map(|count| count.saturating_sub(limit.offset));
            let count = left.into_iter().chain(limit.count).min();
            let offset = inner.offset.saturating_add(limit.offset);
            return push(only(plan.inputs), Limit { offset, count });
        }
        Operator::Sort(sort) => {
            sort.limit = sort.limit.into_iter().chain(rows_read(limit)).min();
            whole = true;
        }
        _ => {}
    }
    let plan = map_inputs(plan, run);
    if whole && limit.offset == 0 { plan } else { plan.then(Operator::Limit(limit)) }
}
