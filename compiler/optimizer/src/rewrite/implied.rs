//! Terms that follow from others and can be applied earlier. None of them can fail, since they
//! meet rows that the original terms would not have.

use shardlift_plan::{Column, Expr, ExprKind};

use super::simplify::disjunction;
use crate::columns::{ColumnSet, Equivalences};
use crate::expr::{equal_columns, is_harmless};

/// From `a = b` and `a < 5` follows `b < 5`.
pub(super) fn by_equalities<'a>(terms: impl Iterator<Item = &'a Expr> + Clone) -> Vec<Expr> {
    let mut equal = Equivalences::default();
    terms.clone().filter_map(equal_columns).for_each(|(a, b)| equal.connect(a, b));
    let mut implied = Vec::new();
    for term in terms {
        let Some(column) = compared_column(term) else { continue };
        for &other in equal.class_of(column.id).iter().filter(|&&other| other != column) {
            let mut copy = term.clone();
            copy.args[0] = other.into();
            implied.push(copy);
        }
    }
    implied
}

/// The column that `term` compares with literals.
fn compared_column(term: &Expr) -> Option<Column> {
    match term.kind {
        ExprKind::Compare(_) if term.args[1].as_literal().is_some() => term.args[0].as_column(),
        ExprKind::InList(_) => term.args[0].as_column(),
        _ => None,
    }
}

/// What `term` requires of `columns` alone: from `(a AND x) OR (b AND y)` follows `a OR b`.
pub(super) fn restricted_to(term: &Expr, columns: &ColumnSet) -> Option<Expr> {
    let parts = term.args.iter().map(|arg| restricted_to(arg, columns));
    match term.kind {
        ExprKind::Or => parts.collect::<Option<_>>().map(disjunction),
        ExprKind::And => Some(parts.flatten().collect::<Vec<_>>())
            .filter(|parts| !parts.is_empty())
            .map(Expr::all),
        _ => (columns.covers(term) && is_harmless(term)).then(|| term.clone()),
    }
}
