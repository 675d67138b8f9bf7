//! Dates, times and timestamps, as under PostgreSQL's `DateStyle = ISO, MDY`.

use std::fmt::{self, Write};

use shardlift_plan::{Error, Result, SqlState};

use super::{malformed, quoted, take, take_while};
use crate::datetime::{Civil, DAY, Date, HOUR, MINUTE, SECOND, Time, Timestamp, TimestampTz};
use crate::zone::{Zone, parse_offset};

pub const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

pub(crate) fn parse_date(text: &str) -> Result<Date> {
    Date::new(parse_day_and_time(text, "date")?.0)
}

pub(crate) fn parse_timestamp(text: &str) -> Result<Timestamp> {
    let (day, time, _) = parse_day_and_time(text, "timestamp")?;
    Timestamp::new(day, time.into())
}

/// A time without a zone is in UTC.
pub(crate) fn parse_timestamp_tz(text: &str) -> Result<TimestampTz> {
    parse_timestamp_in(text, &Zone::Fixed(0))
}

pub(crate) fn parse_timestamp_in(text: &str, default: &Zone) -> Result<TimestampTz> {
    let (day, time, zone) = parse_day_and_time(text, "timestamp with time zone")?;
    zone.as_ref().unwrap_or(default).instant(Timestamp::new(day, time.into())?)
}

pub(crate) fn parse_time(text: &str) -> Result<Time> {
    let mut rest = text.trim_ascii();
    if let Some(mut clock) = Clock::take(&mut rest)
        && let Some(Suffixes { before_christ: false, .. }) = Suffixes::read(rest, &mut clock)
    {
        return clock.time_of_day().map(Time).ok_or_else(|| field_out_of_range(text));
    }
    match parse_day_and_time(text, "time")? {
        (_, time, _) if text.contains(':') => Ok(Time(time)),
        _ => Err(malformed(SqlState::INVALID_DATETIME_FORMAT, "time", text)),
    }
}

pub(crate) fn field_out_of_range(text: &str) -> Error {
    let message = format!("date/time field value out of range: {}", quoted(text));
    Error::new(SqlState::DATETIME_OVERFLOW, message)
}

/// PostgreSQL ignores the zone in the text of a type that has none.
fn parse_day_and_time(text: &str, type_name: &str) -> Result<(i64, i64, Option<Zone>)> {
    let trimmed = text.trim_ascii();
    let is = |word: &&str| trimmed.eq_ignore_ascii_case(word);
    if is(&"epoch") {
        return Ok((0, 0, Some(Zone::Fixed(0))));
    }
    if ["infinity", "-infinity", "now", "today", "tomorrow", "yesterday"].iter().any(is) {
        return Err(Error::unsupported(format_args!("the {type_name} {}", quoted(text))));
    }
    let malformed = || malformed(SqlState::INVALID_DATETIME_FORMAT, type_name, text);
    let fields = Fields::read(trimmed).ok_or_else(malformed)?;
    let day = Civil::checked(fields.year, fields.month, fields.day);
    let zone = match fields.zone {
        "" => None,
        name if !is_zone_offset(name) => Some(Zone::named(name)?),
        offset => Some(Zone::Fixed(
            parse_offset(offset).filter(|east| east.abs() < 16 * HOUR).ok_or_else(|| {
                let message = format!("time zone displacement out of range: {}", quoted(text));
                Error::new(SqlState::INVALID_ZONE_OFFSET, message)
            })?,
        )),
    };
    let (day, time) =
        day.zip(fields.clock.time_of_day()).ok_or_else(|| field_out_of_range(text))?;
    Ok((day.days(), time, zone))
}

/// A date and time as written, before any check of their ranges.
struct Fields<'a> {
    /// Negative for BC.
    year: i32,
    month: i32,
    day: i32,
    clock: Clock,
    zone: &'a str,
}

impl<'a> Fields<'a> {
    fn read(mut text: &'a str) -> Option<Self> {
        let [year_digits, month, day] = take_date(&mut text)?;
        let mut year: i32 = year_digits.parse().ok()?;
        let month = month.parse().ok().or_else(|| month_named(month))?;
        take_while(&mut text, |byte| b" Tt".contains(byte));
        let mut clock = Clock::default();
        if text.starts_with(|first: char| first.is_ascii_digit()) {
            clock = Clock::take(&mut text)?;
        }
        let Suffixes { before_christ, zone } = Suffixes::read(text, &mut clock)?;
        if before_christ {
            year = -year;
        } else if year_digits.len() <= 2 {
            year += if year < 70 { 2000 } else { 1900 };
        }
        Some(Self { year, month, day: day.parse().ok()?, clock, zone })
    }
}

/// The words after a date or time.
#[derive(Default)]
struct Suffixes<'a> {
    before_christ: bool,
    zone: &'a str,
}

