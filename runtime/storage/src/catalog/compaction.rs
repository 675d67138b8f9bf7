//! Which segments are worth rewriting, and where their rows have gone afterwards.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};
use shardlift_builtins::column::BLOCK_ROWS;
use shardlift_plan::{Error, Result, Table, TableId};

use super::change::RowChange;
use super::contents::Segment;
use super::draft::Draft;
use super::table::StoredTable;
use crate::piece::PieceId;
use crate::row_set::{RowSet, SEGMENT_ROWS, locate};
use crate::store::{SEGMENT_BYTES, Written};

/// A segment is small if its live rows come to less than both of these.
const SMALL_ROWS: u32 = SEGMENT_ROWS as u32 / 2;
const SMALL_BYTES: u64 = 8 << 20;

/// So many small segments of a shard are worth a commit.
const MERGED_AT_ONCE: usize = 12;

/// A segment is rewritten when one in so many of its rows is deleted, and that frees enough.
const DELETED_ONE_IN: u32 = 5;
const FREED_BYTES: u64 = 4 << 10;

/// One compaction stops taking segments at this many rows, which bounds its memory.
const JOB_ROWS: u32 = 8 * SEGMENT_ROWS as u32;

/// Where the rows of compacted segments are now. A transaction that is older than the compaction
/// still deletes them by their old places.
#[derive(Default)]
pub(super) struct Moves(FxHashMap<PieceId, Forwarding>);

struct Forwarding {
    segments: Vec<PieceId>,
    /// For each old row that was live, a position in `segments` and a row there.
    rows: Vec<Option<(u16, u32)>>,
}

fn live_bytes(segment: &Segment) -> u64 {
    segment.length * u64::from(segment.live_rows()) / u64::from(segment.rows)
}

fn is_wasteful(segment: &Segment) -> bool {
    segment.deleted * DELETED_ONE_IN >= segment.rows
        && segment.length - live_bytes(segment) >= FREED_BYTES
}

/// The smallest segments, up to the last that is no larger than those before it together. So each
/// merge at least doubles the segment that a row is in, and a row is rewritten only a few times.
fn worth_merging(mut small: Vec<&Segment>) -> Vec<&Segment> {
    small.sort_by_key(|segment| segment.live_rows());
    let (mut rows, mut count) = (0, 0);
    for (position, segment) in small.iter().enumerate() {
        if segment.live_rows() <= rows {
            count = position + 1;
        }
        rows = rows.saturating_add(segment.live_rows());
    }
    small.truncate(if count < MERGED_AT_ONCE { 0 } else { count });
    small
}

impl StoredTable {
    /// The segments to rewrite next, as a table with the same id.
    pub fn to_compact(&self) -> Result<Option<Self>> {
        self.to_rewrite(is_wasteful)
    }

    /// The small segments that are worth merging, and the `wanted` ones.
    fn to_rewrite(&self, wanted: fn(&Segment) -> bool) -> Result<Option<Self>> {
        let contents = self.contents()?;
        // Writers end a segment of wide rows early, however little is left of them once coded.
        let wide_rows = SEGMENT_BYTES as u64 / 4 / contents.statistics.uncoded_width();
        let small_rows = u64::from(SMALL_ROWS).min(wide_rows).max(BLOCK_ROWS as u64) as u32;
        let mut small = vec![Vec::new(); self.shards()];
        for segment in &contents.segments {
            if segment.live_rows() < small_rows && live_bytes(segment) < SMALL_BYTES {
                small[segment.shard].push(segment);
            }
        }
        let wanted = contents.segments.iter().filter(|segment| wanted(segment));
        let (mut chosen, mut rows) = (FxHashSet::default(), 0);
        for segment in small.into_iter().flat_map(worth_merging).chain(wanted) {
            if rows < JOB_ROWS && chosen.insert(segment.piece.id) {
                rows += segment.live_rows();
            }
        }
        let is_chosen = |segment: &Segment| chosen.contains(&segment.piece.id);
        (!chosen.is_empty())
            .then(|| self.excerpt(Table::clone(self.table()), is_chosen))
            .transpose()
    }

    /// Whether `reports` hold the rows of these segments in better shape.
    pub fn is_improved_by(&self, reports: &[Written]) -> Result<bool> {
        let old = &self.contents()?.segments;
        let new: usize = reports.iter().map(|report| report.segments.len()).sum();
        Ok(new < old.len() || old.iter().any(|segment| segment.deleted > 0))
    }

