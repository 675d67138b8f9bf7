//! Infers a column's type from its values: each rules out the readings that would not hold it.

use shardlift_plan::{DataType, Error, MAX_PRECISION, Result, SqlState};

use super::array::{Spelling, boolean, is_missing};
use super::moment::{Moment, time_of_day};
use super::number::{Number, special_float};
use super::{CellKind, as_misfit, shown};
use crate::files::options::{DateOrder, Options};

const ORDERS: [DateOrder; 3] = [DateOrder::Mdy, DateOrder::Dmy, DateOrder::Ymd];

/// So many of a text column's first values are looked at, to tell whether it was meant as text.
const LOOKED_AT: u64 = 1000;

/// The readings that fit all values so far. NULLs and marks such as `NA` fit every one.
#[derive(Clone)]
pub struct Profile {
    values: u64,
    is_boolean: bool,
    is_time: bool,
    /// With a decimal point, and with a decimal comma.
    numbers: [Option<Numbers>; 2],
    /// In each of `ORDERS`.
    moments: [Option<Moments>; 3],
    /// A value that the readings take differently.
    disputed: Option<String>,
    /// How many values are numbers or dates, and the first that is neither.
    typed_values: u64,
    spoiler: Option<String>,
    /// How many of the others are numbers with a unit, or in a JSON string.
    near_numbers: u64,
    missing_mark: Option<String>,
    is_partial: bool,
}

#[derive(Clone, Copy, Default)]
struct Numbers {
    not_integers: bool,
    not_floats: bool,
    not_decimals: bool,
    whole: u8,
    scale: u8,
}

#[derive(Clone, Copy, Default)]
struct Moments {
    has_time: bool,
    has_zone: bool,
    lacks_zone: bool,
    has_short_year: bool,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            values: 0,
            is_boolean: true,
            is_time: true,
            numbers: [Some(Numbers::default()); 2],
            moments: [Some(Moments::default()); 3],
            disputed: None,
            typed_values: 0,
            spoiler: None,
            near_numbers: 0,
            missing_mark: None,
            is_partial: false,
        }
    }
}

impl Numbers {
    fn of(text: &str, decimal_comma: bool) -> Option<Self> {
        let Some(number) = Number::read(text, decimal_comma) else {
            return special_float(text).map(|_| Self {
                not_integers: true,
                not_decimals: true,
                ..Self::default()
            });
        };
        Some(Self {
            not_integers: number.integer().is_none(),
            not_floats: number.float().is_none(),
            not_decimals: !number.is_decimal(),
            whole: number.whole,
            scale: number.scale,
        })
    }

    fn and(self, other: Self) -> Option<Self> {
        let both = Self {
            not_integers: self.not_integers || other.not_integers,
            not_floats: self.not_floats || other.not_floats,
            not_decimals: self.not_decimals || other.not_decimals,
            whole: self.whole.max(other.whole),
            scale: self.scale.max(other.scale),
        };
        both.ty().map(|_| both)
    }

    fn ty(self) -> Option<DataType> {
        let is_exact = !self.not_decimals && self.whole.saturating_add(self.scale) <= MAX_PRECISION;
        let decimal =
            is_exact.then_some(DataType::Decimal { precision: MAX_PRECISION, scale: self.scale });
        match self {
            Self { not_integers: false, .. } => Some(DataType::BigInt),
            Self { not_floats: false, .. } if self.scale > 0 || !is_exact => Some(DataType::Double),
            _ => decimal,
        }
    }
}

impl Moments {
    fn of(moment: Moment) -> Self {
        let Moment { has_zone, has_short_year, time, .. } = moment;
        Self { has_time: time.is_some(), has_zone, lacks_zone: !has_zone, has_short_year }
    }

    fn and(self, other: Self) -> Option<Self> {
        let both = Self {
            has_time: self.has_time || other.has_time,
            has_zone: self.has_zone || other.has_zone,
            lacks_zone: self.lacks_zone || other.lacks_zone,
            has_short_year: self.has_short_year || other.has_short_year,
        };
        (!(both.has_zone && both.lacks_zone)).then_some(both)
    }

    fn ty(self) -> DataType {
        match self {
            Self { has_zone: true, .. } => DataType::TimestampTz,
            Self { has_time: true, .. } => DataType::Timestamp,
            _ => DataType::Date,
        }
    }
}

impl Profile {
    pub(super) fn of(text: &str) -> Self {
        let mut profile = Self::default();
        profile.add(text, CellKind::Plain, None);
        profile
    }

    /// Says whether the file has more values than were seen.
    pub(super) fn of_part(self, is_partial: bool) -> Self {
        Self { is_partial, ..self }
    }

    fn has_reading(&self) -> bool {
        self.is_boolean
            || self.is_time
            || self.numbers.iter().any(Option::is_some)
            || self.moments.iter().any(Option::is_some)
    }

