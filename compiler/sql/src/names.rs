//! What the names of tables and views stand for.
//!
//! A statement's own names go by the search path. Those in a view's text stand for what they stood
//! for when the view was made, whatever has been renamed or added since.

use std::sync::Arc;

use shardlift_plan::{
    Column, ColumnId, Error, RelationName, Result, SqlState, Table, Use, ViewDefinition,
};
use sqlparser::ast::{Ident, ObjectName};

use crate::error::{error, unknown_name};
use crate::syntax::{name_position, offset, relation_name};
use crate::{Catalog, File, Relation};

pub struct Names<'a> {
    pub catalog: &'a dyn Catalog,
    /// The views being bound, the outermost first.
    views: Vec<Arc<ViewDefinition>>,
    /// The view that the statement makes. If it replaces another, it must not reach that.
    pub defining: Option<RelationName>,
    /// What the text of that view uses, with all columns.
    uses: Vec<Use>,
    /// Whether that text reaches columns without naming them.
    has_unnamed: bool,
    /// The columns of the relations that have no alias, for names with three parts.
    owners: Vec<(RelationName, Vec<ColumnId>)>,
}

/// The schema that a name gives, if any.
pub fn schema_of(name: &ObjectName) -> Option<&str> {
    let [schema, _] = &name.0[..] else { return None };
    schema.as_ident().map(|schema| &*schema.value)
}

fn use_of<'v>(view: &'v ViewDefinition, name: &ObjectName) -> Option<&'v Use> {
    let (schema, own) = (schema_of(name), &relation_name(name).ok()?.value);
    view.uses.iter().find(|it| it.schema.as_deref() == schema && it.name == *own)
}

/// The names and positions of the columns of `table`, which `view` or the statement calls `name`.
pub fn visible_columns<'t>(
    view: Option<&'t ViewDefinition>,
    name: &ObjectName,
    table: &'t Table,
) -> Result<Vec<(&'t str, usize)>> {
    let names = table.columns.iter().map(|column| &*column.name);
    let Some(used) = view.and_then(|view| use_of(view, name)) else {
        return Ok(names.zip(0..).collect());
    };
    let visible = used.columns.iter().map(|(called, now)| {
        let gone = || unknown_name(SqlState::UNDEFINED_COLUMN, "column", now, []);
        Ok((&**called, names.clone().position(|name| name == now).ok_or_else(gone)?))
    });
    visible.collect()
}

impl<'a> Names<'a> {
    pub fn new(catalog: &'a dyn Catalog) -> Self {
        let (views, uses, owners) = Default::default();
        Self { catalog, views, defining: None, uses, has_unnamed: false, owners }
    }

    /// The full name for a new table or view.
    pub fn new_name(&self, name: &ObjectName) -> Result<RelationName> {
        let schema = schema_of(name).map_or_else(|| self.current_schema(), Ok);
        let schema = schema.map_err(|error| error.at(name_position(name)))?;
        Ok(RelationName::new(schema, &relation_name(name)?.value))
    }

