//! Comparisons. Where it can, the constant side is converted and the other stays bare, because
//! scans and estimates work best on a bare column.

use shardlift_builtins::function::decimal_type;
use shardlift_plan::{
    Comparison, DataType, Error, Expr, ExprKind, MAX_PRECISION, Result, Value, power_of_ten,
};

use super::{
    Operand, alike, call, convert, convert_alike, digits_before_point, folded, is_exact,
    no_operator, unify, zone,
};
use crate::pg_catalog::oid_under;

pub fn compare(comparison: Comparison, left: Operand, right: Operand) -> Result<Expr> {
    let (left, right) = typed(comparison, left, right)?;
    let (comparison, left, right) = match is_constant(&left) && !is_constant(&right) {
        true => (comparison.flipped(), right, left),
        false => (comparison, left, right),
    };
    // `x < 2.5` is `x < 3` for an integer, and `x <= 2.5` is `x <= 2`.
    let round_up = matches!(comparison, Comparison::Less | Comparison::GreaterOrEqual);
    let is_order = !matches!(comparison, Comparison::Equal | Comparison::NotEqual);
    if is_order && (left.ty, right.ty) == (DataType::Date, DataType::Timestamp) {
        let bound = call(if round_up { "date_ceil" } else { "date" }, vec![right.into()])?;
        return Ok(Expr::compare(comparison, left, folded(bound)?));
    }
    if is_order && let Some((floor, exact)) = at_coarser_scale(&right, left.ty) {
        let bound = Value::Int(floor + i128::from(round_up && !exact));
        let ty = decimal_type(digits_before_point(&right) + 1, left.ty.scale());
        return Ok(Expr::compare(comparison, left, Expr::literal(bound, ty)));
    }
    let [left, right] = made_alike(left, right)?;
    Ok(Expr::compare(comparison, left, right))
}

/// The operands of a test for equality, in alike types.
pub fn comparable(left: Operand, right: Operand) -> Result<[Expr; 2]> {
    let (left, right) = typed(Comparison::Equal, left, right)?;
    made_alike(left, right)
}

/// The literal in a type alike to `ty`, if it compares with values of `ty` just as it did.
pub fn literal_like(literal: &Expr, ty: DataType) -> Option<Expr> {
    let (value, from) = (literal.as_literal()?, literal.ty);
    unify(from, ty)?;
    if alike(from, ty) {
        return (!ignores_blanks_of(from, ty) && !ignores_blanks_of(ty, from))
            .then(|| literal.clone());
    }
    let to = match ty {
        _ if value.is_null() => return Some(Expr::literal(Value::Null, ty)),
        // Two instants may have one local time.
        _ if from == DataType::TimestampTz && zone::decides(from, ty) => return None,
        _ if ty.is_float() => DataType::Double,
        _ if is_exact(ty) && is_exact(from) => {
            let whole = digits_before_point(literal);
            let loses_digits = at_coarser_scale(literal, ty).is_some_and(|(_, exact)| !exact);
            let fits = whole + ty.scale() <= MAX_PRECISION && !loses_digits;
            fits.then(|| decimal_type(whole, ty.scale()))?
        }
        DataType::Date if value.as_int()? % i128::from(shardlift_builtins::datetime::DAY) == 0 => {
            ty
        }
        DataType::Timestamp | DataType::TimestampTz => ty,
        DataType::Array(_) if unify(from, ty) == Some(ty) => ty,
        _ => return None,
    };
    convert(literal.clone().into(), to).ok().filter(|converted| converted.as_literal().is_some())
}

fn is_constant(expr: &Expr) -> bool {
    !expr.any(&mut |part| matches!(part.kind, ExprKind::Column(_)))
}

/// Gives untyped literals the other side's type, and checks that the two can be compared.
fn typed(comparison: Comparison, left: Operand, right: Operand) -> Result<(Expr, Expr)> {
    let (left_type, right_type) = (left.ty(), right.ty());
    let left = Operand { expr: oid_under(left.expr, right_type), ..left };
    let right = Operand { expr: oid_under(right.expr, left_type), ..right };
    let (left_type, right_type) = (left.ty(), right.ty());
    if !left.untyped && !right.untyped && unify(left_type, right_type).is_none() {
        return Err(no_operator(comparison, &[&left, &right]));
    }
    if [left_type, right_type].contains(&DataType::Interval.array()) {
        return Err(Error::unsupported("comparing arrays of intervals"));
    }
    Ok((left.typed_like(right_type)?, right.typed_like(left_type)?))
}

/// Against a CHAR, the trailing blanks of a VARCHAR do not count, but those of a TEXT do.
fn ignores_blanks_of(ty: DataType, other: DataType) -> bool {
    matches!((ty, other), (DataType::Varchar(_), DataType::Char(_)))
}

fn made_alike(left: Expr, right: Expr) -> Result<[Expr; 2]> {
    if let Some(right) = literal_like(&right, left.ty) {
        return Ok([left, right]);
    }
    if let Some(left) = literal_like(&left, right.ty) {
        return Ok([left, right]);
    }
    let to_meet = |expr: Expr, other: DataType| match expr.ty {
        ty if ignores_blanks_of(ty, other) => call("rtrim", vec![expr.into()]),
        ty if alike(ty, other) => Ok(expr),
        ty if ty.is_float() || other.is_float() => convert_alike(expr.into(), DataType::Double),
        ty if is_exact(ty) => {
            let to = decimal_type(digits_before_point(&expr), ty.scale().max(other.scale()));
            convert_alike(expr.into(), to)
        }
        ty => convert_alike(expr.into(), unify(ty, other).unwrap_or(ty)),
    };
    let (left_type, right_type) = (left.ty, right.ty);
    Ok([to_meet(left, right_type)?, to_meet(right, left_type)?])
}

/// An exact literal rounded down to the smaller scale of `ty`, and whether that lost nothing.
fn at_coarser_scale(literal: &Expr, ty: DataType) -> Option<(i128, bool)> {
    let units = literal.as_literal()?.as_int()?;
    let dropped =
        literal.ty.scale().checked_sub(ty.scale()).filter(|&it| it > 0 && is_exact(ty))?;
    Some((units.div_euclid(power_of_ten(dropped)), units % power_of_ten(dropped) == 0))
}
