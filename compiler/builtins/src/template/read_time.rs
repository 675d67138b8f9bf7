//! Reads a date and time by a template, as leniently as PostgreSQL does.

use shardlift_plan::{Error, Result, SqlState};

use super::time::{Choice, Field, Number, Part, TimeTemplate, Words, is_separator};
use crate::datetime::{Civil, Date, HOUR, MINUTE, SECOND};
use crate::text_form::{field_out_of_range, quoted};

/// The fields read so far.
#[derive(Default)]
struct Fields {
    numbers: [Option<i64>; Number::ZoneMinutes as usize + 1],
    afternoon: Option<bool>,
    before_christ: bool,
    zone_is_west: bool,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_DATETIME_FORMAT, message)
}

fn skip(text: &mut &str, letters: usize) {
    *text = &text[crate::text_form::char_offset(text, letters)..];
}

impl TimeTemplate {
    /// Days since 1970, and microseconds from that day's midnight in UTC.
    pub fn read(&self, text: &str) -> Result<(i64, i64)> {
        let (mut fields, mut rest) = (Fields::default(), text);
        // Blanks that the template did not ask for, less separators that it did not find.
        let mut surplus = 0;
        let trim = |rest: &mut &str| {
            let blanks = if self.exact { 0 } else { rest.len() - rest.trim_ascii_start().len() };
            *rest = &rest[blanks..];
            blanks as i64
        };
        for (index, part) in self.parts.iter().enumerate() {
            if rest.is_empty() {
                break;
            }
            if index == 0 || matches!(part, Part::Field { .. }) {
                surplus += trim(&mut rest);
            }
            let (field, padded, ordinal) = match *part {
                Part::Field { field, padded, ordinal, .. } => (field, padded, ordinal),
                Part::Separator(_) if !self.exact && !rest.starts_with(is_separator) => {
                    surplus -= 1;
                    continue;
                }
                Part::Letter(_) if surplus > 0 => {
                    surplus -= 1;
                    continue;
                }
                _ => {
                    skip(&mut rest, 1);
                    continue;
                }
            };
            match field {
                Field::Number(number, digits) => {
                    if number == Number::ZoneHours {
                        // A separator of the template may have taken the sign.
                        let before = &text[..text.len() - rest.len()];
                        fields.zone_is_west = rest.starts_with('-')
                            || surplus > 0 && before.ends_with('-') && !rest.starts_with('+');
                        rest = rest.strip_prefix(['+', '-']).unwrap_or(rest);
                    }
                    let is_fixed = padded && ordinal.is_none() && self.has_digits_at(index + 1);
                    fields.read_number(&mut rest, number, digits, is_fixed)?;
                    skip(&mut rest, if ordinal.is_some() { 2 } else { 0 });
                }
                Field::Words(words) => fields.read_word(&mut rest, words)?,
                Field::ZoneName | Field::ZoneOffset => {
                    return Err(Error::unsupported("TZ or OF outside to_char"));
                }
            }
            surplus = trim(&mut rest);
        }
        fields.day()?.zip(fields.time()?).ok_or_else(|| field_out_of_range(text))
    }

    fn has_digits_at(&self, index: usize) -> bool {
        matches!(
            self.parts.get(index),
            Some(Part::Field { field: Field::Number(..), .. } | Part::Letter('0'..='9'))
        )
    }
}

impl Fields {
    fn get(&self, number: Number) -> Option<i64> {
        self.numbers[number as usize]
    }

    fn set(&mut self, number: Number, value: i64) -> Result<()> {
        match self.numbers[number as usize].replace(value) {
            Some(old) if old != value && old != 0 => {
                Err(invalid("conflicting values for one field of a template"))
            }
            _ => Ok(()),
        }
    }

    /// Takes all digits, unless the field `is_fixed` to its usual number of them.
    fn read_number(
        &mut self,
        rest: &mut &str,
        number: Number,
        digits: usize,
        is_fixed: bool,
    ) -> Result<()> {
        let sign = usize::from(rest.starts_with(['+', '-']));
        let found = sign + rest[sign..].bytes().take_while(u8::is_ascii_digit).count();
        let length = if is_fixed { digits } else { found };
        if found == sign || found < length {
            return Err(invalid(format!("expected a number at {}", quoted(rest))));
        }
        let value = rest[..length].parse::<i32>().map_err(|_| field_out_of_range(rest))?.into();
        *rest = &rest[length..];
        let value = match number {
            // A short year is the one nearest to 2020.
            Number::Year | Number::IsoYear if digits < 4 && length < 4 => match value {
                ..70 | 100..520 => value + 2000,
                70..100 => value + 1900,
                _ => value + 1000,
            },
            Number::Fraction => value * 10_i64.pow(6 - length.min(digits) as u32),
            _ => value,
        };
        self.set(number, value)
    }

