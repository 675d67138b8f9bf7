//! The table for any words: open addressing over the different words, a partition at a time.

use std::sync::Arc;

use shardlift_plan::Result;

use super::partition::{Grouped, Head, group, partition_bits};
use super::{Form, JoinSpec};
use crate::collector::Collected;
use crate::hash;
use crate::memory::{Array, Memory};
use crate::partitioned::Partitioned;
use crate::workers::Workers;

pub struct Directory {
    /// A word and its [`Head`]. At least half are empty.
    slots: Array<[u64; 2]>,
    /// Each partition's first slot, and one less than its number of slots.
    partitions: Vec<(usize, usize)>,
    partition_bits: u32,
}

impl Directory {
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.slots)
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
    let bits = partition_bits(rows.len(), workers.count());
    let partition_of = move |_, word| hash::partition(hash::mix(word), bits);
    let partitioned = Partitioned::new(rows, 1 << bits, partition_of, memory, workers).await?;
    // A small table is sparser, so that a search rarely needs a second step.
    let room = if rows.len() < 16_384 { 4 } else { 2 };
    let (mut partitions, mut total) = (Vec::new(), 0);
    for partition in 0..1 << bits {
        let slots = (room * partitioned.pairs(partition).len()).next_power_of_two();
        partitions.push((total, slots - 1));
        total += slots;
    }
    let slots = Array::unfilled(memory, total)?;
    let directory = Arc::new(Directory { slots, partitions, partition_bits: bits });
    let (shared, memory, first_only) = (directory.clone(), memory.clone(), spec.existence_only);
    // Only the look-ups that mark rows profit from knowing that words are keys.
    let keys = if spec.mark.is_some() { spec.hashed_keys.clone() } else { Vec::new() };
    let groups = workers.map(1 << bits, move |partition| {
        let (first, mask) = shared.partitions[partition];
        // SAFETY: this partition's words only reach this partition's slots.
        unsafe {
            let slots = shared.slots.part(first..first + mask + 1);
            slots.fill([0, Head::NONE]);
            let slots = slots.as_mut_ptr();
            let head_of = move |word| {
                let slot = search(slots, mask, hash::slot(hash::mix(word), mask), word);
                (*slot)[0] = word;
                &raw mut (*slot)[1]
            };
            group(partitioned.pairs(partition), head_of, first_only, &keys, &memory)
        }
    });
    Ok((Form::Hashed(directory), groups.await?))
}