    /// Takes over `reports`, which must hold each of this table's rows once.
    pub(super) fn replacement(&self, mut reports: Vec<Written>) -> Result<(RowChange, Moves)> {
        let moves = Moves::of(&self.contents()?.segments, &mut reports);
        let change = RowChange::new(self, reports)?;
        Ok((change, moves.ok_or_else(|| Error::internal("a compaction has lost rows"))?))
    }

    /// Replaces the segments of `source` with their rewritten rows, less those deleted meanwhile.
    pub(super) fn compact(&mut self, source: &Self, reports: Vec<Written>) -> Result<Moves> {
        let (change, moves) = source.replacement(reports)?;
        change.add_to(self)?;

        let shared = self.lineage.shared.clone();
        let contents = self.contents_mut();
        let mut deleted = source.contents()?.live_sets();
        contents.segments.retain(|segment| {
            deleted
                .get_mut(&segment.piece.id)
                .map(|rows| rows.remove(&segment.live_set()))
                .is_none()
        });
        if moves.follow(&deleted).is_some_and(|rows| contents.delete(&rows, &shared)) {
            return Ok(moves);
        }
        Err(Error::internal("a compaction has lost track of deleted rows"))
    }
}

impl Draft {
    /// The small segments to merge among those that it has written to a table, as a table with the
    /// same id. Nobody else can compact them.
    pub fn to_merge(&self, id: TableId) -> Result<Option<StoredTable>> {
        let earlier = self.base.tables.get(&id).map(|earlier| &**earlier);
        self.current.table(id)?.since(earlier, id)?.to_rewrite(|_| false)
    }
}

impl Moves {
    /// `None` unless each live row of `old` was written exactly once.
    fn of(old: &[Segment], reports: &mut [Written]) -> Option<Self> {
        let empty = |rows| Forwarding { segments: Vec::new(), rows: vec![None; rows as usize] };
        let mut forwardings: Vec<_> = old.iter().map(|segment| empty(segment.rows)).collect();
        for new in reports.iter_mut().flat_map(|report| &mut report.segments) {
            for (row, (number, old_row)) in (0..).zip(new.origins.drain(..).map(locate)) {
                let Forwarding { segments, rows } = forwardings.get_mut(number)?;
                if segments.last() != Some(&new.id) {
                    segments.push(new.id);
                }
                let place = (u16::try_from(segments.len() - 1).ok()?, row);
                rows.get_mut(old_row)?.replace(place).is_none().then_some(())?;
            }
        }
        let moves = old.iter().zip(forwardings).map(|(segment, forwarding)| {
            let moved = (0..forwarding.rows.len()).filter(|&row| forwarding.rows[row].is_some());
            moved.eq(segment.live_set().rows()).then_some((segment.piece.id, forwarding))
        });
        moves.collect::<Option<_>>().map(Self)
    }

    /// Where `rows` are now. `None` if one of them was deleted before it could be moved.
    pub fn follow<'a>(
        &self,
        rows: &'a FxHashMap<PieceId, RowSet>,
    ) -> Option<Cow<'a, FxHashMap<PieceId, RowSet>>> {
        let mut rows = Cow::Borrowed(rows);
        while rows.keys().any(|id| self.0.contains_key(id)) {
            let mut next = FxHashMap::<PieceId, RowSet>::default();
            for (id, set) in rows.iter() {
                let Some(forwarding) = self.0.get(id) else {
                    next.entry(*id).or_default().add(set);
                    continue;
                };
                for row in set.rows() {
                    let (segment, row) = (*forwarding.rows.get(row)?)?;
                    let segment = forwarding.segments[usize::from(segment)];
                    next.entry(segment).or_default().insert(row as usize);
                }
            }
            rows = Cow::Owned(next);
        }
        Some(rows)
    }

    /// Takes in later moves, and gives the segments that they emptied.
    pub fn add(&mut self, later: Self) -> Vec<PieceId> {
        let emptied = later.0.keys().copied().collect();
        self.0.extend(later.0);
        emptied
    }

    pub fn forget(&mut self, emptied: &[PieceId]) {
        emptied.iter().for_each(|id| _ = self.0.remove(id));
    }
}
