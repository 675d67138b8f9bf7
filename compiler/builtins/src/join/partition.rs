//! Divides a table's rows so that each worker builds its own part of the directory, with no
//! atomic operations and within its cache, and groups the rows that share a word.

use shardlift_plan::Result;

use crate::memory::{Address, Arena, Memory};
use crate::row::{Field, read, write};

/// A word's rows: none, the address of one, or the address of a list, which is a length followed
/// by addresses.
#[derive(Clone, Copy)]
pub struct Head(pub u64);

impl Head {
    pub const NONE: u64 = 0;
    const LIST: u64 = 1 << 63;
    /// While building: the rest is the number of rows.
    const COUNT: u64 = 1 << 62;

    #[inline(always)]
    pub fn address(self) -> Address {
        (self.0 & !Self::LIST) as Address
    }

    /// # Safety
    /// The table must outlive `'a`.
    #[inline(always)]
    pub unsafe fn list<'a>(self) -> Option<&'a [Address]> {
        // SAFETY: `group` wrote the list, in an arena that the table owns.
        (self.0 & Self::LIST != 0).then(|| unsafe {
            std::slice::from_raw_parts((self.address() + 8) as *const Address, read(self.address()))
        })
    }
}

/// Enough partitions for each to fit a cache, and for every worker to have several.
pub fn partition_bits(rows: usize, workers: usize) -> u32 {
    let for_workers = if workers > 1 { (4 * workers).min(rows / 2048) } else { 1 };
    (rows / 8192).max(for_workers).next_power_of_two().ilog2().min(10)
}

/// What grouping one partition made and found.
pub struct Grouped {
    pub lists: Arena,
    pub longest: usize,
    pub words_are_keys: bool,
}

/// Sets the [`Head`] of each word, which `head_of` finds and which starts as `NONE`. `runs` give
/// pairs of a word and a row's address. With `first_only`, later rows of a word are left out.
/// Checks whether a word's rows agree in `keys`.
///
/// # Safety
/// `head_of` must return a pointer that only this call uses, and the rows must have `keys`.
#[inline(always)]
pub unsafe fn group(
    runs: impl Iterator<Item = impl Iterator<Item = [u64; 2]>> + Clone,
    mut head_of: impl FnMut(u64) -> *mut u64,
    first_only: bool,
    keys: &[Field],
    memory: &Memory,
) -> Result<Grouped> {
    let mut grouped = Grouped { lists: Arena::new(memory), longest: 1, words_are_keys: true };
    let mut repeats = false;
    for run in runs.clone() {
        for [word, row] in run {
            // SAFETY: the caller's promise.
            let head = unsafe { &mut *head_of(word) };
            if *head == Head::NONE {
                *head = row;
            } else if !first_only {
                *head = (*head + 1).max(Head::COUNT | 2);
                repeats = true;
            }
        }
    }
    if !repeats {
        return Ok(grouped);
    }
    for [word, row] in runs.flatten() {
        // SAFETY: the caller's promise; a list has room for the rows counted above.
        unsafe {
            let head = &mut *head_of(word);
            if *head & Head::COUNT != 0 {
                let count = (*head & !Head::COUNT) as usize;
                let list = grouped.lists.take(8 * (count + 1))?;
                grouped.longest = grouped.longest.max(count);
                write(list, [1, row]);
                *head = list as u64 | Head::LIST;
            } else if let Some(&[first, ..]) = Head(*head).list() {
                let list = Head(*head).address();
                let len = read::<usize>(list) + 1;
                write(list, len);
                write(list + 8 * len, row);
                grouped.words_are_keys &= keys.iter().all(|key| key.same(first, row as Address));
            }
        }
    }
    Ok(grouped)
}
