//! The casts that are calls: to and from text, and among dates, times and timestamps.

use shardlift_plan::{DataType, Expr, Interval, Result, Value};

use super::decimal::{Decimal, Fixed, decimal_type};
use super::signature::{Bytea, Output, Slots, Uuid, buffer};
use super::{Definition, call, call_as, define, definition, integer, overloads, type_code};
use crate::call::{Context, Outcome};
use crate::datetime::{DAY, Date, Time, Timestamp, TimestampTz};
use crate::text_form::{self, parse_float, parse_integer};

pub(super) const FUNCTIONS: &[Definition] = &[
    define("text", std::convert::identity::<&str>),
    define("text", |value: bool| if value { "true" } else { "false" }),
    define("text", |value: i64| Digits(Decimal { units: value.into(), scale: 0 })),
    define("text", |value: f32| text(Value::Float(value.into()), DataType::Real)),
    define("text", |value: f64| text(Value::Float(value), DataType::Double)),
    define("text", Digits),
    define("text", |value: Date| text(Value::Int(value.0.into()), DataType::Date)),
    define("text", |value: Timestamp| text(Value::Int(value.0.into()), DataType::Timestamp)),
    define("text", |value: Interval| text(Value::Interval(value), DataType::Interval)),
    define("text", |value: Time| text(Value::Int(value.0.into()), DataType::Time)),
    define("text", |value: TimestampTz| text(Value::Int(value.0.0.into()), DataType::TimestampTz)),
    define("text", |value: Bytea<&str>| held(value.0, DataType::Bytea)),
    define("text", |value: Uuid<&str>| held(value.0, DataType::Uuid)),
    define("bytea", |text| text_form::parse_bytea(text).map(Bytea)),
    define("uuid", |text| text_form::parse_uuid(text).map(Uuid)),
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
    define("date", |at: TimestampTz| at.0.date()).monotonic(),
    define("date_ceil", date_ceil).internal().monotonic(),
    define("timestamp", text_form::parse_timestamp),
    define("timestamp", Date::midnight),
    define("interval", |text| text_form::parse_interval(text, None)),
    define("interval", |time: Time| Interval { micros: time.0, ..Interval::default() }),
    define("timestamp", |at: TimestampTz| at.0).monotonic(),
    define("timestamptz", text_form::parse_timestamp_tz),
    define("timestamptz", |date: Date| date.midnight().map(TimestampTz)),
    define("timestamptz", TimestampTz).monotonic(),
    define("time", text_form::parse_time),
    define("time", |at: Timestamp| Time(at.time())),
    define("time", |at: TimestampTz| Time(at.0.time())),
    define("time", |span: Interval| Time(span.micros.rem_euclid(DAY))),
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
        DataType::Text if value.ty.is_array() => {
            let from = type_code(value.ty);
            return Some(call_as("cast_array_to_text", vec![value, from], to));
        }
        DataType::Text => ("text", vec![]),
        DataType::Varchar(length) => ("varchar", vec![integer(length), Expr::boolean(truncate)]),
        DataType::Char(length) => ("char", vec![integer(length), Expr::boolean(truncate)]),
        DataType::Date => ("date", vec![]),
        DataType::Timestamp => ("timestamp", vec![]),
        DataType::Interval => ("interval", vec![]),
        DataType::Time => ("time", vec![]),
        DataType::TimestampTz => ("timestamptz", vec![]),
        DataType::Bytea => ("bytea", vec![]),
        DataType::Uuid => ("uuid", vec![]),
        DataType::Array(element) => return cast_to_array(value, element.ty(), truncate),
    };
    cast_by(name, value, modifiers, to)
}

/// The caller knows that the elements of an array can be cast.
fn cast_to_array(value: Expr, element: DataType, truncate: bool) -> Option<Expr> {
    let (to, truncate) = (type_code(element), Expr::boolean(truncate));
    let (name, args) = match value.ty.element() {
        Some(from) => ("cast_elements", vec![value, type_code(from), to, truncate]),
        None if value.ty.is_text() => ("cast_text_to_array", vec![value, to, truncate]),
        None => return None,
    };
    Some(call_as(name, args, element.array()))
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
    let mut text = buffer();
    text_form::write(&value, ty, &mut text);
    text
}

/// The text of an exact number, which is written where it will stay.
struct Digits(Decimal);

impl Output for Digits {
    const TYPE: DataType = DataType::Text;

    #[inline(always)]
    fn store(self, slots: &mut Slots, context: &mut Context) -> Result<Outcome> {
        let Decimal { units, scale } = self.0;
        let Ok(units) = units.try_into() else {
            return text(Value::Int(units), decimal_type(38, scale)).store(slots, context);
        };
        // SAFETY: the room is new, and lasts as long as any result.
        let room = unsafe { &mut *context.scratch.room(text_form::EXACT_BYTES)?.cast() };
        text_form::exact_text(units, scale, room).store(slots, context)
    }
}

fn held(value: &str, ty: DataType) -> String {
    let mut text = buffer();
    text_form::write_held(value, ty, &mut text);
    text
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
