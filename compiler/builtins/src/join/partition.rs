//! Divides a table's rows so that each worker builds its own part of the directory, with no
//! atomic operations and within its cache, and groups the rows that share a word.

use std::sync::Arc;

use shardlift_plan::Result;

use crate::collector::Collected;
use crate::memory::{Address, Arena, Array, Memory};
use crate::row::{Field, read, write};
use crate::workers::Workers;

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
    (rows / 16_384).max(for_workers).next_power_of_two().ilog2().min(10)
}

/// Pairs of a word and a row's address, by partition.
pub struct Partitioned {
    pairs: Array<[u64; 2]>,
    starts: Vec<usize>,
}

impl Partitioned {
    pub async fn new(
        rows: &Arc<Collected>,
        partitions: usize,
        partition_of: impl Fn(u64) -> usize + Copy + Send + Sync + 'static,
        memory: &Memory,
        workers: &dyn Workers,
    ) -> Result<Arc<Self>> {
        let chunks = rows.chunks().len();
        let shares = chunks.min(4 * workers.count());
        let share = move |number: usize| chunks * number / shares..chunks * (number + 1) / shares;
        let shared = rows.clone();
        let count = move |number| {
            let mut counts = vec![0_usize; partitions];
            for chunk in share(number) {
                shared.words(chunk).iter().for_each(|&word| counts[partition_of(word)] += 1);
            }
            Ok(counts)
        };
        let mut positions = workers.map(shares, count).await?;
        let (mut starts, mut total) = (vec![0], 0);
        for partition in 0..partitions {
            for counts in &mut positions {
                total += std::mem::replace(&mut counts[partition], total);
            }
            starts.push(total);
        }
        let partitioned = Arc::new(Self { pairs: Array::unfilled(memory, total)?, starts });
        let (rows, target) = (rows.clone(), partitioned.clone());
        let scatter = move |number: usize| {
            let (mut positions, pairs) = (positions[number].clone(), target.pairs.as_ptr());
            for chunk in share(number) {
                for (word, row) in rows.entries(chunk) {
                    let position = &mut positions[partition_of(word)];
                    // SAFETY: these places were counted out for this share alone.
                    unsafe { pairs.add(*position).write([word, row as u64]) };
                    *position += 1;
                }
            }
            Ok(())
        };
        workers.run(shares, Arc::new(scatter)).await?;
        Ok(partitioned)
    }

    pub fn pairs(&self, partition: usize) -> &[[u64; 2]] {
        &self.pairs[self.starts[partition]..self.starts[partition + 1]]
    }
}

/// What grouping one partition made and found.
pub struct Grouped {
    pub lists: Arena,
    pub longest: usize,
    pub words_are_keys: bool,
}

/// Sets the [`Head`] of each word, which `head_of` finds and which starts as `NONE`. With
/// `first_only`, later rows of a word are left out. Checks whether a word's rows agree in `keys`.
///
/// # Safety
/// `head_of` must return a pointer that only this call uses, and the rows must have `keys`.
#[inline(always)]
pub unsafe fn group(
    pairs: &[[u64; 2]],
    mut head_of: impl FnMut(u64) -> *mut u64,
    first_only: bool,
    keys: &[Field],
    memory: &Memory,
) -> Result<Grouped> {
    let mut grouped = Grouped { lists: Arena::new(memory), longest: 1, words_are_keys: true };
    let mut repeats = false;
    for &[word, row] in pairs {
        // SAFETY: the caller's promise.
        let head = unsafe { &mut *head_of(word) };
        if *head == Head::NONE {
            *head = row;
        } else if !first_only {
            *head = (*head + 1).max(Head::COUNT | 2);
            repeats = true;
        }
    }
    for &[word, row] in if repeats { pairs } else { &[] } {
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