    pub fn current_schema(&self) -> Result<&'a str> {
        self.catalog.search_path().first().copied().ok_or_else(|| {
            Error::new(SqlState::UNDEFINED_SCHEMA, "no schema has been selected to create in")
                .with_hint("None of the schemas in search_path exists.")
        })
    }

    /// A view's text never means the Arrow data of whoever happens to read the view.
    pub fn arrow_table(&self, name: &ObjectName) -> Option<File> {
        let own =
            relation_name(name).ok().filter(|_| name.0.len() == 1 && self.views.is_empty())?;
        self.catalog.arrow_table(&own.value)
    }

    pub fn try_find(&self, name: &ObjectName) -> Result<Option<Relation>> {
        if self.arrow_table(name).is_some() {
            let message =
                format!("\"{}\" is registered data, which only queries can use", as_written(name));
            return Err(error(SqlState::WRONG_OBJECT_TYPE, name_position(name), message)
                .with_hint(
                    "CREATE TABLE AS copies it. A schema's name reaches a table that it hides.",
                ));
        }
        let (schema, own) = (schema_of(name), &relation_name(name)?.value);
        let within = |schema| self.catalog.relation(&RelationName::new(schema, own));
        Ok(match (self.views.last(), schema) {
            (Some(view), _) => {
                use_of(view, name).and_then(|it| self.catalog.relation(&it.relation))
            }
            (None, Some(schema)) => within(schema),
            (None, None) => self.catalog.search_path().into_iter().find_map(within),
        })
    }

    pub fn find(&mut self, name: &ObjectName) -> Result<Relation> {
        let Some(relation) = self.try_find(name)? else {
            let (known, written) = (self.catalog.relation_names(), as_written(name));
            let known = known.iter().map(|it| &**it);
            let unknown = unknown_name(SqlState::UNDEFINED_TABLE, "relation", &written, known);
            return Err(unknown.at(name_position(name)));
        };
        if self.defining.is_some() && self.views.is_empty() {
            let table =
                if let Relation::Table(it) = &relation { &it.table.columns[..] } else { &[] };
            let used = Use {
                schema: schema_of(name).map(String::from),
                name: relation_name(name)?.value.clone(),
                relation: relation.name(),
                columns: table.iter().map(|it| (it.name.clone(), it.name.clone())).collect(),
            };
            if !self.uses.contains(&used) {
                self.uses.push(used);
            }
        }
        Ok(relation)
    }

    /// The view whose text is being bound.
    pub fn current_view(&self) -> Option<Arc<ViewDefinition>> {
        self.views.last().cloned()
    }

    /// Binding the view's text follows, and then [`leave`](Self::leave).
    pub fn enter(&mut self, view: &Arc<ViewDefinition>) -> Result<()> {
        let outer = self.views.iter().map(|outer| &outer.name);
        if outer.chain(&self.defining).any(|outer| *outer == view.name) {
            let message = format!("view \"{}\" refers to itself", view.name);
            return Err(Error::new(SqlState::INVALID_DEFINITION, message));
        }
        self.views.push(view.clone());
        Ok(())
    }

    pub fn leave(&mut self) {
        self.views.pop();
    }

    /// Notes a `*`, or a list of aliases for columns.
    pub fn note_unnamed_columns(&mut self) {
        self.has_unnamed |= self.views.is_empty();
    }

    /// What the view being made uses. A column counts if its name is among the `words` of the text.
    pub fn into_uses(mut self, words: &[String]) -> Vec<Use> {
        let is_written = |name: &str| words.iter().any(|word| word == name);
        if !self.has_unnamed && !is_written("natural") {
            self.uses.iter_mut().for_each(|it| it.columns.retain(|(name, _)| is_written(name)));
        }
        self.uses
    }

    /// Notes the columns of a relation that is called by its own name.
    pub fn note_owner(&mut self, name: &ObjectName, of: &Relation, columns: Vec<ColumnId>) {
        let schema = schema_of(name).map_or_else(|| of.name().schema, String::from);
        let own = relation_name(name).map_or("", |own| &own.value);
        self.note_owner_named(RelationName::new(schema, own), columns);
    }

    pub fn note_owner_named(&mut self, name: RelationName, columns: Vec<ColumnId>) {
        self.owners.push((name, columns));
    }

    /// Checks that `column`, which `table` has been found to have, is of that table in `schema`.
    pub fn confirm_owner(&self, schema: &Ident, table: &Ident, column: Column) -> Result<Column> {
        let name = RelationName::new(&schema.value, &table.value);
        if self.owners.iter().any(|(owner, ids)| *owner == name && ids.contains(&column.id)) {
            return Ok(column);
        }
        let message = format!("invalid reference to FROM-clause entry for table \"{}\"", name.name);
        Err(error(SqlState::UNDEFINED_TABLE, offset(schema.span), message)
            .with_hint("Give the table an alias, and use that."))
    }
}

/// Without quotes.
pub fn as_written(name: &ObjectName) -> String {
    let parts = name.0.iter().filter_map(|part| Some(&*part.as_ident()?.value));
    parts.collect::<Vec<_>>().join(".")
}
