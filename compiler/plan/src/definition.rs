//! What CREATE TABLE and CREATE VIEW define, as the binder makes it and the catalog keeps it.
//!
//! The catalog stores these types under the names of their fields and variants.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Table;

/// The schema that a new database has.
pub const DEFAULT_SCHEMA: &str = "public";

/// The full name of a table or a view.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RelationName {
    pub schema: String,
    pub name: String,
}

/// A table with all that only statements which change it need to know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableDefinition {
    pub schema: String,
    pub table: Arc<Table>,
    /// For each column, the text of its DEFAULT expression.
    pub defaults: Vec<Option<String>>,
    pub constraints: Vec<Constraint>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Constraint {
    pub name: String,
    /// The positions of the columns that it mentions.
    pub columns: Vec<usize>,
    pub rule: Rule,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rule {
    /// The text calls the table `table` and the constraint's columns `names`, whatever they have
    /// been renamed to since.
    Check {
        sql: String,
        table: String,
        names: Vec<String>,
    },
    PrimaryKey,
    Unique,
    /// Neither enforced nor trusted.
    ForeignKey {
        table: String,
        columns: Vec<String>,
    },
}

/// A named query, which is bound anew wherever it is used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ViewDefinition {
    pub name: RelationName,
    pub columns: Vec<String>,
    pub sql: String,
    /// What the names in the text stood for when the view was made, and so stand for ever after.
    pub uses: Vec<Use>,
}

/// A table or a view that a view reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Use {
    /// With `name`, what the view's text calls it.
    pub schema: Option<String>,
    pub name: String,
    /// What it is called now.
    pub relation: RelationName,
    /// The columns of a table that the view may read: each one's name in the text, and now.
    pub columns: Vec<(String, String)>,
}

impl RelationName {
    pub fn new(schema: impl Into<String>, name: impl Into<String>) -> Self {
        Self { schema: schema.into(), name: name.into() }
    }
}

/// Leaves out the default schema.
impl fmt::Display for RelationName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.schema != DEFAULT_SCHEMA {
            write!(f, "{}.", self.schema)?;
        }
        f.write_str(&self.name)
    }
}

impl TableDefinition {
    /// A table without defaults or constraints.
    pub fn plain(schema: impl Into<String>, table: Table) -> Self {
        let defaults = vec![None; table.columns.len()];
        Self { schema: schema.into(), table: Arc::new(table), defaults, constraints: Vec::new() }
    }

    pub fn name(&self) -> RelationName {
        RelationName::new(&self.schema, &self.table.name)
    }

    /// The PRIMARY KEY and UNIQUE constraints.
    pub fn keys(&self) -> impl Iterator<Item = &Constraint> {
        self.constraints.iter().filter(|it| matches!(it.rule, Rule::PrimaryKey | Rule::Unique))
    }

    pub fn checks(&self) -> impl Iterator<Item = &Constraint> {
        self.constraints.iter().filter(|it| matches!(it.rule, Rule::Check { .. }))
    }
}
