//! Groups in an array that their words index.

use shardlift_plan::Result;

use super::{GroupSpec, Groups};
use crate::memory::{Address, Array, Memory};

/// One driver's row for every possible word.
pub struct DirectGroups {
    rows: Array<u8>,
    words: usize,
    /// How many words are merged at once.
    piece: usize,
}

impl DirectGroups {
    const LARGEST_PIECE: usize = 4096;

    pub fn new(spec: &GroupSpec, words: usize, memory: &Memory) -> Result<Self> {
        // Whole cache lines, so that no two drivers write to the same one.
        let mut rows = Array::zeroed(memory, (words * spec.stride()).next_multiple_of(128))?;
        if spec.initial.iter().any(|&byte| byte != 0) {
            rows.chunks_exact_mut(spec.stride()).for_each(|row| row.copy_from_slice(&spec.initial));
        }
        let piece = if spec.gathers() { words / 64 } else { words };
        Ok(Self { rows, words, piece: piece.clamp(1, Self::LARGEST_PIECE) })
    }

    pub fn address(&self) -> Address {
        self.rows.as_ptr() as Address
    }

    pub fn words(&self) -> usize {
        self.words
    }

    pub fn pieces(&self) -> usize {
        self.words.div_ceil(self.piece)
    }

    /// Merges one piece of all the tables into the first, and lists its groups.
    ///
    /// # Safety
    /// The tables must have been made with `spec` and be complete, and no piece be merged twice.
    pub unsafe fn merge(
        tables: &[Self],
        spec: &GroupSpec,
        piece: usize,
        groups: &mut Groups,
    ) -> Result<()> {
        let (first, stride) = (tables[0].address(), spec.stride());
        let words = piece * tables[0].piece..tables[0].words.min((piece + 1) * tables[0].piece);
        for other in tables[1..].iter().map(Self::address) {
            for accumulator in &spec.accumulators {
                let pairs =
                    words.clone().map(|word| (first + word * stride, other + word * stride));
                // SAFETY: the caller's promise.
                unsafe { accumulator.merge(pairs, &mut groups.texts)? };
            }
        }
        groups.words.resize(words.len(), 0);
        let (listed, mut count) = (&mut groups.words[..], 0);
        // As a copy it stays in registers.
        let occupied = spec.occupied.clone();
        for word in words {
            listed[count] = word as u64;
            let row = first + word * stride;
            // SAFETY: the caller's promise.
            count += usize::from(occupied.as_ref().is_none_or(|it| unsafe { it.int(row) } != 0));
        }
        groups.words.truncate(count);
        groups.rows.clear();
        groups.rows.extend(groups.words.iter().map(|&word| first + word as usize * stride));
        Ok(())
    }
}