    /// Whether it has values, and they are not just text.
    pub(super) fn is_typed(&self) -> bool {
        self.values > 0 && self.has_reading()
    }

    pub(super) fn add(&mut self, text: &str, kind: CellKind, order: Option<DateOrder>) {
        if kind == CellKind::Null || self.values >= LOOKED_AT && !self.has_reading() {
            return;
        }
        if is_missing(text) {
            if self.missing_mark.is_none() && !text.is_empty() {
                self.missing_mark = Some(text.to_owned());
            }
            return;
        }
        let is_plain = kind == CellKind::Plain;
        self.is_boolean = self.is_boolean && is_plain && boolean(text).is_some();
        self.is_time = self.is_time && time_of_day(text).is_some();
        for (numbers, decimal_comma) in self.numbers.iter_mut().zip([false, true]) {
            *numbers = numbers
                .filter(|_| is_plain)
                .and_then(|it| it.and(Numbers::of(text, decimal_comma)?));
        }
        let mut is_disputed = self.numbers.iter().all(Option::is_some) && text.contains(['.', ',']);
        for (moments, own) in self.moments.iter_mut().zip(ORDERS) {
            *moments =
                moments.filter(|_| order.is_none_or(|order| order == own)).and_then(|moments| {
                    let moment = Moment::read(text, own)?;
                    is_disputed |= moment.needs_order;
                    moments.and(Moments::of(moment))
                });
        }
        if is_disputed && self.disputed.is_none() {
            self.disputed = Some(text.to_owned());
        }
        let is_typed = self.has_reading()
            || is_plain && [false, true].iter().any(|&comma| Number::read(text, comma).is_some())
            || ORDERS.iter().any(|&order| Moment::read(text, order).is_some());
        if !is_typed && self.spoiler.is_none() {
            self.spoiler = Some(text.to_owned());
        }
        self.typed_values += u64::from(is_typed);
        self.near_numbers += u64::from(!is_typed && is_near_number(text));
        self.values += 1;
    }

    pub fn merge(&mut self, other: Self) {
        self.values += other.values;
        self.typed_values += other.typed_values;
        self.near_numbers += other.near_numbers;
        self.is_boolean &= other.is_boolean;
        self.is_time &= other.is_time;
        self.is_partial |= other.is_partial;
        for (own, other) in self.numbers.iter_mut().zip(other.numbers) {
            *own = own.and_then(|own| own.and(other?));
        }
        for (own, other) in self.moments.iter_mut().zip(other.moments) {
            *own = own.and_then(|own| own.and(other?));
        }
        self.disputed = self.disputed.take().or(other.disputed);
        self.spoiler = self.spoiler.take().or(other.spoiler);
        self.missing_mark = self.missing_mark.take().or(other.missing_mark);
    }
}

/// The one of some readings that is left, if only one is.
fn only<T>(readings: &[Option<T>]) -> Option<usize> {
    let mut left = (0..readings.len()).filter(|&at| readings[at].is_some());
    left.next().filter(|_| left.next().is_none())
}

/// The choice that all make, if any makes one.
fn unanimous(mut choices: impl Iterator<Item = usize>) -> Option<usize> {
    choices.next().filter(|&first| choices.all(|other| other == first))
}

/// What the options and all columns together say of how the files write numbers and dates.
pub struct Evidence {
    stated_comma: Option<bool>,
    shown_comma: Option<bool>,
    order: Option<usize>,
    delimiter: Option<u8>,
    /// Each is a remark, and the columns that it holds for.
    remarks: Vec<(String, Vec<String>)>,
}

