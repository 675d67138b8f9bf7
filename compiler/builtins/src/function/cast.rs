//! The casts that are calls: to and from text, and between dates and timestamps.

use shardlift_plan::{DataType, Expr, Interval, Result, Value};

use super::decimal::{Decimal, Fixed, decimal_type};
use super::{Definition, call, define, definition, integer, overloads};
use crate::datetime::{Date, Timestamp};
use crate::text_form::{self, parse_float, parse_integer};

pub(super) const FUNCTIONS: &[Definition] = &[
    define("text", std::convert::identity::<&str>),
    define("text", |value: bool| if value { "true" } else { "false" }),
    define("text", |value: i64| value.to_string()),
    define("text", |value: f32| text(Value::Float(value.into()), DataType::Real)),
    define("text", |value: f64| text(Value::Float(value), DataType::Double)),
    define("text", |value: Decimal| text(Value::Int(value.units), decimal_type(38, value.scale))),
    define("text", |value: Date| text(Value::Int(value.0.into()), DataType::Date)),
    define("text", |value: Timestamp| text(Value::Int(value.0.into()), DataType::Timestamp)),
    define("text", |value: Interval| text(Value::Interval(value), DataType::Interval)),
    define("bool", text_form::parse_boolean),
    define("int2", |text| parse_integer(text, DataType::SmallInt).map(|value| value as i16)),
    define("int4", |text| parse_integer(text, DataType::Integer).map(|value| value as i32)),
    define("int8", |text| parse_integer(text, DataType::BigInt)),
    define("float4", |text| parse_float(text, DataType::Real).map(|value| value as f32)),
    define("float8", |text| parse_float(text, DataType::Double)),
    define("numeric", numeric).internal(),
    define("unrounded_numeric", unrounded_numeric).internal(),
    define("varchar", varchar).internal(),
    define("char", char).internal(),
    define("date", text_form::parse_date),
    define("date", Timestamp::date).monotonic(),
    define("date_ceil", date_ceil).internal().monotonic(),
    define("timestamp", text_form::parse_timestamp),
    define("timestamp", Date::midnight),
    define("interval", |text| text_form::parse_interval(text, None)),
];

/// The call that casts `value`, if there is one. Only text is cast to CHAR and VARCHAR, and
/// `truncate` says whether what is too long is then cut, or an error.
pub fn cast(value: Expr, to: DataType, truncate: bool) -> Option<Expr> {
    let (name, modifiers) = match to {
        DataType::Boolean => ("bool", vec![]),
        DataType::SmallInt => ("int2", vec![]),
        DataType::Integer => ("int4", vec![]),
        DataType::BigInt => ("int8", vec![]),
        DataType::Real => ("float4", vec![]),
        DataType::Double => ("float8", vec![]),
        DataType::Decimal { precision, scale } => {
            ("numeric", vec![integer(precision), integer(scale)])
        }
        DataType::Text => ("text", vec![]),
        DataType::Varchar(length) => ("varchar", vec![integer(length), Expr::boolean(truncate)]),
        DataType::Char(length) => ("char", vec![integer(length), Expr::boolean(truncate)]),
        DataType::Date => ("date", vec![]),
        DataType::Timestamp => ("timestamp", vec![]),
        DataType::Interval => ("interval", vec![]),
    };
    cast_by(name, value, modifiers, to)
}

/// The cast from text to a decimal type that fails where it would have to round.
pub fn unrounded_cast(text: Expr, to: DataType) -> Option<Expr> {
    let DataType::Decimal { precision, scale } = to else { return None };
    cast_by("unrounded_numeric", text, vec![integer(precision), integer(scale)], to)
}

fn cast_by(name: &str, value: Expr, mut args: Vec<Expr>, to: DataType) -> Option<Expr> {
    let accepts = |parameter: DataType| match parameter {
        DataType::Text => value.ty.is_text(),
        DataType::BigInt => value.ty.is_integer(),
        DataType::Decimal { .. } => value.ty.is_decimal(),
        _ => value.ty == parameter,
    };
    let function = overloads(name).iter().find(|&&it| accepts(definition(it).parameters[0]))?;
    args.insert(0, value);
    Some(Expr { ty: to, ..call(*function, args) })
}

fn text(value: Value, ty: DataType) -> String {
    text_form::to_string(&value, ty)
}

fn numeric(text: &str, precision: i32, scale: i32) -> Result<Fixed<38, 0>> {
    text_form::parse_decimal(text, precision as u8, scale as u8).map(Fixed)
}

fn unrounded_numeric(text: &str, precision: i32, scale: i32) -> Result<Fixed<38, 0>> {
    text_form::parse_unrounded(text, precision as u8, scale as u8).map(Fixed)
}

fn varchar(text: &str, length: i32, truncate: bool) -> Result<&str> {
    text_form::fit(text, DataType::Varchar(length as u32), truncate)
}

fn char(text: &str, length: i32, truncate: bool) -> Result<&str> {
    text_form::fit(text, DataType::Char(length as u32), truncate)
}

/// The first date whose midnight is not before `timestamp`.
fn date_ceil(timestamp: Timestamp) -> Date {
    Date(timestamp.date().0 + i32::from(timestamp.time() != 0))
}
