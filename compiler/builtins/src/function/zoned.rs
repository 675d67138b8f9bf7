//! What takes the place of a function of TIMESTAMPTZ in a session whose zone is not UTC. The last
//! argument of each names that zone.

use shardlift_plan::{DataType, Interval, Result, Value};

use super::decimal::Fixed;
use super::format::{time_to_char, to_timestamp};
use super::signature::buffer;
use super::time::zone;
use super::{Definition, define};
use crate::datetime::{SECOND, Timestamp, TimestampTz};
use crate::template::Moment;
use crate::text_form::{parse_in, parse_timestamp_in, write_in};

const INSTANTS: DataType = DataType::TimestampTz.array();

pub(super) const FUNCTIONS: &[Definition] = &[
    define("zoned_instant", |text, name| parse_timestamp_in(text, &*zone(name)?)).internal(),
    define("zoned_instants", instants).internal(),
    define("zoned_text", |at: i64, name| text(Value::Int(at.into()), DataType::TimestampTz, name))
        .internal(),
    define("zoned_array_text", |held: &str, name| text(Value::Text(held.into()), INSTANTS, name))
        .internal(),
    define("zoned_plus", plus).internal(),
    define("zoned_offset", offset).internal(),
    define("zoned_to_char", to_char).internal(),
    define("zoned_to_timestamp", read).internal(),
];

fn instants(text: &str, name: &str) -> Result<String> {
    Ok(parse_in(text, INSTANTS, &*zone(name)?)?.as_text().unwrap_or_default().to_owned())
}

fn text(value: Value, ty: DataType, name: &str) -> Result<String> {
    let mut out = buffer();
    write_in(&value, ty, &*zone(name)?, &mut out);
    Ok(out)
}

/// Months and then days move the date on the zone's calendar. The rest is time that passes.
fn plus(mut at: TimestampTz, span: Interval, name: &str) -> Result<TimestampTz> {
    let (zone, none) = (zone(name)?, Interval::default());
    for part in [Interval { months: span.months, ..none }, Interval { days: span.days, ..none }] {
        if part != none {
            at = zone.instant(zone.local(at)?.plus(part)?)?;
        }
    }
    Timestamp::new(0, i128::from(at.0.0) + i128::from(span.micros)).map(TimestampTz)
}

/// The offset from UTC in seconds, or its part of hours or of minutes, as `unit` says in seconds.
fn offset(at: TimestampTz, unit: i32, name: &str) -> Result<Fixed<5, 0>> {
    let units = (zone(name)?.local(at)?.0 - at.0.0) / SECOND / i64::from(unit.max(1));
    Ok(Fixed(if unit == 60 { units % 60 } else { units }.into()))
}

fn to_char(at: TimestampTz, template: &str, name: &str) -> Result<Option<String>> {
    let zone = zone(name)?;
    let local = zone.local(at)?;
    time_to_char(Moment::at(local, "").in_zone(local.0 - at.0.0, zone.abbreviation(at)), template)
}

fn read(text: &str, template: &str, name: &str) -> Result<TimestampTz> {
    let read = to_timestamp(text, template)?;
    let mut unquoted = template.split('"').step_by(2);
    let has_offset = unquoted.any(|part| part.contains("TZH") || part.contains("tzh"));
    if has_offset { Ok(read) } else { zone(name)?.instant(read.0) }
}
