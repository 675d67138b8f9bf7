//! A table, a view or a virtual table in FROM.

use shardlift_plan::{Result, Source};
use sqlparser::ast::{ObjectName, TableAlias};

use super::{Bound, Output};
use crate::binder::Binder;
use crate::names::{schema_of, visible_columns};
use crate::rows::Rows;
use crate::syntax::relation_name;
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

    fn virtual_rows(&mut self, VirtualTable { columns, rows }: VirtualTable) -> Bound {
        let output =
            |(name, ty): (String, _)| Output::new((*name).into(), self.new_column(name, ty));
        let outputs: Vec<_> = columns.into_iter().map(output).collect();
        Bound { rows: Rows::values(outputs.iter().map(|it| it.column).collect(), rows), outputs }
    }
}
