//! The steps of a transaction. Each is applied to the transaction's own snapshot, and once more to
//! the latest version at its commit, where it finds out whether another has got in its way.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use shardlift_plan::{
    Account, Error, RelationName, Result, SqlState, TableDefinition, ViewDefinition,
};

use super::compaction::Moves;
use super::contents::{Contents, Segment};
use super::layout::Layout;
use super::pin::Lineage;
use super::snapshot::{Named, Relation, Snapshot};
use super::table::StoredTable;
use crate::piece::PieceId;
use crate::row_set::RowSet;
use crate::statistics::Statistics;
use crate::store::{NewEntries, Written};

#[derive(Clone)]
pub struct Change(pub(super) Step);

#[derive(Clone)]
pub(super) enum Step {
    CreateSchema(Arc<str>),
    DropSchema(Arc<str>),
    CreateTable(Arc<TableDefinition>, Arc<Lineage>),
    CreateView(Arc<ViewDefinition>),
    /// A user's account as the transaction saw it, and from now on.
    Account(Arc<str>, Option<Account>, Option<Account>),
    Drop(Seen),
    ConfirmUnused(RelationName),
    Redefine(Seen, Arc<TableDefinition>),
    Write(Arc<RowChange>),
    Estimate(Arc<TableDefinition>, Arc<Statistics>),
    Group(super::groups::GroupChange),
    Arrange(Arc<Layout>),
}

/// A relation as the transaction saw it. It must still be so at the commit.
#[derive(Clone)]
pub(super) enum Seen {
    Table(Arc<TableDefinition>, u64),
    View(Arc<ViewDefinition>),
}

pub(super) struct RowChange {
    pub table: Arc<TableDefinition>,
    pub deleted: FxHashMap<PieceId, RowSet>,
    pub segments: Vec<Segment>,
    /// Each with its shard.
    pub entries: Vec<(usize, NewEntries)>,
    /// `None` if the new segments only hold the deleted rows again.
    pub statistics: Option<Statistics>,
}

impl Change {
    pub fn create_schema(name: &str) -> Self {
        Self(Step::CreateSchema(name.into()))
    }

    pub fn drop_schema(name: &str) -> Self {
        Self(Step::DropSchema(name.into()))
    }

    /// Creates, alters or drops a user.
    pub fn account(name: &str, old: Option<Account>, new: Option<Account>) -> Self {
        Self(Step::Account(name.into(), old, new))
    }

    /// The holders must have their files, and with another number of shards the same transaction
    /// must write every distributed table anew.
    pub fn arrange(layout: Layout) -> Self {
        Self(Step::Arrange(Arc::new(layout)))
    }

    pub fn create_view(view: ViewDefinition) -> Self {
        Self(Step::CreateView(Arc::new(view)))
    }

    /// Views that use the relation will read whichever gets its name next.
    pub fn drop(relation: Relation) -> Self {
        Self(Step::Drop(Seen::of(relation)))
    }

    /// Fails if a view uses a relation of this name.
    pub fn confirm_unused(name: RelationName) -> Self {
        Self(Step::ConfirmUnused(name))
    }

    /// The new definition must keep the table's id, its columns' types and its distribution.
    pub fn redefine(table: &Arc<StoredTable>, definition: TableDefinition) -> Self {
        Self(Step::Redefine(Seen::of(Relation::Table(table)), Arc::new(definition)))
    }

    /// Takes over what the nodes have written to `table`, whose row ids they have used.
    pub fn write(table: &StoredTable, reports: Vec<Written>) -> Result<Self> {
        Ok(Self(Step::Write(Arc::new(RowChange::new(table, reports)?))))
    }

    /// Replaces the segments of `source` with their rewritten rows. They must be among those of
    /// `table` that [only this transaction has](super::Draft::to_merge).
    pub fn merge(table: &StoredTable, source: &StoredTable, reports: Vec<Written>) -> Result<Self> {
        let (change, _) = source.replacement(reports)?;
        let (table, deleted) = (table.definition.clone(), source.contents()?.live_sets());
        Ok(Self(Step::Write(Arc::new(RowChange { table, deleted, statistics: None, ..change }))))
    }

    /// Takes the table's estimates from a write of all its rows that only measured them.
    pub fn estimate(table: &StoredTable, reports: Vec<Written>) -> Self {
        let mut statistics = Statistics::default();
        reports.into_iter().for_each(|report| statistics.merge(report.statistics));
        Self(Step::Estimate(table.definition.clone(), statistics.into()))
    }

