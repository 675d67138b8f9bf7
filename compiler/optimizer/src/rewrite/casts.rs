//! Moves casts from the operand of a comparison onto its literal, which leaves a column bare for
//! scans, joins and estimates.

use shardlift_builtins::function::definition;
use shardlift_plan::{Comparison, DataType, Expr, ExprKind, Interval, Value};

use crate::expr::{take, widening_factor};

/// What `expr` multiplies its argument by, if it is a cast that does nothing else.
fn factor_of(expr: &Expr) -> Option<i128> {
    match (&expr.kind, &expr.args[..]) {
        (ExprKind::Cast, [arg]) => widening_factor(arg.ty, expr.ty),
        (ExprKind::Call(function), [arg]) => {
            let from_date = (arg.ty, expr.ty) == (DataType::Date, DataType::Timestamp);
            (from_date && definition(*function).name == "timestamp")
                .then_some(Interval::MICROS_PER_DAY.into())
        }
        _ => None,
    }
}

/// `CAST(i AS DECIMAL(12,1)) < 2.5` is `i <= 2`. The cast must neither round nor overflow, and the
/// new literal must fit the operand's type.
pub(super) fn move_to_literal(expr: &mut Expr) {
    use Comparison::*;
    for arg in &mut expr.args {
        // The types on both sides of such a cast are alike.
        if factor_of(arg) == Some(1) {
            *arg = take(&mut arg.args[0]);
        }
    }
    let ExprKind::Compare(comparison) = expr.kind else { return };
    let Some(literal) = expr.args[1].as_literal().and_then(Value::as_int) else { return };
    let Some(factor) = factor_of(&expr.args[0]) else { return };
    let comparison = match comparison {
        _ if literal % factor == 0 => comparison,
        Less | LessOrEqual => LessOrEqual,
        Greater | GreaterOrEqual => Greater,
        Equal | NotEqual => return,
    };
    let (floor, ty) = (literal.div_euclid(factor), expr.args[0].args[0].ty);
    if ty.bounds().is_some_and(|bounds| bounds.contains(floor)) {
        let operand = take(&mut expr.args[0].args[0]);
        *expr = Expr::compare(comparison, operand, Expr::literal(Value::Int(floor), ty));
    }
}

/// The same for a list, which loses the values that the cast cannot give.
pub(super) fn move_to_list(expr: &mut Expr) {
    let (ExprKind::InList(list), Some(factor)) = (&expr.kind, factor_of(&expr.args[0])) else {
        return;
    };
    let bounds = expr.args[0].args[0].ty.bounds();
    let reachable = list.iter().filter_map(Value::as_int).filter(|value| value % factor == 0);
    let values: Vec<Value> = reachable
        .map(|value| value / factor)
        .filter(|&value| bounds.is_some_and(|bounds| bounds.contains(value)))
        .map(Value::Int)
        .collect();
    if !values.is_empty() {
        let operand = take(&mut expr.args[0].args[0]);
        *expr = Expr::predicate(ExprKind::InList(values.into()), vec![operand]);
    }
}
