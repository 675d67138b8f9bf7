//! The proleptic Gregorian calendar, and PostgreSQL's arithmetic on dates, timestamps and intervals.
//!
//! Date libraries stop at the year 9999, far short of the range of these types.

use shardlift_plan::{Error, Interval, Result, SqlState};

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = Interval::MICROS_PER_DAY;

/// Days since 1970-01-01.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Date(pub i32);

/// Microseconds since 1970-01-01 00:00:00.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamp(pub i64);

/// Microseconds since 1970-01-01 00:00:00 UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimestampTz(pub Timestamp);

/// Microseconds since midnight, up to a whole day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time(pub i64);

/// A day as the calendar names it. Year 0 is 1 BC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Civil {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

/// The calendar repeats every 400 years. Years are counted from March within such an era, which
/// puts the leap day last.
pub(crate) const DAYS_PER_ERA: i64 = 146_097;
/// From 0000-03-01 to 1970-01-01.
const DAYS_TO_EPOCH: i64 = 719_468;

pub fn out_of_range(what: &str) -> Error {
    Error::new(SqlState::DATETIME_OVERFLOW, format!("{what} out of range"))
}

impl Civil {
    /// `None` if there is no such day. A negative year is one BC, and there is no year 0.
    #[inline]
    pub fn checked(year: i32, month: i32, day: i32) -> Option<Self> {
        let counted = i64::from(year) + i64::from(year < 0);
        let civil = Self { year: counted, month: month.into(), day: day.into() };
        let exists = year != 0 && (1..=12).contains(&month);
        (exists && (1..=civil.days_in_month()).contains(&civil.day)).then_some(civil)
    }

    /// The year as people count it: negative for BC, and never 0.
    pub fn common_year(self) -> i64 {
        self.year - i64::from(self.year <= 0)
    }

    pub fn first_of_year(year: i64) -> Self {
        Self { year, month: 1, day: 1 }
    }

    #[inline]
    pub fn of_days(days: i64) -> Self {
        let days = days + DAYS_TO_EPOCH;
        let (era, day_of_era) = (days.div_euclid(DAYS_PER_ERA), days.rem_euclid(DAYS_PER_ERA));
        // In quarter days, centuries and years each have one length.
        let quarters = 4 * day_of_era as u32 + 3;
        let (century, quarters) = (quarters / 146_097, (quarters % 146_097) | 3);
        let (year, day_of_year) = (quarters / 1461, quarters % 1461 / 4);
        let since_march = (5 * day_of_year + 2) / 153;
        Self {
            year: 400 * era + i64::from(100 * century + year + u32::from(since_march >= 10)),
            month: ((since_march + 2) % 12 + 1).into(),
            day: (day_of_year - (153 * since_march + 2) / 5 + 1).into(),
        }
    }

    /// Days since 1970-01-01.
    #[inline]
    pub fn days(self) -> i64 {
        let year = self.year - i64::from(self.month <= 2);
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        let day_of_year = (153 * ((self.month + 9) % 12) + 2) / 5 + self.day - 1;
        365 * year + leap_days + day_of_year - DAYS_TO_EPOCH
    }

    #[inline]
    pub fn days_in_month(self) -> i64 {
        match self.month {
            2 => 28 + i64::from(self.year % 4 == 0 && self.year % 100 != 0 || self.year % 400 == 0),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }

    /// A day that the new month lacks becomes its last.
    #[inline]
    fn plus_months(self, months: i32) -> Self {
        let months = self.year * 12 + self.month - 1 + i64::from(months);
        let moved = Self { year: months.div_euclid(12), month: months.rem_euclid(12) + 1, ..self };
        Self { day: self.day.min(moved.days_in_month()), ..moved }
    }
}

impl Date {
    /// 4714-11-24 BC, the first day of the Julian period.
    pub const FIRST: i64 = -2_440_588;
    /// 5874897-12-31.
    const LAST: i64 = 2_145_042_905;

    pub fn new(days: i64) -> Result<Self> {
        match days {
            Self::FIRST..=Self::LAST => Ok(Self(days as i32)),
            _ => Err(out_of_range("date")),
        }
    }

