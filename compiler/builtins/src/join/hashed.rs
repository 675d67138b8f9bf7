//! The table for any words: open addressing over the different words, a partition at a time.

use std::iter::once;
use std::sync::Arc;

use shardlift_plan::Result;

use super::partition::{Grouped, Head, group, partition_bits};
use super::{Form, JoinSpec};
use crate::collector::Collected;
use crate::hash;
use crate::memory::{Address, Array, Memory};
use crate::partitioned::Partitioned;
use crate::row::Field;
use crate::simd::{CACHED_BYTES, prefetch};
use crate::workers::Workers;

/// How many words ahead of a search the directory is prefetched.
pub const AHEAD: usize = 24;

/// Up to so many rows, a lone worker waits less for the caches than partitioning would take.
const MOST_UNPARTITIONED: usize = 1 << 19;

pub struct Directory {
    /// A word and its [`Head`]. At least half are empty.
    slots: Array<[u64; 2]>,
    /// Each partition's first slot, and one less than its number of slots.
    partitions: Vec<(usize, usize)>,
    partition_bits: u32,
}

impl Directory {
    /// For partitions of so many rows, whose number is a power of two. Each has yet to be filled.
    fn new(sizes: &[usize], memory: &Memory) -> Result<Self> {
        // A small table is sparser, so that a search rarely needs a second step.
        let room = if sizes.iter().sum::<usize>() < 16_384 { 4 } else { 2 };
        let (mut partitions, mut total) = (Vec::new(), 0);
        for size in sizes {
            let slots = (room * size).next_power_of_two();
            partitions.push((total, slots - 1));
            total += slots;
        }
        let slots = Array::unfilled(memory, total)?;
        Ok(Self { slots, partitions, partition_bits: sizes.len().ilog2() })
    }

    /// The other arguments are those of [`group`].
    ///
    /// # Safety
    /// `runs` must have the partition's rows, and nothing else may use the partition meanwhile.
    unsafe fn fill(
        &self,
        partition: usize,
        runs: impl Iterator<Item = impl Iterator<Item = [u64; 2]>> + Clone,
        first_only: bool,
        keys: &[Field],
        memory: &Memory,
    ) -> Result<Grouped> {
        let (first, mask) = self.partitions[partition];
        // SAFETY: this partition's words only reach this partition's slots.
        unsafe {
            let slots = self.slots.part(first..first + mask + 1);
            slots.fill([0, Head::NONE]);
            let slots = slots.as_mut_ptr();
            let head_of = move |word| {
                let slot = search(slots, mask, hash::slot(hash::mix(word), mask), word);
                (*slot)[0] = word;
                &raw mut (*slot)[1]
            };
            group(runs, head_of, first_only, keys, memory)
        }
    }

    /// Whether prefetching its slots is not worth while.
    pub fn is_cached(&self) -> bool {
        size_of_val(&*self.slots) <= CACHED_BYTES / 4
    }

    /// The slot where the search for `word` starts.
    #[inline(always)]
    pub fn home(&self, word: u64) -> *mut [u64; 2] {
        let (first, mask, index) = self.start(word);
        self.slots.as_ptr().wrapping_add(first + (index & mask))
    }

    #[inline(always)]
    fn start(&self, word: u64) -> (usize, usize, usize) {
        let hash = hash::mix(word);
        let (first, mask) = self.partitions[hash::partition(hash, self.partition_bits)];
        (first, mask, hash::slot(hash, mask))
    }

    /// The slot that has `word`, or else the empty one where it belongs.
    #[inline(always)]
    pub fn find(&self, word: u64) -> *mut [u64; 2] {
        let (first, mask, index) = self.start(word);
        // SAFETY: these are a partition's slots.
        unsafe { search(self.slots.as_ptr().add(first), mask, index, word) }
    }
}

/// # Safety
/// `slots` must start a partition with this `mask`, which `index` lies in.
#[inline(always)]
unsafe fn search(slots: *mut [u64; 2], mask: usize, mut index: usize, word: u64) -> *mut [u64; 2] {
    loop {
        let slot = slots.wrapping_add(index);
        // SAFETY: the index is masked to the partition, which has an empty slot to end on.
        let [found, head] = unsafe { *slot };
        if (found == word) | (head == Head::NONE) {
            return slot;
        }
        index = (index + 1) & mask;
    }
}

pub async fn build(
    spec: &JoinSpec,
    rows: &Arc<Collected>,
    memory: &Memory,
    workers: &dyn Workers,
) -> Result<(Form, Vec<Grouped>)> {
    let (first_only, memory) = (spec.existence_only, memory.clone());
    // Only the look-ups that mark rows profit from knowing that words are keys.
    let keys = if spec.mark.is_some() { spec.hashed_keys.clone() } else { Vec::new() };
    if workers.count() == 1 && rows.len() <= MOST_UNPARTITIONED {
        let directory = Directory::new(&[rows.len()], &memory)?;
        let (slots, mask) = (directory.slots.as_ptr(), directory.slots.len() - 1);
        let is_cached = directory.is_cached();
        let run = |chunk| {
            let words = if is_cached { &[] } else { rows.words(chunk) };
            rows.entries(chunk).enumerate().map(move |(i, (word, row))| {
                if let Some(&later) = words.get(i + AHEAD) {
                    prefetch(slots.wrapping_add(hash::slot(hash::mix(later), mask)) as Address);
                }
                [word, row as u64]
            })
        };
        let runs = (0..rows.chunks().len()).map(run);
        // SAFETY: these are all rows, and the only partition.
        let grouped = unsafe { directory.fill(0, runs, first_only, &keys, &memory) }?;
        return Ok((Form::Hashed(Arc::new(directory)), vec![grouped]));
    }
    let bits = partition_bits(rows.len(), workers.count());
    let partition_of = move |_, word| hash::partition(hash::mix(word), bits);
    let partitioned = Partitioned::new(rows, 1 << bits, partition_of, &memory, workers).await?;
    let sizes: Vec<_> = (0..1 << bits).map(|it| partitioned.pairs(it).len()).collect();
    let directory = Arc::new(Directory::new(&sizes, &memory)?);
    let shared = directory.clone();
    let groups = workers.map(1 << bits, move |partition| {
        let runs = once(partitioned.pairs(partition).iter().copied());
        // SAFETY: each partition is filled once, with the rows that were counted for it.
        unsafe { shared.fill(partition, runs, first_only, &keys, &memory) }
    });
    Ok((Form::Hashed(directory), groups.await?))
}
