//! What all writers of a table on one node share, so that its segments come out coded alike.
//!
//! A scan compiles one kernel for all segments, and is fastest when they agree. Writers take these
//! locks once for each column of a segment, and never while they pass over its rows.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use shardlift_builtins::column::Dictionary;
use shardlift_plan::ColumnDef;

use super::dictionary::GrowingDictionary;
use super::integers::IntegerHistory;

pub struct TableCoder {
    pub columns: Vec<ColumnCoder>,
    segments: AtomicU64,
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
    pub fn new(columns: &[ColumnDef]) -> Self {
        let columns = columns.iter().map(|_| ColumnCoder::default()).collect();
        Self { columns, segments: AtomicU64::new(0) }
    }

    pub fn next_segment_number(&self) -> u64 {
        self.segments.fetch_add(1, Ordering::Relaxed)
    }

    /// Dictionaries for every segment made so far.
    pub fn dictionaries(&self) -> Vec<Option<Arc<Dictionary>>> {
        self.columns.iter().map(|column| column.dictionary.lock().freeze()).collect()
    }
}
