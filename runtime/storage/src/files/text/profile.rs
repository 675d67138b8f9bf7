//! Infers a column's type from its values: each rules out the readings that would not hold it.

use shardlift_plan::{DataType, MAX_PRECISION};

use super::CellKind;
use super::array::{boolean, is_missing};
use super::moment::{Moment, time_of_day};
use super::number::{Number, special_float};
use crate::files::options::DateOrder;

pub(super) const ORDERS: [DateOrder; 3] = [DateOrder::Mdy, DateOrder::Dmy, DateOrder::Ymd];

/// So many of a text column's first values are looked at, to tell whether it was meant as text.
const LOOKED_AT: u64 = 1000;

/// The readings that fit all values so far. NULLs and marks such as `NA` fit every one.
#[derive(Clone)]
pub struct Profile {
    pub(super) values: u64,
    pub(super) is_boolean: bool,
    pub(super) is_time: bool,
    /// With a decimal point, and with a decimal comma.
    pub(super) numbers: [Option<Numbers>; 2],
    /// In each of `ORDERS`.
    pub(super) moments: [Option<Moments>; 3],
    /// A value that the readings take differently.
    pub(super) disputed: Option<String>,
    /// How many values are numbers or dates, and the first that is neither.
    pub(super) typed_values: u64,
    pub(super) spoiler: Option<String>,
    /// How many of the others are numbers with a unit, or in a JSON string.
    pub(super) near_numbers: u64,
    pub(super) missing_mark: Option<String>,
    pub(super) is_partial: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Numbers {
    not_integers: bool,
    not_floats: bool,
    not_decimals: bool,
    whole: u8,
    scale: u8,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Moments {
    has_time: bool,
    has_zone: bool,
    lacks_zone: bool,
    pub has_short_year: bool,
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

    pub fn ty(self) -> Option<DataType> {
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

    pub fn ty(self) -> DataType {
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

fn is_near_number(text: &str) -> bool {
    let is_unit = |word: &str| word.chars().count() <= 3 && word.chars().all(char::is_alphabetic);
    let amount = text.rsplit_once(' ').filter(|(_, word)| is_unit(word)).map_or(text, |it| it.0);
    let amount = amount.trim_matches(['$', '€', '£', '¥', '%', '-', '(', ')', ' ', '\u{a0}']);
    [false, true].iter().any(|&comma| Number::read(amount, comma).is_some())
}
