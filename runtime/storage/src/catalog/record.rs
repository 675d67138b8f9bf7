//! Snapshots as records of the catalog's file. `docs/storage.md` lists the keys.
//!
//! Definitions are JSON, so that fields can be added. A table's contents are binary, and read only
//! when a statement first needs the table.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use imbl::ordmap::DiffItem;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shardlift_plan::{Error, RelationName, Result, TableDefinition, TableId, ViewDefinition};

use super::contents::{Contents, Entries, Segment};
use super::file::{CatalogFile, Edit};
use super::folder::{FORMAT, Folder};
use super::layout::Layout;
use super::pin::{Lineage, Piece, Shared};
use super::snapshot::{Accounts, Named, Relation, Snapshot};
use super::table::StoredTable;
use crate::piece::{Bytes, PieceId};
use crate::statistics::{Facts, Statistics};
use crate::store::EntriesRef;
use crate::{codec, disk};

const ROOT: &str = "root";
const RELATIONS: &str = "relation/";
const TABLES: &str = "table/";
const MANIFEST: &str = "manifest";
const ESTIMATES: &str = "estimates";

/// Estimates are large, so they are stored again only when one in so many rows is new.
const NEW_ONE_IN: u64 = 8;

#[derive(Clone, Serialize, Deserialize)]
pub struct Root {
    pub format: u32,
    pub database: String,
    pub version: u64,
    /// The number of child nodes that the database was created with.
    pub nodes: Option<usize>,
    pub next_table: u64,
    pub schemas: Vec<Arc<str>>,
    /// So that the loss of a whole record is noticed.
    pub relations: usize,
    #[serde(default)]
    pub accounts: Arc<Accounts>,
    #[serde(default)]
    pub resource_groups: super::groups::Groups,
    #[serde(default)]
    pub stamp: u64,
    #[serde(default)]
    pub layout: Option<Arc<Layout>>,
}

impl Root {
    pub fn new(
        of: &Snapshot,
        folder: Option<&Folder>,
        nodes: Option<usize>,
        next_table: u64,
    ) -> Self {
        Self {
            format: FORMAT,
            database: folder.map(Folder::hex_id).unwrap_or_default(),
            version: of.version,
            nodes,
            next_table,
            schemas: of.schemas.iter().cloned().collect(),
            relations: of.names.len(),
            accounts: of.accounts.clone(),
            resource_groups: of.groups.clone(),
            stamp: of.stamp,
            layout: of.layout.clone(),
        }
    }

    pub fn edit(&self) -> Edit {
        Edit::Put(ROOT.into(), to_json(self))
    }
}

#[derive(Serialize, Deserialize)]
enum RelationRecord {
    Table { definition: Arc<TableDefinition>, shards: usize },
    View(Arc<ViewDefinition>),
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    segments: Vec<SegmentRecord>,
    /// Each with its shard.
    entries: Vec<(usize, EntriesRef)>,
    facts: Facts,
}

#[derive(Serialize, Deserialize)]
struct SegmentRecord {
    id: PieceId,
    is_file: bool,
    shard: usize,
    rows: u32,
    length: u64,
    deleted: u32,
    live: Option<PieceId>,
}

fn table_key(table: TableId, rest: &str) -> String {
    format!("{TABLES}{:016x}/{rest}", table.0)
}

fn piece_key(id: PieceId) -> String {
    format!("piece/{id}")
}

/// No key is the start of another.
fn relation_key(name: &RelationName) -> String {
    let hex = |text: &str| text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
    format!("{RELATIONS}{}.{}.", hex(&name.schema), hex(&name.name))
}

fn malformed(file: &CatalogFile, what: &str) -> Error {
    disk::damaged(&file.folder.catalog(), format_args!("{what} is missing or malformed"))
}

fn from_json<T: DeserializeOwned>(file: &CatalogFile, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|_| malformed(file, "a definition"))
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("definitions have a JSON form")
}

pub fn load_root(file: &CatalogFile) -> Result<Root> {
    let (_, root) = file.scan(ROOT)?.pop().ok_or_else(|| malformed(file, "the root record"))?;
    from_json(file, &root)
}

/// The edits that make any catalog the same as `file`.
pub fn everything(file: &CatalogFile) -> Result<Vec<Edit>> {
    let mut edits = vec![load_root(file)?.edit()];
    for prefix in [RELATIONS, TABLES] {
        edits.push(Edit::Remove(prefix.into()));
        let records = file.scan(prefix)?.into_iter();
        edits.extend(records.map(|(rest, value)| Edit::Put(format!("{prefix}{rest}"), value)));
    }
    Ok(edits)
}

