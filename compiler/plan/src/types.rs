//! SQL types, and the bounds of those that are integers underneath.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The most digits that a DECIMAL holds.
pub const MAX_PRECISION: u8 = 38;

/// 10 to the power of `digits`, which is at most [`MAX_PRECISION`].
pub const fn power_of_ten(digits: u8) -> i128 {
    10_i128.pow(digits as u32)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DataType {
    Boolean,
    SmallInt,
    Integer,
    BigInt,
    Real,
    Double,
    /// An integer count of units of 10^-scale.
    Decimal {
        precision: u8,
        scale: u8,
    },
    Text,
    Varchar(u32),
    /// Held without trailing blanks, so that it compares bytewise. Only its text form is padded.
    Char(u32),
    /// Days since 1970-01-01.
    Date,
    /// Microseconds since 1970-01-01 00:00:00.
    Timestamp,
    Interval,
}

impl DataType {
    pub fn is_integer(self) -> bool {
        matches!(self, Self::SmallInt | Self::Integer | Self::BigInt)
    }

    pub fn is_decimal(self) -> bool {
        matches!(self, Self::Decimal { .. })
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Real | Self::Double)
    }

    pub fn is_numeric(self) -> bool {
        self.is_integer() || self.is_decimal() || self.is_float()
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Varchar(_) | Self::Char(_))
    }

    /// Digits after the point; zero for all but decimals.
    pub fn scale(self) -> u8 {
        match self {
            Self::Decimal { scale, .. } => scale,
            _ => 0,
        }
    }

    /// The range of a type that is an integer underneath, and `None` for the others.
    pub fn bounds(self) -> Option<Bounds> {
        let (min, max) = match self {
            Self::Boolean => (0, 1),
            Self::SmallInt => (i16::MIN.into(), i16::MAX.into()),
            Self::Integer | Self::Date => (i32::MIN.into(), i32::MAX.into()),
            Self::BigInt | Self::Timestamp => (i64::MIN.into(), i64::MAX.into()),
            Self::Decimal { precision, .. } => {
                (1 - power_of_ten(precision), power_of_ten(precision) - 1)
            }
            _ => return None,
        };
        Some(Bounds { min, max })
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("boolean"),
            Self::SmallInt => f.write_str("smallint"),
            Self::Integer => f.write_str("integer"),
            Self::BigInt => f.write_str("bigint"),
            Self::Real => f.write_str("real"),
            Self::Double => f.write_str("double precision"),
            Self::Decimal { precision, scale } => write!(f, "numeric({precision},{scale})"),
            Self::Text => f.write_str("text"),
            Self::Varchar(length) => write!(f, "character varying({length})"),
            Self::Char(length) => write!(f, "character({length})"),
            Self::Date => f.write_str("date"),
            Self::Timestamp => f.write_str("timestamp without time zone"),
            Self::Interval => f.write_str("interval"),
        }
    }
}

/// An inclusive range of the integers under a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bounds {
    pub min: i128,
    pub max: i128,
}

impl Bounds {
    pub const fn new(min: i128, max: i128) -> Self {
        Self { min, max }
    }

    pub const fn point(value: i128) -> Self {
        Self::new(value, value)
    }

    pub fn union(self, other: Self) -> Self {
        Self::new(self.min.min(other.min), self.max.max(other.max))
    }

    pub fn intersection(self, other: Self) -> Option<Self> {
        let both = Self::new(self.min.max(other.min), self.max.min(other.max));
        (both.min <= both.max).then_some(both)
    }

    pub fn contains(self, value: i128) -> bool {
        self.min <= value && value <= self.max
    }

    pub fn within(self, outer: Self) -> bool {
        outer.min <= self.min && self.max <= outer.max
    }

    /// `max - min`.
    pub fn span(self) -> u128 {
        self.max.abs_diff(self.min)
    }
}