    /// How many rows it adds, and how many it deletes.
    pub fn rows(&self) -> (u64, u64) {
        let Step::Write(change) = &self.0 else { return (0, 0) };
        let added = change.statistics.as_ref().map_or(0, |statistics| statistics.rows);
        (added, change.deleted.values().map(|rows| rows.count() as u64).sum())
    }
}

impl Seen {
    fn of(relation: Relation) -> Self {
        match relation {
            Relation::Table(table) => Self::Table(table.definition.clone(), table.writes),
            Relation::View(view) => Self::View(view.clone()),
        }
    }

    /// Gives the relation's name if `snapshot` has it unchanged.
    fn confirm(&self, snapshot: &Snapshot) -> Result<RelationName> {
        let name = match self {
            Self::Table(definition, _) => definition.name(),
            Self::View(view) => view.name.clone(),
        };
        let is_unchanged = match (self, snapshot.relation(&name)) {
            (Self::Table(definition, writes), Some(Relation::Table(table))) => {
                Arc::ptr_eq(definition, &table.definition) && *writes == table.writes
            }
            (Self::View(seen), Some(Relation::View(view))) => Arc::ptr_eq(seen, view),
            _ => false,
        };
        if is_unchanged { Ok(name) } else { Err(conflict("change to", &name)) }
    }
}

impl RowChange {
    pub fn new(table: &StoredTable, reports: Vec<Written>) -> Result<Self> {
        let (shared, contents) = (&table.lineage.shared, table.contents()?);
        let mut change = Self {
            table: table.definition.clone(),
            deleted: FxHashMap::default(),
            segments: Vec::new(),
            entries: Vec::new(),
            statistics: Some(Statistics::default()),
        };
        for Written { shard, segments, entries, statistics, deleted } in reports {
            change.segments.extend(segments.into_iter().map(|new| {
                let (piece, rows, length) = (shared.piece(new.id, new.bytes), new.rows, new.length);
                Segment { piece, shard, rows, length, deleted: 0, live: None }
            }));
            change.entries.extend(entries.into_iter().map(|entries| (shard, entries)));
            change.statistics.get_or_insert_default().merge(statistics);
            for (number, rows) in deleted {
                let segment = contents.segments.get(number);
                let segment = segment.ok_or_else(|| Error::internal("a row id is out of range"))?;
                change.deleted.entry(segment.piece.id).or_default().add(&rows);
            }
        }
        Ok(change)
    }

    /// Adds the segments and the dictionary entries.
    pub fn add_to(&self, table: &mut StoredTable) -> Result<()> {
        let shared = table.lineage.shared.clone();
        let contents = table.contents_mut();
        contents.segments.extend_from_slice(&self.segments);
        for (shard, new) in &self.entries {
            if !contents.extend(*shard, new, &shared)? {
                return Err(conflict("failover of", &self.table.name()));
            }
        }
        Ok(())
    }
}

impl Snapshot {
    /// After an error the snapshot must not be used.
    pub(super) fn apply(&mut self, change: &Change, moves: &Moves) -> Result<()> {
        match &change.0 {
            Step::CreateSchema(name) => self.create_schema(name),
            Step::DropSchema(name) => self.drop_schema(name),
            Step::CreateTable(definition, lineage) => self.create_table(definition, lineage),
            Step::CreateView(view) => self.create_view(view),
            Step::Account(name, old, new) => self.set_account(name, old.as_ref(), new.clone()),
            Step::Drop(seen) => self.drop(seen),
            Step::ConfirmUnused(name) => self.confirm_unused(name),
            Step::Redefine(seen, definition) => self.redefine(seen, definition),
            Step::Write(change) => self.write(change, moves),
            Step::Estimate(definition, statistics) => self.estimate(definition, statistics),
            Step::Group(change) => self.groups.apply(change),
            Step::Arrange(layout) => {
                self.layout = Some(layout.clone());
                Ok(())
            }
        }
    }

    /// Estimates conflict with nothing. Those of a table that has gone or changed are dropped.
    fn estimate(&mut self, definition: &Arc<TableDefinition>, fresh: &Statistics) -> Result<()> {
        let table = self.tables.get_mut(&definition.table.id);
        if let Some(table) = table.filter(|table| Arc::ptr_eq(&table.definition, definition)) {
            StoredTable::make_mut(table)?.contents_mut().statistics.take_estimates(fresh);
        }
        Ok(())
    }

    fn set_account(
        &mut self,
        name: &Arc<str>,
        old: Option<&Account>,
        new: Option<Account>,
    ) -> Result<()> {
        if self.accounts.get(name) != old {
            return Err(conflict("change to user", name));
        }
        let accounts = Arc::make_mut(&mut self.accounts);
        match new {
            Some(account) => accounts.insert(name.clone(), account),
            None => accounts.remove(name),
        };
        Ok(())
    }

