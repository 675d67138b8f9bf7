//! What the binder needs to know about the database.

use std::sync::Arc;

use shardlift_plan::{ColumnDef, Result, Source, Table};

/// One snapshot of a database's names.
pub trait Catalog {
    /// The table or view of exactly this name.
    fn relation(&self, name: &str) -> Option<Relation>;

    /// The names of all tables and views. Asked only to suggest one after a misspelling.
    fn relation_names(&self) -> Vec<String>;

    /// What `FROM 'path'` reads.
    fn file(&self, path: &str) -> Result<File>;
}

#[derive(Clone, Debug)]
pub enum Relation {
    Table(Arc<Table>),
    View(Arc<View>),
}

/// A named query, which is bound anew wherever it is used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    pub name: String,
    /// The text of the query.
    pub query: String,
    pub columns: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct File {
    pub source: Source,
    pub columns: Vec<ColumnDef>,
}
