//! Row ids, by which UPDATE, DELETE and compaction name rows, and sets of one segment's rows.
//!
//! A row id is a segment's position among its table's, times [`SEGMENT_ROWS`], plus the row's
//! position in the segment. So it means something only within one snapshot.

use serde::{Deserialize, Serialize};
use shardlift_builtins::column::BLOCK_ROWS;

/// The most rows in a segment.
pub const SEGMENT_ROWS: usize = 64 * BLOCK_ROWS;

pub fn first_row_id(segment: usize) -> i64 {
    (segment * SEGMENT_ROWS) as i64
}

/// The positions of the segment and of the row.
pub fn locate(row_id: i64) -> (usize, usize) {
    (row_id as usize / SEGMENT_ROWS, row_id as usize % SEGMENT_ROWS)
}

/// A bit for each row, counted from the lowest of the first word.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RowSet(Vec<u64>);

impl RowSet {
    pub fn all(rows: usize) -> Self {
        let word = |index: usize| u64::MAX >> (64 * (index + 1)).saturating_sub(rows);
        Self((0..rows.div_ceil(64)).map(word).collect())
    }

    pub fn of_words(words: &[u64]) -> Self {
        Self(words.to_vec())
    }

    pub fn words(&self) -> &[u64] {
        &self.0
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn insert(&mut self, row: usize) {
        self.0.resize(self.0.len().max(row / 64 + 1), 0);
        self.0[row / 64] |= 1 << (row % 64);
    }

    pub fn add(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own |= other);
    }

    pub fn remove(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own &= !other);
    }

    pub fn rows(&self) -> impl Iterator<Item = usize> {
        let words = self.0.iter().enumerate().filter(|(_, word)| **word != 0);
        words.flat_map(|(index, word)| {
            (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| 64 * index + bit)
        })
    }
}
