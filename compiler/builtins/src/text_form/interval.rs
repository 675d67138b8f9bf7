//! Intervals. They are read in PostgreSQL's, SQL's and ISO 8601's styles, and written in the first.

use std::fmt::{self, Write};

use shardlift_plan::{Interval, Result, SqlState};

use super::date::{Clock, take_fraction, write_clock};
use super::{malformed, take, take_minus, take_while};
use crate::datetime::{self, DAY, HOUR, MINUTE, SECOND};

/// The last field of a qualifier such as `DAY` or `YEAR TO MONTH`. It is the unit of a bare
/// number, and anything finer is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntervalField {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Months(i64),
    Days(i64),
    Micros(i64),
}

const UNITS: [(Unit, &[&str]); 12] = [
    (Unit::Months(12), &["y", "yr", "yrs", "year", "years"]),
    (Unit::Months(1), &["mon", "mons", "month", "months"]),
    (Unit::Days(1), &["d", "day", "days"]),
    (Unit::Micros(HOUR), &["h", "hr", "hrs", "hour", "hours"]),
    (Unit::Micros(MINUTE), &["m", "min", "mins", "minute", "minutes"]),
    (Unit::Micros(SECOND), &["s", "sec", "secs", "second", "seconds"]),
    (Unit::Micros(1000), &["ms", "msec", "msecs", "millisecond", "milliseconds"]),
    (Unit::Micros(1), &["us", "usec", "usecs", "microsecond", "microseconds"]),
    (Unit::Days(7), &["w", "week", "weeks"]),
    (Unit::Months(120), &["decade", "decades"]),
    (Unit::Months(1200), &["century", "centuries"]),
    (Unit::Months(12_000), &["millennium", "millennia"]),
];

pub fn parse_interval(text: &str, last_field: Option<IntervalField>) -> Result<Interval> {
    // The table starts with the fields, in their order.
    let bare_unit = UNITS[last_field.unwrap_or(IntervalField::Second) as usize].0;
    let lower = text.trim_ascii().to_ascii_lowercase();
    let mut sum = Sum::default();
    let read = match lower.strip_prefix('p') {
        Some(designated) => sum.read_iso(designated),
        None => sum.read_words(lower.strip_prefix('@').unwrap_or(&lower), bare_unit),
    };
    if read.is_none() || sum.units.is_empty() {
        return Err(malformed(SqlState::INVALID_DATETIME_FORMAT, "interval", text));
    }
    let Sum { months, days, micros, .. } = sum;
    let multiple = |value: i128, of: i64| value - value % i128::from(of);
    match bare_unit {
        Unit::Months(unit) => datetime::interval(multiple(months, unit), 0, 0),
        Unit::Days(_) => datetime::interval(months, days, 0),
        Unit::Micros(SECOND) => datetime::interval(months, days, micros),
        Unit::Micros(unit) => datetime::interval(months, days, multiple(micros, unit)),
    }
}

/// A whole number and a fraction, of one sign.
type Amount = (i128, f64);

fn take_amount(text: &mut &str, sign: i128) -> Option<Amount> {
    if !text.strip_prefix('.').unwrap_or(text).starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    let whole = match take_while(text, u8::is_ascii_digit) {
        "" => 0,
        digits => digits.parse().unwrap_or(u64::MAX),
    };
    Some((sign * i128::from(whole), sign as f64 * take_fraction(text)))
}

fn take_sign(text: &mut &str) -> i128 {
    let sign = if take_minus(text) { -1 } else { 1 };
    *text = text.trim_ascii_start();
    sign
}

fn starts_with_clock(mut text: &str) -> bool {
    take_sign(&mut text);
    Clock::take(&mut text).is_some()
}

/// The parts read so far. Each unit may come once.
#[derive(Default)]
struct Sum {
    months: i128,
    days: i128,
    micros: i128,
    units: Vec<Unit>,
}

