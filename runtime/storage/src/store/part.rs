//! One node's part of a table as a statement sees it: first by ids, and then as data.

use std::sync::{Arc, OnceLock};

use arrow_buffer::Buffer;
use parking_lot::Mutex;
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
    pub(super) columns: usize,
    /// The store's for this table and shard.
    pub(super) latest_coder: Arc<Mutex<Arc<TableCoder>>>,
    pub(super) coder: OnceLock<Result<Arc<TableCoder>>>,
    pub(super) wanted: Vec<usize>,
    /// Each with its number and its live rows.
    pub(super) segments: Vec<(Arc<StoredSegment>, usize, Option<Buffer>)>,
    pub(super) entries: Vec<(EntriesRef, Buffer)>,
}

impl LocalPart {
    /// Reads files, unless only rows are counted.
    pub fn open(&self) -> Result<TableData> {
        let columns = self.columns;
        if self.wanted.iter().any(|&column| column < columns) {
            self.segments.iter().try_for_each(|(segment, ..)| segment.open(columns))?;
        }
        let coder = self.coder()?;
        let mut dictionaries = vec![None; columns];
        for &column in self.wanted.iter().filter(|&&column| column < columns) {
            dictionaries[column] = coder.columns[column].dictionary.lock().freeze();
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

    /// A coder whose dictionaries begin with this part's entries.
    ///
    /// The store's may hold entries that were never committed, at codes that another holder of the
    /// shard has given away since. It is then replaced.
    pub(super) fn coder(&self) -> Result<&Arc<TableCoder>> {
        let find = || {
            let mut latest = self.latest_coder.lock();
            if !self.teach(&latest)? {
                *latest = Arc::new(TableCoder::new(self.columns));
                self.teach(&latest)?.then_some(()).ok_or_else(malformed)?;
            }
            Ok(latest.clone())
        };
        self.coder.get_or_init(find).as_ref().map_err(Error::clone)
    }

    /// Says whether the coder agrees with the entries.
    fn teach(&self, coder: &TableCoder) -> Result<bool> {
        for (EntriesRef { id, column, first, .. }, bytes) in &self.entries {
            let mut dictionary =
                coder.columns.get(*column).ok_or_else(malformed)?.dictionary.lock();
            if !dictionary.has_learned(*id) {
                let entries: Vec<String> = codec::decode(bytes).ok_or_else(malformed)?;
                if !dictionary.learn(*id, *first, &entries) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

fn malformed() -> Error {
    Error::internal("a dictionary is malformed")
}