    fn create_schema(&mut self, name: &Arc<str>) -> Result<()> {
        if self.schemas.insert(name.clone()) {
            return Ok(());
        }
        Err(Error::new(SqlState::DUPLICATE_SCHEMA, format!("schema \"{name}\" already exists")))
    }

    fn drop_schema(&mut self, name: &str) -> Result<()> {
        self.check_schema(name)?;
        if let Some((held, relation)) = self.relations().find(|(held, _)| held.schema == name) {
            return Err(needed(&format!("schema \"{name}\""), relation.noun(), held));
        }
        self.schemas.remove(name);
        Ok(())
    }

    fn check_schema(&self, name: &str) -> Result<()> {
        if self.has_schema(name) {
            return Ok(());
        }
        Err(Error::new(SqlState::UNDEFINED_SCHEMA, format!("schema \"{name}\" does not exist")))
    }

    fn create_table(&mut self, definition: &Arc<TableDefinition>, of: &Arc<Lineage>) -> Result<()> {
        self.name(definition.name(), Named::Table(of.id))?;
        let table = StoredTable::new(definition.clone(), of.clone(), Some(Arc::default()));
        if !table.is_replicated() && self.layout().is_some_and(|it| it.shards() != of.shards) {
            return Err(conflict("rebalancing of", &definition.name()));
        }
        self.tables.insert(of.id, Arc::new(table));
        Ok(())
    }

    fn create_view(&mut self, view: &Arc<ViewDefinition>) -> Result<()> {
        match view.uses.iter().find(|it| !self.names.contains_key(&it.relation)) {
            Some(gone) => Err(conflict("change to", &gone.relation)),
            None => self.name(view.name.clone(), Named::View(view.clone())),
        }
    }

    fn name(&mut self, name: RelationName, named: Named) -> Result<()> {
        self.check_schema(&name.schema)?;
        if self.names.contains_key(&name) {
            let message = format!("relation \"{name}\" already exists");
            return Err(Error::new(SqlState::DUPLICATE_TABLE, message));
        }
        self.add_name(name, named);
        Ok(())
    }

    fn confirm_unused(&self, name: &RelationName) -> Result<()> {
        let Some(view) = self.dependents(name).next() else { return Ok(()) };
        Err(needed(&format!("\"{name}\""), "view", &view.name))
    }

    fn drop(&mut self, seen: &Seen) -> Result<()> {
        let name = seen.confirm(self)?;
        if let Some(Named::Table(id)) = self.remove_name(&name) {
            // Older snapshots could not load it afterwards. A damaged table can be dropped too.
            _ = self.tables.remove(&id).map(|table| table.contents());
        }
        Ok(())
    }

    fn redefine(&mut self, seen: &Seen, definition: &Arc<TableDefinition>) -> Result<()> {
        let (name, id) = (seen.confirm(self)?, definition.table.id);
        if name != definition.name() {
            self.name(definition.name(), Named::Table(id))?;
            self.remove_name(&name);
        }
        let table = self.tables.get_mut(&id).ok_or_else(|| conflict("change to", &name))?;
        StoredTable::make_mut(table)?.definition = definition.clone();
        Ok(())
    }

    fn write(&mut self, change: &RowChange, moves: &Moves) -> Result<()> {
        let table = self.tables.get_mut(&change.table.table.id);
        let table = table.filter(|table| Arc::ptr_eq(&table.definition, &change.table));
        let table = table.ok_or_else(|| conflict("change to", &change.table.name()))?;
        let table = StoredTable::make_mut(table)?;
        let shared = table.lineage.shared.clone();
        let contents: &mut Contents = table.contents_mut();
        if !moves.follow(&change.deleted).is_some_and(|rows| contents.delete(&rows, &shared)) {
            return Err(conflict("update of", &change.table.name()));
        }
        if let Some(statistics) = &change.statistics {
            if contents.segments.is_empty() {
                contents.statistics = Statistics::default();
            }
            contents.statistics.merge(statistics.clone());
        }
        table.writes += 1;
        change.add_to(table)
    }
}

pub(super) fn conflict(what: &str, name: &impl std::fmt::Display) -> Error {
    let message = format!("could not serialize access due to concurrent {what} \"{name}\"");
    Error::new(SqlState::SERIALIZATION_FAILURE, message).with_hint("Run the transaction again.")
}

fn needed(what: &str, noun: &str, dependent: &RelationName) -> Error {
    let message = format!("cannot drop {what} because {noun} \"{dependent}\" depends on it");
    Error::new(SqlState::DEPENDENT_OBJECTS, message)
        .with_hint("Use DROP ... CASCADE to drop the dependent objects too.")
}
