//! Tables of groups. Kernels update a group's row in place; this module finds the row, and merges
//! the rows that different drivers made for one group.
//!
//! As in joins, a key has a 64-bit *word*: the key itself where that fits, else its hash.

mod accumulator;
mod direct;
mod directory;
mod hashed;
mod rows;
mod sketch;
mod state;
#[cfg(test)]
mod tests;

pub use accumulator::{Accumulator, Fold};
pub use direct::DirectGroups;
pub use hashed::HashedGroups;
pub use sketch::{Sketch, Tally};
pub use state::{Extreme, Joined, Moments};

use crate::call::TextArena;
use crate::memory::Address;
use crate::row::Field;

/// What a group's row holds: for a hashed table the word and any key fields, and then the
/// accumulators.
#[derive(Clone, Debug, Default)]
pub struct GroupSpec {
    /// A new group's row.
    pub initial: Vec<u8>,
    /// Bytes of word and key at the start of a row.
    pub key_bytes: usize,
    /// How many of those are equal exactly when the keys are.
    pub plain_key_bytes: usize,
    /// The key fields after those.
    pub other_keys: Vec<Field>,
    /// Whether the key is one text, and its word is [that text's](crate::hash::of_text), or zero
    /// for NULL.
    pub is_one_text: bool,
    /// Whether the plain bytes have the ends of each text, which are all of a
    /// [short](Self::SHORT_TEXT) one. The text itself is likely to be in no cache.
    pub has_text_ends: bool,
    pub accumulators: Vec<Accumulator>,
    /// In a direct table, a field that is zero until the group has had a row. Without one, every
    /// group exists.
    pub occupied: Option<Field>,
    /// Whether a group may come out more than once.
    pub is_partial: bool,
}

impl GroupSpec {
    pub const SHORT_TEXT: usize = 16;

    pub fn stride(&self) -> usize {
        self.initial.len()
    }

    fn text_keys(&self) -> impl Iterator<Item = &Field> {
        self.other_keys.iter().filter(|key| key.is_plain_text())
    }

    fn has_text_keys(&self) -> bool {
        self.text_keys().next().is_some()
    }

    /// The length from which a comparison reads a text.
    fn shortest_read(&self) -> usize {
        if self.has_text_ends { Self::SHORT_TEXT + 1 } else { 1 }
    }

    /// Whether groups keep all their values, so that even a few take long to finish.
    pub fn gathers(&self) -> bool {
        self.accumulators.iter().any(|accumulator| accumulator.fold == Fold::Concat)
    }
}

/// Finished groups: the word and the row of each.
#[derive(Default)]
pub struct Groups {
    pub words: Vec<u64>,
    pub rows: Vec<Address>,
    /// Holds the text that merging made, for these groups and all that were listed before.
    pub texts: TextArena,
}
