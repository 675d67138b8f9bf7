//! Sorting. A kernel gives each row a word that orders as a prefix of its keys does, so most
//! comparisons never touch the rows.

use std::cmp::Ordering;
use std::sync::Arc;

use shardlift_plan::Result;

use crate::collector::{Collected, Collector};
use crate::memory::{Address, Array, Memory, copy_row};
use crate::row::{OrderedField, write};
use crate::workers::Workers;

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
        let all = Collected::new(
            vec![std::mem::replace(rows, Collector::new(&memory, self.stride))],
            self.stride,
        );
        let mut entries = entries_of(&all, 0..all.chunks().len(), &memory)?;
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

fn entries_of(
    rows: &Collected,
    chunks: std::ops::Range<usize>,
    memory: &Memory,
) -> Result<Array<Entry>> {
    let len = rows.chunks()[chunks.clone()].iter().map(|chunk| chunk.len).sum();
    let mut entries = Array::unfilled(memory, len)?;
    for (entry, (word, row)) in entries.iter_mut().zip(chunks.flat_map(|chunk| rows.entries(chunk)))
    {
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
    /// Each worker sorts a run. Then each merges, from all the runs, a range of the keys.
    pub async fn of(
        spec: SortSpec,
        rows: Arc<Collected>,
        memory: &Memory,
        workers: &dyn Workers,
    ) -> Result<Self> {
        let (spec, workers) = (Arc::new(spec), workers.for_rows(rows.len()));
        let chunks = rows.chunks().len();
        let count = workers.count().min(chunks).max(1);
        let (shared, order, pool) = (rows.clone(), spec.clone(), memory.clone());
        let sort_run = move |run| {
            let mut entries =
                entries_of(&shared, chunks * run / count..chunks * (run + 1) / count, &pool)?;
            order.sort(&mut entries);
            Ok(entries)
        };
        let mut runs = workers.map(count, sort_run).await?;
        let len = rows.len().min(spec.limit.unwrap_or(usize::MAX));
        let entries =
            if count == 1 { runs.remove(0) } else { merge(runs, spec, memory, workers).await? };
        Ok(Self { entries, len, _rows: rows })
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries[..self.len]
    }
}

async fn merge(
    runs: Vec<Array<Entry>>,
    spec: Arc<SortSpec>,
    memory: &Memory,
    workers: &dyn Workers,
) -> Result<Array<Entry>> {
    let ranges = 8 * workers.count();
    let samples = runs.iter().flat_map(|run| (0..ranges).map(|i| run[run.len() * i / ranges]));
    let mut samples: Vec<Entry> = samples.collect();
    spec.sort(&mut samples);
    let merged = Arc::new(Array::unfilled(memory, runs.iter().map(|run| run.len()).sum())?);
    let target = merged.clone();
    let merge_range = move |range: usize| {
        let start = |run: &[Entry], range: usize| match samples.get(range * runs.len()) {
            Some(first) => run.partition_point(|entry| spec.compare(entry, first).is_lt()),
            None => run.len(),
        };
        let position = |range| runs.iter().map(|run| start(run, range)).sum::<usize>();
        // SAFETY: the ranges do not overlap.
        let merged = unsafe { target.part(position(range)..position(range + 1)) };
        let pieces = runs.iter().flat_map(|run| &run[start(run, range)..start(run, range + 1)]);
        merged.iter_mut().zip(pieces).for_each(|(to, from)| *to = *from);
        // The stable sort finds the sorted pieces and only merges them.
        merged.sort_by(|a, b| spec.compare(a, b));
        Ok(())
    };
    workers.run(ranges, Arc::new(merge_range)).await?;
    Arc::into_inner(merged)
        .ok_or_else(|| shardlift_plan::Error::internal("a merge is still running"))
}
