//! Casts: written ones, those of assignment, and those that operators need. A cast of a literal
//! becomes a literal, unless it fails: then it stays, and fails only if a row reaches it.

use shardlift_builtins::function::{
    self, Decimal, call_as, decimal_type, element_at, singleton, type_code, whole_digits,
};
use shardlift_builtins::text_form;
use shardlift_plan::{DataType, Error, Expr, ExprKind, Result, SqlState, Value};

use super::names::BARE_NUMERIC;
use super::{Operand, alike, integer, is_exact, is_point_in_time, null, zone};
use crate::pg_catalog::oid_under;

/// `CAST(operand AS to)`
pub fn cast(operand: Operand, to: DataType) -> Result<Expr> {
    if operand.untyped && !to.element().unwrap_or(to).is_text() {
        return convert(operand, to);
    }
    operand.infer(to);
    let from = operand.ty();
    if from.is_array() && to.is_array() && zone::decides(from, to) {
        return Err(Error::unsupported(
            "a cast of arrays that depends on a time zone other than UTC",
        ));
    }
    build(oid_under(operand.expr, to), to, true).ok_or_else(|| cannot_cast(from, to))
}

/// `TRY_CAST(operand AS to)`, which is NULL where the cast would fail.
pub fn try_cast(operand: Expr, to: DataType) -> Result<Expr> {
    let from = operand.ty;
    cast(null(from).into(), to)?;
    if zone::decides(from, to) {
        return Err(Error::unsupported("TRY_CAST that depends on a time zone other than UTC"));
    }
    let (name, args) = match from.is_text() {
        true => ("try_cast_text", vec![operand, type_code(to)]),
        false => ("try_cast_elements", vec![singleton(operand), type_code(from), type_code(to)]),
    };
    Ok(element_at(call_as(name, args, to.array()), integer(1), to))
}

/// `CAST(operand AS NUMERIC)`
pub fn cast_to_bare_numeric(operand: Operand) -> Result<Expr> {
    match operand.ty() {
        from if is_exact(from) => cast(operand, decimal_type(whole_digits(from), from.scale())),
        from if from.is_float() => cast(operand, DataType::Double),
        from if from.is_text() => unrounded(operand),
        from => Err(cannot_cast(from, "numeric")),
    }
}

/// The operand as a value for `column`.
pub fn assign(operand: Operand, column: &str, to: DataType) -> Result<Expr> {
    let from = operand.ty();
    if !operand.untyped && !is_assignable(from, to) {
        let message =
            format!("column \"{column}\" is of type {to} but expression is of type {from}");
        let hint = "You will need to rewrite or cast the expression.";
        return Err(Error::new(SqlState::TYPE_MISMATCH, message).with_hint(hint));
    }
    if to == BARE_NUMERIC && !(is_exact(from) && from.scale() <= to.scale()) {
        return unrounded(operand);
    }
    convert(operand, to)
}

pub fn is_assignable(from: DataType, to: DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Array(from), Array(to)) => is_assignable(from.ty(), to.ty()),
        (Timestamp | TimestampTz | Interval, Time) | (Time, Interval) => true,
        _ if is_point_in_time(from) && is_point_in_time(to) => true,
        _ => from == to || to.is_text() || from.is_numeric() && to.is_numeric(),
    }
}

/// The operand as an expression of exactly the type `to`, which the caller knows to be allowed.
pub fn convert(operand: Operand, to: DataType) -> Result<Expr> {
    operand.infer(to);
    let from = operand.ty();
    match operand.expr.as_literal() {
        Some(Value::Text(text)) if operand.untyped && to != DataType::Text => {
            Ok(Expr::literal(zone::parse(text, to)?, to))
        }
        Some(Value::Null) if operand.untyped => Ok(Expr::literal(Value::Null, to)),
        _ => build(operand.expr, to, false).ok_or_else(|| cannot_cast(from, to)),
    }
}

