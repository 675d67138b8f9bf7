//! The running values that aggregates are made of: how each starts, and how two of them merge.

use std::cmp::Ordering;
use std::ops::{Add, BitAnd, BitOr};

use shardlift_plan::{Error, Interval, Result, SqlState};

use super::{Extreme, Joined, Moments, Sketch};
use crate::call::TextArena;
use crate::memory::Address;
use crate::row::{Domain, Field, read, write};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Add,
    Least,
    Greatest,
    /// Into a [`Joined`].
    Concat,
    /// Into [`Moments`].
    Moments,
    /// These two take the bits of an `i64`.
    And,
    Or,
    /// Into a [`Sketch`].
    Sketch,
}

/// An integer sum has no base. A least or greatest text is an [`Extreme`].
#[derive(Clone, Debug)]
pub struct Accumulator {
    pub fold: Fold,
    pub field: Field,
}

impl Accumulator {
    /// Writes the value that changes nothing when folded in, into a row of zeros.
    pub fn start(&self, row: &mut [u8]) {
        let packing = &self.field.packing;
        let least = self.fold == Fold::Least;
        let value = match (self.fold, &packing.domain) {
            (Fold::Add | Fold::Concat | Fold::Moments | Fold::Or | Fold::Sketch, _) => return,
            (Fold::And, _) => -1,
            (_, Domain::Int(bounds)) => {
                (if least { bounds.max } else { bounds.min }) - i128::from(packing.base)
            }
            (_, Domain::Interval) => {
                let (months, micros) =
                    if least { (i32::MAX, i64::MAX) } else { (i32::MIN, i64::MIN) };
                let months = i128::from(months as u32);
                i128::from(micros) << 64 | months << 32 | months
            }
            _ => return,
        };
        row[self.field.offset..][..packing.width]
            .copy_from_slice(&value.to_le_bytes()[..packing.width]);
    }

    /// Folds each second row into the first.
    ///
    /// # Safety
    /// The rows must have this field, and nothing else may be using them.
    pub unsafe fn merge(
        &self,
        pairs: impl Iterator<Item = (Address, Address)>,
        texts: &mut TextArena,
    ) -> Result<()> {
        let (field, offset) = (&self.field, self.field.offset);
        macro_rules! combine {
            ($ty:ty, $combine:expr) => {
                for (into, from) in pairs {
                    let (old, new) = (read::<$ty>(into + offset), read::<$ty>(from + offset));
                    write::<$ty>(into + offset, $combine(old, new));
                }
            };
        }
        macro_rules! choose {
            ($ty:ty) => {
                combine!($ty, |old, new| if self.fold.prefers(new, old) { new } else { old })
            };
        }
        // SAFETY: the caller's promise. The code generator chose widths that hold any sum.
        unsafe {
            match (self.fold, &field.packing.domain, field.packing.width) {
                (Fold::Add, Domain::Float, _) => combine!(f64, Add::add),
                (Fold::Add, _, 1) => combine!(u8, Add::add),
                (Fold::Add, _, 2) => combine!(u16, Add::add),
                (Fold::Add, _, 4) => combine!(u32, Add::add),
                (Fold::Add, _, 8) => combine!(i64, Add::add),
                (Fold::Add, ..) => {
                    for (into, from) in pairs {
                        let sum = field.int(into).checked_add(field.int(from));
                        write(into + offset, sum.ok_or_else(Self::overflow)?);
                    }
                }
                (Fold::Moments, ..) => combine!(Moments, Moments::merged),
                (Fold::And, ..) => combine!(i64, BitAnd::bitand),
                (Fold::Or, ..) => combine!(i64, BitOr::bitor),
                (Fold::Sketch, ..) => {
                    for (into, from) in pairs {
                        let more = read::<Joined>(from + offset).text;
                        if !more.bytes.is_null() {
                            (*((into + offset) as *mut Sketch)).merge(more.as_str(), texts)?;
                        }
                    }
                }
                (Fold::Concat, ..) => {
                    for (into, from) in pairs {
                        let (mut joined, more) =
                            (read::<Joined>(into + offset), read::<Joined>(from + offset).text);
                        if !more.bytes.is_null() {
                            joined.append(more.as_str(), texts)?;
                            write(into + offset, joined);
                        }
                    }
                }
                (_, Domain::Text { .. }, _) => {
                    for (into, from) in pairs {
                        let new = read::<Extreme>(from + offset);
                        if !new.text.bytes.is_null()
                            && new.beats(read(into + offset), self.fold.wanted())
                        {
                            write(into + offset, new);
                        }
                    }
                }
                (_, Domain::Int(_), 1) => choose!(u8),
                (_, Domain::Int(_), 2) => choose!(u16),
                (_, Domain::Int(_), 4) => choose!(u32),
                (_, Domain::Int(_), 8) => choose!(i64),
                (_, _, width) => {
                    for (into, from) in pairs {
                        if self.fold.prefers(field.get(from), field.get(into)) {
                            crate::memory::copy_row(from + offset, into + offset, width);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    pub fn overflow() -> Error {
        Error::new(SqlState::OUT_OF_RANGE, "numeric field overflow")
    }
}

impl Fold {
    fn prefers<T: Ord>(self, new: T, old: T) -> bool {
        if self == Self::Least { new < old } else { new > old }
    }

    /// How a value that it prefers compares with the other.
    #[inline]
    pub fn wanted(self) -> Ordering {
        if self == Self::Least { Ordering::Less } else { Ordering::Greater }
    }
}

// `start` builds an interval out of its parts' places.
const _: () = assert!(std::mem::offset_of!(Interval, micros) == 8);
