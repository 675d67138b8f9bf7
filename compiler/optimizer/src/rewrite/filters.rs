//! Moves each term of a filter or join condition as far down as it can go.
//!
//! Volatile terms stay where they are. Terms keep their order, the lowest filter's first, so one
//! that guards another on the same rows still does. Columns of outer queries count as constants.

use std::mem;

use shardlift_plan::{Column, Expr, ExprKind, JoinKind, Operator, Plan};

use super::implied;
use super::projections::Definitions;
use super::simplify::{conjuncts, deduplicate};
use crate::columns::ColumnSet;
use crate::expr::{is_boolean, is_harmless, not};
use crate::tree::{both, extend, filter, is_volatile, map_inputs, only, values};

pub(crate) fn run(plan: Plan) -> Plan {
    push(plan, Vec::new())
}

/// `plan` filtered by `terms`, which are simplified and not volatile.
fn push(plan: Plan, terms: Vec<Expr>) -> Plan {
    if terms.iter().any(|term| is_boolean(term, false)) {
        return values(plan.columns(), Vec::new());
    }
    match plan.operator {
        Operator::Filter(own) => merge(only(plan.inputs), own, terms),
        Operator::Join(ref join) if join.kind == JoinKind::Inner => inner_joins(plan, terms),
        Operator::Join(join) => other_join(plan.inputs, join.kind, join.condition, terms),
        Operator::Sort(ref sort) if sort.limit.is_none() => push_to_input(plan, terms, Vec::new()),
        _ if terms.is_empty() => map_inputs(plan, run),
        Operator::Project(ref outputs) => {
            let (below, above) = translate(terms, outputs, |_| true);
            push_to_input(plan, below, above)
        }
        // A term on the keys drops whole groups. Without keys there is a row even for no input.
        Operator::Aggregate(ref aggregate) if !aggregate.keys.is_empty() => {
            let keys: ColumnSet = aggregate.keys.iter().map(|(key, _)| key.id).collect();
            let (below, above) = translate(terms, &aggregate.keys, |term| keys.covers(term));
            push_to_input(plan, below, above)
        }
        Operator::Window(ref window) => {
            let keys: ColumnSet = window.partition.iter().map(|key| key.id).collect();
            let (below, above) = terms.into_iter().partition(|term| keys.covers(term));
            push_to_input(plan, below, above)
        }
        Operator::UnionAll { .. } => union(plan, terms),
        Operator::Repeat(_) => {
            let passed = ColumnSet::of(&plan.inputs[0]);
            // A row without copies must not make a term fail.
            let (below, above) =
                terms.into_iter().partition(|t| passed.covers(t) && is_harmless(t));
            push_to_input(plan, below, above)
        }
        _ => filter(map_inputs(plan, run), terms),
    }
}

fn push_to_input(plan: Plan, mut below: Vec<Expr>, above: Vec<Expr>) -> Plan {
    filter(map_inputs(plan, |input| push(input, mem::take(&mut below))), above)
}

fn merge(input: Plan, own: Vec<Expr>, terms: Vec<Expr>) -> Plan {
    let mut all = conjuncts(own);
    all.extend(terms);
    deduplicate(&mut all);
    let first_volatile = all.iter().position(Expr::is_volatile).unwrap_or(all.len());
    let (harmless, above): (Vec<_>, _) = all.drain(first_volatile..).partition(is_harmless);
    all.extend(harmless);
    filter(push(input, all), above)
}

/// Splits `terms` into those rewritten over the input of `outputs`, and the rest.
fn translate(
    terms: Vec<Expr>,
    outputs: &[(Column, Expr)],
    allowed: impl Fn(&Expr) -> bool,
) -> (Vec<Expr>, Vec<Expr>) {
    let definitions = Definitions::new(outputs);
    let (mut below, mut above) = (Vec::new(), Vec::new());
    for mut term in terms {
        if !allowed(&term) || !definitions.can_inline(&term) {
            above.push(term);
        } else if definitions.inline(&mut term) {
            below.extend(conjuncts(vec![term]));
        } else {
            below.push(term);
        }
    }
    (below, above)
}

fn union(plan: Plan, terms: Vec<Expr>) -> Plan {
    let own = ColumnSet::of(&plan);
    let (below, above): (Vec<_>, _) = terms.into_iter().partition(|term| own.covers(term));
    let Operator::UnionAll { columns, inputs } = &plan.operator else { return plan };
    let translated = inputs.iter().map(|ids| {
        let sources = columns.iter().zip(ids).map(|(&c, &id)| (c, Column { id, ..c }.into()));
        translate(below.clone(), &sources.collect::<Vec<_>>(), |_| true).0
    });
    let mut translated = translated.collect::<Vec<_>>().into_iter();
    filter(map_inputs(plan, |input| push(input, translated.next().unwrap_or_default())), above)
}

