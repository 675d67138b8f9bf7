//! A table at one version, and what each node is told of it.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use shardlift_plan::{
    Bounds, ColumnStats, Distribution, Result, Table, TableDefinition, TableId, TableStats, Value,
};

use super::contents::{Contents, Segment};
use super::pin::{Lineage, Piece};
use super::record;
use crate::row_set::first_row_id;
use crate::store::{EntriesRef, Part, Placed, SegmentRef};

pub struct StoredTable {
    pub(super) definition: Arc<TableDefinition>,
    pub(super) lineage: Arc<Lineage>,
    /// Counts the statements that have changed its rows since the database was opened.
    pub(super) writes: u64,
    /// Read from the catalog's file when first needed, and so before any change to the table.
    contents: Mutex<Option<Arc<Contents>>>,
    /// Worked out for the first query, so that a run of inserts does not pay for it.
    stats: OnceLock<Arc<TableStats>>,
}

/// Tells whether two snapshots share the table: a change to a shared one makes a copy.
impl PartialEq for StoredTable {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

/// A node's part, and the pieces of it that the catalog carries.
pub struct Shipment {
    pub part: Part,
    pub carried: Vec<Arc<Piece>>,
}

/// What the segments of one shard hold.
#[derive(Clone, Default)]
pub struct ShardSize {
    pub segments: u64,
    pub rows: u64,
    /// Those that still take up space.
    pub deleted_rows: u64,
    pub bytes: u64,
}

impl StoredTable {
    pub(super) fn new(
        definition: Arc<TableDefinition>,
        lineage: Arc<Lineage>,
        contents: Option<Arc<Contents>>,
    ) -> Self {
        let (contents, stats) = (Mutex::new(contents), OnceLock::new());
        Self { definition, lineage, writes: 0, contents, stats }
    }

    pub fn definition(&self) -> &Arc<TableDefinition> {
        &self.definition
    }

    pub fn table(&self) -> &Arc<Table> {
        &self.definition.table
    }

    pub fn id(&self) -> TableId {
        self.table().id
    }

    pub fn is_replicated(&self) -> bool {
        self.table().distribution == Distribution::Replicated
    }

    /// How many nodes its rows were divided among. A replicated table has one shard for all.
    pub fn shards(&self) -> usize {
        self.lineage.shards
    }

    pub fn rows(&self) -> Result<u64> {
        Ok(self.contents()?.rows())
    }

    pub fn files(&self) -> Result<Vec<Placed>> {
        Ok(self.contents()?.segments.iter().filter_map(|it| it.file(self.table())).collect())
    }

    /// By shard.
    pub fn sizes(&self) -> Result<Vec<ShardSize>> {
        let mut sizes = vec![ShardSize::default(); self.shards()];
        for segment in &self.contents()?.segments {
            let size = &mut sizes[segment.shard];
            size.segments += 1;
            size.rows += u64::from(segment.live_rows());
            size.deleted_rows += u64::from(segment.deleted);
            size.bytes += segment.length;
        }
        Ok(sizes)
    }

    /// The last column is the row id.
    pub fn stats(&self) -> Result<Arc<TableStats>> {
        let contents = self.contents()?;
        let summarize = || {
            let mut stats = contents.statistics.summarize(&self.table().columns, contents.rows());
            let sampled = stats.columns.first().map_or(0, |column| column.sample.len());
            let ids = Bounds::new(0, first_row_id(contents.segments.len()).into());
            stats.columns.push(ColumnStats {
                nulls: 0,
                bounds: Some(ids),
                distinct: Some(stats.rows as f64),
                width: size_of::<i64>() as f64,
                sample: (0..sampled as i128).map(Value::Int).collect(),
            });
            Arc::new(stats)
        };
        Ok(self.stats.get_or_init(summarize).clone())
    }

    pub(super) fn loaded(&self) -> Option<Arc<Contents>> {
        self.contents.lock().clone()
    }

    pub(super) fn contents(&self) -> Result<Arc<Contents>> {
        let mut contents = self.contents.lock();
        match &*contents {
            Some(contents) => Ok(contents.clone()),
            None => Ok(contents.insert(Arc::new(record::load_contents(&self.lineage)?)).clone()),
        }
    }

