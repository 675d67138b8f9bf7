//! Which changes of the catalog and which writes a statement comes to.

use std::collections::BTreeSet;
use std::sync::Arc;

use shardlift_plan::{Distribution, RelationName, Table, TableDefinition, TableId, ViewDefinition};
use shardlift_sql::{AlterTable, CreateTable, Query, WhenExists, Write, WriteKind};
use shardlift_storage::{Change, Draft, Origins, Relation, StoredTable, WritePlan};

use crate::planner::{Planner, all_rows};
use crate::work::{Load, Tag, Work};
use crate::{Error, Result, SqlState};

/// Gathers one statement's work.
pub(crate) struct Editor<'a> {
    planner: &'a Planner<'a>,
    /// Shows each change what the earlier ones have done.
    trial: Draft,
    pub work: Work,
}

/// What nodes are to do with the rows of a [`Write`]'s query.
pub(crate) fn write_plan(definition: &TableDefinition, kind: WriteKind) -> WritePlan {
    let table = &definition.table;
    let origins = (kind != WriteKind::Insert).then_some(Origins::Deleted);
    if kind == WriteKind::Delete {
        // Any node can note an id.
        let (id, name, distribution) = (table.id, table.name.clone(), Distribution::Random);
        let table = Arc::new(Table { id, name, columns: Vec::new(), distribution });
        return WritePlan { table, checks: Vec::new(), origins, only_measures: false };
    }
    let checks = definition.checks().map(|check| check.name.clone()).collect();
    WritePlan { table: table.clone(), checks, origins, only_measures: false }
}

pub(crate) fn with_id(definition: &TableDefinition, id: TableId) -> TableDefinition {
    let table = Arc::new(Table { id, ..Table::clone(&definition.table) });
    TableDefinition { table, ..definition.clone() }
}

impl<'a> Editor<'a> {
    pub fn new(planner: &'a Planner, tag: Tag) -> Self {
        Self { planner, trial: Draft::new(planner.snapshot().clone()), work: Work::new(tag) }
    }

    pub fn change(&mut self, change: Change) -> Result<()> {
        self.trial.apply(change.clone())?;
        self.work.changes.push(change);
        Ok(())
    }

    pub fn notice(&mut self, notice: String) -> Result<()> {
        self.work.notices.push(notice);
        Ok(())
    }