    pub fn days(self) -> i64 {
        self.0.into()
    }

    pub fn civil(self) -> Civil {
        Civil::of_days(self.days())
    }

    /// Monday is 0.
    pub fn weekday(self) -> i64 {
        (self.days() + 3).rem_euclid(7)
    }

    /// The ISO 8601 year and week, which are those of the week's Thursday.
    pub fn iso_week(self) -> (Civil, i64) {
        let thursday = self.days() - self.weekday() + 3;
        let year = Civil::first_of_year(Civil::of_days(thursday).year);
        (year, (thursday - year.days()) / 7 + 1)
    }

    pub fn midnight(self) -> Result<Timestamp> {
        Timestamp::new(self.days(), 0)
    }
}

impl Timestamp {
    /// `micros` after the midnight that starts `day`.
    #[inline]
    pub fn new(day: i64, micros: i128) -> Result<Self> {
        let micros = i64::try_from(i128::from(day) * i128::from(DAY) + micros).ok();
        let micros = micros.filter(|&micros| micros >= Date::FIRST * DAY);
        micros.map(Self).ok_or_else(|| out_of_range("timestamp"))
    }

    pub fn date(self) -> Date {
        Date(self.0.div_euclid(DAY) as i32)
    }

    /// Microseconds since midnight.
    pub fn time(self) -> i64 {
        self.0.rem_euclid(DAY)
    }

    #[inline]
    pub fn plus(self, interval: Interval) -> Result<Self> {
        let day = match interval.months {
            0 => self.date().days(),
            months => self.date().civil().plus_months(months).days(),
        };
        let micros = i128::from(self.time()) + i128::from(interval.micros);
        Self::new(day + i64::from(interval.days), micros)
    }

    #[inline]
    pub fn since(self, earlier: Self) -> Result<Interval> {
        // Dividing 128 bits is several times slower.
        if let Some(micros) = self.0.checked_sub(earlier.0) {
            return Ok(Interval { months: 0, days: (micros / DAY) as i32, micros: micros % DAY });
        }
        let micros = i128::from(self.0) - i128::from(earlier.0);
        interval(0, micros / i128::from(DAY), micros % i128::from(DAY))
    }
}

#[inline]
pub fn interval(months: i128, days: i128, micros: i128) -> Result<Interval> {
    match (months.try_into(), days.try_into(), micros.try_into()) {
        (Ok(months), Ok(days), Ok(micros)) => Ok(Interval { months, days, micros }),
        _ => Err(out_of_range("interval")),
    }
}

/// `a + sign * b`, field by field.
pub fn add_intervals(a: Interval, sign: i128, b: Interval) -> Result<Interval> {
    interval(
        i128::from(a.months) + sign * i128::from(b.months),
        i128::from(a.days) + sign * i128::from(b.days),
        i128::from(a.micros) + sign * i128::from(b.micros),
    )
}

/// Scales each field. Fractions of months become days, and fractions of days become time.
#[inline]
pub fn scale_interval(span: Interval, scale: impl Fn(f64) -> f64) -> Result<Interval> {
    let (months, days) = (scale(span.months.into()), scale(span.days.into()));
    let micros = scale(span.micros as f64);
    let (largest_field, largest_time) = (2_f64.powi(31), 2_f64.powi(63));
    if !(months.abs() <= largest_field
        && days.abs() <= largest_field
        && micros.abs() <= largest_time)
    {
        return Err(out_of_range("interval"));
    }
    let whole = [months, days, micros].map(|field| field as i64);
    if whole.map(|field| field as f64) == [months, days, micros] && micros.abs() < largest_time {
        return interval(whole[0].into(), whole[1].into(), whole[2].into());
    }
    let six_digits = |value: f64| (value * 1e6).round_ties_even() / 1e6;
    let month_days = six_digits(months.fract() * 30.0);
    let seconds = six_digits((days.fract() + month_days.fract()) * 86_400.0);
    let whole_days = days.trunc() + month_days.trunc() + (seconds / 86_400.0).trunc();
    let micros = (micros + seconds % 86_400.0 * 1e6).round_ties_even();
    interval(months as i128, whole_days as i128, micros as i128)
}
