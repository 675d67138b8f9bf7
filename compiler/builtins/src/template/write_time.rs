//! Writes a timestamp or an interval by a template.

use std::borrow::Cow;
use std::fmt::Write;

use shardlift_plan::{Error, Interval, Result, SqlState};

use super::ordinal_ending;
use super::time::{Case, Choice, Field, Number, Part, TimeTemplate, Words};
use crate::datetime::{Civil, Date, HOUR, MINUTE, SECOND, Timestamp};

/// What a template is filled from.
pub struct Moment {
    /// An interval has none.
    date: Option<Date>,
    civil: Civil,
    micros: i64,
    zone: Cow<'static, str>,
    /// Microseconds east of UTC.
    east: i64,
}

impl Moment {
    /// `zone` names one without an offset, or is empty.
    pub fn at(at: Timestamp, zone: &'static str) -> Self {
        let (date, zone) = (at.date(), zone.into());
        Self { date: Some(date), civil: date.civil(), micros: at.time(), zone, east: 0 }
    }

    pub fn in_zone(self, east: i64, name: String) -> Self {
        Self { zone: name.into(), east, ..self }
    }

    pub fn span(Interval { months, days, micros }: Interval) -> Self {
        let [year, month, day] = [months / 12, months % 12, days].map(i64::from);
        Self { date: None, civil: Civil { year, month, day }, micros, zone: "".into(), east: 0 }
    }

    fn sign(&self) -> char {
        if self.east < 0 { '-' } else { '+' }
    }

    fn date(&self) -> Result<Date> {
        self.date.ok_or_else(|| {
            let message = "invalid format specification for an interval value";
            Error::new(SqlState::INVALID_DATETIME_FORMAT, message)
                .with_hint("Intervals are not tied to specific calendar dates.")
        })
    }

    fn number(&self, number: Number, digits: usize) -> Result<i64> {
        let Self { civil, micros, .. } = *self;
        let last_digits =
            |year: i64| if digits < 4 { year % 10_i64.pow(digits as u32) } else { year };
        let day_of_year = || Ok(self.date()?.days() - Civil::first_of_year(civil.year).days());
        Ok(match number {
            Number::Year if self.date.is_none() => last_digits(civil.year),
            Number::Year => last_digits(civil.common_year().abs()),
            Number::IsoYear => last_digits(self.date()?.iso_week().0.common_year().abs()),
            Number::Century if self.date.is_none() => civil.year / 100,
            Number::Century if civil.year > 0 => (civil.year + 99) / 100,
            Number::Century => civil.year / 100 - 1,
            Number::Quarter => self.date().map(|_| (civil.month + 2) / 3)?,
            Number::Month => civil.month,
            Number::WeekOfYear => day_of_year()? / 7 + 1,
            Number::IsoWeek => self.date()?.iso_week().1,
            Number::WeekOfMonth => (civil.day - 1) / 7 + 1,
            Number::Julian => self.date()?.days() - Date::FIRST,
            Number::DayOfYear if self.date.is_none() => {
                (civil.year * 12 + civil.month) * 30 + civil.day
            }
            Number::DayOfYear => day_of_year()? + 1,
            Number::IsoDayOfYear => {
                (self.date()?.iso_week().1 - 1) * 7 + self.date()?.weekday() + 1
            }
            Number::Day => civil.day,
            Number::Weekday => (self.date()?.weekday() + 1) % 7 + 1,
            Number::IsoWeekday => self.date()?.weekday() + 1,
            Number::Hour24 => micros / HOUR,
            Number::Hour12 => Some(micros / HOUR % 12).filter(|&hour| hour != 0).unwrap_or(12),
            Number::Minute => micros / MINUTE % 60,
            Number::Second => micros / SECOND % 60,
            Number::SecondOfDay => micros / SECOND,
            Number::Fraction => micros % SECOND / 10_i64.pow(6 - digits as u32),
            Number::ZoneHours => self.date().map(|_| self.east.abs() / HOUR)?,
            Number::ZoneMinutes => self.date().map(|_| self.east.abs() / MINUTE % 60)?,
        })
    }

    fn word(&self, words: Words) -> Result<&'static str> {
        let index = match words.choice {
            Choice::Meridiem => (self.micros / HOUR % 24 >= 12).into(),
            Choice::Month => self.date().map(|_| self.civil.month - 1)?,
            Choice::Weekday => (self.date()?.weekday() + 1) % 7,
            Choice::Era => self.date().map(|_| (self.civil.year <= 0).into())?,
        };
        let word = words.all[index as usize];
        Ok(&word[..word.len().min(words.width)])
    }
}

impl TimeTemplate {
    pub fn write(&self, moment: &Moment, out: &mut String) -> Result<()> {
        for part in &self.parts {
            match *part {
                Part::Separator(letter) | Part::Letter(letter) => out.push(letter),
                Part::Field { field: Field::Number(number, digits), padded, ordinal, .. } => {
                    let value = moment.number(number, digits)?;
                    out.extend((number == Number::ZoneHours).then_some(moment.sign()));
                    let keeps_zeros = padded
                        || matches!(
                            number,
                            Number::Fraction | Number::ZoneHours | Number::ZoneMinutes
                        );
                    let has_sign = value < 0 && !matches!(number, Number::Day | Number::Fraction);
                    push_number(
                        value,
                        if keeps_zeros { digits + usize::from(has_sign) } else { 1 },
                        out,
                    );
                    let ending =
                        |case| ordinal_ending(value.unsigned_abs().into(), case == Case::Upper);
                    out.extend(ordinal.map(ending));
                }
                Part::Field { field: Field::Words(words), case, padded, .. } => {
                    let word = moment.word(words)?;
                    push_word(word, case, out);
                    out.extend(std::iter::repeat_n(
                        ' ',
                        if padded { words.width - word.len() } else { 0 },
                    ));
                }
                Part::Field { field: Field::ZoneName, case, .. } => {
                    push_word(moment.date().map(|_| &*moment.zone)?, case, out);
                }
                Part::Field { field: Field::ZoneOffset, padded, .. } => {
                    out.push(moment.sign());
                    push_number(moment.number(Number::ZoneHours, 2)?, 1 + usize::from(padded), out);
                    if let minutes @ 1.. = moment.number(Number::ZoneMinutes, 2)? {
                        out.push(':');
                        push_number(minutes, 2, out);
                    }
                }
            }
        }
        Ok(())
    }
}

fn push_number(value: i64, width: usize, out: &mut String) {
    // Nearly all fields are of these two kinds, which the formatter takes far longer over.
    let digit = |unit: i64| char::from(b'0' + (value / unit % 10) as u8);
    match (value, width) {
        (0..100, 2) => out.extend([10, 1].map(digit)),
        (0..10_000, 4) => out.extend([1000, 100, 10, 1].map(digit)),
        _ => _ = write!(out, "{value:0width$}"),
    }
}

fn push_word(word: &str, case: Case, out: &mut String) {
    out.extend(word.chars().enumerate().map(|(index, letter)| match (case, index) {
        (Case::Upper, _) | (Case::Capitalized, 0) => letter.to_ascii_uppercase(),
        _ => letter.to_ascii_lowercase(),
    }));
}
