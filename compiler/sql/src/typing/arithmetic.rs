//! The types of `+ - * / %`.

use shardlift_builtins::function::decimal_type;
use shardlift_plan::{
    Arithmetic, DataType, Error, Expr, ExprKind, MAX_PRECISION, Result, SqlState, Value,
};

use super::{Operand, call_operator, convert_alike, digits_before_point, is_exact, unify};

pub fn arithmetic(operator: Arithmetic, left: Operand, right: Operand) -> Result<Expr> {
    let (left_type, right_type) = (left.ty(), right.ty());
    let is_number =
        |it: &Operand, other: DataType| if it.untyped { other } else { it.ty() }.is_numeric();
    if !is_number(&left, right_type) || !is_number(&right, left_type) {
        return call_operator(&operator.to_string(), vec![left, right]);
    }
    let (left, right) = (left.typed_like(right_type)?, right.typed_like(left_type)?);
    let ty = match (left.ty, right.ty) {
        (a, b) if a.is_integer() && b.is_integer() => unify(a, b).unwrap_or(DataType::BigInt),
        _ if operator == Arithmetic::Remainder => {
            return call_operator("%", vec![left.into(), right.into()]);
        }
        (DataType::Real, DataType::Real) => DataType::Real,
        (a, b) if is_exact(a) && is_exact(b) && operator != Arithmetic::Divide => {
            return decimal(operator, left, right);
        }
        _ => DataType::Double,
    };
    let args = vec![convert_alike(left.into(), ty)?, convert_alike(right.into(), ty)?];
    Ok(Expr::new(ExprKind::Arithmetic(operator), args, ty))
}

fn decimal(operator: Arithmetic, left: Expr, right: Expr) -> Result<Expr> {
    let kind = ExprKind::Arithmetic(operator);
    let (left_digits, right_digits) = (digits_before_point(&left), digits_before_point(&right));
    if operator == Arithmetic::Multiply {
        let scale = left.ty.scale() + right.ty.scale();
        if scale > MAX_PRECISION {
            let message = format!("product needs {scale} digits after the point");
            let hint = "A decimal has at most 38 digits. Round an operand, or cast it to a float.";
            return Err(Error::new(SqlState::OUT_OF_RANGE, message).with_hint(hint));
        }
        return Ok(Expr::new(
            kind,
            vec![left, right],
            decimal_type(left_digits + right_digits, scale),
        ));
    }
    let scale = left.ty.scale().max(right.ty.scale());
    let left = convert_alike(left.into(), decimal_type(left_digits, scale))?;
    let right = convert_alike(right.into(), decimal_type(right_digits, scale))?;
    Ok(Expr::new(kind, vec![left, right], decimal_type(left_digits.max(right_digits) + 1, scale)))
}

pub fn negate(operand: Operand) -> Result<Expr> {
    let ty = operand.ty();
    let negated = match operand.expr.as_literal() {
        _ if !ty.is_numeric() => return call_operator("-", vec![operand]),
        Some(Value::Float(value)) => Some(Value::Float(-value)),
        Some(Value::Int(units)) if ty.bounds().is_some_and(|bounds| bounds.contains(-units)) => {
            Some(Value::Int(-units))
        }
        _ => None,
    };
    // `0 - x` would lose the sign of a float's zero.
    let (operator, constant) = match negated {
        Some(value) => return Ok(Expr::literal(value, ty)),
        None if ty.is_float() => (Arithmetic::Multiply, Value::Float(-1.0)),
        None => (Arithmetic::Subtract, Value::Int(0)),
    };
    Ok(Expr::new(
        ExprKind::Arithmetic(operator),
        vec![Expr::literal(constant, ty), operand.expr],
        ty,
    ))
}
