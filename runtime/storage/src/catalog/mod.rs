//! The coordinator's record of schemas, tables and views, as a series of immutable snapshots.
//!
//! A transaction gathers its changes in a [`Draft`]. To commit, it takes its [`Turn`], applies
//! them once more to the latest version, and publishes the result with one atomic write to the
//! catalog's file. Nodes have no say in that: their segments were durable before.

mod change;
mod compaction;
mod contents;
mod draft;
mod file;
mod folder;
mod groups;
mod layout;
mod mirror;
mod node_folder;
mod pin;
mod record;
mod replica;
mod snapshot;
mod sweep;
mod table;
mod turn;

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use shardlift_plan::{Distribution, Error, Result, SqlState, TableDefinition, TableId};

use crate::piece::{Home, PieceIds};
pub use change::Change;
use change::Step;
pub use draft::{Draft, Mark};
use file::CatalogFile;
pub use file::Edit;
use folder::Folder;
pub(crate) use folder::names;
pub use groups::Groups;
pub use layout::{Attachment, Layout, Member};
pub use mirror::Mirror;
pub use node_folder::NodeFolder;
use pin::{Lineage, Shared};
pub use pin::{Piece, Unpinned};
use record::{Difference, Root};
pub use replica::{Position, Replica};
pub use snapshot::{Relation, Snapshot};
pub use table::{ShardSize, Shipment, StoredTable};
use turn::History;
pub use turn::Turn;

pub struct Catalog {
    shared: Arc<Shared>,
    home: Home,
    created_with: Option<usize>,
    latest: Mutex<Arc<Snapshot>>,
    next_table: AtomicU64,
    /// Held for a [`Turn`].
    history: Mutex<History>,
    /// Held while garbage is collected, so that whoever asks for that can rely on its end.
    collecting: Mutex<()>,
    mirror: OnceLock<Box<dyn Mirror>>,
    old_layouts: Mutex<Vec<Weak<Layout>>>,
}

impl Catalog {
    /// A catalog in memory.
    pub fn temporary() -> Self {
        Self::new(None, None)
    }

    /// Opens the database in a folder, or creates it for so many child `nodes`.
    pub fn open(path: &Path, nodes: Option<usize>) -> Result<Self> {
        let mut catalog = Self::new(Some(CatalogFile::new(Folder::open(path)?)), nodes);
        let shared = catalog.shared.clone();
        let file = shared.file.as_ref().expect("the catalog has a file");
        let Some(witnessed) = file.folder.witnessed else {
            let first = catalog.snapshot();
            file.folder.prepare()?;
            file.create()?;
            file.commit(&Difference::new(&catalog.root(&first), &first, &first).edits, false)?;
            file.folder.complete(first.version)?;
            return Ok(catalog);
        };
        let root = record::load_root(file)?;
        check_belongs(&root, &file.folder, witnessed)?;
        *catalog.latest.get_mut() = Arc::new(record::load_snapshot(file, &root, &shared)?);
        (catalog.created_with, catalog.next_table) = (root.nodes, root.next_table.into());
        Ok(catalog)
    }

    fn new(file: Option<CatalogFile>, created_with: Option<usize>) -> Self {
        let segments = file.as_ref().map(|file| file.folder.segments());
        let home = Home { opening: segments.as_ref().map_or(0, |_| rand::random()), segments };
        let (ids, garbage) = (PieceIds::new(home.opening, 0), Mutex::default());
        let (pinned_files, on_garbage) = Default::default();
        Self {
            shared: Arc::new(Shared { file, ids, garbage, pinned_files, on_garbage }),
            home,
            created_with,
            latest: Mutex::new(Arc::new(Snapshot::first())),
            next_table: AtomicU64::new(0),
            history: Mutex::default(),
            collecting: Mutex::default(),
            mirror: OnceLock::new(),
            old_layouts: Mutex::default(),
        }
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Drawn at random when the database was created. It is 0 for a temporary one.
    pub fn database(&self) -> u128 {
        self.shared.file.as_ref().map_or(0, |file| file.folder.id)
    }

    /// The layouts before the latest that a query or a transaction still goes by.
    pub fn old_layouts(&self) -> Vec<Arc<Layout>> {
        let mut old = self.old_layouts.lock();
        old.retain(|layout| layout.strong_count() > 0);
        old.iter().filter_map(Weak::upgrade).collect()
    }

    pub fn is_durable(&self) -> bool {
        self.shared.file.is_some()
    }

    /// The number of child nodes that the database was created with.
    pub fn created_with(&self) -> Option<usize> {
        self.created_with
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.latest.lock().clone()
    }

    pub fn begin(&self) -> Draft {
        Draft::new(self.snapshot())
    }

    /// Waits until no other commit is under way.
    pub fn turn(&self) -> Turn<'_> {
        Turn { catalog: self, history: self.history.lock() }
    }

    pub fn turn_within(&self, time: std::time::Duration) -> Option<Turn<'_>> {
        Some(Turn { catalog: self, history: self.history.try_lock_for(time)? })
    }

    pub fn try_turn(&self) -> Option<Turn<'_>> {
        Some(Turn { catalog: self, history: self.history.try_lock()? })
    }

    pub fn new_table_id(&self) -> TableId {
        TableId(self.next_table.fetch_add(1, Relaxed))
    }

    /// Creates an empty table, which has a [new id](Self::new_table_id), for so many data nodes.
    pub fn create_table(&self, definition: TableDefinition, nodes: usize) -> Change {
        let shards =
            if definition.table.distribution == Distribution::Replicated { 1 } else { nodes };
        let (id, shared) = (definition.table.id, self.shared.clone());
        let lineage = Lineage { id, shards, estimated_rows: 0.into(), shared };
        Change(Step::CreateTable(Arc::new(definition), Arc::new(lineage)))
    }

    fn root(&self, snapshot: &Snapshot) -> Root {
        let folder = self.shared.file.as_ref().map(|file| &file.folder);
        Root::new(snapshot, folder, self.created_with, self.next_table.load(Relaxed))
    }
}

impl Drop for Catalog {
    fn drop(&mut self) {
        if let Some(file) = &self.shared.file {
            // Without them plans are a little worse, and nothing else.
            _ = self.turn().store_estimates();
            file.close();
            file.folder.unlock();
        }
    }
}

/// With another's catalog, or an older one, the sweep would take good segments for garbage.
fn check_belongs(root: &Root, folder: &Folder, witnessed: u64) -> Result<()> {
    folder::check_format(root.format, &folder.catalog())?;
    let problem = if root.database != folder.hex_id() {
        "belongs to another database".to_owned()
    } else if root.version < witnessed {
        format!("is of version {}, but the database has reached {witnessed}", root.version)
    } else {
        return Ok(());
    };
    let message = format!("catalog \"{}\" {problem}", folder.catalog().display());
    Err(Error::new(SqlState::WRONG_STATE, message)
        .with_hint("Restore the whole folder from one copy."))
}