impl Evidence {
    pub fn of<'a>(
        profiles: impl Iterator<Item = &'a Profile> + Clone,
        options: &Options,
        delimiter: Option<u8>,
    ) -> Self {
        Self {
            stated_comma: options.decimal_comma.or(delimiter.is_none().then_some(false)),
            shown_comma: unanimous(profiles.clone().filter_map(|it| only(&it.numbers)))
                .map(|at| at == 1),
            order: unanimous(profiles.filter_map(|it| only(&it.moments))),
            delimiter,
            remarks: Vec::new(),
        }
    }

    pub fn decide(&mut self, column: &str, profile: &Profile) -> (Result<DataType>, Spelling) {
        let mut spelling = Spelling { is_inferred: true, ..Spelling::default() };
        let ty = match () {
            _ if profile.values == 0 => {
                return (
                    Ok(DataType::Text),
                    Spelling { is_unseen: profile.is_partial, ..spelling },
                );
            }
            _ if profile.is_boolean => Ok(DataType::Boolean),
            _ if profile.is_time => Ok(DataType::Time),
            _ if profile.numbers.iter().any(Option::is_some) => {
                self.number(column, profile, &mut spelling)
            }
            _ => self.moment(column, profile, &mut spelling),
        };
        // The rest of the file may settle what its start leaves open.
        let ty = ty.map_err(|error| if profile.is_partial { as_misfit(error) } else { error });
        match (&ty, &profile.missing_mark, &profile.spoiler) {
            (Ok(DataType::Text), _, spoiler) if 2 * profile.typed_values >= profile.values => {
                let cause = match spoiler {
                    Some(value) => format!("the value {}", shown(value)),
                    None => "a mix of spellings".to_owned(),
                };
                self.remark(format!("{cause} makes text of"), column);
            }
            (Ok(DataType::Text), ..)
                if profile.typed_values + profile.near_numbers == profile.values =>
            {
                let remark = "numbers with a unit or in quotes are text, and compare as text, in";
                self.remark(remark.to_owned(), column);
            }
            (Ok(DataType::Text) | Err(_), ..) | (_, None, _) => {}
            (_, Some(mark), _) => {
                self.remark(format!("{} is read as NULL in", shown(mark)), column)
            }
        }
        (ty, spelling)
    }

    fn number(
        &mut self,
        column: &str,
        profile: &Profile,
        spelling: &mut Spelling,
    ) -> Result<DataType> {
        let own = only(&profile.numbers).map(|at| at == 1);
        spelling.decimal_comma =
            match (self.stated_comma.or(own).or(self.shown_comma), &profile.disputed) {
                (Some(comma), _) => comma,
                (None, None) => false,
                (None, Some(value)) if value.contains('.') && self.delimiter != Some(b';') => false,
                (None, Some(value)) if self.delimiter == Some(b',') && value.contains(',') => {
                    self.remark(
                        "a comma is read as a separator of thousands in".to_owned(),
                        column,
                    );
                    false
                }
                (None, Some(value)) => {
                    return Err(ambiguous(column, value, "have a fraction or be in the thousands")
                        .with_hint("Use the option decimal_separator => '.' or ','."));
                }
            };
        if own == Some(true) && self.stated_comma.is_none() && self.delimiter == Some(b',') {
            self.remark("a comma is read as the decimal separator in".to_owned(), column);
        }
        let numbers = profile.numbers[usize::from(spelling.decimal_comma)];
        Ok(numbers.and_then(Numbers::ty).unwrap_or(DataType::Text))
    }

    fn moment(
        &mut self,
        column: &str,
        profile: &Profile,
        spelling: &mut Spelling,
    ) -> Result<DataType> {
        let fits = |at: &usize| profile.moments[*at].is_some();
        let Some(first) = (0..ORDERS.len()).find(fits) else { return Ok(DataType::Text) };
        let chosen = match (only(&profile.moments).or(self.order.filter(fits)), &profile.disputed) {
            (Some(chosen), _) => chosen,
            (None, None) => first,
            // No country writes the month first with points.
            (None, Some(value)) if value.bytes().take(3).any(|it| it == b'.') && fits(&1) => 1,
            (None, Some(value)) => {
                return Err(ambiguous(column, value, "have its day or its month first")
                    .with_hint("Use the option date_order => 'dmy', 'mdy' or 'ymd'."));
            }
        };
        let moments = profile.moments[chosen].unwrap_or_default();
        if moments.has_short_year {
            self.remark(
                "a year of two digits is read as one from 1970 to 2069 in".to_owned(),
                column,
            );
        }
        spelling.order = (profile.disputed.is_some() || only(&profile.moments).is_some())
            .then_some(ORDERS[chosen]);
        Ok(moments.ty())
    }

    fn remark(&mut self, remark: String, column: &str) {
        let column = format!("\"{column}\"");
        match self.remarks.iter_mut().find(|(known, _)| *known == remark) {
            Some((_, columns)) => columns.push(column),
            None => self.remarks.push((remark, vec![column])),
        }
    }

    pub fn notices(self) -> impl Iterator<Item = String> {
        self.remarks.into_iter().map(|(remark, columns)| {
            let noun = if columns.len() == 1 { "column" } else { "columns" };
            format!("{remark} {noun} {}", columns.join(", "))
        })
    }
}

fn is_near_number(text: &str) -> bool {
    let is_unit = |word: &str| word.chars().count() <= 3 && word.chars().all(char::is_alphabetic);
    let amount = text.rsplit_once(' ').filter(|(_, word)| is_unit(word)).map_or(text, |it| it.0);
    let amount = amount.trim_matches(['$', '€', '£', '¥', '%', '-', '(', ')', ' ', '\u{a0}']);
    [false, true].iter().any(|&comma| Number::read(amount, comma).is_some())
}

fn ambiguous(column: &str, value: &str, doubt: &str) -> Error {
    let message = format!("value {} in column \"{column}\" may {doubt}", shown(value));
    Error::new(SqlState::BAD_FILE_FORMAT, message)
}
