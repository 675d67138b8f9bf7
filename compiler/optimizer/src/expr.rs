//! Small questions about expressions, and ways to build and change them.

use shardlift_builtins::function::{as_like, definition};
use shardlift_plan::{
    Arithmetic, Column, ColumnId, Comparison, DataType, Expr, ExprKind, Value, power_of_ten,
};

pub(crate) fn not(term: Expr) -> Expr {
    Expr::predicate(ExprKind::Not, vec![term])
}

pub(crate) fn is_null(value: Expr) -> Expr {
    Expr::predicate(ExprKind::IsNull, vec![value])
}

pub(crate) fn not_distinct(a: Column, b: Column) -> Expr {
    Expr::predicate(ExprKind::NotDistinct, vec![a.into(), b.into()])
}

/// The disjunction of any number of terms.
pub(crate) fn any_of(mut terms: Vec<Expr>) -> Expr {
    match terms.len() {
        0 => Expr::boolean(false),
        1 => terms.remove(0),
        _ => Expr::predicate(ExprKind::Or, terms),
    }
}

pub(crate) fn null(ty: DataType) -> Expr {
    Expr::literal(Value::Null, ty)
}

pub(crate) fn bigint(value: impl Into<i128>) -> Expr {
    Expr::literal(Value::Int(value.into()), DataType::BigInt)
}

pub(crate) fn coalesce(first: Expr, second: Expr) -> Expr {
    let ty = first.ty;
    Expr::new(ExprKind::Coalesce, vec![first, second], ty)
}

/// `value` where `guard` is true, and NULL elsewhere.
pub(crate) fn only_when(guard: Expr, value: Expr) -> Expr {
    let ty = value.ty;
    Expr::new(ExprKind::Case, vec![guard, value, null(ty)], ty)
}

/// Moves an expression out of its place.
pub(crate) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::boolean(true))
}

pub(crate) fn is_boolean(expr: &Expr, value: bool) -> bool {
    expr.as_literal() == Some(&Value::Int(value.into()))
}

pub(crate) fn size(expr: &Expr) -> usize {
    1 + expr.args.iter().map(size).sum::<usize>()
}

/// The operands of `=` or `IS NOT DISTINCT FROM`.
pub(crate) fn equated(term: &Expr) -> Option<(&Expr, &Expr)> {
    matches!(term.kind, ExprKind::Compare(Comparison::Equal) | ExprKind::NotDistinct)
        .then(|| (&term.args[0], &term.args[1]))
}

/// The columns of `a = b`.
pub(crate) fn equal_columns(term: &Expr) -> Option<(Column, Column)> {
    let (a, b) = equated(term).filter(|_| term.kind != ExprKind::NotDistinct)?;
    a.as_column().zip(b.as_column()).filter(|(a, b)| a != b)
}

/// Whether one column can stand for the other wherever they are equal. Equal floats may differ
/// in the sign of a zero, and equal intervals in their units.
pub(crate) fn interchangeable(a: Column, b: Column) -> bool {
    a.ty == b.ty && !a.ty.is_float() && a.ty != DataType::Interval
}

/// What a cast between exact numbers multiplies by, if it can neither round nor overflow.
pub(crate) fn widening_factor(from: DataType, to: DataType) -> Option<i128> {
    if !from.is_numeric() || !to.is_numeric() {
        return None;
    }
    let factor = power_of_ten(to.scale().checked_sub(from.scale())?);
    let (from, to) = (from.bounds()?, to.bounds()?);
    (to.contains(from.min.checked_mul(factor)?) && to.contains(from.max.checked_mul(factor)?))
        .then_some(factor)
}

/// Whether evaluating `expr` on some row may be an error.
pub(crate) fn can_fail(expr: &Expr) -> bool {
    expr.any(&mut fails_itself)
}

/// Whether `expr` can fail on everyday values, and not only by overflowing.
pub(crate) fn is_partial(expr: &Expr) -> bool {
    expr.any(&mut |expr| match expr.kind {
        ExprKind::Arithmetic(Arithmetic::Divide | Arithmetic::Remainder) => {
            expr.args[1].as_literal().is_none()
        }
        ExprKind::Arithmetic(_) => false,
        ExprKind::Cast if expr.ty.scale() > expr.args[0].ty.scale() => false,
        _ => fails_itself(expr),
    })
}

fn fails_itself(expr: &Expr) -> bool {
    match expr.kind {
        ExprKind::Arithmetic(_) => true,
        ExprKind::Cast => {
            expr.ty != DataType::Double && widening_factor(expr.args[0].ty, expr.ty).is_none()
        }
        ExprKind::Call(function) => definition(function).may_fail && as_like(expr).is_none(),
        _ => false,
    }
}

/// Whether `expr` may be evaluated more often, or on more rows, than the statement says.
pub(crate) fn is_harmless(expr: &Expr) -> bool {
    !expr.is_volatile() && !can_fail(expr)
}

/// Whether the expression is NULL whenever one of its arguments is.
pub(crate) fn is_strict(expr: &Expr) -> bool {
    use ExprKind::*;
    matches!(expr.kind, Arithmetic(_) | Compare(_) | Not | InList(_) | Cast | Call(_))
}

/// Replaces each column for which `replacement` has an expression.
pub(crate) fn substitute(expr: &mut Expr, replacement: &impl Fn(ColumnId) -> Option<Expr>) {
    match expr.kind {
        ExprKind::Column(id) => {
            if let Some(new) = replacement(id) {
                *expr = new;
            }
        }
        _ => expr.args.iter_mut().for_each(|arg| substitute(arg, replacement)),
    }
}
