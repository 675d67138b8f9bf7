//! Ways to take plans apart, build them and rename their columns.

use std::mem;
use std::sync::Arc;

use shardlift_plan::{
    Aggregate, AggregateCall, AggregatePhase, Column, ColumnId, Exchange, Expr, ExprKind, JoinKind,
    Operator, Plan, Result,
};

use crate::columns::ColumnSet;

pub(crate) fn map_inputs(mut plan: Plan, change: impl FnMut(Plan) -> Plan) -> Plan {
    plan.inputs = mem::take(&mut plan.inputs).into_iter().map(change).collect();
    plan
}

pub(crate) fn try_map_inputs(
    mut plan: Plan,
    change: impl FnMut(Plan) -> Result<Plan>,
) -> Result<Plan> {
    plan.inputs = mem::take(&mut plan.inputs).into_iter().map(change).collect::<Result<_>>()?;
    Ok(plan)
}

/// Visits an operator and then those that are below it afterwards.
pub(crate) fn walk_mut(plan: &mut Plan, visit: &mut impl FnMut(&mut Plan)) {
    visit(plan);
    plan.inputs.iter_mut().for_each(|input| walk_mut(input, visit));
}

pub(crate) fn only(mut inputs: Vec<Plan>) -> Plan {
    inputs.swap_remove(0)
}

pub(crate) fn both(mut inputs: Vec<Plan>) -> (Plan, Plan) {
    let right = inputs.swap_remove(1);
    (only(inputs), right)
}

/// Moves a plan out of its place.
pub(crate) fn take(plan: &mut Plan) -> Plan {
    mem::replace(plan, Plan::new(Operator::Filter(Vec::new()), Vec::new()))
}

pub(crate) fn any_operator(plan: &Plan, test: &impl Fn(&Operator) -> bool) -> bool {
    test(&plan.operator) || plan.inputs.iter().any(|input| any_operator(input, test))
}

pub(crate) fn any_expr(operator: &Operator, test: impl Fn(&Expr) -> bool) -> bool {
    let mut found = false;
    operator.for_each_expr(|expr| found = found || test(expr));
    found
}

pub(crate) fn is_volatile(operator: &Operator) -> bool {
    any_expr(operator, Expr::is_volatile)
}

pub(crate) fn size(plan: &Plan) -> usize {
    1 + plan.inputs.iter().map(size).sum::<usize>()
}

/// Whether the join outputs rows with NULLs in place of its left and of its right input.
pub(crate) fn pads(kind: JoinKind) -> [bool; 2] {
    use JoinKind::*;
    [matches!(kind, Right | Full), matches!(kind, Left | Single | Full)]
}

/// The kind that gives the same rows when the inputs are exchanged.
pub(crate) fn flipped(kind: JoinKind) -> Option<JoinKind> {
    use JoinKind::*;
    Some(match kind {
        Inner | Full => kind,
        Left => Right,
        Right => Left,
        Semi => RightSemi,
        RightSemi => Semi,
        Anti => RightAnti,
        RightAnti => Anti,
        Single | Mark(_) | Any(_) => return None,
    })
}

pub(crate) fn values(columns: Vec<Column>, rows: Vec<Vec<shardlift_plan::Value>>) -> Plan {
    Plan::new(Operator::Values { columns, rows: Arc::from(rows) }, Vec::new())
}

pub(crate) fn filter(plan: Plan, terms: Vec<Expr>) -> Plan {
    if terms.is_empty() { plan } else { plan.then(Operator::Filter(terms)) }
}

pub(crate) fn passed(columns: impl IntoIterator<Item = Column>) -> Vec<(Column, Expr)> {
    columns.into_iter().map(|column| (column, column.into())).collect()
}

pub(crate) fn is_passed((column, expr): &(Column, Expr)) -> bool {
    expr.kind == ExprKind::Column(column.id)
}

/// Adds computed columns to those of `plan`.
pub(crate) fn extend(plan: Plan, computed: Vec<(Column, Expr)>) -> Plan {
    if computed.is_empty() {
        return plan;
    }
    let (mut outputs, estimate) = (passed(plan.columns()), plan.estimate);
    outputs.extend(computed);
    Plan { estimate, ..plan.then(Operator::Project(outputs)) }
}

