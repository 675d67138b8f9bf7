//! What one statement adds to a table on one node. No version has it until the catalog commits.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_buffer::Buffer;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardlift_builtins::column::Segment;
use shardlift_plan::{Distribution, Error, Result, Table};

use super::coder::TableCoder;
use super::{LocalPart, Placed, SegmentFile, Store, TableWriter};
use crate::disk::{self, Expect, OpenFile};
use crate::piece::{Bytes, PieceId};
use crate::row_set::RowSet;
use crate::statistics::Statistics;

/// The catalog carries a segment of up to this size, so that a small commit needs just one sync.
const CARRIED_BYTES: usize = 16 << 10;

/// Says what the columns of the written rows are: the table's, and then one for each of `checks`
/// and `origins` that calls for it.
#[derive(Serialize, Deserialize)]
pub struct WritePlan {
    /// Without columns if rows are only deleted.
    pub table: Arc<Table>,
    /// The names of the CHECK constraints. If there are any, an INTEGER column holds the position
    /// of one that the row violates, or NULL.
    pub checks: Vec<String>,
    /// If set, a BIGINT column holds the id of a row of the same table.
    pub origins: Option<Origins>,
    /// Whether the rows are dropped once their statistics are known.
    pub only_measures: bool,
}

/// What a written row has to do with the row whose id it brings.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origins {
    Deleted,
    /// It is the same row, which compaction moves.
    Moved,
}

/// Dropping it discards its segments, unless they are [kept](Self::keep).
pub struct Write {
    store: Arc<Store>,
    pub(super) plan: Arc<WritePlan>,
    /// The table's dictionaries, and one of its segments if it has any.
    pub(super) part: LocalPart,
    pub(super) staged: Mutex<Staged>,
    is_kept: AtomicBool,
}

#[derive(Default)]
pub(super) struct Staged {
    pub written: Written,
    /// Writers that took rows and have not finished, and files that are not saved.
    pub unfinished: usize,
    /// The segments that stay on this node.
    own: Vec<PieceId>,
}

/// What a node reports of a write.
#[derive(Default, Serialize, Deserialize)]
pub struct Written {
    pub(crate) shard: usize,
    pub(crate) segments: Vec<NewSegment>,
    pub(crate) entries: Vec<NewEntries>,
    pub(crate) statistics: Statistics,
    /// By the segment's position in the statement's snapshot.
    pub(crate) deleted: BTreeMap<usize, RowSet>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NewSegment {
    pub id: PieceId,
    pub rows: u32,
    pub length: u64,
    /// For the catalog to carry.
    pub bytes: Option<Bytes>,
    /// For [`Origins::Moved`], each row's former id.
    pub origins: Vec<i64>,
}

/// The entries of a dictionary that the statement's snapshot lacks.
#[derive(Serialize, Deserialize)]
pub(crate) struct NewEntries {
    pub column: usize,
    pub first: usize,
    pub texts: Vec<Arc<str>>,
}

/// A segment whose file is yet to be written.
#[must_use]
pub struct Unsaved {
    write: Arc<Write>,
    path: PathBuf,
    bytes: Buffer,
}

impl Written {
    /// Its segments that the catalog does not carry.
    pub fn files(&self, table: &Table) -> impl Iterator<Item = Placed> {
        let shard = (table.distribution != Distribution::Replicated).then_some(self.shard);
        let files = self.segments.iter().filter(|segment| segment.bytes.is_none());
        files.map(move |segment| (shard, SegmentFile { id: segment.id, length: segment.length }))
    }
}

impl Write {
    pub fn new(store: Arc<Store>, plan: Arc<WritePlan>, part: LocalPart) -> Self {
        Self { store, plan, part, staged: Mutex::default(), is_kept: AtomicBool::new(false) }
    }

    /// One driver's writer.
    pub fn writer(self: Arc<Self>) -> TableWriter {
        TableWriter::new(self)
    }

    /// Makes this node code new rows as the table's others are coded.
    pub(super) fn ready_coder(&self) -> Result<Arc<TableCoder>> {
        let coder = self.part.coder()?;
        coder.resume(|| {
            // A damaged example costs only its advice.
            let (example, ..) = self.part.segments.first()?;
            example.open(coder.columns.len()).ok().map(|()| &**example as &dyn Segment)
        });
        Ok(coder.clone())
    }

    pub(super) fn next_id(&self) -> PieceId {
        self.store.ids.lock().next()
    }

    pub(super) fn add(self: &Arc<Self>, mut segment: NewSegment, bytes: Buffer) -> Option<Unsaved> {
        let (path, mut unsaved) = (self.store.home.path(segment.id), None);
        // Other processes can read a file, but not this one's memory.
        let is_for_all = path.is_none() && self.plan.table.distribution == Distribution::Replicated;
        let mut staged = self.staged.lock();
        if is_for_all || bytes.len() <= CARRIED_BYTES {
            segment.bytes = Some(Bytes(bytes));
        } else if let Some(path) = path {
            staged.own.push(segment.id);
            staged.unfinished += 1;
            unsaved = Some(Unsaved { write: self.clone(), path, bytes });
        } else {
            staged.own.push(segment.id);
            self.store.contents.lock().held.insert(segment.id, bytes);
        }
        staged.written.segments.push(segment);
        unsaved
    }

    pub(super) fn is_durable(&self) -> bool {
        self.store.home.segments.is_some()
    }

    /// Whether [`prepare`](Self::prepare) will wait for the disk.
    pub fn has_files(&self) -> bool {
        self.is_durable() && !self.staged.lock().own.is_empty()
    }

    /// Makes the write durable on this node, once all its writers have finished.
    pub fn prepare(&self) -> Result<Written> {
        if self.staged.lock().unfinished > 0 {
            return Err(Error::internal("a write was prepared before its writers finished"));
        } else if self.has_files() {
            self.store.sync_folder()?;
        }
        let mut written = std::mem::take(&mut self.staged.lock().written);
        written.shard = self.part.shard;
        if !written.segments.is_empty() {
            let (coder, columns) = (self.part.coder()?, 0..self.part.columns);
            written.entries = columns.filter_map(|at| self.new_entries(coder, at)).collect();
        }
        Ok(written)
    }

    fn new_entries(&self, coder: &TableCoder, column: usize) -> Option<NewEntries> {
        let stored = self.part.entries.iter().filter(|(entries, _)| entries.column == column);
        let first = stored.map(|(entries, _)| entries.count).sum();
        let texts = coder.columns[column].dictionary.lock().entries()[first..].to_vec();
        (!texts.is_empty()).then_some(NewEntries { column, first, texts })
    }

    /// From now on the coordinator says when the segments are to go.
    pub fn keep(&self) {
        self.is_kept.store(true, Ordering::Relaxed);
    }
}

impl Drop for Write {
    fn drop(&mut self) {
        if *self.is_kept.get_mut() {
            return;
        }
        for &id in &self.staged.get_mut().own {
            match self.store.home.path(id) {
                Some(path) => _ = disk::remove(&path),
                None => _ = self.store.contents.lock().held.remove(&id),
            }
        }
    }
}

impl Unsaved {
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Waits for the disk.
    pub fn save(self) -> Result<()> {
        let path = &self.path;
        let failed = |action| move |error| disk::failure(action, path, &error);
        let file = OpenFile::open(self.path.clone(), Expect::Absent);
        let file = file.map_err(failed("create file"))?;
        file.write(0, &self.bytes).map_err(failed("write file"))?;
        file.sync().map_err(failed("sync file"))?;
        self.write.staged.lock().unfinished -= 1;
        Ok(())
    }
}
