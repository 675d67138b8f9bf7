//! The text forms of TIMESTAMPTZ and its arrays, in a session whose zone is not UTC.

use shardlift_plan::{DataType, Result, Value};

use super::date::{parse_timestamp_in, write_timestamp};
use super::{parse, split_array, write};
use crate::array;
use crate::datetime::{Timestamp, TimestampTz};
use crate::zone::{Zone, offset_text};

const INSTANTS: DataType = DataType::TimestampTz.array();

/// [`parse`], where a time without a zone is in `zone`.
pub fn parse_in(text: &str, ty: DataType, zone: &Zone) -> Result<Value> {
    let instant = |text: &str| Ok(Value::Int(parse_timestamp_in(text, zone)?.0.0.into()));
    match ty {
        DataType::TimestampTz => instant(text),
        INSTANTS => {
            let items = split_array(text)?.into_iter();
            let items = items.map(|item| item.as_deref().map_or(Ok(Value::Null), instant));
            Ok(array::of(&items.collect::<Result<Vec<_>>>()?))
        }
        _ => parse(text, ty),
    }
}

/// [`write`], with times as the clocks of `zone` show them.
pub fn write_in(value: &Value, ty: DataType, zone: &Zone, out: &mut String) {
    match (value, ty) {
        (&Value::Int(micros), DataType::TimestampTz)
            if let at = TimestampTz(Timestamp(micros as i64))
                && let Ok(local) = zone.local(at) =>
        {
            _ = write_timestamp(local, &offset_text(local.0 - at.0.0), out);
        }
        (Value::Text(held), INSTANTS) => {
            let texts = array::values(held, DataType::TimestampTz).map(|item| {
                let mut text = String::new();
                write_in(&item, DataType::TimestampTz, zone, &mut text);
                if item.is_null() { item } else { Value::Text(text.into()) }
            });
            write(&array::of(&Vec::from_iter(texts)), DataType::Text.array(), out);
        }
        _ => write(value, ty, out),
    }
}
