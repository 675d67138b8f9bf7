//! Single values: literals, rows of `VALUES`, and samples.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Held;

/// A value whose [`DataType`](crate::DataType) is known from where it stands.
///
/// Equality is identity of representation, not SQL's `=`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Value {
    Null,
    /// Any type with [`bounds`](crate::DataType::bounds): booleans, integers, decimals, dates,
    /// times and timestamps.
    Int(i128),
    /// A DOUBLE PRECISION, or a REAL widened exactly.
    Float(f64),
    /// Any type that is [held as text](crate::DataType::is_held_as_text).
    Text(Arc<str>),
    Interval(Interval),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[repr(C)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Interval {
    pub const MICROS_PER_DAY: i64 = 86_400_000_000;

    /// What intervals compare by: microseconds, at 30 days a month and 24 hours a day.
    #[inline]
    pub fn length(self) -> i128 {
        let days = i128::from(self.months) * 30 + i128::from(self.days);
        days * i128::from(Self::MICROS_PER_DAY) + i128::from(self.micros)
    }
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// `None` for NULL, which every type has.
    pub fn held(&self) -> Option<Held> {
        match self {
            Self::Null => None,
            Self::Int(_) => Some(Held::Int),
            Self::Float(_) => Some(Held::Float),
            Self::Text(_) => Some(Held::Text),
            Self::Interval(_) => Some(Held::Interval),
        }
    }

    pub fn as_int(&self) -> Option<i128> {
        match self {
            Self::Int(value) => Some(*value),
            _ => None,
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Interval(a), Self::Interval(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => {}
            Self::Int(value) => value.hash(state),
            Self::Float(value) => value.to_bits().hash(state),
            Self::Text(text) => text.hash(state),
            Self::Interval(interval) => interval.hash(state),
        }
    }
}
