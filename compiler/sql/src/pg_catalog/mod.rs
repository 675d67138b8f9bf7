//! `pg_catalog` and `information_schema`.
//!
//! A table of `tables.txt` becomes literal rows, made from the statement's snapshot, and is then
//! planned and compiled like any other. The views of `views.sql` and the functions of
//! `functions.txt` are SQL over those.

mod definitions;
mod dictionaries;
mod functions;
mod guise;
mod objects;
mod rows;

use std::cell::OnceCell;
use std::rc::Rc;

pub use definitions::type_named;
pub use functions::is_catalog_function;
pub use guise::{Alias, oid_under};
use rustc_hash::FxHashMap;
use shardlift_plan::{ColumnId, Expr, RelationName, Result};

use self::definitions::{Definition, INFORMATION_SCHEMA, PG_CATALOG, SystemTable};
use self::guise::Guise;
use self::objects::Objects;
use crate::binder::{Binder, Shared};
use crate::query::Bound;
use crate::rows::Rows;

/// What one statement has learned of the catalog.
#[derive(Default)]
pub struct State {
    objects: OnceCell<Rc<Objects>>,
    guises: FxHashMap<ColumnId, Guise>,
    /// Whether it has called `_pg_expandarray`, whose results have fields.
    pub has_pairs: bool,
    /// Whether it is bound only for the types of its columns, and so needs no rows.
    is_outline: bool,
}

pub fn is_system_schema(name: &str) -> bool {
    name == PG_CATALOG || name == INFORMATION_SCHEMA
}

impl Shared<'_> {
    fn objects(&self) -> Rc<Objects> {
        let list = || Rc::new(Objects::list(self.catalog, self.system.is_outline));
        self.system.objects.get_or_init(list).clone()
    }
}

impl Binder<'_, '_, '_> {
    /// The table or view of the two schemas that has this name, if there is one.
    pub fn system_relation(
        &mut self,
        schema: Option<&str>,
        own: &str,
        has_alias: bool,
    ) -> Result<Option<Bound>> {
        let is_searched =
            |of: &str| of == PG_CATALOG || self.shared.catalog.search_path().contains(&of);
        let found = definitions::all().iter().find(|it| {
            let RelationName { schema: of, name } = it.name();
            name == own && schema.map_or_else(|| is_searched(of), |schema| schema == of)
        });
        let Some(definition) = found else { return Ok(None) };
        let bound = match definition {
            Definition::Table(table) => self.system_table(table)?,
            Definition::View(view) => self.use_view(view)?,
        };
        if !has_alias {
            let columns = bound.outputs.iter().map(|output| output.column.id).collect();
            self.shared.names.note_owner_named(definition.name().clone(), columns);
        }
        Ok(Some(bound))
    }

    /// The rows of a function of the catalog that is called in FROM without arguments.
    pub fn system_function(&mut self, name: &str) -> Result<Option<Bound>> {
        if name == "pg_get_keywords" {
            return self.system_relation(None, name, true);
        } else if !is_catalog_function(name) {
            return Ok(None);
        }
        let value = self.in_level(|this| this.catalog_function(name, Vec::new()))?;
        let row = Rows::one();
        self.projected(row, vec![(name.into(), value)]).map(Some)
    }

    /// Only the columns that vary are stored in the rows.
    fn system_table(&mut self, table: &SystemTable) -> Result<Bound> {
        let (mut stored, mut exprs) = (Vec::new(), Vec::new());
        for column in &table.columns {
            let expr = column.constant.clone().map(|value| Expr::literal(value, column.ty));
            let expr = expr.unwrap_or_else(|| {
                stored.push(self.new_column(column.name, column.ty));
                stored[stored.len() - 1].into()
            });
            exprs.push((column.name.into(), expr));
        }
        let rows = match self.shared.system.is_outline {
            true => Vec::new(),
            false => rows::of(&table.name.name, &self.shared.objects(), self.shared.catalog),
        };
        debug_assert!(rows.iter().all(|row| row.len() == stored.len()), "{}", table.name);
        let bound = self.projected(Rows::values(stored, rows), exprs)?;
        for (output, column) in bound.outputs.iter().zip(&table.columns) {
            self.shared.system.guises.extend(column.guise.map(|guise| (output.column.id, guise)));
        }
        Ok(bound)
    }
}
