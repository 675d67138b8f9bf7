//! PostgreSQL's text forms of values.

mod array;
mod binary;
mod date;
mod interval;
mod number;
mod quick;
#[cfg(test)]
mod tests;
mod zoned;

use std::fmt::{self, Write};

pub(crate) use array::parse_array;
pub use array::split_array;
pub use binary::push_hex;
pub(crate) use binary::{parse_bytea, parse_uuid};
pub use date::MONTHS;
pub(crate) use date::{
    field_out_of_range, parse_date, parse_time, parse_timestamp, parse_timestamp_in,
    parse_timestamp_tz,
};
pub use interval::{IntervalField, parse_interval};
pub use number::parse_exact;
pub(crate) use number::{
    EXACT_BYTES, exact_text, parse_decimal, parse_float, parse_integer, parse_unrounded,
};
pub use quick::push_quickly;
use shardlift_plan::{DataType, Error, Result, SqlState, Value};
pub use zoned::{parse_in, write_in};

use crate::datetime::{Date, Timestamp};

/// Reads a value of type `ty`. Further digits of a decimal are rounded off, but text that is too
/// long is an error.
pub fn parse(text: &str, ty: DataType) -> Result<Value> {
    Ok(match ty {
        DataType::Boolean => Value::Int(parse_boolean(text)?.into()),
        DataType::SmallInt | DataType::Integer | DataType::BigInt => {
            Value::Int(parse_integer(text, ty)?.into())
        }
        DataType::Real | DataType::Double => Value::Float(parse_float(text, ty)?),
        DataType::Decimal { precision, scale } => {
            Value::Int(parse_decimal(text, precision, scale)?)
        }
        DataType::Text | DataType::Varchar(_) | DataType::Char(_) => {
            Value::Text(fit(text, ty, false)?.into())
        }
        DataType::Date => Value::Int(parse_date(text)?.0.into()),
        DataType::Timestamp => Value::Int(parse_timestamp(text)?.0.into()),
        DataType::Interval => Value::Interval(parse_interval(text, None)?),
        DataType::Time => Value::Int(parse_time(text)?.0.into()),
        DataType::TimestampTz => Value::Int(parse_timestamp_tz(text)?.0.0.into()),
        DataType::Bytea => Value::Text(parse_bytea(text)?.into()),
        DataType::Uuid => Value::Text(parse_uuid(text)?.into()),
        DataType::Array(element) => Value::Text(parse_array(text, element.ty(), false)?.into()),
    })
}

/// Appends the text form of a value of type `ty`. NULL has none, and appends nothing.
pub fn write(value: &Value, ty: DataType, out: &mut String) {
    let written: fmt::Result = match (value, ty) {
        (Value::Null, _) => Ok(()),
        (Value::Int(value), DataType::Boolean) => {
            out.write_char(if *value == 0 { 'f' } else { 't' })
        }
        (Value::Int(days), DataType::Date) => date::write_date(Date(*days as i32), out),
        (Value::Int(micros), DataType::Timestamp) => {
            date::write_timestamp(Timestamp(*micros as i64), "", out)
        }
        (Value::Int(micros), DataType::TimestampTz) => {
            date::write_timestamp(Timestamp(*micros as i64), "+00", out)
        }
        (Value::Int(micros), DataType::Time) => date::write_clock(*micros as i64, out),
        (Value::Int(units), _) => number::write_decimal(*units, ty.scale(), out),
        (Value::Float(value), _) => number::write_float(*value, ty, out),
        (Value::Text(text), _) => return write_held(text, ty, out),
        (Value::Interval(value), _) => interval::write_interval(*value, out),
    };
    debug_assert!(written.is_ok(), "writing to a string cannot fail");
}

/// Appends the text form of a value that is held as text.
pub(crate) fn write_held(text: &str, ty: DataType, out: &mut String) {
    match ty {
        DataType::Char(length) => {
            let blanks = (length as usize).saturating_sub(text.chars().count());
            out.push_str(text);
            out.extend(std::iter::repeat_n(' ', blanks));
        }
        DataType::Bytea => out.extend(["\\x", text]),
        DataType::Uuid => binary::write_uuid(text, out),
        DataType::Array(element) => array::write_array(text, element.ty(), out),
        _ => out.push_str(text),
    }
}

/// The text form of a value of type `ty`.
pub fn to_string(value: &Value, ty: DataType) -> String {
    let mut text = String::new();
    write(value, ty, &mut text);
    text
}

pub(crate) fn parse_boolean(text: &str) -> Result<bool> {
    let word = text.trim_ascii().to_ascii_lowercase();
    let spellings = [
        ("true", true),
        ("yes", true),
        ("on", true),
        ("1", true),
        ("false", false),
        ("no", false),
        ("off", false),
        ("0", false),
    ];
    let mut matching = spellings.iter().filter(|(spelling, _)| spelling.starts_with(&word));
    match (matching.next(), matching.next()) {
        (Some((_, value)), None) => Ok(*value),
        _ => Err(malformed(SqlState::INVALID_TEXT, DataType::Boolean, text)),
    }
}

/// `text` as a value of the text type `ty` holds it. Blanks past the type's length are dropped,
/// and other characters too if `truncate`.
pub fn fit(text: &str, ty: DataType, truncate: bool) -> Result<&str> {
    let (DataType::Varchar(length) | DataType::Char(length)) = ty else { return Ok(text) };
    let (kept, excess) = text.split_at(char_offset(text, length as usize));
    if !truncate && excess.bytes().any(|byte| byte != b' ') {
        return Err(Error::new(SqlState::STRING_TOO_LONG, format!("value too long for type {ty}")));
    }
    Ok(if matches!(ty, DataType::Char(_)) { kept.trim_end_matches(' ') } else { kept })
}

/// The length in bytes of the first `chars` characters, or of all if there are fewer.
#[inline]
pub(crate) fn char_offset(text: &str, chars: usize) -> usize {
    match text.as_bytes().get(..chars) {
        None => text.len(),
        Some(head) if crate::bytes::is_ascii(head) => chars,
        Some(_) => text.char_indices().nth(chars).map_or(text.len(), |(offset, _)| offset),
    }
}

fn malformed(code: SqlState, ty: impl fmt::Display, text: &str) -> Error {
    Error::new(code, format!("invalid input syntax for type {ty}: {}", quoted(text)))
}

/// Input as a message shows it: in quotes, and cut short if long.
pub(crate) fn quoted(text: &str) -> String {
    let shown = &text[..char_offset(text, 100)];
    format!("\"{shown}{}\"", if shown.len() < text.len() { "..." } else { "" })
}

/// Splits off the leading bytes that pass `test`, which must pass only ASCII.
pub(crate) fn take_while<'a>(text: &mut &'a str, test: impl Fn(&u8) -> bool) -> &'a str {
    let (taken, rest) = text.split_at(text.bytes().take_while(test).count());
    *text = rest;
    taken
}

/// Splits off `prefix` if the text starts with it.
pub(crate) fn take(text: &mut &str, prefix: char) -> bool {
    text.strip_prefix(prefix).map(|rest| *text = rest).is_some()
}

/// Splits off an optional sign, and tells whether it was a minus.
pub(crate) fn take_minus(text: &mut &str) -> bool {
    !take(text, '+') && take(text, '-')
}
