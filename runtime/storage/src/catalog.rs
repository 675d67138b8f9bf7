//! The coordinator's record of tables and views, as a series of immutable versions.
//!
//! A commit takes three steps. [`Catalog::prepare`] checks the changes and numbers the next
//! version, the nodes file their staged segments under that number, and [`Catalog::publish`] makes
//! it the version that new statements read. Only the last step has any visible effect.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardlift_plan::{Error, Result, SqlState, Table, TableId, TableStats};

use crate::Statistics;

/// Counts a database's commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pub u64);

#[derive(Default)]
pub struct Catalog {
    latest: Mutex<Arc<Snapshot>>,
    next_table_id: AtomicU64,
}

/// The catalog at one version.
#[derive(Clone, Default)]
pub struct Snapshot {
    version: Version,
    relations: BTreeMap<Arc<str>, Relation>,
    tables: BTreeMap<TableId, Arc<StoredTable>>,
}

#[derive(Clone)]
pub enum Relation {
    Table(Arc<StoredTable>),
    View(Arc<View>),
}

/// A table, and what is known of its rows at one version.
pub struct StoredTable {
    definition: Arc<Table>,
    statistics: Statistics,
    /// Worked out for the first query, so that a run of inserts does not pay for it.
    stats: OnceLock<Arc<TableStats>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    pub name: String,
    pub columns: Vec<String>,
    /// The query, which is bound anew by each statement that uses it.
    pub sql: String,
}

/// One part of a commit.
pub enum Change {
    /// With an id from [`Catalog::new_table_id`].
    CreateTable(Table),
    CreateView(View),
    /// Removes the table or view of this name.
    Drop(String),
    /// Accounts for rows that the nodes have staged.
    Append(TableId, Statistics),
}

impl Catalog {
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.latest.lock().clone()
    }

    /// An id under which rows can be staged before their table is committed.
    pub fn new_table_id(&self) -> TableId {
        TableId(self.next_table_id.fetch_add(1, Ordering::Relaxed))
    }

    /// The version that `changes`, applied in order, would make of the latest one.
    pub fn prepare(&self, changes: Vec<Change>) -> Result<Snapshot> {
        let mut next = Snapshot::clone(&self.snapshot());
        next.version.0 += 1;
        changes.into_iter().try_for_each(|change| next.apply(change))?;
        Ok(next)
    }

    /// Commits a prepared version. Commits must take turns from `prepare` to here.
    pub fn publish(&self, next: Snapshot) -> Result<()> {
        let mut latest = self.latest.lock();
        if next.version.0 != latest.version.0 + 1 {
            return Err(Error::internal("two commits prepared the same version"));
        }
        *latest = Arc::new(next);
        Ok(())
    }
}

impl Snapshot {
    pub fn version(&self) -> Version {
        self.version
    }

    pub fn relation(&self, name: &str) -> Option<&Relation> {
        self.relations.get(name)
    }

    /// In order of name.
    pub fn relations(&self) -> impl Iterator<Item = &Relation> {
        self.relations.values()
    }

    pub fn table(&self, id: TableId) -> Option<&Arc<StoredTable>> {
        self.tables.get(&id)
    }

    fn apply(&mut self, change: Change) -> Result<()> {
        match change {
            Change::CreateTable(table) => {
                self.check_unused(&table.name)?;
                self.put_table(Arc::new(table), Statistics::default());
            }
            Change::CreateView(view) => {
                self.check_unused(&view.name)?;
                self.relations.insert(view.name.as_str().into(), Relation::View(Arc::new(view)));
            }
            Change::Drop(name) => {
                let dropped = self.relations.remove(name.as_str()).ok_or_else(|| {
                    let message = format!("relation \"{name}\" does not exist");
                    Error::new(SqlState::UNDEFINED_TABLE, message)
                })?;
                if let Relation::Table(table) = dropped {
                    self.tables.remove(&table.definition.id);
                }
            }
            Change::Append(id, added) => {
                let table = self.table(id).ok_or_else(|| {
                    let message = "the table was dropped while rows were written to it";
                    Error::new(SqlState::UNDEFINED_TABLE, message)
                })?;
                let mut statistics = table.statistics.clone();
                statistics.merge(added);
                self.put_table(table.definition.clone(), statistics);
            }
        }
        Ok(())
    }

    fn check_unused(&self, name: &str) -> Result<()> {
        if self.relations.contains_key(name) {
            let message = format!("relation \"{name}\" already exists");
            return Err(Error::new(SqlState::DUPLICATE_TABLE, message));
        }
        Ok(())
    }

    fn put_table(&mut self, definition: Arc<Table>, statistics: Statistics) {
        let (id, name) = (definition.id, definition.name.as_str().into());
        let table = Arc::new(StoredTable { definition, statistics, stats: OnceLock::new() });
        self.tables.insert(id, table.clone());
        self.relations.insert(name, Relation::Table(table));
    }
}

impl StoredTable {
    pub fn definition(&self) -> &Arc<Table> {
        &self.definition
    }

    pub fn stats(&self) -> Arc<TableStats> {
        let summarize = || Arc::new(self.statistics.summarize(&self.definition.columns));
        self.stats.get_or_init(summarize).clone()
    }
}
