//! PostgreSQL's rules of typing, over expressions that are already bound.

mod arithmetic;
mod build;
mod cast;
mod compare;
mod names;
mod overload;
pub mod zone;

use std::sync::{Arc, OnceLock};

pub use arithmetic::{arithmetic, negate};
pub use build::{bigint, integer, is, is_null, not, not_if, null, only_when, or_zero, text};
pub use cast::{
    assign, cast, cast_to_bare_numeric, convert, convert_alike, folded, is_assignable, try_cast,
};
pub use compare::{comparable, compare, literal_like};
pub use names::{data_type, element_name, is_bare_numeric};
pub use overload::{call, call_host, call_operator, no_function};
use shardlift_builtins::function::{decimal_type, whole_digits};
use shardlift_builtins::{array, text_form};
use shardlift_plan::{DataType, Error, Expr, Result, SqlState, Value};

/// A bound expression on its way to a place that may want another type.
#[derive(Clone)]
pub struct Operand {
    pub expr: Expr,
    /// Whether it is a string or NULL literal, which takes its type from its place. Until then it
    /// is TEXT.
    pub untyped: bool,
    /// The type of the parameter that it stands for, in a statement that is only described.
    pub parameter: Option<Arc<OnceLock<DataType>>>,
}

impl From<Expr> for Operand {
    fn from(expr: Expr) -> Self {
        Self { expr, untyped: false, parameter: None }
    }
}

impl Operand {
    pub fn untyped(value: Value) -> Self {
        Self { expr: Expr::literal(value, DataType::Text), untyped: true, parameter: None }
    }

    /// Gives a parameter that has no type yet the one that its place wants.
    fn infer(&self, ty: DataType) {
        self.parameter.iter().for_each(|own| _ = own.set(ty));
    }

    pub fn ty(&self) -> DataType {
        self.expr.ty
    }

    /// The type as error messages name it.
    pub fn type_name(&self) -> String {
        if self.untyped { "unknown".into() } else { self.ty().to_string() }
    }

    /// Reads an untyped literal as a value of the kind of `ty`, whatever its length or scale.
    pub fn typed_like(self, ty: DataType) -> Result<Expr> {
        self.infer(ty);
        let Some(value) = self.expr.as_literal().filter(|_| self.untyped) else {
            return Ok(self.expr);
        };
        let (value, ty) = match (value.as_text(), ty) {
            (None, _) => (Value::Null, ty),
            (Some(text), DataType::Decimal { .. }) => text_form::parse_exact(text)?,
            (Some(text), DataType::Char(_)) => {
                (Value::Text(text.trim_end_matches(' ').into()), DataType::Text)
            }
            (Some(text), DataType::Array(element)) => return array_like(text, element.ty()),
            (Some(_), _) if ty.is_text() => return Ok(self.expr),
            (Some(text), _) => (zone::parse(text, ty)?, ty),
        };
        Ok(Expr::literal(value, ty))
    }

    /// The operand as the argument of `clause`, which wants a truth value.
    pub fn boolean(self, clause: &str) -> Result<Expr> {
        let expr = self.typed_like(DataType::Boolean)?;
        if expr.ty != DataType::Boolean {
            let message =
                format!("argument of {clause} must be type boolean, not type {}", expr.ty);
            return Err(Error::new(SqlState::TYPE_MISMATCH, message));
        }
        Ok(expr)
    }
}

/// The elements in an array's text form.
pub fn untyped_elements(text: &str) -> Result<Vec<Operand>> {
    let items = text_form::split_array(text)?.into_iter();
    Ok(items
        .map(|item| Operand::untyped(item.map_or(Value::Null, |it| Value::Text(it.into()))))
        .collect())
}