pub(super) fn load_snapshot(
    file: &CatalogFile,
    root: &Root,
    shared: &Arc<Shared>,
) -> Result<Snapshot> {
    let schemas = root.schemas.iter().cloned().collect();
    let (version, accounts) = (root.version, root.accounts.clone());
    let (groups, stamp, layout) = (root.resource_groups.clone(), root.stamp, root.layout.clone());
    let mut snapshot =
        Snapshot { version, stamp, layout, schemas, accounts, groups, ..Snapshot::default() };
    for (_, record) in file.scan(RELATIONS)? {
        let (name, named) = match from_json(file, &record)? {
            RelationRecord::View(view) => (view.name.clone(), Named::View(view)),
            RelationRecord::Table { definition, shards } => {
                let (name, id) = (definition.name(), definition.table.id);
                let lineage =
                    Lineage { id, shards, estimated_rows: 0.into(), shared: shared.clone() };
                let table = StoredTable::new(definition, Arc::new(lineage), None);
                snapshot.tables.insert(id, Arc::new(table));
                (name, Named::Table(id))
            }
        };
        snapshot.add_name(name, named);
    }
    if snapshot.names.len() != root.relations {
        return Err(malformed(file, "a definition"));
    }
    Ok(snapshot)
}

pub(super) fn load_contents(
    Lineage { id, shared, estimated_rows, .. }: &Lineage,
) -> Result<Contents> {
    let file = shared.file.as_ref().ok_or_else(|| Error::internal("a table has no contents"))?;
    let records: FxHashMap<_, _> = file.scan(&table_key(*id, ""))?.into_iter().collect();
    let missing = || malformed(file, "a table's record");
    let record = |key: &str| records.get(key).ok_or_else(missing);
    let manifest: Manifest = codec::decode(record(MANIFEST)?).ok_or_else(missing)?;
    let mut statistics: Statistics = codec::decode(record(ESTIMATES)?).ok_or_else(missing)?;
    estimated_rows.store(statistics.rows, Relaxed);
    statistics.correct(manifest.facts);

    let piece = |id, is_file: bool| {
        let bytes = (!is_file).then(|| record(&piece_key(id))).transpose()?;
        let piece = shared.piece(id, bytes.map(|bytes| Bytes::copy_of(bytes)));
        piece.is_stored.store(true, Relaxed);
        Ok::<_, Error>(piece)
    };
    let segments = manifest.segments.into_iter().map(|record| {
        let SegmentRecord { id, is_file, shard, rows, length, deleted, live } = record;
        let live = live.map(|id| piece(id, false)).transpose()?;
        Ok(Segment { piece: piece(id, is_file)?, shard, rows, length, deleted, live })
    });
    let entries = manifest.entries.into_iter().map(|(shard, entries)| {
        let EntriesRef { id, column, first, count } = entries;
        Ok(Entries { piece: piece(id, false)?, shard, column, first, count })
    });
    let (segments, entries) = (segments.collect::<Result<_>>()?, entries.collect::<Result<_>>()?);
    Ok(Contents { segments, entries, statistics })
}

/// The segments of a table that have files, without loading the table.
pub fn files_of(file: &CatalogFile, table: &StoredTable) -> Result<Vec<PieceId>> {
    let record = file.scan(&table_key(table.id(), MANIFEST))?.pop();
    // Asked second: if it is not loaded even now, no commit had changed the record.
    if let Some(contents) = table.loaded() {
        return Ok(contents.pieces().filter(|it| it.bytes.is_none()).map(|it| it.id).collect());
    }
    let manifest = record.and_then(|(_, record)| codec::decode::<Manifest>(&record));
    let segments = manifest.ok_or_else(|| malformed(file, "a table's record"))?.segments;
    Ok(segments.iter().filter(|segment| segment.is_file).map(|segment| segment.id).collect())
}

/// What the file needs to get from one snapshot to the next.
#[derive(Default)]
pub struct Difference {
    pub edits: Vec<Edit>,
    pub added: Vec<Arc<Piece>>,
    pub removed: Vec<Arc<Piece>>,
    estimated: Vec<(Arc<Lineage>, u64)>,
}

