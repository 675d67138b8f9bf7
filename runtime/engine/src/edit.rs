//! CREATE and DROP: which changes of the catalog they come to.

use std::sync::Arc;

use shardlift_plan::{RelationName, TableDefinition, ViewDefinition};
use shardlift_sql::{ObjectKind, Query, WhenExists};
use shardlift_storage::{Change, Draft, Relation, StoredTable, WritePlan};

use crate::planner::Planner;
use crate::work::{Load, Tag, Work};
use crate::{Error, Result, SqlState};

/// Gathers one statement's changes.
pub(crate) struct Editor<'a> {
    planner: &'a Planner<'a>,
    /// Shows each change what the earlier ones have done.
    trial: Draft,
    pub work: Work,
}

impl<'a> Editor<'a> {
    pub fn new(planner: &'a Planner, tag: Tag) -> Self {
        Self { planner, trial: Draft::new(planner.snapshot().clone()), work: Work::new(tag) }
    }

    fn change(&mut self, change: Change) -> Result<()> {
        self.trial.apply(change.clone())?;
        self.work.changes.push(change);
        Ok(())
    }

    /// Gives the table, unless an existing one stays.
    pub fn create_table(
        &mut self,
        definition: TableDefinition,
        when_exists: WhenExists,
    ) -> Result<Option<Arc<StoredTable>>> {
        let (engine, id) = (self.planner.engine, definition.table.id);
        if !self.make_way(ObjectKind::Table, &definition.name(), when_exists)? {
            return Ok(None);
        }
        self.change(engine.catalog.create_table(definition, engine.cluster.data_nodes()))?;
        Ok(Some(self.trial.snapshot().table(id)?.clone()))
    }

    pub fn fill(&mut self, table: Arc<StoredTable>, query: Query) -> Result<()> {
        let (id, plan) = (table.id(), WritePlan::of(table.table()));
        let run = self.planner.load(query, plan, table)?;
        self.work.loads.push(Load { table: id, run, may_repeat_keys: true });
        Ok(())
    }

    pub fn create_view(&mut self, view: ViewDefinition, when_exists: WhenExists) -> Result<()> {
        if self.make_way(ObjectKind::View, &view.name, when_exists)? {
            self.change(Change::create_view(view))?;
        }
        Ok(())
    }

    /// Says whether the CREATE is to go ahead.
    fn make_way(
        &mut self,
        kind: ObjectKind,
        name: &RelationName,
        when: WhenExists,
    ) -> Result<bool> {
        match (self.trial.snapshot().relation(name), when) {
            (None, _) | (_, WhenExists::Fail) => Ok(true),
            (Some(_), WhenExists::Skip) => {
                self.work.notices.push(format!("relation \"{name}\" already exists, skipping"));
                Ok(false)
            }
            (Some(old), WhenExists::Replace) => {
                self.change(Change::make_way(of_kind(old, kind)?)).map(|()| true)
            }
        }
    }

    pub fn drop(&mut self, kind: ObjectKind, name: &RelationName, if_exists: bool) -> Result<()> {
        if let Some(relation) = self.trial.snapshot().relation(name) {
            return self.change(Change::drop(of_kind(relation, kind)?));
        }
        let message = format!("{} \"{name}\" does not exist", noun(kind));
        if !if_exists {
            return Err(Error::new(SqlState::UNDEFINED_TABLE, message));
        }
        self.work.notices.push(message + ", skipping");
        Ok(())
    }
}

fn noun(kind: ObjectKind) -> &'static str {
    if kind == ObjectKind::Table { "table" } else { "view" }
}

fn of_kind(relation: Relation, kind: ObjectKind) -> Result<Relation> {
    if relation.noun() == noun(kind) {
        return Ok(relation);
    }
    let message = format!("\"{}\" is not a {}", relation.name(), noun(kind));
    Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message))
}