/// An array's text form as a literal whose elements are of the kind of `element`.
fn array_like(text: &str, element: DataType) -> Result<Expr> {
    let items = untyped_elements(text)?.into_iter().map(|item| item.typed_like(element));
    let items = items.collect::<Result<Vec<_>>>()?;
    let ty = items.iter().fold(element, |ty, item| unify(ty, item.ty).unwrap_or(ty));
    let items = items.into_iter().map(|item| convert(item.into(), ty));
    let items = items.collect::<Result<Vec<_>>>()?;
    let values = items.iter().map(Expr::as_literal).collect::<Option<Vec<_>>>();
    let values =
        values.ok_or_else(|| Error::new(SqlState::OUT_OF_RANGE, "numeric field overflow"))?;
    Ok(Expr::literal(array::of(values), ty.array()))
}

fn is_exact(ty: DataType) -> bool {
    ty.is_integer() || ty.is_decimal()
}

fn is_point_in_time(ty: DataType) -> bool {
    matches!(ty, DataType::Date | DataType::Timestamp | DataType::TimestampTz)
}

/// Whether values of the two types can stand for each other unchanged.
fn alike(a: DataType, b: DataType) -> bool {
    a == b
        || is_exact(a) && is_exact(b) && a.scale() == b.scale()
        || a.is_text() && b.is_text()
        || a.is_float() && b.is_float()
}

/// The most digits before the point of an exact expression. A literal has only its own.
fn digits_before_point(expr: &Expr) -> u8 {
    match expr.as_literal().and_then(Value::as_int) {
        Some(units) => {
            let digits = units.unsigned_abs().checked_ilog10().map_or(0, |log| log as u8 + 1);
            digits.saturating_sub(expr.ty.scale())
        }
        None => whole_digits(expr.ty),
    }
}

/// The type that holds the values of both, if there is one.
fn unify(a: DataType, b: DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (a, b) {
        _ if a == b => a,
        _ if a.is_integer() && b.is_integer() => std::cmp::max_by_key(a, b, |ty| whole_digits(*ty)),
        _ if is_exact(a) && is_exact(b) => {
            decimal_type(whole_digits(a).max(whole_digits(b)), a.scale().max(b.scale()))
        }
        _ if a.is_numeric() && b.is_numeric() => {
            if a == Double || b == Double {
                Double
            } else {
                Real
            }
        }
        (Char(a), Char(b)) => Char(a.max(b)),
        _ if a.is_text() && b.is_text() => Text,
        (Date, Timestamp) | (Timestamp, Date) => Timestamp,
        _ if is_point_in_time(a) && is_point_in_time(b) => TimestampTz,
        (Time, Interval) | (Interval, Time) => Interval,
        (Array(a), Array(b)) => unify(a.ty(), b.ty())?.array(),
        _ => return None,
    })
}

/// The type of `construct`, which yields any one of the operands.
pub fn common_type<'a>(
    construct: &str,
    operands: impl Iterator<Item = &'a Operand> + Clone,
) -> Result<DataType> {
    let mismatch = |a: DataType, b: DataType| {
        let message = format!("{construct} types {a} and {b} cannot be matched");
        Error::new(SqlState::TYPE_MISMATCH, message)
    };
    let mut typed = operands.clone().filter(|operand| !operand.untyped).map(Operand::ty);
    let first = typed.next().unwrap_or(DataType::Text);
    let common = typed.try_fold(first, |a, b| unify(a, b).ok_or_else(|| mismatch(a, b)))?;
    if !common.is_decimal() && !common.is_text() && !common.is_array() {
        return Ok(common);
    }
    // A literal may be longer, or have more digits, than the typed operands.
    operands.filter(|operand| operand.untyped).try_fold(common, |common, literal| {
        let ty = literal.clone().typed_like(common)?.ty;
        unify(common, ty).ok_or_else(|| mismatch(common, ty))
    })
}

fn no_operator(symbol: impl std::fmt::Display, operands: &[&Operand]) -> Error {
    let mut parts: Vec<String> = operands.iter().map(|operand| operand.type_name()).collect();
    parts.insert(parts.len() - 1, symbol.to_string());
    Error::new(
        SqlState::UNDEFINED_FUNCTION,
        format!("operator does not exist: {}", parts.join(" ")),
    )
    .with_hint("You might need to add explicit type casts.")
}
