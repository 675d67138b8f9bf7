//! Groups found by hashing.
//!
//! A driver's directory stays small enough for its cache: when it is full it is emptied, and a
//! group that comes back gets a second row. Rows are made in the partition that their hash names,
//! and each partition is merged by one worker at the end. If a sketch shows that groups keep coming
//! back, the directory grows instead.
//!
//! A first phase in which nearly every row is a new group stops looking, and passes its rows on
//! unmerged.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use shardlift_plan::Result;

use super::{GroupSpec, Groups};
use crate::call::{TextArena, TextView};
use crate::hash;
use crate::memory::{Address, Arena, Array, Memory, copy_row};
use crate::row::{Domain, read, write};
use crate::simd::{CACHED_BYTES, prefetch};

const FIRST_SLOTS: usize = 1 << 10;
const CACHED_SLOTS: usize = 1 << 15;
const SKETCH_REGISTERS: usize = 64;
/// How many rows a first phase sees before it is judged.
const TRIAL_ROWS: usize = 1 << 17;

/// One driver's groups.
pub struct HashedGroups {
    /// Addresses of rows, or zero. At most half are used.
    slots: Array<Address>,
    used: usize,
    partitions: Vec<Partition>,
    arena: Arena,
    rows: usize,
    /// HyperLogLog registers over the hashes of the rows made.
    sketch: [u8; SKETCH_REGISTERS],
    /// How many keys it has been given.
    seen: usize,
    passes_through: bool,
}

#[derive(Clone, Default)]
struct Partition {
    /// The start and the end of each run of rows. The last is filled as far as `next`.
    runs: Vec<(Address, Address)>,
    next: Address,
    end: Address,
}

impl Partition {
    fn rows(&self, stride: usize) -> impl Iterator<Item = Address> {
        let filled = |&(start, end): &(Address, Address)| {
            start..if end == self.end { self.next } else { end }
        };
        self.runs.iter().flat_map(move |run| filled(run).step_by(stride))
    }

    fn len(&self, stride: usize) -> usize {
        (self.runs.iter().map(|(start, end)| end - start).sum::<usize>() - (self.end - self.next))
            / stride
    }

    #[cold]
    fn grow(&mut self, arena: &mut Arena, stride: usize) -> Result<()> {
        let bytes = stride * (16 << self.runs.len().min(6));
        self.next = arena.take(bytes)?;
        self.end = self.next + bytes;
        self.runs.push((self.next, self.end));
        Ok(())
    }
}

impl HashedGroups {
    /// `partitions` is a power of two, and the same for all drivers.
    pub fn new(partitions: usize, memory: &Memory) -> Result<Self> {
        Ok(Self {
            slots: Array::zeroed(memory, FIRST_SLOTS)?,
            used: 0,
            partitions: vec![Partition::default(); partitions],
            arena: Arena::new(memory),
            rows: 0,
            sketch: [0; SKETCH_REGISTERS],
            seen: 0,
            passes_through: false,
        })
    }

    pub fn partitions(&self) -> usize {
        self.partitions.len()
    }

    /// At least as many as there are groups.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Finds or makes the group of each key, copying new keys' passing text into `texts`.
    ///
    /// # Safety
    /// `keys` must hold one key of `spec.key_bytes` bytes for each item of `groups`.
    pub unsafe fn find(
        &mut self,
        spec: &GroupSpec,
        keys: Address,
        groups: &mut [Address],
        texts: &mut TextArena,
    ) -> Result<()> {
        self.judge(spec, groups.len());
        while !self.passes_through && 2 * (self.used + groups.len()) > self.slots.len() {
            self.make_room(spec)?;
        }
        // SAFETY: the caller's promise.
        unsafe {
            if spec.key_bytes == 8 {
                self.find_all::<true>(spec, keys, groups, texts)
            } else {
                self.find_all::<false>(spec, keys, groups, texts)
            }
        }
    }

