//! Functions of dates, times, timestamps and intervals.
//!
//! In UTC a TIMESTAMPTZ is its TIMESTAMP, so the binder lets the functions of the second serve the
//! first. `zoned` has what other zones need.

use std::rc::Rc;
use std::time::SystemTime;

use shardlift_plan::{Error, Interval, Result, SqlState};

use super::math::division_by_zero;
use super::memo::Memo;
use super::{Definition, define};
use crate::datetime::{
    Civil, DAY, Date, HOUR, MINUTE, SECOND, Time, Timestamp, TimestampTz, add_intervals, interval,
    out_of_range, scale_interval,
};
use crate::zone::Zone;

pub(super) const FUNCTIONS: &[Definition] = &[
    define("+", |date, days: i32| plus_days(date, days.into())),
    define("+", |days: i32, date| plus_days(date, days.into())),
    define("-", |date, days: i32| plus_days(date, -i64::from(days))),
    define("-", |a: Date, b: Date| a.0.checked_sub(b.0).ok_or_else(|| out_of_range("date"))),
    define("+", Timestamp::plus),
    define("+", |interval, timestamp: Timestamp| timestamp.plus(interval)),
    define("-", |timestamp: Timestamp, interval| timestamp.plus(negate(interval)?)),
    define("-", Timestamp::since),
    define("+", |a, b| add_intervals(a, 1, b)),
    define("-", |a, b| add_intervals(a, -1, b)),
    define("-", negate),
    define("*", multiply),
    define("*", |factor, interval| multiply(interval, factor)),
    define("/", divide),
    define("+", |time, span: Interval| plus_time(time, span.micros % DAY)),
    define("+", |span: Interval, time| plus_time(time, span.micros % DAY)),
    define("-", |time, span: Interval| plus_time(time, -(span.micros % DAY))),
    define("-", |a: Time, b: Time| Interval { micros: a.0 - b.0, ..Interval::default() }),
    define("+", at_time),
    define("+", |time, date| at_time(date, time)),
    define("age", age),
    define("date_bin", date_bin),
    define("justify_days", |span| justified(span, false, true)),
    define("justify_hours", |span| justified(span, true, false)),
    define("justify_interval", |span| justified(span, true, true)),
    define("isfinite", |_: Date| true),
    define("isfinite", |_: Timestamp| true),
    define("isfinite", |_: Interval| true),
    define("timezone", |name, at| zone(name)?.local(at)),
    define("timezone", |name, at| zone(name)?.instant(at)),
    define("timezone", |east, at| fixed_zone(east)?.local(at)),
    define("timezone", |east, at| fixed_zone(east)?.instant(at)),
    define("clock_timestamp", now).volatile(),
    define("to_timestamp", from_epoch),
    define("round_seconds", round_seconds).internal(),
    define("make_interval", make_interval),
    define("make_time", make_time),
    define("make_timestamptz", |year, month, day, hour, minute, second| {
        make_timestamp(year, month, day, hour, minute, second).map(TimestampTz)
    }),
    define("make_date", make_date),
    define("make_timestamp", make_timestamp),
];

fn plus_days(date: Date, days: i64) -> Result<Date> {
    Date::new(date.days() + days)
}

fn negate(interval: Interval) -> Result<Interval> {
    add_intervals(Interval::default(), -1, interval)
}

fn multiply(interval: Interval, factor: f64) -> Result<Interval> {
    scale_interval(interval, |field| field * factor)
}

fn divide(interval: Interval, divisor: f64) -> Result<Interval> {
    if divisor == 0.0 {
        return Err(division_by_zero());
    }
    scale_interval(interval, |field| field / divisor)
}

fn make_date(year: i32, month: i32, day: i32) -> Result<Date> {
    let civil = Civil::checked(year, month, day).ok_or_else(|| {
        let message = format!("date field value out of range: {year}-{month:02}-{day:02}");
        Error::new(SqlState::DATETIME_OVERFLOW, message)
    })?;
    Date::new(civil.days())
}

fn make_timestamp(
    year: i32,
    month: i32,
    day: i32,
    hour: i32,
    minute: i32,
    second: f64,
) -> Result<Timestamp> {
    at_time(make_date(year, month, day)?, make_time(hour, minute, second)?)
}

