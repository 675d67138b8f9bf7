//! Functions of dates, timestamps and intervals.
//!
//! Each field of `extract` and of `date_trunc` is a function of its own, so that no row pays for
//! looking up the field.

use shardlift_plan::{Error, Interval, Result, SqlState};

use super::decimal::Fixed;
use super::math::division_by_zero;
use super::{Definition, define};
use crate::datetime::{
    Civil, DAY, Date, HOUR, MINUTE, SECOND, Timestamp, add_intervals, out_of_range, scale_interval,
};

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
    define("make_date", make_date),
    define("make_timestamp", make_timestamp),
    define("extract_epoch", |date: Date| Fixed::<15, 0>((date.days() * 86_400).into())).internal(),
    define("extract_epoch", |timestamp: Timestamp| Fixed::<19, 6>(timestamp.0.into())).internal(),
    define("extract_epoch", interval_epoch).internal(),
    define("extract_year", |span: Interval| whole::<9>((span.months / 12).into())).internal(),
    define("extract_month", |span: Interval| whole::<2>((span.months % 12).into())).internal(),
    define("extract_day", |span: Interval| whole::<10>(span.days.into())).internal(),
];

/// A field of dates, which is also one of timestamps.
macro_rules! day_field {
    ($name:literal, $field:expr $(, $property:ident)?) => {[
        define($name, |date: Date| $field(date)).internal()$(.$property())?,
        define($name, |timestamp: Timestamp| $field(timestamp.date())).internal()$(.$property())?,
    ]};
}

/// A field of a time in microseconds, which timestamps and intervals have.
macro_rules! time_field {
    ($name:literal, $field:expr) => {
        [
            define($name, |timestamp: Timestamp| $field(timestamp.time())).internal(),
            define($name, |interval: Interval| $field(interval.micros)).internal(),
        ]
    };
}

pub(super) const FIELDS: &[[Definition; 2]] = &[
    day_field!("extract_millennium", |date| whole::<4>(period(date, 1000)), monotonic),
    day_field!("extract_century", |date| whole::<5>(period(date, 100)), monotonic),
    day_field!("extract_decade", |date| whole::<6>(Date::civil(date).year.div_euclid(10))),
    day_field!("extract_year", |date| whole::<7>(Date::civil(date).common_year()), monotonic),
    day_field!("extract_quarter", |date| whole::<1>((Date::civil(date).month + 2) / 3)),
    day_field!("extract_month", |date| whole::<2>(Date::civil(date).month)),
    day_field!("extract_day", |date| whole::<2>(Date::civil(date).day)),
    day_field!("extract_doy", |date| whole::<3>(day_of_year(date))),
    day_field!("extract_dow", |date| whole::<1>((Date::weekday(date) + 1) % 7)),
    day_field!("extract_isodow", |date| whole::<1>(Date::weekday(date) + 1)),
    day_field!("extract_week", |date| whole::<2>(Date::iso_week(date).1)),
    day_field!("extract_isoyear", |date| whole::<7>(Date::iso_week(date).0.common_year())),
    time_field!("extract_hour", |micros| whole::<10>(micros / HOUR)),
    time_field!("extract_minute", |micros| whole::<2>(micros / MINUTE % 60)),
    time_field!("extract_second", |micros| Fixed::<8, 6>(i128::from(micros % MINUTE))),
    time_field!("extract_millisecond", |micros| Fixed::<8, 3>(i128::from(micros % MINUTE))),
    time_field!("extract_microsecond", |micros| whole::<8>(micros % MINUTE)),
];

pub(super) const TRUNCATIONS: &[Definition] = &[
    define("date_trunc_millennium", |at| truncate_years(at, 1000, 1)).internal(),
    define("date_trunc_century", |at| truncate_years(at, 100, 1)).internal(),
    define("date_trunc_decade", |at| truncate_years(at, 10, 0)).internal(),
    define("date_trunc_year", |at| truncate_months(at, 12)).internal(),
    define("date_trunc_quarter", |at| truncate_months(at, 3)).internal(),
    define("date_trunc_month", |at| truncate_months(at, 1)).internal(),
    define("date_trunc_week", truncate_to_monday).internal(),
    define("date_trunc_day", |at| truncate_time(at, DAY)).internal(),
    define("date_trunc_hour", |at| truncate_time(at, HOUR)).internal(),
    define("date_trunc_minute", |at| truncate_time(at, MINUTE)).internal(),
    define("date_trunc_second", |at| truncate_time(at, SECOND)).internal(),
    define("date_trunc_millisecond", |at| truncate_time(at, 1000)).internal(),
    define("date_trunc_microsecond", |at| truncate_time(at, 1)).internal(),
];

fn whole<const DIGITS: u8>(value: i64) -> Fixed<DIGITS, 0> {
    Fixed(value.into())
}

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
    let valid =
        (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..=60.0).contains(&second);
    let micros = || (second * 1e6).round_ties_even() as i64;
    let time = valid.then(|| i64::from(hour) * HOUR + i64::from(minute) * MINUTE + micros());
    let time = time.filter(|&time| time <= DAY).ok_or_else(|| out_of_range("time field value"))?;
    Timestamp::new(make_date(year, month, day)?.days(), time.into())
}

/// A year counts 365.25 days, and a further month 30.
fn interval_epoch(interval: Interval) -> Fixed<23, 6> {
    Fixed(interval.length() + i128::from(interval.months / 12) * i128::from(21 * DAY / 4))
}

/// Which century or millennium a date is in. The first starts with the year 1.
fn period(date: Date, years: i64) -> i64 {
    let year = date.civil().common_year();
    year.signum() * ((year.abs() + years - 1) / years)
}

fn day_of_year(date: Date) -> i64 {
    date.days() - Civil::first_of_year(date.civil().year).days() + 1
}

fn truncate_years(at: Timestamp, years: i64, first_year: i64) -> Result<Timestamp> {
    let year = at.date().civil().year;
    Timestamp::new(Civil::first_of_year(year - (year - first_year).rem_euclid(years)).days(), 0)
}

fn truncate_months(at: Timestamp, months: i64) -> Result<Timestamp> {
    let Civil { year, month, .. } = at.date().civil();
    Timestamp::new(Civil { year, month: month - (month - 1) % months, day: 1 }.days(), 0)
}

fn truncate_to_monday(at: Timestamp) -> Result<Timestamp> {
    Timestamp::new(at.date().days() - at.date().weekday(), 0)
}

fn truncate_time(at: Timestamp, unit: i64) -> Result<Timestamp> {
    Timestamp::new(at.date().days(), (at.time() - at.time() % unit).into())
}