/// Like [`convert`] to a type that holds the operand, but content with one that is alike to it.
pub fn convert_alike(operand: Operand, to: DataType) -> Result<Expr> {
    if !operand.untyped && alike(operand.ty(), to) {
        Ok(operand.expr)
    } else {
        convert(operand, to)
    }
}

/// The call's value if its arguments are literals. A failure is reported at once.
pub fn folded(call: Expr) -> Result<Expr> {
    match function::apply_to_literals(&call) {
        Some(value) => Ok(Expr::literal(value?, call.ty)),
        None => Ok(call),
    }
}

fn cannot_cast(from: DataType, to: impl std::fmt::Display) -> Error {
    Error::new(SqlState::CANNOT_CAST, format!("cannot cast type {from} to {to}"))
}

/// Goes by way of the text form, which shows every digit.
fn unrounded(operand: Operand) -> Result<Expr> {
    operand.infer(BARE_NUMERIC);
    let (from, untyped) = (operand.ty(), operand.untyped);
    let call = function::unrounded_cast(convert_alike(operand, DataType::Text)?, BARE_NUMERIC);
    let call = call.ok_or_else(|| cannot_cast(from, BARE_NUMERIC))?;
    if untyped { folded(call) } else { Ok(folded_if_possible(call)) }
}

pub(super) fn folded_if_possible(call: Expr) -> Expr {
    match function::apply_to_literals(&call) {
        Some(Ok(value)) => Expr::literal(value, call.ty),
        _ => call,
    }
}

fn build(expr: Expr, to: DataType, truncate: bool) -> Option<Expr> {
    use DataType::{Boolean, Integer, Text};
    let from = expr.ty;
    if from == to {
        Some(expr)
    } else if from.is_numeric() && to.is_numeric()
        || matches!((from, to), (Boolean, Integer) | (Integer, Boolean))
    {
        Some(match expr.as_literal().and_then(|value| number_as(value, from, to)) {
            Some(value) => Expr::literal(value, to),
            None => Expr::new(ExprKind::Cast, vec![expr], to),
        })
    } else if holds_text_unchanged(to, from) {
        Some(match expr.kind {
            ExprKind::Literal(_) | ExprKind::Coalesce => Expr { ty: to, ..expr },
            _ => Expr::new(ExprKind::Coalesce, vec![expr], to),
        })
    } else if to.is_text() && to != Text && !from.is_text() {
        build(build(expr, Text, truncate)?, to, truncate)
    } else if zone::decides(from, to) {
        zone::cast(expr, to)
    } else {
        if let Some((from, to)) = from.element().zip(to.element()) {
            build(null(from), to, truncate)?;
        }
        function::cast(expr, to, truncate).map(folded_if_possible)
    }
}

fn holds_text_unchanged(to: DataType, from: DataType) -> bool {
    use DataType::{Array, Char, Text, Varchar};
    match (from, to) {
        (Array(from), Array(to)) => {
            let (from, to) = (from.ty(), to.ty());
            let widens = from.bounds().zip(to.bounds()).is_none_or(|(from, to)| from.within(to));
            match from.is_text() {
                true => holds_text_unchanged(to, from),
                false => alike(from, to) && widens && to != DataType::Real,
            }
        }
        (Char(_) | Varchar(_), Text) => true,
        (Char(from) | Varchar(from), Varchar(to)) | (Char(from), Char(to)) => from <= to,
        _ => false,
    }
}

/// A literal number in another type, if it is within that.
fn number_as(value: &Value, from: DataType, to: DataType) -> Option<Value> {
    match *value {
        Value::Null => Some(Value::Null),
        Value::Int(units) if is_exact(to) => {
            let units = Decimal { units, scale: from.scale() }.rescaled(to.scale()).ok()?;
            to.bounds()?.contains(units).then_some(Value::Int(units))
        }
        Value::Int(_) if to.is_float() => {
            text_form::parse(&text_form::to_string(value, from), to).ok()
        }
        Value::Float(_) if to == DataType::Double => Some(value.clone()),
        _ => None,
    }
}
