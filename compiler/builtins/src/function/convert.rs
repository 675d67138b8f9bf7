//! Casts whose types are arguments: those of arrays, and those that give NULL where they fail.

use shardlift_plan::{DataType, Error, Result, SqlState, Value};

use super::decimal::Decimal;
use super::signature::{Array, buffer};
use super::text::check_length;
use super::{Definition, define};
use crate::array;
use crate::datetime::{DAY, Date, Timestamp};
use crate::text_form::{self, fit, parse_array};

pub(super) const FUNCTIONS: &[Definition] = &[
    define("cast_array_to_text", array_to_text).internal(),
    define("cast_text_to_array", |text, to, cut| parse_array(text, to, cut).map(Array)).internal(),
    define("cast_elements", |it: Array<&str>, from, to, cut| {
        elements(it.0, from, to, cut).map(Array)
    })
    .internal(),
    define("try_cast_text", |text, to| Some(singleton(&from_text(text, to, true).ok()?)))
        .internal(),
    define("try_cast_elements", |it: Array<&str>, from, to| {
        elements(it.0, from, to, true).ok().map(Array)
    })
    .internal(),
];

fn array_to_text(array: Array<&str>, ty: DataType) -> Result<String> {
    let mut text = buffer();
    text_form::write_held(array.0, ty, &mut text);
    check_length(text.len()).map(|()| text)
}

fn elements(held: &str, from: DataType, to: DataType, truncate: bool) -> Result<String> {
    let mut converted = buffer();
    for value in array::values(held, from) {
        array::push(&mut converted, &convert(value, from, to, truncate)?);
        check_length(converted.len())?;
    }
    Ok(converted)
}

fn singleton(value: &Value) -> Array<String> {
    let mut array = buffer();
    array::push(&mut array, value);
    Array(array)
}

fn from_text(text: &str, to: DataType, truncate: bool) -> Result<Value> {
    match to.element() {
        Some(element) => Ok(Value::Text(parse_array(text, element, truncate)?.into())),
        None => text_form::parse(fit(text, to, truncate)?, to),
    }
}

/// Any cast that the binder allows.
fn convert(value: Value, from: DataType, to: DataType, truncate: bool) -> Result<Value> {
    use DataType::{Boolean, Double, Real};
    let out_of_range = || Error::new(SqlState::OUT_OF_RANGE, format!("{to} out of range"));
    let exact = |units: i128| match to.bounds() {
        Some(bounds) if bounds.contains(units) => Ok(Value::Int(units)),
        _ => Err(out_of_range()),
    };
    let from_text = |text: &str| from_text(text, to, truncate);
    match value {
        Value::Null => Ok(value),
        _ if from == to => Ok(value),
        Value::Text(text) if from.is_text() => from_text(&text),
        Value::Text(held) if let Some((from, to)) = from.element().zip(to.element()) => {
            Ok(Value::Text(elements(&held, from, to, truncate)?.into()))
        }
        Value::Int(int) if to == Boolean => Ok(Value::Int((int != 0).into())),
        Value::Int(int) if from == Boolean && to.is_text() => {
            from_text(if int == 0 { "false" } else { "true" })
        }
        Value::Int(units) if to.is_integer() || to.is_decimal() => {
            exact(Decimal { units, scale: from.scale() }.rescaled(to.scale())?)
        }
        Value::Float(float) if to.is_integer() && float.is_finite() => {
            exact(float.round_ties_even() as i128)
        }
        Value::Float(_) if to == Double => Ok(value),
        Value::Float(float) if to == Real => match f64::from(float as f32) {
            real if float.is_normal() && !real.is_normal() => Err(out_of_range()),
            real => Ok(Value::Float(real)),
        },
        Value::Float(float) if to.is_decimal() => {
            let digits = if from == Real { 5 } else { 14 };
            from_text(&format!("{float:.digits$e}"))
        }
        Value::Interval(span) if to == DataType::Time => exact(span.micros.rem_euclid(DAY).into()),
        Value::Int(micros) if to == DataType::Time => exact(Timestamp(micros as i64).time().into()),
        Value::Int(days) if from == DataType::Date && !to.is_text() => {
            exact(Date(days as i32).midnight()?.0.into())
        }
        Value::Int(micros) if to == DataType::Date => {
            exact(Timestamp(micros as i64).date().0.into())
        }
        _ => from_text(&text_form::to_string(&value, from)),
    }
}