pub(crate) fn aggregate(
    keys: Vec<(Column, Expr)>,
    calls: Vec<(Column, AggregateCall)>,
) -> Aggregate {
    Aggregate { keys, calls, phase: AggregatePhase::Complete, leading_keys: None }
}

/// Adds the columns that `operator` reads.
pub(crate) fn add_reads(operator: &Operator, reads: &mut ColumnSet) {
    operator.for_each_expr(|expr| reads.add_mentions(expr));
    for_each_bare_read(operator, |id| reads.add(id));
}

/// Visits the columns that `operator` reads other than in expressions.
pub(crate) fn for_each_bare_read(operator: &Operator, mut visit: impl FnMut(ColumnId)) {
    match operator {
        Operator::Window(window) => {
            window.partition.iter().for_each(|column| visit(column.id));
            window.order.iter().for_each(|key| visit(key.column.id));
        }
        Operator::Sort(shardlift_plan::Sort { keys: order, .. })
        | Operator::Exchange(Exchange::Gather { order }) => {
            order.iter().for_each(|key| visit(key.column.id));
        }
        Operator::Repeat(repeat) => {
            visit(repeat.count.id);
            repeat.elements.iter().for_each(|(_, array)| visit(array.id));
        }
        Operator::UnionAll { inputs, .. } | Operator::Recursion { inputs, .. } => {
            inputs.iter().flatten().copied().for_each(visit)
        }
        Operator::Exchange(Exchange::Redistribute(keys)) => keys.iter().copied().for_each(visit),
        Operator::Exchange(Exchange::Skewed(skewed)) => visit(skewed.key),
        _ => {}
    }
}

/// Visits every column id in `operator`, whether it is read or defined there.
pub(crate) fn rename(operator: &mut Operator, change: &impl Fn(&mut ColumnId)) {
    fn within(expr: &mut Expr, change: &impl Fn(&mut ColumnId)) {
        match &mut expr.kind {
            ExprKind::Column(id) => change(id),
            _ => expr.args.iter_mut().for_each(|arg| within(arg, change)),
        }
    }
    fn defined<T>(pairs: &mut [(Column, T)], change: &impl Fn(&mut ColumnId)) {
        pairs.iter_mut().for_each(|(column, _)| change(&mut column.id));
    }
    let listed = |columns: &mut [Column]| columns.iter_mut().for_each(|c| change(&mut c.id));
    let sorted = |order: &mut [shardlift_plan::SortKey]| {
        order.iter_mut().for_each(|key| change(&mut key.column.id));
    };
    operator.for_each_expr_mut(|expr| within(expr, change));
    match operator {
        Operator::Scan(scan) => defined(&mut scan.columns, change),
        Operator::Project(outputs) => defined(outputs, change),
        Operator::Aggregate(aggregate) => {
            defined(&mut aggregate.keys, change);
            defined(&mut aggregate.calls, change);
        }
        Operator::Window(window) => {
            listed(&mut window.partition);
            sorted(&mut window.order);
            defined(&mut window.calls, change);
        }
        Operator::Join(join) => {
            if let JoinKind::Mark(mark) | JoinKind::Any(mark) = &mut join.kind {
                change(&mut mark.id);
            }
        }
        Operator::Values { columns, .. }
        | Operator::Receive { columns, .. }
        | Operator::WorkingTable { columns } => listed(columns),
        Operator::Repeat(repeat) => {
            let elements = repeat.elements.iter_mut().flat_map(|(element, array)| [element, array]);
            elements.chain([&mut repeat.count, &mut repeat.index]).for_each(|c| change(&mut c.id));
        }
        Operator::UnionAll { columns, inputs } | Operator::Recursion { columns, inputs, .. } => {
            listed(columns);
            inputs.iter_mut().flatten().for_each(change);
        }
        Operator::Sort(sort) => sorted(&mut sort.keys),
        Operator::Exchange(Exchange::Gather { order }) => sorted(order),
        Operator::Exchange(Exchange::Redistribute(keys)) => keys.iter_mut().for_each(change),
        Operator::Exchange(Exchange::Skewed(skewed)) => change(&mut skewed.key),
        Operator::Cte(_) => {}
        Operator::Exchange(Exchange::Broadcast) | Operator::Filter(_) | Operator::Limit(_) => {}
    }
}
