//! What plans may know of registered data, which is found when a query first reads a column.

use rustc_hash::FxHashSet;
use shardlift_builtins::arrow::value_at;
use shardlift_builtins::placement::mix;
use shardlift_plan::{ColumnFacts, ColumnStats, Promise, Promised, Scan, TableStats, Value};

use super::ArrowTable;

const SAMPLE_ROWS: u64 = 256;
/// Queries of a smaller table would gain less than a sample costs.
const LEAST_SAMPLED: u64 = 50_000;

impl ArrowTable {
    /// Only the number of rows.
    pub fn stats(&self) -> TableStats {
        let columns = vec![ColumnStats::default(); self.layout.schema().fields().len()];
        TableStats { rows: self.rows, exact: false, columns }
    }

    /// Estimates for the columns that `scan` reads. Promises it those that have no NULLs, but no
    /// bounds: kernels index memory by those, and the data's owner could write to it.
    pub fn examine(&self, scan: &mut Scan) -> TableStats {
        let mut stats = self.stats();
        if self.pipe.is_some() {
            return stats;
        }
        let mut promise = Promise { rows: stats.rows, columns: Default::default() };
        for &(_, at) in &scan.columns {
            stats.columns[at] = self.stats[at].get_or_init(|| self.column_stats(at)).clone();
            let facts = ColumnFacts { bounds: None, nullable: stats.columns[at].nulls > 0 };
            promise.columns.insert(at, Promised { facts, dictionary: None });
        }
        scan.promise = Some(promise.into());
        stats
    }

    fn column_stats(&self, at: usize) -> ColumnStats {
        /// A sample with this many rows for each different value has probably seen them all.
        const REPEATS: usize = 3;
        let nulls = self.batches.iter().map(|it| it.column(at).logical_null_count() as u64).sum();
        let sample = self.sample(at).unwrap_or_default();
        let seen = sample.iter().collect::<FxHashSet<_>>().len();
        let distinct = (seen < sample.len() / REPEATS).then_some(seen as f64);
        ColumnStats { nulls, distinct, sample, ..ColumnStats::default() }
    }

    /// The same scattered rows of each column. `None` if they are not worth it or cannot be read.
    fn sample(&self, at: usize) -> Option<Vec<Value>> {
        let (ty, rows) = (self.layout.ty(at).ok()?, self.rows);
        // Long arrays and binaries are costly to convert, and no estimate uses their values.
        if rows < LEAST_SAMPLED || ty.is_held_as_text() && !ty.is_text() {
            return None;
        }
        let (stride, mut batches) = (rows / SAMPLE_ROWS, self.batches.iter());
        let (mut batch, mut first) = (batches.next()?, 0);
        let value = |number| {
            let row = (number * stride + mix(number) % stride) as usize;
            while row >= first + batch.num_rows() {
                (first, batch) = (first + batch.num_rows(), batches.next()?);
            }
            let one = self.layout.normalized(&batch.column(at).slice(row - first, 1), at).ok()?;
            Some(value_at(&one, 0, ty))
        };
        (0..SAMPLE_ROWS).map(value).collect()
    }
}
