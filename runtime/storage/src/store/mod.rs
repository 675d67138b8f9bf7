//! The pieces that one node has at hand.
//!
//! A store does not know which pieces make up a table. Each statement brings that as a [`Part`].
//! The coordinator first sends the pieces that the catalog carries, once, and releases a piece when
//! no snapshot has it any more.

mod coder;
mod copy;
mod dictionary;
mod encoded;
mod format;
mod integers;
mod numbered;
mod part;
mod pending;
mod segment;
mod texts;
mod write;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_buffer::Buffer;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shardlift_plan::{Error, Result, TableId};

use crate::piece::{Bytes, Home, PieceId, PieceIds};
use crate::{Unpinned, disk};
use coder::TableCoder;
pub(crate) use copy::PARTIAL;
pub use copy::{Arrival, Placed, SegmentFile};
pub(crate) use part::{EntriesRef, SegmentRef};
pub use part::{LocalPart, Part};
use segment::{Location, StoredSegment};
pub(crate) use write::NewEntries;
pub use write::{Origins, Unsaved, Write, WritePlan, Written};
pub(crate) use writer::SEGMENT_BYTES;
pub use writer::TableWriter;

pub struct Store {
    home: Home,
    ids: Mutex<PieceIds>,
    contents: Mutex<Contents>,
    /// Held while files are removed, so that none of them counts as being here.
    removal: Mutex<()>,
    folder_sync_has_failed: AtomicBool,
}

#[derive(Default)]
struct Contents {
    /// The pieces that the catalog carries, as far as the coordinator has sent them.
    carried: FxHashMap<PieceId, Buffer>,
    /// This node's own segments, in a temporary database.
    held: FxHashMap<PieceId, Buffer>,
    /// Kept between statements, so that each is mapped and verified once.
    segments: FxHashMap<PieceId, Arc<StoredSegment>>,
    /// By table and shard.
    coders: FxHashMap<(TableId, usize), Arc<Mutex<Arc<TableCoder>>>>,
}

impl Store {
    /// Any but the coordinator's must [rejoin](Self::rejoin) before it writes.
    pub fn new(home: Home) -> Self {
        let (ids, contents) = (Mutex::new(PieceIds::new(home.opening, 1)), Mutex::default());
        Self {
            home,
            ids,
            contents,
            removal: Mutex::default(),
            folder_sync_has_failed: AtomicBool::new(false),
        }
    }

    /// Starts afresh on the coordinator's link with this number, since it may have missed releases.
    /// Gives back what it forgets.
    pub fn rejoin(&self, opening: u64, link: u64) -> impl Send + use<> {
        *self.ids.lock() = PieceIds::new(opening, link + 1);
        let Contents { carried, segments, coders, .. } = &mut *self.contents.lock();
        let sound = segments.extract_if(|_, segment| !segment.is_damaged());
        (std::mem::take(carried), sound.collect::<Vec<_>>(), std::mem::take(coders))
    }

    /// Whether a scan has found a file missing or wrong that has not been replaced since.
    pub fn has_damage(&self) -> bool {
        self.contents.lock().segments.values().any(|segment| segment.is_damaged())
    }

    pub fn hold(&self, id: PieceId, bytes: Bytes) {
        self.contents.lock().carried.insert(id, bytes.0);
    }

    /// How many pieces it holds in memory.
    pub fn held(&self) -> usize {
        let contents = self.contents.lock();
        contents.held.len() + contents.carried.len()
    }

    /// Forgets pieces and tables. Gives back what was theirs, because dropping it can take long.
    pub fn release(&self, Unpinned { pieces, tables, .. }: &Unpinned) -> impl Send + use<> {
        let Contents { carried, held, segments, coders } = &mut *self.contents.lock();
        let forget = |id| (carried.remove(id), held.remove(id), segments.remove(id));
        let pieces: Vec<_> = pieces.iter().map(forget).collect();
        (pieces, coders.extract_if(|(table, _), _| tables.contains(table)).collect::<Vec<_>>())
    }

    /// Reads no file, so it may be called where messages arrive.
    pub fn find(&self, part: Part) -> Result<LocalPart> {
        let Part { table, shard, columns, wanted, .. } = part;
        let Contents { carried, held, segments, coders } = &mut *self.contents.lock();
        let missing = |id| Error::internal(format_args!("piece {id} has not arrived"));
        let bytes = |id| carried.get(&id).cloned().ok_or_else(|| missing(id));
        let mut segment = |segment: &SegmentRef| {
            if let Some(known) = segments.get(&segment.id) {
                return Ok(known.clone());
            }
            let location = carried.get(&segment.id).or_else(|| held.get(&segment.id));
            let location = location.cloned().map(Location::Memory);
            let location = location.or_else(|| self.home.path(segment.id).map(Location::File));
            let new = StoredSegment::new(segment, location.ok_or_else(|| missing(segment.id))?);
            Ok::<_, Error>(segments.entry(segment.id).or_insert(Arc::new(new)).clone())
        };
        let found = part.segments.iter();
        let found = found.map(|it| Ok((segment(it)?, it.number, it.live.map(bytes).transpose()?)));
        let entries = part.entries.iter().map(|&entries| Ok((entries, bytes(entries.id)?)));
        let new = || Arc::new(Mutex::new(Arc::new(TableCoder::new(columns))));
        Ok(LocalPart {
            shard,
            columns,
            latest_coder: coders.entry((table, shard)).or_insert_with(new).clone(),
            coder: Default::default(),
            wanted,
            segments: found.collect::<Result<_>>()?,
            entries: entries.collect::<Result<_>>()?,
        })
    }

    /// Makes the names of new files durable.
    pub fn sync_folder(&self) -> Result<()> {
        let Some(folder) = &self.home.segments else { return Ok(()) };
        let failed = &self.folder_sync_has_failed;
        disk::sync_folder(folder).inspect_err(|_| failed.store(true, Ordering::SeqCst))?;
        // The failed sync may have lost this write's names too.
        if failed.load(Ordering::SeqCst) { Err(disk::sync_has_failed(folder)) } else { Ok(()) }
    }
}
