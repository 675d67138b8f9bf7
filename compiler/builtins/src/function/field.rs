//! `extract` and `date_trunc`. Each field is a function of its own, so that no row pays for
//! looking up the field.

use shardlift_plan::{Interval, Result};

use super::decimal::Fixed;
use super::{Definition, define};
use crate::datetime::{Civil, DAY, Date, HOUR, MINUTE, SECOND, Timestamp, TimestampTz};

pub(super) const FUNCTIONS: &[Definition] = &[
    define("extract_epoch", |date: Date| Fixed::<15, 0>((date.days() * 86_400).into())).internal(),
    define("extract_epoch", |timestamp: Timestamp| Fixed::<19, 6>(timestamp.0.into())).internal(),
    define("extract_epoch", interval_epoch).internal(),
    define("extract_year", |span: Interval| whole::<9>((span.months / 12).into())).internal(),
    define("extract_month", |span: Interval| whole::<2>((span.months % 12).into())).internal(),
    define("extract_day", |span: Interval| whole::<10>(span.days.into())).internal(),
    define("extract_quarter", |span: Interval| whole::<1>((span.months % 12 / 3 + 1).into()))
        .internal(),
    define("extract_decade", |span: Interval| whole::<8>((span.months / 120).into())).internal(),
    define("extract_century", |span: Interval| whole::<7>((span.months / 1200).into())).internal(),
    define("extract_millennium", |span: Interval| whole::<6>((span.months / 12_000).into()))
        .internal(),
    define("extract_julian", |date: Date| whole::<10>(date.days() - Date::FIRST)).internal(),
    define("extract_timezone", |_: TimestampTz| whole::<1>(0)).internal(),
    define("extract_timezone_hour", |_: TimestampTz| whole::<1>(0)).internal(),
    define("extract_timezone_minute", |_: TimestampTz| whole::<1>(0)).internal(),
];

/// A field of dates, which is also one of timestamps.
macro_rules! day_field {
    ($name:literal, $field:expr $(, $property:ident)?) => {[
        define($name, |date: Date| $field(date)).internal()$(.$property())?,
        define($name, |timestamp: Timestamp| $field(timestamp.date())).internal().by_day()$(.$property())?,
    ]};
}

/// A field of a time in microseconds, which timestamps and intervals have. A TIME is taken for an
/// interval.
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
    define("date_trunc_millennium", |at| truncate_years(at, 1000, 1)).internal().by_day(),
    define("date_trunc_century", |at| truncate_years(at, 100, 1)).internal().by_day(),
    define("date_trunc_decade", |at| truncate_years(at, 10, 0)).internal().by_day(),
    define("date_trunc_year", |at| truncate_months(at, 12)).internal().by_day(),
    define("date_trunc_quarter", |at| truncate_months(at, 3)).internal().by_day(),
    define("date_trunc_month", |at| truncate_months(at, 1)).internal().by_day(),
    define("date_trunc_week", truncate_to_monday).internal().by_day(),
    define("date_trunc_day", |at| truncate_time(at, DAY)).internal(),
    define("date_trunc_hour", |at| truncate_time(at, HOUR)).internal(),
    define("date_trunc_minute", |at| truncate_time(at, MINUTE)).internal(),
    define("date_trunc_second", |at| truncate_time(at, SECOND)).internal(),
    define("date_trunc_millisecond", |at| truncate_time(at, 1000)).internal(),
    define("date_trunc_microsecond", |at| truncate_time(at, 1)).internal(),
    define("date_trunc_millennium", |span| whole_months(span, 12_000)).internal(),
    define("date_trunc_century", |span| whole_months(span, 1200)).internal(),
    define("date_trunc_decade", |span| whole_months(span, 120)).internal(),
    define("date_trunc_year", |span| whole_months(span, 12)).internal(),
    define("date_trunc_quarter", |span| whole_months(span, 3)).internal(),
    define("date_trunc_month", |span| whole_months(span, 1)).internal(),
    define("date_trunc_day", |span| Interval { micros: 0, ..span }).internal(),
    define("date_trunc_hour", |span| whole_time(span, HOUR)).internal(),
    define("date_trunc_minute", |span| whole_time(span, MINUTE)).internal(),
    define("date_trunc_second", |span| whole_time(span, SECOND)).internal(),
    define("date_trunc_millisecond", |span| whole_time(span, 1000)).internal(),
    define("date_trunc_microsecond", |span| whole_time(span, 1)).internal(),
];

fn whole<const DIGITS: u8>(value: i64) -> Fixed<DIGITS, 0> {
    Fixed(value.into())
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

fn whole_months(span: Interval, unit: i32) -> Interval {
    Interval { months: span.months - span.months % unit, days: 0, micros: 0 }
}

fn whole_time(span: Interval, unit: i64) -> Interval {
    Interval { micros: span.micros - span.micros % unit, ..span }
}