    /// Decides after each trial's worth of rows whether finding groups pays. The sketch sees all
    /// rows, so groups that begin to repeat turn it on again.
    fn judge(&mut self, spec: &GroupSpec, more: usize) {
        if spec.is_partial && self.seen / TRIAL_ROWS != (self.seen + more) / TRIAL_ROWS {
            let groups = self.different().min(self.rows as f64);
            self.passes_through = groups > 0.75 * self.seen as f64;
        }
        self.seen += more;
    }

    /// About how many groups there are.
    fn different(&self) -> f64 {
        let registers = SKETCH_REGISTERS as f64;
        let inverse: f64 = self.sketch.iter().map(|&rank| 0.5_f64.powi(rank.into())).sum();
        0.709 * registers * registers / inverse
    }

    /// With `EXACT`, a key is just its word.
    unsafe fn find_all<const EXACT: bool>(
        &mut self,
        spec: &GroupSpec,
        keys: Address,
        groups: &mut [Address],
        texts: &mut TextArena,
    ) -> Result<()> {
        let (key_bytes, stride) = (if EXACT { 8 } else { spec.key_bytes }, spec.stride());
        let (slots, mask) = (self.slots.as_ptr(), self.slots.len() - 1);
        let partition_bits = self.partitions.len().ilog2();
        let (mut made, searches) = (0, !self.passes_through);
        // SAFETY: the caller's promise for keys; slots are masked, and hold rows of `spec`.
        unsafe {
            if searches && self.slots.len() * 8 + self.used * stride > CACHED_BYTES {
                let home = |i| slots.add(hash::slot(hash::mix(read(keys + i * key_bytes)), mask));
                (0..groups.len()).for_each(|i| prefetch(home(i) as Address));
                (0..groups.len()).for_each(|i| prefetch(*home(i)));
            }
            for (i, group) in groups.iter_mut().enumerate() {
                let key = keys + i * key_bytes;
                let hash = hash::mix(read(key));
                let mut unlisted = 0;
                let slot = if searches {
                    search::<EXACT>(slots, mask, hash, key, spec)
                } else {
                    &raw mut unlisted
                };
                if *slot == 0 {
                    let partition = &mut self.partitions[hash::partition(hash, partition_bits)];
                    if partition.next == partition.end {
                        partition.grow(&mut self.arena, stride)?;
                    }
                    let row = partition.next;
                    partition.next += stride;
                    prefetch(row + 128);
                    copy_row(spec.initial.as_ptr() as Address, row, stride);
                    copy_row(key, row, key_bytes);
                    if !EXACT {
                        keep_texts(spec, row, texts);
                    }
                    let register = &mut self.sketch[(hash >> 48) as usize % SKETCH_REGISTERS];
                    *register = (*register).max((hash >> 16).trailing_zeros() as u8 + 1);
                    *slot = row;
                    made += 1;
                }
                *group = *slot;
            }
        }
        self.used += if searches { made } else { 0 };
        self.rows += made;
        Ok(())
    }

    fn make_room(&mut self, spec: &GroupSpec) -> Result<()> {
        let different = self.different();
        if self.slots.len() >= CACHED_SLOTS && (self.rows as f64) < 1.6 * different {
            self.slots.fill(0);
            self.used = 0;
            return Ok(());
        }
        let wanted = if self.slots.len() < CACHED_SLOTS { 0 } else { 3 * different as usize };
        let len = (2 * self.slots.len()).max(wanted.next_power_of_two());
        let slots = Array::<Address>::zeroed(self.arena.memory(), len)?;
        for &row in self.slots.iter().filter(|&&row| row != 0) {
            // SAFETY: the slots are new and more, and the rows are those of `spec`.
            unsafe { *place_of(&slots, row, spec) = row };
        }
        self.slots = slots;
        Ok(())
    }

