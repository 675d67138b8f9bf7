//! SQL types, and the bounds of those that are integers underneath.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The most digits that a DECIMAL holds.
pub const MAX_PRECISION: u8 = 38;

/// 10 to the power of `digits`, which is at most [`MAX_PRECISION`].
#[inline]
pub const fn power_of_ten(digits: u8) -> i128 {
    static POWERS: [i128; MAX_PRECISION as usize + 1] = {
        let (mut powers, mut digits) = ([1; _], 1);
        while digits < powers.len() {
            powers[digits] = 10 * powers[digits - 1];
            digits += 1;
        }
        powers
    };
    POWERS[digits as usize]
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
    /// Microseconds since midnight, up to a whole day.
    Time,
    /// Microseconds since 1970-01-01 00:00:00 UTC.
    TimestampTz,
    /// Held as lower-case hexadecimal digits.
    Bytea,
    /// Held as 32 lower-case hexadecimal digits.
    Uuid,
    /// Of one dimension, counted from 1. Held as text, which the builtins encode.
    Array(Element),
}

/// How values are held, whatever their type makes of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Held {
    Int,
    Float,
    Text,
    Interval,
}

/// The type of an array's elements, packed so that a [`DataType`] stays small and `Copy`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Element(u32);

impl Element {
    pub const fn ty(self) -> DataType {
        DataType::of_code(self.0 & !ARRAY_BIT)
    }
}

impl fmt::Debug for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.ty(), f)
    }
}

const ARRAY_BIT: u32 = 0x80;

/// Gives each type that has no modifier its code.
macro_rules! type_codes {
    ($($code:literal $ty:ident),*) => {
        impl DataType {
            /// The type as one number: its kind in the low byte, and its modifiers above that.
            pub const fn code(self) -> u32 {
                match self {
                    Self::Array(element) => element.0 | ARRAY_BIT,
                    Self::Decimal { precision, scale } => {
                        u32::from_le_bytes([1, precision, scale, 0])
                    }
                    Self::Varchar(length) => length << 8 | 2,
                    Self::Char(length) => length << 8 | 3,
                    Self::Text => 0,
                    $(Self::$ty => $code,)*
                }
            }

            pub const fn of_code(code: u32) -> Self {
                match code.to_le_bytes() {
                    _ if code & ARRAY_BIT != 0 => Self::Array(Element(code & !ARRAY_BIT)),
                    [1, precision, scale, _] => Self::Decimal { precision, scale },
                    [2, ..] => Self::Varchar(code >> 8),
                    [3, ..] => Self::Char(code >> 8),
                    $([$code, ..] => Self::$ty,)*
                    _ => Self::Text,
                }
            }
        }
    };
}

type_codes!(
    4 Boolean, 5 SmallInt, 6 Integer, 7 BigInt, 8 Real, 9 Double, 10 Date, 11 Timestamp,
    12 Interval, 13 Time, 14 TimestampTz, 15 Bytea, 16 Uuid
);

impl DataType {
    /// The type of arrays of this one. As in PostgreSQL, an array type is its own.
    pub const fn array(self) -> Self {
        Self::of_code(self.code() | ARRAY_BIT)
    }

    /// The type of the elements, if this is an array.
    pub fn element(self) -> Option<Self> {
        match self {
            Self::Array(element) => Some(element.ty()),
            _ => None,
        }
    }

    pub fn is_array(self) -> bool {
        matches!(self, Self::Array(_))
    }

    /// Whether values are UTF-8 that compares bytewise, whatever SQL takes them for.
    pub fn is_held_as_text(self) -> bool {
        self.is_text() || matches!(self, Self::Bytea | Self::Uuid | Self::Array(_))
    }

    pub fn held(self) -> Held {
        match self {
            Self::Interval => Held::Interval,
            _ if self.is_float() => Held::Float,
            _ if self.is_held_as_text() => Held::Text,
            _ => Held::Int,
        }
    }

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
            Self::BigInt | Self::Timestamp | Self::TimestampTz => {
                (i64::MIN.into(), i64::MAX.into())
            }
            Self::Time => (0, crate::Interval::MICROS_PER_DAY.into()),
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
            Self::Time => f.write_str("time without time zone"),
            Self::TimestampTz => f.write_str("timestamp with time zone"),
            Self::Bytea => f.write_str("bytea"),
            Self::Uuid => f.write_str("uuid"),
            Self::Array(element) => write!(f, "{}[]", element.ty()),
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