    fn read_word(&mut self, rest: &mut &str, words: Words) -> Result<()> {
        let all = words.all.iter().map(|word| &word[..word.len().min(words.width)]).zip(0..);
        let fits =
            |word: &str| rest.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
        let (word, index) = (all.filter(|(word, _)| fits(word)).max_by_key(|(word, _)| word.len()))
            .ok_or_else(|| {
                invalid(format!("invalid value {} for a field of the template", quoted(rest)))
            })?;
        *rest = &rest[word.len()..];
        match words.choice {
            Choice::Month => self.set(Number::Month, index + 1)?,
            Choice::Weekday => self.set(Number::Weekday, index + 1)?,
            Choice::Meridiem => self.afternoon = Some(index == 1),
            Choice::Era => self.before_christ = index == 1,
        }
        Ok(())
    }

    /// `None` if there is no such day. A field of zero counts as absent.
    fn day(&self) -> Result<Option<i64>> {
        use Number::*;
        let get = |number| self.get(number).filter(|&value| value != 0);
        let has = |numbers: &[Number]| numbers.iter().any(|&number| self.get(number).is_some());
        let is_iso = has(&[IsoYear, IsoWeek, IsoDayOfYear, IsoWeekday]);
        if is_iso && has(&[Year, Month, Day, DayOfYear, WeekOfYear, WeekOfMonth]) {
            return Err(invalid("invalid combination of date conventions"));
        }
        if has(&[Century, WeekOfMonth]) {
            return Err(Error::unsupported("CC or W outside to_char"));
        }
        if let Some(julian) = get(Julian) {
            return Ok(Some(julian + Date::FIRST));
        }
        let year =
            get(Year).or(get(IsoYear)).map_or(-1, |it| if self.before_christ { -it } else { it });
        let civil = |month: i64, day: i64| {
            Civil::checked(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?)
        };
        let weeks = |number| get(number).map(|week| (week - 1) * 7 + 1);
        let iso_weekday = get(IsoWeekday).or(get(Weekday).map(|day| (day + 5) % 7 + 1));
        let iso_day =
            get(IsoDayOfYear).or(weeks(IsoWeek).map(|day| day + iso_weekday.unwrap_or(1) - 1));
        Ok(match (iso_day, get(DayOfYear).or(weeks(WeekOfYear))) {
            // The first ISO week is the one with the fourth of January.
            (Some(day), _) => {
                civil(1, 4).map(Civil::days).map(|it| it - (it + 3).rem_euclid(7) + day - 1)
            }
            (_, Some(day)) if get(Month).is_none() || get(Day).is_none() => {
                let days = civil(1, 1).map(|first| first.days() + day - 1);
                days.filter(|&days| {
                    Some(Civil::of_days(days).year) == civil(1, 1).map(|it| it.year)
                })
            }
            _ => civil(get(Month).unwrap_or(1), get(Day).unwrap_or(1)).map(Civil::days),
        })
    }

    /// `None` if there is no such time.
    fn time(&self) -> Result<Option<i64>> {
        use Number::*;
        let of_day = self.get(SecondOfDay).unwrap_or(0);
        let mut hour = self.get(Hour24).or(self.get(Hour12)).unwrap_or(of_day / 3600);
        if self.afternoon.is_some() || self.get(Hour12).is_some() {
            if !(1..=12).contains(&hour) {
                return Err(invalid(format!("hour \"{hour}\" is invalid for the 12-hour clock")));
            }
            hour = hour % 12 + if self.afternoon == Some(true) { 12 } else { 0 };
        }
        let west = if self.zone_is_west { 1 } else { -1 };
        let parts = [
            (hour, 24, HOUR),
            (self.get(Minute).unwrap_or(of_day / 60 % 60), 60, MINUTE),
            (self.get(Second).unwrap_or(of_day % 60), 60, SECOND),
            (self.get(Fraction).unwrap_or(0), SECOND, 1),
            (self.get(ZoneHours).unwrap_or(0), 16, west * HOUR),
            (self.get(ZoneMinutes).unwrap_or(0), 60, west * MINUTE),
        ];
        let micros =
            |(value, end, unit): (i64, i64, i64)| (0..end).contains(&value).then(|| value * unit);
        Ok(parts.into_iter().map(micros).sum())
    }
}
