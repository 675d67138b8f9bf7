//! Sorting. A kernel gives each row a word that orders as a prefix of its keys does, so most
//! comparisons never touch the rows.

mod intake;
mod leaders;
mod splitters;
#[cfg(test)]
mod tests;
mod ties;
mod words;

use std::cmp::Ordering;
use std::sync::Arc;

use shardlift_plan::{Error, Result};

pub use self::intake::Intake;
pub use self::leaders::Ranks;
use self::splitters::Splitters;
use crate::collector::Collected;
use crate::memory::{Address, Array, Memory};
use crate::partitioned::Partitioned;
use crate::row::{Field, OrderedField, all_same};
use crate::simd::fetch;
use crate::workers::Workers;

const BUCKET_ROWS: usize = 8192;
const MOST_BUCKETS: usize = 1024;

/// A word and a row's address.
pub type Entry = [u64; 2];

#[derive(Clone, Debug, Default)]
pub struct SortSpec {
    pub stride: usize,
    /// The keys that decide between rows with the same word.
    pub tie_breakers: Vec<OrderedField>,
    pub limit: Option<usize>,
    pub first_key: Option<OrderedField>,
    /// Set if only the first ranks of each partition are wanted.
    pub ranks: Option<Ranks>,
}

/// How to tell that two rows agree in some leading keys.
#[derive(Clone, Debug)]
pub struct Agreement {
    /// The bits of the words that these keys fill.
    pub bits: u64,
    /// The keys that those do not hold whole.
    pub fields: Vec<Field>,
}

impl Agreement {
    #[inline(always)]
    pub(crate) fn holds(&self, a: &Entry, b: &Entry) -> bool {
        // SAFETY: entries are only made from rows that a kernel wrote with these fields.
        (a[0] ^ b[0]) & self.bits == 0
            && unsafe { all_same(&self.fields, a[1] as Address, b[1] as Address) }
    }
}

impl SortSpec {
    #[inline(always)]
    fn compare(&self, a: &Entry, b: &Entry) -> Ordering {
        a[0].cmp(&b[0]).then_with(|| compare_rows(&self.tie_breakers, a, b))
    }

    fn sort(&self, entries: &mut [Entry]) {
        let mut spare = Vec::new();
        words::sort(entries, &mut spare);
        if self.tie_breakers.is_empty() {
            return;
        }
        let tied = entries.array_windows().filter(|[a, b]| a[0] == b[0]);
        // SAFETY: rows have their tie breakers.
        unsafe { fetch(tied.flatten().map(|entry| entry[1] as Address)) };
        for tied in entries.chunk_by_mut(|a, b| a[0] == b[0]).filter(|tied| tied.len() > 1) {
            ties::sort(&self.tie_breakers, tied, &mut spare);
        }
    }
}

#[inline(always)]
fn compare_rows(keys: &[OrderedField], a: &Entry, b: &Entry) -> Ordering {
    for key in keys {
        // SAFETY: entries are only made from rows that a kernel wrote with these keys.
        let order = unsafe { key.compare(a[1] as Address, b[1] as Address) };
        if order.is_ne() {
            return order;
        }
    }
    Ordering::Equal
}

fn entries_of(rows: &Collected, memory: &Memory) -> Result<Array<Entry>> {
    let mut entries = Array::unfilled(memory, rows.len())?;
    let all = (0..rows.chunks().len()).flat_map(|chunk| rows.entries(chunk));
    for (entry, (word, row)) in entries.iter_mut().zip(all) {
        *entry = [word, row as u64];
    }
    Ok(entries)
}

/// Rows in order.
pub struct Sorted {
    entries: Array<Entry>,
    /// How many of the rows count.
    pub len: usize,
    rows: Arc<Collected>,
}

impl Sorted {
    /// What sorting takes for each row, beside the row.
    pub const BYTES_PER_ROW: usize = size_of::<Entry>() + size_of::<u16>();

    /// Deals the rows into buckets by a sample's quantiles, and sorts each within a cache.
    pub async fn of(
        spec: SortSpec,
        rows: Arc<Collected>,
        memory: &Memory,
        workers: &dyn Workers,
    ) -> Result<Self> {
        let len = rows.len().min(spec.limit.unwrap_or(usize::MAX));
        let buckets = (rows.len() / BUCKET_ROWS).min(MOST_BUCKETS);
        if buckets < 2 {
            let mut entries = entries_of(&rows, memory)?;
            spec.sort(&mut entries);
            return Ok(Self { entries, len, rows });
        }
        let numbers = Arc::new(Array::<u16>::unfilled(memory, rows.len())?);
        let (splitters, shared, target) =
            (Splitters::new(&spec, &rows, buckets), rows.clone(), numbers.clone());
        let deal = move |chunk: usize| {
            let first = shared.first_of(chunk);
            // SAFETY: each chunk has its own range.
            let numbers = unsafe { target.part(first..first + shared.chunks()[chunk].len) };
            splitters.deal(&shared, chunk, numbers);
            Ok(())
        };
        workers.run(rows.chunks().len(), Arc::new(deal)).await?;
        let bucket_of = move |row: usize, _| usize::from(numbers[row]);
        let dealt = Partitioned::new(&rows, buckets, bucket_of, memory, workers).await?;
        let shared = dealt.clone();
        let sort = move |bucket| {
            let range = shared.range(bucket);
            if range.start < len {
                // SAFETY: each bucket has its own range.
                spec.sort(unsafe { shared.pairs.part(range) });
            }
            Ok(())
        };
        workers.run(buckets, Arc::new(sort)).await?;
        let dealt = Arc::into_inner(dealt).ok_or_else(|| Error::internal("a sort still runs"))?;
        Ok(Self { entries: dealt.pairs, len, rows })
    }

    pub fn stride(&self) -> usize {
        self.rows.stride()
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries[..self.len]
    }
}
