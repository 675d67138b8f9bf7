//! One node's part of a table as a statement sees it: first by ids, and then as data.

use std::sync::Arc;

use arrow_buffer::Buffer;
use serde::{Deserialize, Serialize};
use shardlift_builtins::column::{Segment, TableData};
use shardlift_plan::{Error, Result, TableId};

use super::coder::TableCoder;
use super::numbered::Numbered;
use super::segment::StoredSegment;
use crate::codec;
use crate::piece::PieceId;

/// Travels with the statement, so that a node need know nothing of versions or transactions.
#[derive(Serialize, Deserialize)]
pub struct Part {
    /// With the shard, says whose dictionaries the segments use.
    pub(crate) table: TableId,
    pub(crate) shard: usize,
    pub(crate) columns: usize,
    /// The positions of the columns that are read. The row id's follows the table's last.
    pub(crate) wanted: Vec<usize>,
    pub(crate) segments: Vec<SegmentRef>,
    /// Of the wanted columns, each column's in the order of their codes.
    pub(crate) entries: Vec<EntriesRef>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SegmentRef {
    pub id: PieceId,
    /// Its position among the table's segments.
    pub number: usize,
    pub rows: u32,
    pub length: u64,
    /// The rows that are left, if some are deleted.
    pub live: Option<PieceId>,
}

/// A run of a dictionary's entries.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct EntriesRef {
    pub id: PieceId,
    pub column: usize,
    pub first: usize,
    pub count: usize,
}

/// A part whose pieces have been found. It stays whole whatever the store releases.
pub struct LocalPart {
    pub(super) shard: usize,
    pub(super) coder: Arc<TableCoder>,
    pub(super) wanted: Vec<usize>,
    /// Each with its number and its live rows.
    pub(super) segments: Vec<(Arc<StoredSegment>, usize, Option<Buffer>)>,
    pub(super) entries: Vec<(EntriesRef, Buffer)>,
}

impl LocalPart {
    /// Reads files, unless only rows are counted.
    pub fn open(&self) -> Result<TableData> {
        let columns = self.coder.columns.len();
        if self.wanted.iter().any(|&column| column < columns) {
            self.segments.iter().try_for_each(|(segment, ..)| segment.open(columns))?;
        }
        self.learn_dictionaries()?;
        let mut dictionaries = vec![None; columns];
        for &column in self.wanted.iter().filter(|&&column| column < columns) {
            dictionaries[column] = self.coder.columns[column].dictionary.lock().freeze();
        }
        let has_deleted = self.segments.iter().any(|(.., live)| live.is_some());
        let is_numbered = has_deleted || self.wanted.contains(&columns);
        let segments = self.segments.iter().cloned().map(|(segment, number, live)| {
            if !is_numbered {
                return segment as Arc<dyn Segment>;
            }
            Arc::new(Numbered::new(segment, columns, number, live))
        });
        let null_if_deleted = has_deleted.then_some(columns);
        Ok(TableData { segments: segments.collect(), dictionaries, null_if_deleted })
    }

    pub(super) fn learn_dictionaries(&self) -> Result<()> {
        for (EntriesRef { column, first, count, .. }, bytes) in &self.entries {
            let mut dictionary = self.coder.columns[*column].dictionary.lock();
            if dictionary.entries().len() < first + count {
                let entries: Option<Vec<String>> = codec::decode(bytes);
                let malformed = || Error::internal("a dictionary is malformed");
                dictionary.learn(*first, &entries.ok_or_else(malformed)?);
            }
        }
        Ok(())
    }
}
