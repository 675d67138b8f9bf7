//! Whatever holds a snapshot pins its pieces. Letting go of the last pin makes them garbage.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardlift_plan::TableId;

use super::file::CatalogFile;
use crate::piece::{Bytes, PieceId, PieceIds};

/// What all snapshots of one open database share.
pub(super) struct Shared {
    pub file: Option<CatalogFile>,
    pub ids: PieceIds,
    pub garbage: Mutex<Garbage>,
    pub on_garbage: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

#[derive(Default)]
pub(super) struct Garbage {
    pub unpinned: Unpinned,
    /// The segments among them that stay with a node, and that no stored version can have.
    pub files: Vec<PieceId>,
}

/// What nodes may forget.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Unpinned {
    pub(crate) pieces: Vec<PieceId>,
    pub(crate) tables: Vec<TableId>,
}

/// The coordinator's handle on a piece. There is one for each id.
pub struct Piece {
    pub(super) id: PieceId,
    /// If the catalog carries it.
    pub(super) bytes: Option<Bytes>,
    /// Whether the catalog on disk has it, or may have.
    pub(super) is_stored: AtomicBool,
    /// A bit for each member that has been sent the bytes.
    holders: Mutex<u128>,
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
        let (is_stored, holders) = (AtomicBool::new(false), Mutex::new(0));
        Arc::new(Piece { id, bytes, is_stored, holders, shared: self.clone() })
    }

    pub fn new_piece(self: &Arc<Self>, bytes: &[u8]) -> Arc<Piece> {
        self.piece(self.ids.next(), Some(Bytes::copy_of(bytes)))
    }

    fn discard(&self, add: impl FnOnce(&mut Garbage)) {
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
    /// What must be sent to `member` before a part that has this piece. It is given only once.
    pub fn take_for(&self, member: usize) -> Option<(PieceId, Bytes)> {
        let (bytes, mut holders) = (self.bytes.as_ref()?, self.holders.lock());
        let is_new = *holders >> member & 1 == 0;
        *holders |= 1 << member;
        is_new.then(|| (self.id, bytes.clone()))
    }

    pub(super) fn carried(&self) -> &[u8] {
        self.bytes.as_ref().map_or(&[], |bytes| &bytes.0)
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        self.shared.discard(|garbage| {
            garbage.unpinned.pieces.push(self.id);
            if self.bytes.is_none() && !self.is_stored.load(Relaxed) {
                garbage.files.push(self.id);
            }
        });
    }
}

impl Drop for Lineage {
    fn drop(&mut self) {
        self.shared.discard(|garbage| garbage.unpinned.tables.push(self.id));
    }
}
