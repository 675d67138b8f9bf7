//! Keeps those of a kernel's rows that a sort may need: with a limit, most are dropped at once.

use shardlift_plan::{Bounds, Result};

use super::leaders::Leaders;
use super::{Entry, SortSpec, entries_of};
use crate::collector::{Collected, Collector};
use crate::memory::{Address, copy_row};
use crate::row::{Comparable, Domain, read, write};

/// What one driver has learned about the rows that are not needed.
#[derive(Default)]
pub struct Intake {
    /// As many kept rows as the limit asks for come no later than this one.
    last: Option<Entry>,
    leaders: Leaders,
}

impl Intake {
    /// The greatest word that later rows may have.
    pub fn threshold(&self) -> u64 {
        self.last.map_or(u64::MAX, |last| last[0])
    }

    /// Bounds that the first key of later rows must lie within, if it is an integer. Where NULLs
    /// come first they are wanted too.
    pub fn cutoff(&self, spec: &SortSpec) -> Option<Bounds> {
        let key = spec
            .first_key
            .as_ref()
            .filter(|it| matches!(it.field.packing.domain, Domain::Int(_)))?;
        // SAFETY: the row is one of `spec`, in the collector.
        let Comparable::Number(last) = (unsafe { key.field.get(self.last?[1] as Address) }) else {
            return None;
        };
        Some(if key.descending {
            Bounds::new(last, i128::MAX)
        } else {
            Bounds::new(i128::MIN, last)
        })
    }

    /// Commits the useful ones of `count` new rows.
    ///
    /// # Safety
    /// A kernel must have written so many rows of `spec` where the collector last made room. Each
    /// call must get the same collector.
    pub unsafe fn commit(
        &mut self,
        spec: &SortSpec,
        rows: &mut Collector,
        count: usize,
    ) -> Result<()> {
        let place = rows.reserve(count)?;
        // SAFETY: the caller's promise.
        unsafe {
            let words = std::slice::from_raw_parts(place.0 as *const u64, count);
            let kept = match (&spec.ranks, self.last) {
                (Some(ranks), _) if self.leaders.prepare(ranks, words, rows.memory())? => {
                    let admits =
                        |entry: &Entry, home| self.leaders.admits(spec, ranks, entry, home);
                    retain(place, count, spec.stride, admits)
                }
                (_, Some(last)) => {
                    retain(place, count, spec.stride, |it, _| spec.compare(it, &last).is_lt())
                }
                _ => count,
            };
            rows.commit(kept);
        }
        let is_worthwhile = |&limit: &usize| limit > 0 && rows.len() / 2 >= limit.max(128);
        spec.limit.filter(is_worthwhile).map_or(Ok(()), |limit| self.prune(spec, rows, limit))
    }

    /// Keeps only the first `limit` rows.
    fn prune(&mut self, spec: &SortSpec, rows: &mut Collector, limit: usize) -> Result<()> {
        let memory = rows.memory().clone();
        self.last = None;
        let all = Collected::from(std::mem::replace(rows, Collector::new(&memory, spec.stride)));
        let mut entries = entries_of(&all, &memory)?;
        entries.select_nth_unstable_by(limit - 1, |a, b| spec.compare(a, b));
        let (words, kept) = rows.reserve(limit)?;
        // SAFETY: `limit` words and rows are reserved.
        unsafe {
            for (i, &[word, row]) in entries[..limit].iter().enumerate() {
                write(words + 8 * i, word);
                copy_row(row as Address, kept + i * spec.stride, spec.stride);
            }
            rows.commit(limit);
        }
        self.last = Some([entries[limit - 1][0], (kept + (limit - 1) * spec.stride) as u64]);
        Ok(())
    }
}

/// Moves the rows that are wanted to the front, and counts them. The test is told where a row would go.
///
/// # Safety
/// There must be `count` words and rows, which nothing else uses.
#[inline(always)]
unsafe fn retain(
    (words, rows): (Address, Address),
    count: usize,
    stride: usize,
    mut is_wanted: impl FnMut(&Entry, u64) -> bool,
) -> usize {
    let mut kept = 0;
    for i in 0..count {
        let (row, home) = (rows + i * stride, rows + kept * stride);
        // SAFETY: the caller's promise.
        unsafe {
            let word = read(words + 8 * i);
            if is_wanted(&[word, row as u64], home as u64) {
                write(words + 8 * kept, word);
                copy_row(row, home, if kept < i { stride } else { 0 });
                kept += 1;
            }
        }
    }
    kept
}