    /// One that the binder has found.
    fn relation(&self, name: &RelationName) -> Result<Relation<'_>> {
        let relation = self.trial.snapshot().relation(name);
        relation.ok_or_else(|| Error::internal("a bound relation is missing"))
    }

    fn table(&self, id: TableId) -> Result<Arc<StoredTable>> {
        self.trial.snapshot().table(id).cloned()
    }

    pub fn write(&mut self, Write { kind, table, query }: Write) -> Result<()> {
        let id = table.table.id;
        let run = self.planner.load(query, write_plan(&table, kind), self.table(id)?)?;
        let may_repeat_keys = kind != WriteKind::Update { sets_key: false };
        self.work.loads.push(Load { table: id, run, may_repeat_keys });
        Ok(())
    }

    /// Starts measuring these tables, or all.
    pub fn analyze(&mut self, names: Option<Vec<RelationName>>) -> Result<()> {
        let relations = self.planner.snapshot().relations();
        for (_, relation) in
            relations.filter(|(name, _)| names.as_ref().is_none_or(|it| it.contains(name)))
        {
            let Relation::Table(table) = relation else { continue };
            let plan = WritePlan { only_measures: true, ..WritePlan::of(table.table()) };
            let run = self.planner.load(all_rows(table.table()), plan, table.clone())?;
            self.work.measurements.push((table.clone(), run));
        }
        Ok(())
    }

    pub fn create_table(&mut self, create: CreateTable) -> Result<()> {
        let CreateTable { definition, when_exists, query } = create;
        if self.make_way("table", &definition.name(), when_exists)? {
            return self.add_table(&definition, query);
        } else if query.is_some() {
            self.work.tag = Tag::Plain("CREATE TABLE AS");
        }
        Ok(())
    }

    /// Under a new id, which no writer of an earlier table of that name has.
    fn add_table(&mut self, definition: &TableDefinition, rows: Option<Query>) -> Result<()> {
        let engine = self.planner.engine;
        let id = engine.catalog.new_table_id();
        let nodes = self.planner.shards();
        self.change(engine.catalog.create_table(with_id(definition, id), nodes))?;
        let table = self.table(id)?.definition().clone();
        rows.map_or(Ok(()), |query| self.write(Write { kind: WriteKind::Insert, table, query }))
    }

    pub fn create_view(&mut self, view: ViewDefinition, when_exists: WhenExists) -> Result<()> {
        if self.make_way("view", &view.name, when_exists)? {
            self.change(Change::create_view(view))?;
        }
        Ok(())
    }

    /// Says whether the CREATE is to go ahead.
    fn make_way(&mut self, noun: &str, name: &RelationName, when: WhenExists) -> Result<bool> {
        match (self.trial.snapshot().relation(name), when) {
            (None, _) | (_, WhenExists::Fail) => Ok(true),
            (Some(_), WhenExists::Skip) => {
                self.notice(format!("relation \"{name}\" already exists, skipping")).map(|()| false)
            }
            (Some(old), _) if old.noun() == noun => self.change(Change::drop(old)).map(|()| true),
            (Some(_), _) => {
                Err(Error::new(SqlState::WRONG_OBJECT_TYPE, format!("\"{name}\" is not a {noun}")))
            }
        }
    }

    pub fn create_schema(&mut self, name: &str, if_not_exists: bool) -> Result<()> {
        if if_not_exists && self.trial.snapshot().has_schema(name) {
            return self.notice(format!("schema \"{name}\" already exists, skipping"));
        }
        self.change(Change::create_schema(name))
    }

    pub fn truncate(&mut self, names: Vec<RelationName>) -> Result<()> {
        for name in BTreeSet::from_iter(names) {
            if let relation @ Relation::Table(table) = self.relation(&name)? {
                let definition = table.definition().clone();
                self.change(Change::drop(relation))?;
                self.add_table(&definition, None)?;
            }
        }
        Ok(())
    }

    pub fn alter(
        &mut self,
        AlterTable { old, new, kept, query, notices }: AlterTable,
    ) -> Result<()> {
        self.work.notices.extend(notices);
        let (name, table) = (old.name(), self.table(old.table.id)?);
        let views = self.trial.snapshot().dependents(&name);
        let views =
            views.map(|view| follow(view, &old, &new, &kept)).collect::<Result<Vec<_>>>()?;
        if query.is_some() {
            self.change(Change::drop(Relation::Table(&table)))?;
            self.add_table(&new, query)?;
        } else {
            self.change(Change::redefine(&table, new.clone()))?;
        }
        for view in views {
            self.create_view(view, WhenExists::Replace)?;
        }
        if name != new.name() {
            self.change(Change::confirm_unused(name))?;
        }
        Ok(())
    }

    pub fn drop(&mut self, names: Vec<RelationName>, cascade: bool) -> Result<()> {
        let mut all = BTreeSet::from_iter(names);
        let mut unvisited = Vec::from_iter(all.iter().cloned());
        while let Some(name) = unvisited.pop().filter(|_| cascade) {
            for view in self.trial.snapshot().dependents(&name) {
                if all.insert(view.name.clone()) {
                    self.work.notices.push(format!("drop cascades to view \"{}\"", view.name));
                    unvisited.push(view.name.clone());
                }
            }
        }
        for name in &all {
            self.change(Change::drop(self.relation(name)?))?;
        }
        all.into_iter().try_for_each(|name| self.change(Change::confirm_unused(name)))
    }

    pub fn drop_schemas(
        &mut self,
        names: Vec<String>,
        if_exists: bool,
        cascade: bool,
    ) -> Result<()> {
        for name in BTreeSet::from_iter(names) {
            if if_exists && !self.trial.snapshot().has_schema(&name) {
                self.notice(format!("schema \"{name}\" does not exist, skipping"))?;
                continue;
            }
            let mut held = Vec::new();
            for (own, relation) in self.trial.snapshot().relations() {
                if cascade && own.schema == name {
                    self.work
                        .notices
                        .push(format!("drop cascades to {} \"{own}\"", relation.noun()));
                    held.push(own.clone());
                }
            }
            self.drop(held, cascade)?;
            self.change(Change::drop_schema(&name))?;
        }
        Ok(())
    }
}

/// The view that reads from `new` what `view` reads from `old`.
fn follow(
    view: &ViewDefinition,
    old: &TableDefinition,
    new: &TableDefinition,
    kept: &[Option<usize>],
) -> Result<ViewDefinition> {
    let (name, mut followed) = (old.name(), view.clone());
    for used in followed.uses.iter_mut().filter(|used| used.relation == name) {
        used.relation = new.name();
        for (_, now) in &mut used.columns {
            // A table that has replaced the view's own may lack the column already.
            let Some(position) = old.table.columns.iter().position(|it| it.name == *now) else {
                continue;
            };
            let position = kept[position].ok_or_else(|| {
                let view = &view.name;
                let message =
                    format!("cannot drop column \"{now}\" because view \"{view}\" uses it");
                Error::new(SqlState::DEPENDENT_OBJECTS, message).with_hint("Drop the view first.")
            })?;
            now.clone_from(&new.table.columns[position].name);
        }
    }
    Ok(followed)
}
