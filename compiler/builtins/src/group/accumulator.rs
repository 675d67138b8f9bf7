//! The running values that aggregates are made of: how each starts, and how two of them merge.

use shardlift_plan::{Error, Interval, Result, SqlState};

use super::{Joined, Moments};
use crate::call::{TextArena, TextView};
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
}

/// An integer sum has no base. A least or greatest text has no bytes until it has seen one.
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
            (Fold::Add | Fold::Concat | Fold::Moments, _) => return,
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
        macro_rules! add {
            ($ty:ty) => {
                for (into, from) in pairs {
                    write(into + offset, read::<$ty>(into + offset) + read::<$ty>(from + offset));
                }
            };
        }
        macro_rules! choose {
            ($ty:ty) => {
                for (into, from) in pairs {
                    let [old, new] = [read::<$ty>(into + offset), read(from + offset)];
                    write(into + offset, if self.fold.prefers(new, old) { new } else { old });
                }
            };
        }
        // SAFETY: the caller's promise. The code generator chose widths that hold any sum.
        unsafe {
            match (self.fold, &field.packing.domain, field.packing.width) {
                (Fold::Add, Domain::Float, _) => add!(f64),
                (Fold::Add, _, 1) => add!(u8),
                (Fold::Add, _, 2) => add!(u16),
                (Fold::Add, _, 4) => add!(u32),
                (Fold::Add, _, 8) => add!(i64),
                (Fold::Add, ..) => {
                    for (into, from) in pairs {
                        let sum = field.int(into).checked_add(field.int(from));
                        write(into + offset, sum.ok_or_else(Self::overflow)?);
                    }
                }
                (Fold::Moments, ..) => {
                    for (into, from) in pairs {
                        write(
                            into + offset,
                            read::<Moments>(into + offset).merged(read(from + offset)),
                        );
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
                        let text = read::<TextView>(from + offset);
                        if !text.bytes.is_null()
                            && self.fold.prefers_text(text, read(into + offset))
                        {
                            write(into + offset, text);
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

    /// # Safety
    /// `new` must be live text, and `old` live or without bytes.
    pub unsafe fn prefers_text(self, new: TextView, old: TextView) -> bool {
        // SAFETY: the caller's promise.
        let order =
            || unsafe { crate::bytes::compare(new.as_str().as_bytes(), old.as_str().as_bytes()) };
        old.bytes.is_null() || self.prefers(order(), std::cmp::Ordering::Equal)
    }
}

// `start` builds an interval out of its parts' places.
const _: () = assert!(std::mem::offset_of!(Interval, micros) == 8);