impl Sum {
    /// `1 year 2 mons`, `1-2`, `3 04:05:06`, `2 hours ago`.
    fn read_words(&mut self, text: &str, bare_unit: Unit) -> Option<()> {
        let (text, direction) = text.strip_suffix(" ago").map_or((text, 1), |text| (text, -1));
        let mut text = text.trim_ascii();
        while !text.is_empty() {
            let sign = direction * take_sign(&mut text);
            if starts_with_clock(text) {
                let clock = Clock::take(&mut text).filter(Clock::is_valid)?;
                self.add((sign * clock.micros(), 0.0), Unit::Micros(1))?;
            } else {
                let amount = take_amount(&mut text, sign)?;
                if take(&mut text, '-') {
                    let months =
                        take_amount(&mut text, sign).filter(|(months, _)| months.abs() < 12)?;
                    self.add(amount, Unit::Months(12))?;
                    self.add(months, Unit::Months(1))?;
                } else {
                    text = text.trim_ascii_start();
                    let unit = match take_while(&mut text, u8::is_ascii_alphabetic) {
                        "" if text.is_empty() => bare_unit,
                        "" if starts_with_clock(text) => Unit::Days(1),
                        word => UNITS.iter().find(|(_, names)| names.contains(&word))?.0,
                    };
                    self.add(amount, unit)?;
                }
            }
            take_while(&mut text, |byte| b" ,".contains(byte));
        }
        Some(())
    }

    /// `1y2m3dt4h5m6s`
    fn read_iso(&mut self, mut text: &str) -> Option<()> {
        let mut in_time = false;
        while !text.is_empty() {
            in_time |= take(&mut text, 't');
            let sign = take_sign(&mut text);
            let amount = take_amount(&mut text, sign)?;
            let (letter, rest) = text.split_at_checked(1)?;
            let name = if letter == "m" && !in_time { "month" } else { letter };
            let unit = UNITS.iter().find(|(_, names)| names.contains(&name))?.0;
            self.add(
                amount,
                Some(unit).filter(|unit| matches!(unit, Unit::Micros(_)) == in_time)?,
            )?;
            text = rest;
        }
        Some(())
    }

    /// Fractions of years round to months. Other fractions spill into the finer fields.
    fn add(&mut self, (whole, fraction): Amount, unit: Unit) -> Option<()> {
        if self.units.contains(&unit) {
            return None;
        }
        self.units.push(unit);
        let rounded = |size: i64| (fraction * size as f64).round_ties_even() as i128;
        match unit {
            Unit::Months(1) => {
                self.months += whole;
                self.add_days(fraction * 30.0);
            }
            Unit::Months(size) => self.months += whole * i128::from(size) + rounded(size),
            Unit::Days(size) => {
                self.days += whole * i128::from(size);
                self.add_days(fraction * size as f64);
            }
            Unit::Micros(size) => self.micros += whole * i128::from(size) + rounded(size),
        }
        Some(())
    }

    fn add_days(&mut self, days: f64) {
        self.days += days as i128;
        self.micros += (days.fract() * DAY as f64).round_ties_even() as i128;
    }
}

pub(super) fn write_interval(interval: Interval, out: &mut String) -> fmt::Result {
    let Interval { months, days, micros } = interval;
    // What precedes the next part if it is positive, and if it is negative.
    let mut lead = ("", "-");
    for (count, unit) in [(months / 12, "year"), (months % 12, "mon"), (days, "day")] {
        if count != 0 {
            out.push_str(if count < 0 { lead.1 } else { lead.0 });
            write!(out, "{} {unit}{}", count.unsigned_abs(), if count == 1 { "" } else { "s" })?;
            lead = (if count < 0 { " +" } else { " " }, " -");
        }
    }
    if micros != 0 || lead.0.is_empty() {
        out.push_str(if micros < 0 { lead.1 } else { lead.0 });
        write_clock(micros, out)?;
    }
    Ok(())
}