    /// The table, to be changed. Copies it only if another snapshot has it.
    pub(super) fn make_mut(table: &mut Arc<Self>) -> Result<&mut Self> {
        let contents = Some(table.contents()?);
        if Arc::strong_count(table) > 1 {
            let copy = Self::new(table.definition.clone(), table.lineage.clone(), contents);
            *table = Arc::new(Self { writes: table.writes, ..copy });
        }
        let table = Arc::get_mut(table).expect("the table is not shared");
        table.stats.take();
        Ok(table)
    }

    /// After [`make_mut`](Self::make_mut).
    pub(super) fn contents_mut(&mut self) -> &mut Contents {
        Arc::make_mut(self.contents.get_mut().as_mut().expect("the contents are loaded"))
    }

    /// Some of the segments as a table of their own, which is only to be read.
    pub(super) fn excerpt(&self, table: Table, keep: impl Fn(&Segment) -> bool) -> Result<Self> {
        let all = self.contents()?;
        let contents = Contents {
            segments: all.segments.iter().filter(|segment| keep(segment)).cloned().collect(),
            entries: all.entries.clone(),
            statistics: all.statistics.clone(),
        };
        let definition = Arc::new(TableDefinition::plain(&self.definition.schema, table));
        Ok(Self::new(definition, self.lineage.clone(), Some(Arc::new(contents))))
    }

    /// The rows of one shard as table `id`, which any number of nodes can read.
    pub fn shard(&self, shard: usize, id: TableId) -> Result<Self> {
        let table = Table { id, distribution: Distribution::Random, ..Table::clone(self.table()) };
        self.excerpt(table, |segment| segment.shard == shard)
    }

    /// The rows of the segments that `earlier` lacks, as table `id`.
    pub fn since(&self, earlier: Option<&Self>, id: TableId) -> Result<Self> {
        let earlier = earlier.map(Self::contents).transpose()?.unwrap_or_default();
        let known: FxHashSet<_> = earlier.segments.iter().map(|it| it.piece.id).collect();
        let table = Table { id, ..Table::clone(self.table()) };
        self.excerpt(table, |segment| !known.contains(&segment.piece.id))
    }

    /// What data node `node` of `nodes` needs to read the columns at the positions `wanted`.
    pub fn for_reading(&self, node: usize, nodes: usize, wanted: &[usize]) -> Result<Shipment> {
        let contents = self.contents()?;
        let is_own = |segment: &Segment| self.is_replicated() || segment.shard % nodes == node;
        let own = contents.segments.iter().enumerate().filter(|(_, segment)| is_own(segment));
        let shard = own.clone().next().map_or(self.shard_of(node), |(_, segment)| segment.shard);
        Ok(self.shipment(&contents, shard, wanted.to_vec(), own))
    }

    /// What data node `node` needs to code new rows like the others.
    pub fn for_writing(&self, node: usize) -> Result<Shipment> {
        let (contents, shard) = (self.contents()?, self.shard_of(node));
        // Only the latest are looked at, so that a write costs the same however many there are.
        let latest = contents.segments.iter().enumerate().rev().take(64 * self.shards());
        let example =
            latest.filter(|(_, it)| it.shard == shard).max_by_key(|(at, it)| (it.rows, *at));
        let columns = (0..self.table().columns.len()).collect();
        Ok(self.shipment(&contents, shard, columns, example.into_iter()))
    }

    fn shard_of(&self, node: usize) -> usize {
        if self.is_replicated() { 0 } else { node }
    }

    fn shipment<'a>(
        &self,
        contents: &Contents,
        shard: usize,
        wanted: Vec<usize>,
        segments: impl Iterator<Item = (usize, &'a Segment)>,
    ) -> Shipment {
        let mut carried = Vec::new();
        let mut name = |piece: &Arc<Piece>| {
            carried.extend(piece.bytes.as_ref().map(|_| piece.clone()));
            piece.id
        };
        let segments = segments.map(|(number, segment)| {
            let (id, live) = (name(&segment.piece), segment.live.as_ref().map(&mut name));
            SegmentRef { id, number, rows: segment.rows, length: segment.length, live }
        });
        let segments = segments.collect();
        let entries = contents.entries.iter();
        let entries = entries.filter(|it| it.shard == shard && wanted.contains(&it.column));
        let entries = entries.map(|it| EntriesRef { id: name(&it.piece), ..it.reference() });
        let (entries, columns) = (entries.collect(), self.table().columns.len());
        let part = Part { table: self.lineage.id, shard, columns, wanted, segments, entries };
        Shipment { part, carried }
    }
}
