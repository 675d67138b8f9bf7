//! Drops rows on their way into a window's sort, if a filter above wants only the first few ranks.
//!
//! A cache remembers the best rows that each partition has had so far. A row that comes after all of
//! them cannot be wanted, and no wanted row's rank depends on it.

use shardlift_plan::Result;

use super::{Agreement, Entry, SortSpec};
use crate::hash;
use crate::memory::{Array, Memory};
use crate::simd::fetch;

/// Which rows are wanted.
#[derive(Clone, Debug)]
pub struct Ranks {
    pub most: usize,
    pub partition: Agreement,
}

/// One driver's cache. Each slot has one partition's best rows that differ, in order, and then zeros.
#[derive(Default)]
pub struct Leaders {
    slots: Option<Array<Entry>>,
    slot_bits: u32,
    seen: usize,
    dropped: usize,
}

impl Ranks {
    /// For more, keeping a slot in order would cost as much as sorting.
    pub const MOST: usize = 1000;
}

impl Leaders {
    const MOST_BYTES: usize = 8 << 20;
    /// The cache is made once it would have no more entries than this for each row so far.
    const ENTRIES_PER_ROW: usize = 16;

    /// Says whether a batch with these words is worth testing, and gets ready for that.
    pub fn prepare(&mut self, ranks: &Ranks, words: &[u64], memory: &Memory) -> Result<bool> {
        self.seen += words.len();
        if self.slots.is_none() {
            let bytes = Self::MOST_BYTES.min(memory.room() / 16);
            let affordable = (bytes / size_of::<Entry>() / ranks.most).max(1).ilog2();
            self.slot_bits = affordable.min(ranks.partition.bits.count_ones());
            if self.seen * Self::ENTRIES_PER_ROW < ranks.most << self.slot_bits {
                return Ok(false);
            }
            self.slots = Some(Array::zeroed(memory, ranks.most << self.slot_bits)?);
        }
        // Partitions may be too small, or too many for the cache.
        let has_filled = self.seen > (4 * ranks.most) << self.slot_bits && self.seen > 1 << 16;
        if has_filled && self.dropped < self.seen / 8 {
            return Ok(false);
        }
        let first = self.slots.as_ref().map_or(0, |slots| slots.as_ptr() as usize);
        let last_of = |word| self.start(ranks, word) + ranks.most - 1;
        // SAFETY: each word has a slot.
        unsafe { fetch(words.iter().map(|&word| first + size_of::<Entry>() * last_of(word))) };
        Ok(true)
    }

    #[inline(always)]
    fn start(&self, ranks: &Ranks, word: u64) -> usize {
        let bits = ranks.partition.bits;
        let spread = if bits.count_ones() > self.slot_bits { hash::mix(word & bits) } else { word };
        spread.unbounded_shr(u64::BITS - self.slot_bits) as usize * ranks.most
    }

    /// Whether a row may be wanted. If so, it must be moved to `home` before the next is asked about.
    #[inline(always)]
    pub fn admits(&mut self, spec: &SortSpec, ranks: &Ranks, entry: &Entry, home: u64) -> bool {
        let start = self.start(ranks, entry[0]);
        let Some(slots) = &mut self.slots else { return true };
        let best = &mut slots[start..start + ranks.most];
        let is_row = |entry: &Entry| entry[1] != 0;
        let last = &best[ranks.most - 1];
        if is_row(last) && spec.compare(last, entry).is_lt() && ranks.partition.holds(last, entry) {
            self.dropped += 1;
            return false;
        } else if is_row(&best[0]) && !ranks.partition.holds(&best[0], entry) {
            best.iter_mut().take_while(|it| is_row(it)).for_each(|it| *it = [0; 2]);
        }
        let place = best.partition_point(|it| is_row(it) && spec.compare(it, entry).is_lt());
        // Peers count once, as they do for `dense_rank`.
        if !is_row(&best[place]) || spec.compare(&best[place], entry).is_ne() {
            let end = best.partition_point(is_row).min(ranks.most - 1);
            best.copy_within(place..end, place + 1);
            best[place] = [entry[0], home];
        }
        true
    }
}
