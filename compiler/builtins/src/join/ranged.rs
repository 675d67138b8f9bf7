//! The table for joins on inequalities. Rows are sorted by a *start*, and each has an *end*, which
//! may be the same value. A probe asks for the rows that start no later than one word and end no
//! earlier than another. Those lie between two positions, since the greatest end so far only rises.

use std::sync::Arc;

use shardlift_plan::Result;

use crate::collector::Collected;
use crate::memory::{Address, Array, Memory};
use crate::row::read;
use crate::sort::{SortSpec, Sorted};
use crate::workers::Workers;

pub struct Ranged {
    starts: Array<u64>,
    greatest_ends: Array<u64>,
    rows: Array<Address>,
}

impl Ranged {
    /// A row's word is its start, and its end is the word at offset `end`.
    pub async fn build(
        rows: &Arc<Collected>,
        end: usize,
        memory: &Memory,
        workers: &dyn Workers,
    ) -> Result<Self> {
        let sorted = Sorted::of(SortSpec::default(), rows.clone(), memory, workers).await?;
        let len = rows.len();
        let mut table = Self {
            starts: Array::unfilled(memory, len)?,
            greatest_ends: Array::unfilled(memory, len)?,
            rows: Array::unfilled(memory, len)?,
        };
        let mut greatest = 0;
        for (i, &[start, row]) in sorted.entries().iter().enumerate() {
            // SAFETY: the rows were written with an end there.
            greatest = unsafe { read::<u64>(row as Address + end) }.max(greatest);
            (table.starts[i], table.greatest_ends[i], table.rows[i]) =
                (start, greatest, row as Address);
        }
        Ok(table)
    }

    pub fn candidates(&self, [latest_start, earliest_end]: [u64; 2]) -> &[Address] {
        let last = self.starts.partition_point(|&start| start <= latest_start);
        &self.rows[self.greatest_ends[..last].partition_point(|&end| end < earliest_end)..last]
    }
}
