//! Small expressions whose types need no rule.

use shardlift_plan::{DataType, Expr, ExprKind, Value};

pub fn not(predicate: Expr) -> Expr {
    Expr::predicate(ExprKind::Not, vec![predicate])
}

pub fn not_if(negated: bool, predicate: Expr) -> Expr {
    if negated { not(predicate) } else { predicate }
}

pub fn is_null(expr: Expr) -> Expr {
    Expr::predicate(ExprKind::IsNull, vec![expr])
}

/// Whether `predicate` has this truth value. Never NULL.
pub fn is(predicate: Expr, truth: bool) -> Expr {
    Expr::predicate(ExprKind::NotDistinct, vec![predicate, Expr::boolean(truth)])
}

pub fn null(ty: DataType) -> Expr {
    Expr::literal(Value::Null, ty)
}

pub fn integer(value: i128) -> Expr {
    Expr::literal(Value::Int(value), DataType::Integer)
}

pub fn text(text: &str) -> Expr {
    Expr::literal(Value::Text(text.into()), DataType::Text)
}

pub fn bigint(value: i128) -> Expr {
    Expr::literal(Value::Int(value), DataType::BigInt)
}

/// A BIGINT, with 0 in the place of NULL.
pub fn or_zero(count: Expr) -> Expr {
    Expr::new(ExprKind::Coalesce, vec![count, bigint(0)], DataType::BigInt)
}

/// `result` where `condition` is true, and elsewhere NULL.
pub fn only_when(condition: Expr, result: Expr) -> Expr {
    let ty = result.ty;
    Expr::new(ExprKind::Case, vec![condition, result, null(ty)], ty)
}
