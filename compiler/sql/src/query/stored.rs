//! A table, a view or a virtual table in FROM.

use std::sync::Arc;

use shardlift_plan::{Error, Result, Rule, Source, SqlState, TableDefinition, ViewDefinition};
use sqlparser::ast::{ObjectName, TableAlias};

use super::{Bound, Output};
use crate::binder::Binder;
use crate::names::{schema_of, visible_columns};
use crate::pg_catalog::is_system_schema;
use crate::rows::Rows;
use crate::scope::Keyed;
use crate::syntax::{self, relation_name};
use crate::{Relation, VirtualTable};

impl Binder<'_, '_, '_> {
    pub fn stored(&mut self, name: &ObjectName, alias: Option<&TableAlias>) -> Result<Bound> {
        if self.shared.names.try_find(name)?.is_none() {
            let own = &relation_name(name)?.value;
            if let Some(table) = self.shared.catalog.virtual_table(schema_of(name), own)? {
                return Ok(self.virtual_rows(table));
            } else if let Some(bound) =
                self.system_relation(schema_of(name), own, alias.is_some())?
            {
                return Ok(bound);
            }
        }
        let relation = self.shared.names.find(name)?;
        let bound = match &relation {
            Relation::View(view) => self.use_view(view)?,
            Relation::Table(definition) => {
                let table = &definition.table;
                let view = self.shared.names.current_view();
                let columns = visible_columns(view.as_deref(), name, table)?;
                let positions: Vec<usize> = columns.iter().map(|&(_, at)| at).collect();
                let columns =
                    columns.into_iter().map(|(name, at)| ((name, table.columns[at].ty), at));
                let bound = self.scan(Source::Table(table.id), &table.name, columns, alias)?;
                self.note_key(definition, &positions, &bound.outputs);
                bound
            }
        };
        match alias {
            Some(alias) if alias.columns.is_empty() => {}
            Some(_) => self.shared.names.note_unnamed_columns(),
            None => {
                let columns = bound.outputs.iter().map(|output| output.column.id);
                self.shared.names.note_owner(name, &relation, columns.collect());
            }
        }
        Ok(bound)
    }

    /// Notes the table's primary key, if all of that is among the columns at `positions`.
    fn note_key(&mut self, table: &TableDefinition, positions: &[usize], outputs: &[Output]) {
        let key = table.keys().find(|it| it.rule == Rule::PrimaryKey);
        let column = |at| positions.iter().position(|it| it == at).map(|it| outputs[it].column);
        let key = key.and_then(|key| key.columns.iter().map(column).collect());
        if let (Some(key), Some(level)) = (key, self.levels.last_mut()) {
            let columns = outputs.iter().map(|output| output.column).collect();
            level.scope.keyed.push(Keyed { key, columns });
        }
    }

    /// Each use is bound anew from the view's text.
    pub fn use_view(&mut self, view: &Arc<ViewDefinition>) -> Result<Bound> {
        let name = &view.name;
        self.spend(view.sql.len() / 16)?;
        self.shared.names.enter(view)?;
        let bound =
            syntax::read(&view.sql, |syntax| Binder::new(self.shared).query(&*syntax.query()?));
        self.shared.names.leave();
        let mut bound = bound.map_err(|error| match error.detail() {
            Some(_) => error.without_position(),
            None => error
                .without_position()
                .with_detail(format!("In the definition of view \"{name}\".")),
        })?;
        if !is_system_schema(&name.schema) && bound.outputs.len() != view.columns.len() {
            let message =
                format!("view \"{name}\" no longer has the columns that it was created with");
            return Err(Error::new(SqlState::INVALID_DEFINITION, message));
        }
        for (output, name) in bound.outputs.iter_mut().zip(&view.columns) {
            output.name = name.as_str().into();
        }
        Ok(bound)
    }

    fn virtual_rows(&mut self, VirtualTable { columns, rows }: VirtualTable) -> Bound {
        let output =
            |(name, ty): (String, _)| Output::new((*name).into(), self.new_column(name, ty));
        let outputs: Vec<_> = columns.into_iter().map(output).collect();
        Bound { rows: Rows::values(outputs.iter().map(|it| it.column).collect(), rows), outputs }
    }
}
