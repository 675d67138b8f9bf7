//! Sends the keys of selective builds down to the scans that feed their joins.
//!
//! A join drops the left rows whose key is NULL or not in its table. Any operator below may drop
//! them first, as long as that changes no row with another value of the key.

use shardlift_plan::{
    ColumnId, Expr, Join, JoinFilter, JoinKind, Operator, Plan, Result, Scan, Sort, Source,
};

use crate::cost::{self, USEFUL_FILTER_SHARE};
use crate::expr::can_fail;
use crate::passes::Statement;
use crate::tree::{any_expr, any_operator, pads};

/// A filter that a join could build.
pub(crate) struct Offer {
    /// Of the rows thought to pass it.
    pub share: f64,
    /// The cost of bringing its keys together.
    pub merging: f64,
    /// Whether every node has all the build's rows.
    pub is_replicated: bool,
}

/// The way from a join down to an operator.
#[derive(Clone, Copy)]
struct Path {
    /// Dropping a join's partners may make it output rows that are wrong until they are dropped
    /// above. This says that nothing on the way there can fail on them.
    may_invent: bool,
    /// The cost of the exchanges on the way, if there are any.
    sending: Option<f64>,
    /// Of the rows thought to pass the filter.
    share: f64,
}

const START: Path = Path { may_invent: true, sending: None, share: 1.0 };

pub(crate) fn run(mut plan: Plan, statement: &mut Statement) -> Result<Plan> {
    push(&mut plan, &statement.filters);
    Ok(plan)
}

/// Goes down, because a filter from above can make a lower build selective.
fn push(plan: &mut Plan, offers: &[Offer]) {
    match (&mut plan.operator, &mut plan.inputs[..]) {
        (Operator::Join(join), [left, right]) => {
            for key in &mut join.keys {
                let Some((id, column)) = key.filter.take().zip(key.left.as_column()) else {
                    continue;
                };
                let Offer { share, merging, is_replicated } = offers[id.0 as usize];
                let share = match is_reduced(right, &key.right) {
                    true => share / 2.0,
                    false if share < USEFUL_FILTER_SHARE => share,
                    false => continue,
                };
                let is_whole = is_replicated && !differs_between_nodes(right);
                trace(left, column.id, Path { share, ..START }, &mut |scan, column, sending| {
                    let pays =
                        is_whole || sending.is_none_or(|sending| sending * (1.0 - share) > merging);
                    if pays {
                        scan.join_filters.push(JoinFilter { id, column, is_whole });
                        key.filter = Some(id);
                    }
                    pays
                });
            }
        }
        (Operator::Scan(scan), _) => {
            let share = |filter: &JoinFilter| offers[filter.id.0 as usize].share;
            scan.join_filters.sort_by(|a, b| share(a).total_cmp(&share(b)));
            scan.join_filters.dedup();
        }
        _ => {}
    }
    plan.inputs.iter_mut().for_each(|input| push(input, offers));
}

/// Whether a filter from above thins out `build`. One on the key itself reaches the other input too.
fn is_reduced(build: &Plan, key: &Expr) -> bool {
    let key = key.as_column().map(|column| column.id);
    any_operator(build, &|operator| {
        matches!(operator, Operator::Scan(scan)
            if scan.join_filters.iter().any(|filter| Some(filter.column) != key))
    })
}

/// Whether a filter from above has left each node only its own part of a replicated `build`.
fn differs_between_nodes(build: &Plan) -> bool {
    match &build.operator {
        Operator::Exchange(_) => false,
        Operator::Scan(scan) => scan.join_filters.iter().any(|filter| !filter.is_whole),
        _ => build.inputs.iter().any(differs_between_nodes),
    }
}

pub(super) fn reaches_a_scan(plan: &mut Plan, column: ColumnId) -> bool {
    trace(plan, column, START, &mut |_, _, _| true)
}

/// The cost of `plan` that shrinks with the rows that its streaming scan passes on.
pub(super) fn reducible_work(plan: &Plan) -> f64 {
    match plan.operator {
        Operator::Scan(_) | Operator::Values { .. } | Operator::WorkingTable { .. } => 0.0,
        _ => {
            let below: f64 = plan.inputs.iter().map(|input| input.estimate.cost).sum();
            plan.estimate.cost - below + reducible_work(&plan.inputs[0])
        }
    }
}

/// Visits the scans that may drop rows for their value of `column`, with their paths' `sending`.
/// Says whether `visit` took any.
fn trace(
    plan: &mut Plan,
    column: ColumnId,
    mut path: Path,
    visit: &mut impl FnMut(&mut Scan, ColumnId, Option<f64>) -> bool,
) -> bool {
    path.may_invent &= plan.inputs.is_empty() || !any_expr(&plan.operator, can_fail);
    let sources = match &mut plan.operator {
        Operator::Scan(scan @ Scan { source: Source::Table(_) | Source::Files(_), .. }) => {
            return visit(scan, column, path.sending);
        }
        Operator::Exchange(_) => {
            *path.sending.get_or_insert(0.0) +=
                plan.estimate.rows * cost::sending(plan.estimate.width);
            vec![(0, column)]
        }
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
            let Some(position) = columns.iter().position(|own| own.id == column) else {
                return false;
            };
            inputs.iter().map(|ids| ids[position]).enumerate().collect()
        }
        Operator::Join(join) => through_join(join, &plan.inputs, column, path.may_invent),
        _ => return false,
    };
    let mut is_taken = false;
    for (input, source) in sources {
        is_taken |= trace(&mut plan.inputs[input], source, path, visit);
    }
    if is_taken && matches!(plan.operator, Operator::Exchange(_)) {
        plan.notes.dropped = plan.notes.dropped.max(1.0 - path.share as f32);
    }
    is_taken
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