impl<'a> Suffixes<'a> {
    /// Applies AM and PM to the clock.
    fn read(text: &'a str, clock: &mut Clock) -> Option<Self> {
        let mut suffixes = Self::default();
        for word in text.split_ascii_whitespace() {
            let is = |known: &str| word.eq_ignore_ascii_case(known);
            let is_name = word.starts_with(char::is_alphabetic)
                && (word.contains('/') || Zone::named(word).is_ok());
            if is("bc") || is("ad") {
                suffixes.before_christ = is("bc");
            } else if (is("am") || is("pm")) && clock.hours <= 12 {
                clock.hours = clock.hours % 12 + if is("pm") { 12 } else { 0 };
            } else if suffixes.zone.is_empty() && (is_zone_offset(word) || is_name) {
                suffixes.zone = word;
            } else {
                return None;
            }
        }
        Some(suffixes)
    }
}

/// Splits off the year, month and day, in whichever order they are written.
fn take_date<'a>(text: &mut &'a str) -> Option<[&'a str; 3]> {
    let part = |text: &mut &'a str| match take_while(text, u8::is_ascii_digit) {
        "" => Some(take_while(text, u8::is_ascii_alphabetic)).filter(|word| !word.is_empty()),
        digits => Some(digits),
    };
    let next_part = |text: &mut &'a str| {
        take_while(text, |byte| b"-/., ".contains(byte));
        part(text)
    };
    let is_word = |part: &str| part.starts_with(char::is_alphabetic);
    let first = part(text)?;
    if first.len() == 8 && !is_word(first) {
        return Some([&first[..4], &first[4..6], &first[6..]]);
    }
    let (second, third) = (next_part(text)?, next_part(text)?);
    Some(match first.len() {
        3.. if !is_word(first) => [first, second, third],
        _ if is_word(second) => [third, second, first],
        _ => [third, first, second],
    })
}

fn month_named(word: &str) -> Option<i32> {
    let is = |name: &str| word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&name[..3]);
    MONTHS.into_iter().position(is).map(|index| index as i32 + 1)
}

fn is_zone_offset(word: &str) -> bool {
    let is_clock = |rest: &str| rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    word.strip_prefix(['+', '-'])
        .is_some_and(|rest| (1..=8).contains(&rest.len()) && is_clock(rest))
}

/// `hours:minutes[:seconds[.fraction]]`
#[derive(Default)]
pub(super) struct Clock {
    hours: u64,
    minutes: u64,
    seconds: u64,
    micros: i64,
}

impl Clock {
    pub fn take(text: &mut &str) -> Option<Self> {
        let number = |text: &mut &str| take_while(text, u8::is_ascii_digit).parse().ok();
        let hours = number(text)?;
        let minutes = if take(text, ':') { number(text)? } else { return None };
        let mut clock = Self { hours, minutes, ..Self::default() };
        if take(text, ':') {
            clock.seconds = number(text)?;
            clock.micros = (take_fraction(text) * 1e6).round_ties_even() as i64;
        }
        Some(clock)
    }

    pub fn is_valid(&self) -> bool {
        self.minutes < 60 && self.seconds <= 60
    }

    fn time_of_day(&self) -> Option<i64> {
        i64::try_from(self.micros()).ok().filter(|&time| time <= DAY && self.is_valid())
    }

    pub fn micros(&self) -> i128 {
        let parts = [(self.hours, HOUR), (self.minutes, MINUTE), (self.seconds, SECOND)];
        let whole = parts.map(|(count, unit)| i128::from(count) * i128::from(unit));
        whole.iter().sum::<i128>() + i128::from(self.micros)
    }
}

/// Splits off a point and the digits after it, if there is one.
pub(super) fn take_fraction(text: &mut &str) -> f64 {
    let start = *text;
    let length = if take(text, '.') { 1 + take_while(text, u8::is_ascii_digit).len() } else { 0 };
    start[..length].parse().unwrap_or(0.0)
}

pub(super) fn write_date(date: Date, out: &mut String) -> fmt::Result {
    write_day_and_time(date, None, "", out)
}

pub(super) fn write_timestamp(timestamp: Timestamp, zone: &str, out: &mut String) -> fmt::Result {
    write_day_and_time(timestamp.date(), Some(timestamp.time()), zone, out)
}

fn write_day_and_time(date: Date, time: Option<i64>, zone: &str, out: &mut String) -> fmt::Result {
    let civil = date.civil();
    match super::quick::date_text(civil) {
        Some(text) => out.push_str(str::from_utf8(&text).map_err(|_| fmt::Error)?),
        None => {
            write!(out, "{:04}-{:02}-{:02}", civil.common_year().abs(), civil.month, civil.day)?
        }
    }
    if let Some(time) = time {
        out.push(' ');
        write_clock(time, out)?;
        out.push_str(zone);
    }
    out.write_str(if civil.year <= 0 { " BC" } else { "" })
}

/// Writes no sign.
pub(super) fn write_clock(micros: i64, out: &mut String) -> fmt::Result {
    let parts = [micros / HOUR, micros / MINUTE % 60, micros / SECOND % 60, micros % SECOND];
    let [hours, minutes, seconds, fraction] = parts.map(i64::abs);
    write!(out, "{hours:02}:{minutes:02}:{seconds:02}")?;
    if fraction != 0 {
        write!(out, ".{fraction:06}")?;
        out.truncate(out.trim_end_matches('0').len());
    }
    Ok(())
}
