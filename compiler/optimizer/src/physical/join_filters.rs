//! Sends the keys of selective builds down to the scans that feed their joins.
//!
//! A join drops the left rows whose key is NULL or not in its table. Any operator below may drop
//! them first, as long as that changes no row with another value of the key.

use shardlift_plan::{
    ColumnId, Expr, Join, JoinFilter, JoinKind, Operator, Plan, Result, Scan, Sort,
};

use crate::cost::USEFUL_FILTER_SHARE;
use crate::expr::can_fail;
use crate::passes::Statement;
use crate::tree::{any_expr, any_operator, pads};

pub(crate) fn run(mut plan: Plan, statement: &mut Statement) -> Result<Plan> {
    push(&mut plan, &statement.filter_shares);
    Ok(plan)
}

/// Goes down, because a filter from above can make a lower build selective.
fn push(plan: &mut Plan, shares: &[f64]) {
    match (&mut plan.operator, &mut plan.inputs[..]) {
        (Operator::Join(join), [left, right]) => {
            for key in &mut join.keys {
                let Some((id, column)) = key.filter.take().zip(key.left.as_column()) else {
                    continue;
                };
                if shares[id.0 as usize] < USEFUL_FILTER_SHARE || is_reduced(right, &key.right) {
                    trace(left, column.id, true, &mut |scan, column| {
                        scan.join_filters.push(JoinFilter { id, column });
                        key.filter = Some(id);
                    });
                }
            }
        }
        (Operator::Scan(scan), _) => {
            let share = |filter: &JoinFilter| shares[filter.id.0 as usize];
            scan.join_filters.sort_by(|a, b| share(a).total_cmp(&share(b)));
            scan.join_filters.dedup();
        }
        _ => {}
    }
    plan.inputs.iter_mut().for_each(|input| push(input, shares));
}

/// Whether a filter from above thins out `build`. One on the key itself reaches the other input too.
fn is_reduced(build: &Plan, key: &Expr) -> bool {
    let key = key.as_column().map(|column| column.id);
    any_operator(build, &|operator| {
        matches!(operator, Operator::Scan(scan)
            if scan.join_filters.iter().any(|filter| Some(filter.column) != key))
    })
}

pub(super) fn reaches_a_scan(plan: &mut Plan, column: ColumnId) -> bool {
    let mut reached = false;
    trace(plan, column, true, &mut |_, _| reached = true);
    reached
}

/// The cost of `plan` that shrinks with the rows that its streaming scan passes on.
pub(super) fn reducible_work(plan: &Plan) -> f64 {
    match plan.operator {
        Operator::Scan(_) | Operator::Values { .. } | Operator::Exchange(_) => 0.0,
        _ => {
            let below: f64 = plan.inputs.iter().map(|input| input.estimate.cost).sum();
            plan.estimate.cost - below + reducible_work(&plan.inputs[0])
        }
    }
}

/// Visits the scans of this fragment that may drop rows for their value of `column`.
///
/// Dropping a join's partners may make it output rows that are wrong until they are dropped above.
/// `may_invent` says that nothing on the way there can fail on them.
fn trace(
    plan: &mut Plan,
    column: ColumnId,
    may_invent: bool,
    visit: &mut impl FnMut(&mut Scan, ColumnId),
) {
    let may_invent = may_invent && (plan.inputs.is_empty() || !any_expr(&plan.operator, can_fail));
    let sources = match &mut plan.operator {
        Operator::Scan(scan) => return visit(scan, column),
        Operator::Project(outputs)
        | Operator::Aggregate(shardlift_plan::Aggregate { keys: outputs, .. }) => {
            let output = outputs.iter().find(|(output, _)| output.id == column);
            Vec::from_iter(
                output.and_then(|(_, expr)| expr.as_column()).map(|source| (0, source.id)),
            )
        }
        Operator::Filter(_) | Operator::Sort(Sort { limit: None, .. }) => vec![(0, column)],
        Operator::Window(window) if window.partition.iter().any(|key| key.id == column) => {
            vec![(0, column)]
        }
        Operator::UnionAll { columns, inputs } => {
            let Some(position) = columns.iter().position(|own| own.id == column) else { return };
            inputs.iter().map(|ids| ids[position]).enumerate().collect()
        }
        Operator::Join(join) => through_join(join, &plan.inputs, column, may_invent),
        _ => return,
    };
    for (input, source) in sources {
        trace(&mut plan.inputs[input], source, may_invent, visit);
    }
}

/// A filter enters the input that has its column, unless that is padded. If the column is a key,
/// it enters the other input too: the rows that it drops there match only rows that are dropped.
fn through_join(
    join: &Join,
    inputs: &[Plan],
    column: ColumnId,
    may_invent: bool,
) -> Vec<(usize, ColumnId)> {
    let has_column = |input: &Plan| {
        let mut found = false;
        input.for_each_output(&mut |output| found |= output.id == column);
        found
    };
    let Some(side) = inputs.iter().position(has_column).filter(|&side| !pads(join.kind)[side])
    else {
        return Vec::new();
    };
    let mut sources = vec![(side, column)];
    if may_invent || matches!(join.kind, JoinKind::Inner | JoinKind::Semi | JoinKind::RightSemi) {
        sources.extend(join.keys.iter().find_map(|key| {
            let columns = [key.left.as_column()?.id, key.right.as_column()?.id];
            (columns[side] == column).then_some((1 - side, columns[1 - side]))
        }));
    }
    sources
}
