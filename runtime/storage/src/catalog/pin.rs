//! Whatever holds a snapshot pins its pieces. Letting go of the last pin makes them garbage.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use shardlift_plan::TableId;

use super::file::CatalogFile;
use crate::piece::{Bytes, PieceId, PieceIds};

/// More than a cluster has nodes. Sending a piece twice does no harm.
const REMEMBERED_LINKS: usize = 128;

/// What all snapshots of one open database share.
pub(super) struct Shared {
    pub file: Option<CatalogFile>,
    pub ids: PieceIds,
    pub garbage: Mutex<Unpinned>,
    /// The pinned pieces that the catalog does not carry.
    pub pinned_files: Mutex<FxHashSet<PieceId>>,
    pub on_garbage: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

/// What nodes may forget.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Unpinned {
    pub(crate) pieces: Vec<PieceId>,
    pub(crate) tables: Vec<TableId>,
    /// The pieces that the catalog does not carry, and that no stored version can have.
    pub files: Vec<PieceId>,
}

/// The coordinator's handle on a piece. There is one for each id.
pub struct Piece {
    pub(super) id: PieceId,
    /// If the catalog carries it.
    pub(super) bytes: Option<Bytes>,
    /// Whether the catalog on disk has it, or may have.
    pub(super) is_stored: AtomicBool,
    /// The numbers of the links on which the bytes have been sent.
    sent_on: Mutex<Vec<u64>>,
    shared: Arc<Shared>,
}

/// What all versions of one table share. Nodes keep the table's dictionaries while it lives.
pub(super) struct Lineage {
    pub id: TableId,
    pub shards: usize,
    /// How many rows had been written when its estimates were last stored.
    pub estimated_rows: AtomicU64,
    pub shared: Arc<Shared>,
}

impl Shared {
    pub fn piece(self: &Arc<Self>, id: PieceId, bytes: Option<Bytes>) -> Arc<Piece> {
        if bytes.is_none() {
            self.pinned_files.lock().insert(id);
        }
        let (is_stored, sent_on) = (AtomicBool::new(false), Mutex::default());
        Arc::new(Piece { id, bytes, is_stored, sent_on, shared: self.clone() })
    }

    pub fn new_piece(self: &Arc<Self>, bytes: &[u8]) -> Arc<Piece> {
        self.piece(self.ids.next(), Some(Bytes::copy_of(bytes)))
    }

    fn discard(&self, add: impl FnOnce(&mut Unpinned)) {
        add(&mut self.garbage.lock());
        self.on_garbage.get().inspect(|notify| notify());
    }
}

impl Unpinned {
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty() && self.tables.is_empty()
    }
}

impl Piece {
    /// What must be sent on the link with this number before a part that has this piece. It is
    /// given only once.
    pub fn take_for(&self, link: u64) -> Option<(PieceId, Bytes)> {
        let (bytes, mut sent_on) = (self.bytes.as_ref()?, self.sent_on.lock());
        (!sent_on.contains(&link)).then(|| {
            sent_on.truncate(REMEMBERED_LINKS - 1);
            sent_on.insert(0, link);
            (self.id, bytes.clone())
        })
    }

    pub(super) fn carried(&self) -> &[u8] {
        self.bytes.as_ref().map_or(&[], |bytes| &bytes.0)
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        if self.bytes.is_none() {
            self.shared.pinned_files.lock().remove(&self.id);
        }
        self.shared.discard(|garbage| {
            garbage.pieces.push(self.id);
            if self.bytes.is_none() && !self.is_stored.load(Relaxed) {
                garbage.files.push(self.id);
            }
        });
    }
}

impl Drop for Lineage {
    fn drop(&mut self) {
        self.shared.discard(|garbage| garbage.tables.push(self.id));
    }
}
