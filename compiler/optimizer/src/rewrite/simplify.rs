//! Boolean simplification. It leaves NOT only around leaves, and literals right of comparisons.

use std::mem;

use rustc_hash::FxHashSet;
use shardlift_plan::{Comparison, DataType, Expr, ExprKind, Value};

use super::casts;
use crate::expr::{any_of, can_fail, is_boolean, not, null, take};

/// Keeps the value of `expr`, NULL included. It may drop an operand that would have failed, but
/// evaluates none that was guarded.
pub(super) fn simplify(expr: &mut Expr) {
    expr.args.iter_mut().for_each(simplify);
    match expr.kind {
        ExprKind::Not => *expr = negation(take(&mut expr.args[0])),
        ExprKind::And => *expr = conjunction(mem::take(&mut expr.args)),
        ExprKind::Or => *expr = disjunction(mem::take(&mut expr.args)),
        ExprKind::Compare(comparison) => compare(expr, comparison),
        ExprKind::InList(_) => casts::move_to_list(expr),
        ExprKind::IsNull => {
            if let Some(value) = expr.args[0].as_literal() {
                *expr = Expr::boolean(value.is_null());
            }
        }
        _ => {}
    }
}

/// Splits terms that only filter, where NULL is as good as false, into their conjuncts.
pub(super) fn conjuncts(terms: Vec<Expr>) -> Vec<Expr> {
    fn null_to_false(term: &mut Expr) {
        match term.kind {
            ExprKind::And | ExprKind::Or => term.args.iter_mut().for_each(null_to_false),
            ExprKind::Literal(Value::Null) => *term = Expr::boolean(false),
            _ => {}
        }
    }
    if terms.is_empty() {
        return terms;
    }
    let mut all = Expr::all(terms);
    let has_truth_literal = |term: &Expr| {
        term.any(&mut |expr| expr.ty == DataType::Boolean && expr.as_literal().is_some())
    };
    simplify(&mut all);
    if has_truth_literal(&all) {
        null_to_false(&mut all);
        simplify(&mut all);
    }
    match all.kind {
        ExprKind::And => all.args,
        _ if is_boolean(&all, true) => Vec::new(),
        _ => vec![all],
    }
}

/// Keeps the first of equal terms. Two calls of a volatile function are not equal.
pub(super) fn deduplicate(terms: &mut Vec<Expr>) {
    if terms.len() > 1 {
        let mut seen = FxHashSet::with_capacity_and_hasher(terms.len(), Default::default());
        let keep: Vec<bool> = terms.iter().map(|t| seen.insert(t) || t.is_volatile()).collect();
        let mut keep = keep.into_iter();
        terms.retain(|_| keep.next() == Some(true));
    }
}

/// Negating a comparison is right for floats too, because NaN has a place in their order.
fn negation(mut term: Expr) -> Expr {
    match term.kind {
        ExprKind::Not => term.args.remove(0),
        ExprKind::And => disjunction(term.args.into_iter().map(negation).collect()),
        ExprKind::Or => conjunction(term.args.into_iter().map(negation).collect()),
        ExprKind::Compare(comparison) => {
            Expr::predicate(ExprKind::Compare(comparison.negated()), term.args)
        }
        ExprKind::Literal(Value::Int(value)) => Expr::boolean(value == 0),
        ExprKind::Literal(Value::Null) => term,
        _ => not(term),
    }
}

/// The operands of an AND or OR, or just the literal that decides it.
fn flatten(args: Vec<Expr>, kind: &ExprKind, deciding: bool) -> Vec<Expr> {
    let mut flat = Vec::with_capacity(args.len());
    for arg in args {
        if arg.kind == *kind {
            flat.extend(arg.args);
        } else if is_boolean(&arg, deciding) {
            return vec![arg];
        } else if !is_boolean(&arg, !deciding) {
            flat.push(arg);
        }
    }
    deduplicate(&mut flat);
    flat
}

fn conjunction(terms: Vec<Expr>) -> Expr {
    Expr::all(flatten(terms, &ExprKind::And, false))
}

pub(crate) fn disjunction(branches: Vec<Expr>) -> Expr {
    let branches = flatten(branches, &ExprKind::Or, true);
    if branches.len() < 2 {
        return any_of(branches);
    }
    as_list(&branches).unwrap_or_else(|| factor(branches))
}

/// `x = 1 OR x IN (2, 3)` as one list.
fn as_list(branches: &[Expr]) -> Option<Expr> {
    let operand = branches[0].args.first().filter(|operand| !operand.is_volatile())?;
    let mut values = Vec::new();
    for branch in branches {
        match &branch.kind {
            _ if branch.args.first() != Some(operand) => return None,
            ExprKind::InList(list) => values.extend_from_slice(list),
            ExprKind::Compare(Comparison::Equal) => {
                values.push(branch.args[1].as_literal()?.clone());
            }
            _ => return None,
        }
    }
    Some(Expr::predicate(ExprKind::InList(values.into()), vec![operand.clone()]))
}

fn terms_of(branch: &Expr) -> &[Expr] {
    if branch.kind == ExprKind::And { &branch.args } else { std::slice::from_ref(branch) }
}

/// `(a AND b) OR (a AND c)` is `a AND (b OR c)`. A term that can fail comes out only if it was
/// evaluated first anyway.
fn factor(branches: Vec<Expr>) -> Expr {
    let mut common: Vec<&Expr> = terms_of(&branches[0]).iter().collect();
    let first = common[0];
    for branch in &branches[1..] {
        if common.is_empty() {
            break;
        }
        let terms: FxHashSet<&Expr> = terms_of(branch).iter().collect();
        common.retain(|term| terms.contains(term));
    }
    common.retain(|&term| !term.is_volatile() && (term == first || !can_fail(term)));
    if common.is_empty() {
        return any_of(branches);
    }
    let shared: FxHashSet<&Expr> = common.iter().copied().collect();
    let rest = branches.iter().map(|branch| {
        Expr::all(terms_of(branch).iter().filter(|term| !shared.contains(term)).cloned().collect())
    });
    let rest = disjunction(rest.collect());
    conjunction(common.into_iter().cloned().chain([rest]).collect())
}

fn compare(expr: &mut Expr, comparison: Comparison) {
    if expr.args.iter().any(|arg| arg.as_literal().is_some_and(Value::is_null)) {
        *expr = null(DataType::Boolean);
        return;
    }
    if expr.args[0].as_literal().is_some() && expr.args[1].as_literal().is_none() {
        expr.kind = ExprKind::Compare(comparison.flipped());
        expr.args.swap(0, 1);
    }
    casts::move_to_literal(expr);
}