/// Treats a tree of inner joins as one, so that terms are implied across all of it.
fn inner_joins(plan: Plan, terms: Vec<Expr>) -> Plan {
    let (mut all, mut leaves) = (Vec::new(), Vec::new());
    let plan = lift(plan, &mut all, &mut leaves);
    all.extend(terms);

    let mut implied = Vec::new();
    for term in all.iter().filter(|term| term.kind == ExprKind::Or) {
        let partly = leaves.iter().filter(|leaf| leaf.touches(term) && !leaf.covers(term));
        implied.extend(partly.filter_map(|leaf| implied::restricted_to(term, leaf)));
    }
    all.extend(conjuncts(implied));
    all.extend(implied::by_equalities(all.iter()));
    deduplicate(&mut all);
    sink(plan, all)
}

/// Takes the terms out of a tree of inner joins, and lists the columns of its leaves.
fn lift(mut plan: Plan, terms: &mut Vec<Expr>, leaves: &mut Vec<ColumnSet>) -> Plan {
    let volatile = is_volatile(&plan.operator);
    match &mut plan.operator {
        Operator::Join(join) if join.kind == JoinKind::Inner => {
            let own = mem::take(&mut join.condition);
            if volatile {
                return lift(filter(plan, own), terms, leaves);
            }
            let plan = map_inputs(plan, |input| lift(input, terms, leaves));
            terms.extend(conjuncts(own));
            plan
        }
        Operator::Filter(own) if !volatile => {
            let own = mem::take(own);
            let input = lift(only(plan.inputs), terms, leaves);
            terms.extend(conjuncts(own));
            input
        }
        _ => {
            leaves.push(ColumnSet::of(&plan));
            plan
        }
    }
}

/// Gives each term to the lowest operator of a lifted tree that has its columns.
fn sink(plan: Plan, terms: Vec<Expr>) -> Plan {
    if !matches!(&plan.operator, Operator::Join(join) if join.kind == JoinKind::Inner) {
        return push(plan, terms);
    }
    let (left, right) = both(plan.inputs);
    let (left_columns, right_columns) = (ColumnSet::of(&left), ColumnSet::of(&right));
    let (terms, on_left): (Vec<_>, _) = terms.into_iter().partition(|t| right_columns.touches(t));
    let (on_both, on_right) = terms.into_iter().partition(|term| left_columns.touches(term));
    sink(left, on_left).join(JoinKind::Inner, sink(right, on_right), on_both)
}

/// A term from above may enter the left input unless that is padded. A term of the condition may
/// enter an input whose unmatched rows have no effect.
fn other_join(inputs: Vec<Plan>, kind: JoinKind, own: Vec<Expr>, mut terms: Vec<Expr>) -> Plan {
    let (left, right) = both(inputs);
    if let Some(mark) = kind.mark()
        && let Some((kind, value)) = take_mark_test(kind, mark, &mut terms)
    {
        return push(
            extend(left.join(kind, right, own), vec![(mark, Expr::boolean(value))]),
            terms,
        );
    }
    if matches!(kind, JoinKind::Full | JoinKind::Right) {
        return filter(run(left).join(kind, run(right), conjuncts(own)), terms);
    }

    let (left_columns, mut added) = (ColumnSet::of(&left), ColumnSet::of(&right));
    kind.mark().into_iter().for_each(|mark| added.add(mark.id));
    let (above, mut on_left): (_, Vec<_>) = terms.into_iter().partition(|t| added.touches(t));
    if let JoinKind::Any(_) = kind {
        // Its condition tells NULL from false, so it is not a filter.
        return filter(push(left, on_left).join(kind, run(right), own), above);
    }

    let mut condition = conjuncts(own);
    let mut implied = implied::by_equalities(on_left.iter().chain(&condition));
    implied.retain(|term| added.touches(term));
    condition.extend(implied);
    deduplicate(&mut condition);
    let mut leave_without = |columns: &ColumnSet| -> Vec<Expr> {
        condition.extract_if(.., |term| !term.is_volatile() && !columns.touches(term)).collect()
    };
    let on_right = leave_without(&left_columns);
    if kind == JoinKind::Semi {
        on_left.extend(leave_without(&added));
    }
    filter(push(left, on_left).join(kind, push(right, on_right), condition), above)
}

/// Removes a term that keeps only marked or only unmarked rows. Returns the join that does the
/// same and the mark of its rows. `NOT IN` is not an anti join, because of NULLs.
fn take_mark_test(kind: JoinKind, mark: Column, terms: &mut Vec<Expr>) -> Option<(JoinKind, bool)> {
    let mut remove = |test: Expr| Some(terms.remove(terms.iter().position(|term| *term == test)?));
    if remove(mark.into()).is_some() {
        return Some((JoinKind::Semi, true));
    }
    (kind == JoinKind::Mark(mark) && remove(not(mark.into())).is_some())
        .then_some((JoinKind::Anti, false))
}