impl Difference {
    pub fn new(root: &Root, old: &Snapshot, new: &Snapshot) -> Self {
        let mut difference = Self::default();
        difference.edits.push(root.edit());
        for item in old.names.diff(&new.names) {
            match item {
                DiffItem::Remove(name, _) => {
                    difference.edits.push(Edit::Remove(relation_key(name)))
                }
                DiffItem::Add(_, named) | DiffItem::Update { new: (_, named), .. } => {
                    difference.define(new.resolve(named));
                }
            }
        }
        for item in old.tables.diff(&new.tables) {
            match item {
                DiffItem::Remove(id, table) => {
                    difference.edits.push(Edit::Remove(table_key(*id, "")));
                    difference.removed.extend(table.loaded().unwrap_or_default().pieces().cloned());
                }
                DiffItem::Add(_, table) => difference.fill(None, table),
                DiffItem::Update { old: (_, before), new: (_, table) } => {
                    if !Arc::ptr_eq(&before.definition, &table.definition) {
                        difference.define(Relation::Table(table));
                    }
                    difference.fill(before.loaded(), table);
                }
            }
        }
        difference
    }

    fn define(&mut self, relation: Relation) {
        let record = match relation {
            Relation::View(view) => RelationRecord::View(view.clone()),
            Relation::Table(table) => RelationRecord::Table {
                definition: table.definition.clone(),
                shards: table.shards(),
            },
        };
        self.edits.push(Edit::Put(relation_key(&relation.name()), to_json(&record)));
    }

    fn fill(&mut self, old: Option<Arc<Contents>>, table: &StoredTable) {
        let new = table.loaded().expect("a table is loaded before it is changed");
        let (estimated, rows) = (table.lineage.estimated_rows.load(Relaxed), new.statistics.rows);
        if old.as_ref().is_none_or(|old| new.statistics.is_renewed(&old.statistics))
            || rows.abs_diff(estimated) > estimated / NEW_ONE_IN
        {
            self.estimate(table, &new);
        }
        let key = |rest: &str| table_key(table.id(), rest);
        self.edits.push(Edit::Put(key(MANIFEST), codec::encode(&Manifest::of(&new))));

        let old = old.unwrap_or_default();
        let ids = |contents: &Contents| contents.pieces().map(|it| it.id).collect::<FxHashSet<_>>();
        let (old_ids, new_ids) = (ids(&old), ids(&new));
        for piece in new.pieces().filter(|piece| !old_ids.contains(&piece.id)) {
            let put = |bytes: &Bytes| Edit::Put(key(&piece_key(piece.id)), bytes.0.to_vec());
            self.edits.extend(piece.bytes.as_ref().map(put));
            self.added.push(piece.clone());
        }
        for piece in old.pieces().filter(|piece| !new_ids.contains(&piece.id)) {
            self.edits
                .extend(piece.bytes.as_ref().map(|_| Edit::Remove(key(&piece_key(piece.id)))));
            self.removed.push(piece.clone());
        }
    }

    /// Adds the estimates that earlier commits have held back, and says whether there were any.
    pub fn add_late_estimates(&mut self, snapshot: &Snapshot) -> bool {
        for table in snapshot.tables().filter(|table| table.writes > 0) {
            let estimated = table.lineage.estimated_rows.load(Relaxed);
            if let Some(contents) = table.loaded().filter(|it| it.statistics.rows != estimated) {
                self.estimate(table, &contents);
            }
        }
        !self.estimated.is_empty()
    }

    fn estimate(&mut self, table: &StoredTable, Contents { statistics, .. }: &Contents) {
        self.edits.push(Edit::Put(table_key(table.id(), ESTIMATES), codec::encode(statistics)));
        self.estimated.push((table.lineage.clone(), statistics.rows));
    }

    pub fn note_committed(&self) {
        self.removed.iter().for_each(|piece| piece.is_stored.store(false, Relaxed));
        self.estimated.iter().for_each(|(of, rows)| of.estimated_rows.store(*rows, Relaxed));
    }
}

impl Manifest {
    fn of(contents: &Contents) -> Self {
        let segments = contents.segments.iter().map(|segment| {
            let Segment { ref piece, shard, rows, length, deleted, ref live } = *segment;
            let (id, is_file) = (piece.id, piece.bytes.is_none());
            let live = live.as_ref().map(|live| live.id);
            SegmentRecord { id, is_file, shard, rows, length, deleted, live }
        });
        let entries = contents.entries.iter().map(|it| (it.shard, it.reference()));
        let facts = contents.statistics.facts();
        Self { segments: segments.collect(), entries: entries.collect(), facts }
    }
}
