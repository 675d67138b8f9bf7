//! Sorting. A kernel gives each row a word that orders as a prefix of its keys does, so most
//! comparisons never touch the rows.

use std::cmp::Ordering;
use std::sync::Arc;

use shardlift_plan::{Error, Result};

use crate::collector::{Collected, Collector};
use crate::hash;
use crate::memory::{Address, Array, Memory, copy_row};
use crate::partitioned::Partitioned;
use crate::row::{OrderedField, write};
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
}

impl SortSpec {
    #[inline(always)]
    fn compare(&self, a: &Entry, b: &Entry) -> Ordering {
        a[0].cmp(&b[0]).then_with(|| self.break_tie(a[1] as Address, b[1] as Address))
    }

    fn break_tie(&self, a: Address, b: Address) -> Ordering {
        // SAFETY: entries are only made here, from rows that a kernel wrote for this spec.
        let mut orders = self.tie_breakers.iter().map(|key| unsafe { key.compare(a, b) });
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    fn sort(&self, entries: &mut [Entry]) {
        entries.sort_unstable_by_key(|entry| entry[0]);
        if !self.tie_breakers.is_empty() {
            for tied in entries.chunk_by_mut(|a, b| a[0] == b[0]).filter(|tied| tied.len() > 1) {
                tied.sort_unstable_by(|a, b| self.break_tie(a[1] as Address, b[1] as Address));
            }
        }
    }

    /// Drops the rows that cannot be among the first `limit`, once there are enough of them.
    /// Then returns the greatest word that later rows may have.
    pub fn prune(&self, rows: &mut Collector) -> Result<Option<u64>> {
        let worthwhile = |&limit: &usize| limit > 0 && rows.len() / 2 >= limit.max(512);
        let Some(limit) = self.limit.filter(worthwhile) else { return Ok(None) };
        let memory = rows.memory().clone();
        let all = Collected::from(std::mem::replace(rows, Collector::new(&memory, self.stride)));
        let mut entries = entries_of(&all, &memory)?;
        let threshold = entries.select_nth_unstable_by(limit - 1, |a, b| self.compare(a, b)).1[0];
        let (words, kept) = rows.reserve(limit)?;
        // SAFETY: `limit` words and rows are reserved.
        unsafe {
            for (i, &[word, row]) in entries[..limit].iter().enumerate() {
                write(words + 8 * i, word);
                copy_row(row as Address, kept + i * self.stride, self.stride);
            }
            rows.commit(limit);
        }
        Ok(Some(threshold))
    }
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
    _rows: Arc<Collected>,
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
            return Ok(Self { entries, len, _rows: rows });
        }
        let numbers = Arc::new(Array::<u16>::unfilled(memory, rows.len())?);
        let (splitters, shared, target) =
            (Splitters::new(&spec, &rows, buckets), rows.clone(), numbers.clone());
        let deal = move |chunk: usize| {
            let first = shared.first_of(chunk);
            // SAFETY: each chunk has its own range.
            let numbers = unsafe { target.part(first..first + shared.chunks()[chunk].len) };
            for (number, (word, row)) in numbers.iter_mut().zip(shared.entries(chunk)) {
                *number = splitters.bucket([word, row as u64]) as u16;
            }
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
        Ok(Self { entries: dealt.pairs, len, _rows: rows })
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries[..self.len]
    }
}

/// The first row of each bucket but the first. Equal rows go by address, so that they divide too.
struct Splitters {
    spec: SortSpec,
    words: Vec<u64>,
    entries: Vec<Entry>,
}

impl Splitters {
    fn new(spec: &SortSpec, rows: &Collected, buckets: usize) -> Self {
        const SAMPLES: usize = 8;
        // One row from each stretch, at a place that no period in the data follows.
        let stretch = rows.len() / (SAMPLES * buckets);
        let sample = |i: usize| rows.entry(i * stretch + hash::mix(i as u64) as usize % stretch);
        let mut samples: Vec<Entry> =
            (0..SAMPLES * buckets).map(sample).map(|(word, row)| [word, row as u64]).collect();
        samples.sort_unstable_by(|a, b| spec.compare(a, b).then(a[1].cmp(&b[1])));
        let entries: Vec<Entry> = samples.into_iter().step_by(SAMPLES).skip(1).collect();
        Self { spec: spec.clone(), words: entries.iter().map(|it| it[0]).collect(), entries }
    }

    #[inline(always)]
    fn bucket(&self, entry: Entry) -> usize {
        let first = self.words.partition_point(|&word| word < entry[0]);
        if self.words.get(first) != Some(&entry[0]) {
            return first;
        }
        let is_before = |it: &Entry| self.spec.compare(it, &entry).then(it[1].cmp(&entry[1]));
        first + self.entries[first..].partition_point(|it| is_before(it).is_le())
    }
}
