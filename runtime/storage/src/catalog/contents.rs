//! The pieces of one table at one version.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use shardlift_plan::{Distribution, Error, Result, Table};

use super::pin::{Piece, Shared};
use crate::codec;
use crate::piece::PieceId;
use crate::row_set::RowSet;
use crate::statistics::Statistics;
use crate::store::{EntriesRef, NewEntries, Placed, SegmentFile};

#[derive(Clone, Default)]
pub(super) struct Contents {
    /// Each has a row that is not deleted.
    pub segments: Vec<Segment>,
    /// Those of one dictionary are in the order of their codes, with no gap.
    pub entries: Vec<Entries>,
    /// Of all rows written since the table was last empty.
    pub statistics: Statistics,
}

#[derive(Clone)]
pub(super) struct Segment {
    pub piece: Arc<Piece>,
    pub shard: usize,
    pub rows: u32,
    pub length: u64,
    pub deleted: u32,
    /// The set of the other rows, if some are deleted.
    pub live: Option<Arc<Piece>>,
}

/// A run of entries of the dictionary that one shard has for one column.
#[derive(Clone)]
pub(super) struct Entries {
    pub piece: Arc<Piece>,
    pub shard: usize,
    pub column: usize,
    pub first: usize,
    pub count: usize,
}

impl Segment {
    pub fn live_rows(&self) -> u32 {
        self.rows - self.deleted
    }

    /// Unless the catalog carries it.
    pub fn file(&self, table: &Table) -> Option<Placed> {
        let shard = (table.distribution != Distribution::Replicated).then_some(self.shard);
        let file = SegmentFile { id: self.piece.id, length: self.length };
        self.piece.bytes.is_none().then_some((shard, file))
    }

    pub fn live_set(&self) -> RowSet {
        match &self.live {
            Some(live) => RowSet::of_words(bytemuck::cast_slice(live.carried())),
            None => RowSet::all(self.rows as usize),
        }
    }

    /// Says whether all of `rows` were there to delete.
    fn delete(&mut self, rows: &RowSet, shared: &Arc<Shared>) -> bool {
        let (mut live, before) = (self.live_set(), self.live_rows() as usize);
        live.remove(rows);
        self.deleted = self.rows - live.count() as u32;
        self.live = (self.deleted < self.rows)
            .then(|| shared.new_piece(bytemuck::cast_slice(live.words())));
        before - live.count() == rows.count()
    }
}

impl Entries {
    fn texts(&self) -> Result<Vec<Arc<str>>> {
        let texts = codec::decode(self.piece.carried());
        texts.ok_or_else(|| Error::internal("a dictionary is malformed"))
    }

    pub fn reference(&self) -> EntriesRef {
        EntriesRef { id: self.piece.id, column: self.column, first: self.first, count: self.count }
    }
}

impl Contents {
    pub fn rows(&self) -> u64 {
        self.segments.iter().map(|segment| u64::from(segment.live_rows())).sum()
    }

    pub fn pieces(&self) -> impl Iterator<Item = &Arc<Piece>> {
        let segments = self.segments.iter().flat_map(|it| [&it.piece].into_iter().chain(&it.live));
        segments.chain(self.entries.iter().map(|entries| &entries.piece))
    }

    pub fn live_sets(&self) -> FxHashMap<PieceId, RowSet> {
        self.segments.iter().map(|segment| (segment.piece.id, segment.live_set())).collect()
    }

    /// Deletes all of `deleted`, or else gives `false` and must not be used again.
    pub fn delete(&mut self, deleted: &FxHashMap<PieceId, RowSet>, shared: &Arc<Shared>) -> bool {
        if deleted.is_empty() {
            return true;
        }
        let mut left = deleted.len();
        self.segments.retain_mut(|segment| {
            if let Some(rows) = deleted.get(&segment.piece.id) {
                left -= usize::from(segment.delete(rows, shared));
            }
            segment.live_rows() > 0
        });
        left == 0
    }

    /// Adds those of a dictionary's entries that no other commit has added yet. Gives `false` if
    /// one has used their codes for other texts, as it may when the shard's writer has changed.
    pub fn extend(&mut self, shard: usize, new: &NewEntries, shared: &Arc<Shared>) -> Result<bool> {
        let column = new.column;
        let is_own = |entries: &Entries| (entries.shard, entries.column) == (shard, column);
        let mut first = self.entries.iter().filter(|it| is_own(it)).map(|it| it.count).sum();
        let known = usize::checked_sub(first, new.first);
        let known = known.ok_or_else(|| Error::internal("a dictionary would have a gap"))?;
        for run in self.entries.iter().filter(|it| is_own(it) && it.first + it.count > new.first) {
            let stored = run.texts()?.into_iter().skip(new.first.saturating_sub(run.first));
            let own = new.texts.iter().skip(run.first.saturating_sub(new.first));
            if stored.zip(own).any(|(stored, own)| stored != *own) {
                return Ok(false);
            }
        }
        let mut texts = new.texts.get(known..).unwrap_or_default().to_vec();
        if texts.is_empty() {
            return Ok(true);
        }
        // Each run is at least twice the next, so there are few and an entry is seldom rewritten.
        while let Some(last) = self.entries.iter().rposition(is_own)
            && self.entries[last].count < 2 * texts.len()
        {
            let earlier = self.entries.remove(last);
            texts.splice(..0, earlier.texts()?);
            first = earlier.first;
        }
        let piece = shared.new_piece(&codec::encode(&texts));
        self.entries.push(Entries { piece, shard, column, first, count: texts.len() });
        Ok(true)
    }
}