fn make_time(hour: i32, minute: i32, second: f64) -> Result<Time> {
    let valid =
        (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..=60.0).contains(&second);
    let micros = || (second * 1e6).round_ties_even() as i64;
    let time = valid.then(|| i64::from(hour) * HOUR + i64::from(minute) * MINUTE + micros());
    time.filter(|&time| time <= DAY).map(Time).ok_or_else(|| out_of_range("time field value"))
}

fn make_interval(
    years: i32,
    months: i32,
    weeks: i32,
    days: i32,
    hours: i32,
    minutes: i32,
    seconds: f64,
) -> Result<Interval> {
    let sum = |large: i32, size: i128, small: i32| i128::from(large) * size + i128::from(small);
    let micros = sum(hours, 60, minutes) * i128::from(MINUTE) + in_micros(seconds, "interval")?;
    interval(sum(years, 12, months), sum(weeks, 7, days), micros)
}

fn in_micros(seconds: f64, what: &str) -> Result<i128> {
    let micros = || seconds as i128 * 1_000_000 + (seconds.fract() * 1e6).round_ties_even() as i128;
    (seconds.abs() < 1e14).then(micros).ok_or_else(|| out_of_range(what))
}

fn from_epoch(seconds: f64) -> Result<TimestampTz> {
    Timestamp::new(0, in_micros(seconds, "timestamp")?).map(TimestampTz)
}

/// What this machine's clock shows.
pub fn now() -> TimestampTz {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    TimestampTz(Timestamp(since_epoch.as_micros() as i64))
}

/// Rounds a time or timestamp to so many digits of a second.
fn round_seconds(micros: i64, digits: i32) -> Result<i64> {
    let unit = 10_i128.pow(6 - digits.clamp(0, 6) as u32);
    Ok(Timestamp::new(0, (i128::from(micros) + unit / 2).div_euclid(unit) * unit)?.0)
}

fn plus_time(time: Time, micros: i64) -> Time {
    Time((time.0 + micros).rem_euclid(DAY))
}

fn at_time(date: Date, time: Time) -> Result<Timestamp> {
    Timestamp::new(date.days(), time.0.into())
}

/// The difference of each field. Days are borrowed from the earlier timestamp's month.
fn age(a: Timestamp, b: Timestamp) -> Result<Interval> {
    let (sign, later, earlier) = if a.0 < b.0 { (-1, b, a) } else { (1, a, b) };
    let (to, from) = (later.date().civil(), earlier.date().civil());
    let micros = later.time() - earlier.time();
    let days = to.day - from.day - i64::from(micros < 0);
    let months = 12 * (to.year - from.year) + to.month - from.month - i64::from(days < 0);
    let days = days + if days < 0 { from.days_in_month() } else { 0 };
    let [months, days, micros] = [months, days, micros.rem_euclid(DAY)].map(i128::from);
    interval(sign * months, sign * days, sign * micros)
}

fn date_bin(stride: Interval, at: Timestamp, origin: Timestamp) -> Result<Timestamp> {
    if stride.months != 0 {
        return Err(Error::unsupported("a stride of months or years"));
    }
    if stride.length() <= 0 {
        return Err(Error::new(SqlState::DATETIME_OVERFLOW, "stride must be greater than zero"));
    }
    let (at, origin) = (i128::from(at.0), i128::from(origin.0));
    Timestamp::new(0, at - (at - origin).rem_euclid(stride.length()))
}

/// Carries 24 hours into a day, 30 days into a month, or both, and gives those fields one sign.
fn justified(span: Interval, hours: bool, days: bool) -> Result<Interval> {
    let (day, months, micros) = (i128::from(DAY), i128::from(span.months), i128::from(span.micros));
    let kept_months = if days { 0 } else { months };
    let kept_micros = if hours { 0 } else { micros };
    let moved = span.length() - kept_months * 30 * day - kept_micros;
    match days {
        true => interval(moved / day / 30, moved / day % 30, moved % day + kept_micros),
        false => interval(months, moved / day, moved % day),
    }
}

thread_local! {
    static ZONES: Memo<Zone> = Memo::new();
}

/// [`Zone::named`], which this thread remembers.
pub fn zone(name: &str) -> Result<Rc<Zone>> {
    ZONES.with(|memo| memo.get(name, (), || Zone::named(name), |_| 0))
}

fn fixed_zone(east: Interval) -> Result<Zone> {
    if east.months != 0 || east.days != 0 {
        let message = "an interval as a time zone must not include months or days";
        return Err(Error::new(SqlState::INVALID_PARAMETER, message));
    }
    Ok(Zone::Fixed(east.micros - east.micros % SECOND))
}
