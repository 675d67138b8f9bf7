//! What all writers of a table on one node share, so that its segments come out coded alike.
//!
//! A scan compiles one kernel for all segments, and is fastest when they agree. Writers take these
//! locks once for each column of a segment, and never while they pass over its rows.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, Once};
use shardlift_builtins::column::{Coding, Segment};

use super::dictionary::GrowingDictionary;
use super::integers::IntegerHistory;

pub struct TableCoder {
    pub columns: Vec<ColumnCoder>,
    segments: AtomicU64,
    resumed: Once,
}

/// A column uses the parts that suit its type.
#[derive(Default)]
pub struct ColumnCoder {
    pub integers: Mutex<IntegerHistory>,
    pub dictionary: Mutex<GrowingDictionary>,
    /// Bytes of a length in the latest segment of plain text.
    pub length_width: Mutex<u8>,
}

impl TableCoder {
    pub fn new(columns: usize) -> Self {
        let columns = (0..columns).map(|_| ColumnCoder::default()).collect();
        Self { columns, segments: AtomicU64::new(0), resumed: Once::new() }
    }

    pub fn next_segment_number(&self) -> u64 {
        self.segments.fetch_add(1, Ordering::Relaxed)
    }

    /// Before this process first writes, takes up the codings of a stored segment, if there is one.
    pub fn resume<'a>(&self, example: impl FnOnce() -> Option<&'a dyn Segment>) {
        self.resumed.call_once(|| {
            let Some(segment) = example() else { return };
            for (position, column) in self.columns.iter().enumerate() {
                let summary = segment.summary(position);
                match summary.coding {
                    Coding::Dictionary { .. } => column.dictionary.lock().resume(segment.rows()),
                    Coding::Text { width } | Coding::Compressed { width } => {
                        column.dictionary.lock().pass_over(segment.rows());
                        *column.length_width.lock() = width;
                    }
                    _ => column.integers.lock().resume(summary),
                }
            }
        });
    }
}
