//! Finds a group's row by its key, with open addressing.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use shardlift_plan::Result;

use super::GroupSpec;
use crate::hash;
use crate::memory::{Address, Array, Memory};
use crate::row::{Field, fetch_texts, read};
use crate::simd::{fetch, prefetch};

/// An address has 48 bits. The others of a slot hold some of the key's hash, which spares a search
/// from reading most rows that it passes.
const ADDRESS: usize = (1 << 48) - 1;

/// A word may be the hash of only the leading keys. After so many other keys with the same word, a
/// search moves to where a hash of the whole key says.
const MOST_ALIKE: usize = 4;

/// So many keys' rows and texts stay in the cache until they are compared.
pub const FETCHED: usize = 256;

#[inline(always)]
fn tag(hash: u64) -> usize {
    (hash as usize >> 6) << 48
}

/// Some slots must stay empty.
pub struct Directory(Array<usize>);

/// Where a search ended.
pub struct Place<'a> {
    slot: &'a mut usize,
    tag: usize,
}

impl Place<'_> {
    #[inline(always)]
    pub fn row(&self) -> Option<Address> {
        (*self.slot != 0).then_some(*self.slot & ADDRESS)
    }

    /// Its row, which `make` gives if it is empty.
    #[inline(always)]
    pub fn row_or(self, make: impl FnOnce() -> Result<Address>) -> Result<Address> {
        if let Some(row) = self.row() {
            return Ok(row);
        }
        let row = make()?;
        self.fill(row);
        Ok(row)
    }

    #[inline(always)]
    pub fn fill(self, row: Address) {
        debug_assert!(row <= ADDRESS);
        *self.slot = row | self.tag;
    }
}

impl Directory {
    /// `slots` is a power of two.
    pub fn new(slots: usize, memory: &Memory) -> Result<Self> {
        Array::zeroed(memory, slots).map(Self)
    }

    pub fn slots(&self) -> usize {
        self.0.len()
    }

    pub fn clear(&mut self) {
        self.0.fill(0);
    }

    pub fn rows(&self) -> impl Iterator<Item = Address> {
        self.0.iter().filter(|&&slot| slot != 0).map(|slot| slot & ADDRESS)
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> *mut usize {
        self.0.as_ptr().wrapping_add(hash::slot(hash, self.0.len() - 1))
    }

    #[inline(always)]
    pub fn prefetch_slot(&self, hash: u64) {
        prefetch(self.home(hash) as Address);
    }

    #[inline(always)]
    pub fn prefetch_row(&self, hash: u64, stride: usize) {
        // SAFETY: the index is masked.
        let row = unsafe { *self.home(hash) } & ADDRESS;
        prefetch(row);
        prefetch(row + stride - 1);
    }

    /// Fetches what the searches for up to [`FETCHED`] keys will compare, texts included.
    ///
    /// # Safety
    /// The keys and the rows must be those of `spec`.
    pub unsafe fn fetch_matches(
        &self,
        keys: impl Iterator<Item = Address> + Clone,
        spec: &GroupSpec,
    ) {
        let (mut rows, mut count) = ([0; 2 * FETCHED], 0);
        // SAFETY: the caller's promise; indexes are masked.
        unsafe {
            let hash = |key| hash::mix(read(key));
            fetch(keys.clone().map(|key| self.home(hash(key)) as Address));
            for key in keys {
                let (hash, mask) = (hash(key), self.0.len() - 1);
                let [home, next] =
                    [0, 1].map(|step| self.0[(hash::slot(hash, mask) + step) & mask]);
                let is_likely = |slot: usize| (slot != 0) & (slot & !ADDRESS == tag(hash));
                let slot = std::hint::select_unpredictable(is_likely(home), home, next);
                (rows[count], rows[count + 1]) = (key, slot & ADDRESS);
                count += 2 * usize::from(is_likely(slot));
            }
            fetch(rows[..count].iter().copied());
            fetch_texts(&spec.other_keys, &rows[..count], spec.shortest_read());
        }
    }

    /// The slot of the row whose key equals `key`, or else the empty one where it belongs. With
    /// `EXACT`, a key is just its word.
    ///
    /// # Safety
    /// `key` and the rows must be those of `spec`, and `hash` that of the key's word.
    #[inline(always)]
    pub unsafe fn search<const EXACT: bool>(
        &mut self,
        hash: u64,
        key: Address,
        spec: &GroupSpec,
    ) -> Place<'_> {
        let (slots, mask, tag) = (self.0.as_ptr(), self.0.len() - 1, tag(hash));
        let (mut index, mut alike) = (hash::slot(hash, mask), 0);
        // SAFETY: the caller's promise; the index is masked.
        unsafe {
            loop {
                let slot = *slots.add(index);
                if slot == 0 {
                    break;
                } else if slot & !ADDRESS == tag && read::<u64>(slot & ADDRESS) == read::<u64>(key)
                {
                    if EXACT || same_fields(slot & ADDRESS, key, spec) {
                        break;
                    }
                    alike += 1;
                    if alike == MOST_ALIKE {
                        index = hash::slot(whole_hash(key, spec), mask);
                    }
                }
                index = (index + 1) & mask;
            }
            Place { slot: &mut *slots.add(index), tag }
        }
    }
}

/// The key's bytes that are equal exactly when its plain fields are, from the word on.
unsafe fn plain<'a>(key: Address, spec: &GroupSpec) -> &'a [u8] {
    // SAFETY: the caller passes a key of `spec`.
    unsafe { std::slice::from_raw_parts(key as *const u8, spec.plain_key_bytes) }
}

#[inline(always)]
unsafe fn same_fields(a: Address, b: Address, spec: &GroupSpec) -> bool {
    // SAFETY: the caller passes keys of `spec`, whose plain bytes are at least the word's 8.
    unsafe {
        let same_at = |offset: usize| read::<u64>(a + offset) == read::<u64>(b + offset);
        let same_field = |field: &Field| {
            if spec.has_text_ends && field.is_plain_text() {
                let len = field.text_len(a);
                if (1..=GroupSpec::SHORT_TEXT).contains(&len) {
                    return len == field.text_len(b);
                }
            }
            field.same(a, b)
        };
        (8..spec.plain_key_bytes)
            .step_by(8)
            .all(|offset| same_at(offset.min(spec.plain_key_bytes - 8)))
            && spec.other_keys.iter().all(same_field)
    }
}

#[cold]
unsafe fn whole_hash(key: Address, spec: &GroupSpec) -> u64 {
    // SAFETY: the caller passes a key of `spec`.
    let parts = unsafe {
        (plain(key, spec), spec.other_keys.iter().map(|field| field.get(key)).collect::<Vec<_>>())
    };
    hash::mix(FxBuildHasher.hash_one(parts))
}
