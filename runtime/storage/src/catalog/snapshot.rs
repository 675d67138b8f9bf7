//! The schemas, tables and views of one version, or of a transaction on its way to the next.
//!
//! Versions share the unchanged parts of their maps, so that a statement costs the same however
//! many relations there are.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::OrdMap;
use shardlift_plan::{
    Account, DEFAULT_SCHEMA, Error, RelationName, Result, TableId, ViewDefinition,
};

use super::layout::Layout;
use super::table::StoredTable;
use crate::store::Placed;

/// By the names of their users.
pub type Accounts = BTreeMap<Arc<str>, Account>;

/// Holding it keeps all its data.
#[derive(Clone, Default)]
pub struct Snapshot {
    /// Counts the database's commits.
    pub(super) version: u64,
    /// Drawn at random for each commit.
    pub(super) stamp: u64,
    pub(super) layout: Option<Arc<Layout>>,
    pub(super) schemas: BTreeSet<Arc<str>>,
    pub(super) accounts: Arc<Accounts>,
    pub(super) names: OrdMap<Arc<RelationName>, Named>,
    /// For each name, the views that mention it, by their own names.
    pub(super) mentions: OrdMap<RelationName, OrdMap<RelationName, Arc<ViewDefinition>>>,
    pub(super) tables: OrdMap<TableId, Arc<StoredTable>>,
    pub(super) groups: super::groups::Groups,
}

#[derive(Clone)]
pub(super) enum Named {
    Table(TableId),
    View(Arc<ViewDefinition>),
}

/// A view that was created again is another one, even with the same text.
impl PartialEq for Named {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Table(own), Self::Table(other)) => own == other,
            (Self::View(own), Self::View(other)) => Arc::ptr_eq(own, other),
            _ => false,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Relation<'a> {
    Table(&'a Arc<StoredTable>),
    View(&'a Arc<ViewDefinition>),
}

impl Snapshot {
    /// That of a new database.
    pub(super) fn first() -> Self {
        Self { schemas: [DEFAULT_SCHEMA.into()].into(), ..Self::default() }
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// Only a configured cluster has one.
    pub fn layout(&self) -> Option<&Arc<Layout>> {
        self.layout.as_ref()
    }

    /// Those of all tables.
    pub fn files(&self) -> Result<Vec<Placed>> {
        Ok(self.tables().map(|table| table.files()).collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn has_schema(&self, name: &str) -> bool {
        self.schemas.contains(name)
    }

    pub fn schemas(&self) -> impl Iterator<Item = &str> {
        self.schemas.iter().map(|name| &**name)
    }

    pub fn accounts(&self) -> &Accounts {
        &self.accounts
    }

    pub fn relation(&self, name: &RelationName) -> Option<Relation<'_>> {
        self.names.get(name).map(|named| self.resolve(named))
    }

    /// In order of name.
    pub fn relations(&self) -> impl Iterator<Item = (&RelationName, Relation<'_>)> {
        self.names.iter().map(|(name, named)| (&**name, self.resolve(named)))
    }

    /// A table that a statement was bound to in this snapshot.
    pub fn table(&self, id: TableId) -> Result<&Arc<StoredTable>> {
        self.tables.get(&id).ok_or_else(|| Error::internal("a bound table is missing"))
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<StoredTable>> {
        self.tables.values()
    }

    /// The views that mention `name`.
    pub fn dependents(&self, name: &RelationName) -> impl Iterator<Item = &Arc<ViewDefinition>> {
        self.mentions.get(name).into_iter().flat_map(OrdMap::values)
    }

    pub(super) fn add_name(&mut self, name: RelationName, named: Named) {
        if let Named::View(view) = &named {
            for used in &view.uses {
                let views = self.mentions.entry(used.relation.clone()).or_default();
                views.insert(name.clone(), view.clone());
            }
        }
        self.names.insert(Arc::new(name), named);
    }

    pub(super) fn remove_name(&mut self, name: &RelationName) -> Option<Named> {
        let named = self.names.remove(name)?;
        if let Named::View(view) = &named {
            for used in &view.uses {
                let mut views = self.mentions.remove(&used.relation).unwrap_or_default();
                views.remove(name);
                if !views.is_empty() {
                    self.mentions.insert(used.relation.clone(), views);
                }
            }
        }
        Some(named)
    }

    /// This snapshot with one more table, which has no name in it.
    pub fn with(&self, table: StoredTable) -> Arc<Self> {
        let mut wider = self.clone();
        wider.tables.insert(table.id(), Arc::new(table));
        Arc::new(wider)
    }

    pub(super) fn resolve<'a>(&'a self, named: &'a Named) -> Relation<'a> {
        match named {
            Named::Table(id) => Relation::Table(&self.tables[id]),
            Named::View(view) => Relation::View(view),
        }
    }
}

impl Relation<'_> {
    pub fn name(self) -> RelationName {
        match self {
            Self::Table(table) => table.definition().name(),
            Self::View(view) => view.name.clone(),
        }
    }

    /// "table" or "view".
    pub fn noun(self) -> &'static str {
        if matches!(self, Self::Table(_)) { "table" } else { "view" }
    }
}
