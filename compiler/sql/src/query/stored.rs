//! A table or a view in FROM.

use shardlift_plan::{Result, Source};
use sqlparser::ast::{ObjectName, TableAlias};

use super::Bound;
use crate::Relation;
use crate::binder::Binder;
use crate::names::visible_columns;

impl Binder<'_, '_, '_> {
    pub fn stored(&mut self, name: &ObjectName, alias: Option<&TableAlias>) -> Result<Bound> {
        let relation = self.shared.names.find(name)?;
        let bound = match &relation {
            Relation::View(view) => self.use_view(view)?,
            Relation::Table(definition) => {
                let table = &definition.table;
                let view = self.shared.names.current_view();
                let columns = visible_columns(view.as_deref(), name, table)?;
                let columns =
                    columns.into_iter().map(|(name, at)| ((name, table.columns[at].ty), at));
                self.scan(Source::Table(table.id), &table.name, columns, alias)?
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
}