    /// Merges one partition of all the tables, and lists its groups.
    ///
    /// # Safety
    /// The tables must have been filled with `spec` and be complete, and no partition be merged
    /// twice.
    pub unsafe fn merge(
        tables: &[Self],
        spec: &GroupSpec,
        partition: usize,
        groups: &mut Groups,
    ) -> Result<()> {
        let stride = spec.stride();
        let parts = || tables.iter().map(|table| &table.partitions[partition]);
        let rows: usize = parts().map(|part| part.len(stride)).sum();
        groups.rows.clear();
        groups.rows.reserve(rows);
        if matches!(tables, [only] if only.used == only.rows)
            || tables.iter().all(|table| table.passes_through)
        {
            parts().for_each(|part| groups.rows.extend(part.rows(stride)));
        } else {
            let len = (3 * rows).next_power_of_two();
            let slots = Array::<Address>::zeroed(tables[0].arena.memory(), len)?;
            let mut repeats = Vec::new();
            // SAFETY: the caller's promise.
            unsafe {
                parts().flat_map(|part| part.rows(stride)).for_each(|row| {
                    prefetch(row + 512);
                    let slot = place_of(&slots, row, spec);
                    if *slot == 0 {
                        *slot = row;
                        groups.rows.push(row);
                    } else {
                        repeats.push((*slot, row));
                    }
                });
                for accumulator in &spec.accumulators {
                    accumulator.merge(repeats.iter().copied(), &mut groups.texts)?;
                }
            }
        }
        groups.words.clear();
        // SAFETY: a row starts with its word.
        groups.words.extend(groups.rows.iter().map(|&row| unsafe { read::<u64>(row) }));
        Ok(())
    }
}

/// As [`search`], for the key of a row.
#[inline(always)]
unsafe fn place_of(slots: &Array<Address>, row: Address, spec: &GroupSpec) -> *mut Address {
    // SAFETY: the caller passes slots of which some are empty, and a row of `spec`.
    unsafe {
        let (first, mask, hash) = (slots.as_ptr(), slots.len() - 1, hash::mix(read(row)));
        match spec.key_bytes {
            8 => search::<true>(first, mask, hash, row, spec),
            _ => search::<false>(first, mask, hash, row, spec),
        }
    }
}

/// The slot of the row whose key equals `key`, or else the empty one where it belongs.
#[inline(always)]
unsafe fn search<const EXACT: bool>(
    slots: *mut Address,
    mask: usize,
    hash: u64,
    key: Address,
    spec: &GroupSpec,
) -> *mut Address {
    /// A word may be the hash of only the leading keys. After so many other keys with the same
    /// word, the search moves to where a hash of the whole key says.
    const MOST_ALIKE: usize = 4;
    let (mut index, mut alike) = (hash::slot(hash, mask), 0);
    // SAFETY: the caller passes `mask + 1` slots, some empty, and a key and rows of `spec`.
    unsafe {
        let plain =
            |row| std::slice::from_raw_parts((row + 8) as *const u8, spec.plain_key_bytes - 8);
        let same_fields = |row| {
            (spec.plain_key_bytes == 8 || plain(row) == plain(key))
                && spec.other_keys.iter().all(|field| field.same(row, key))
        };
        loop {
            let row = *slots.add(index);
            if row == 0 {
                break;
            } else if read::<u64>(row) == read::<u64>(key) {
                if EXACT || same_fields(row) {
                    break;
                }
                alike += 1;
                if alike == MOST_ALIKE {
                    let others: Vec<_> =
                        spec.other_keys.iter().map(|field| field.get(key)).collect();
                    index = hash::slot(
                        hash::mix(FxBuildHasher.hash_one((hash, plain(key), others))),
                        mask,
                    );
                }
            }
            index = (index + 1) & mask;
        }
        slots.add(index)
    }
}

unsafe fn keep_texts(spec: &GroupSpec, row: Address, texts: &mut TextArena) {
    for field in &spec.other_keys {
        // SAFETY: the caller passes a row of `spec` whose text is still live.
        unsafe {
            if matches!(field.packing.domain, Domain::Text { lasting: false })
                && !field.is_null(row)
            {
                write(
                    row + field.offset,
                    texts.keep(read::<TextView>(row + field.offset).as_str()),
                );
            }
        }
    }
}
