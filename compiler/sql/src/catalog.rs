//! What the binder needs to know about the database.

use std::sync::Arc;

use shardlift_builtins::function::Host;
use shardlift_plan::{
    ColumnDef, DEFAULT_SCHEMA, DEFAULT_USER, DataType, Error, Expr, FileRequest, RelationName,
    Result, Source, TableDefinition, TableId, User, Value, ViewDefinition,
};

use crate::PreparedStatements;

/// One snapshot of a database's names.
pub trait Catalog {
    /// The table or view of exactly this name.
    fn relation(&self, name: &RelationName) -> Option<Relation>;

    /// The names of all tables and views, for SHOW TABLES and to suggest one after a misspelling.
    fn relation_names(&self) -> Vec<String>;

    /// Those schemas of the session's `search_path` that exist.
    fn search_path(&self) -> Vec<&str> {
        vec![DEFAULT_SCHEMA]
    }

    /// Those of the session, if there is one.
    fn prepared_statements(&self) -> Option<&PreparedStatements> {
        None
    }

    /// The Arrow data that the embedding program has given this name. It hides any relation.
    fn arrow_table(&self, _name: &str) -> Option<File> {
        None
    }

    /// The embedding program's function of this name. It must outlive the statement's code.
    fn host_function(&self, _name: &str) -> Option<&Host> {
        None
    }

    /// Asked for a name that no table or view has. It is made anew for each statement.
    fn virtual_table(&self, _schema: Option<&str>, _name: &str) -> Result<Option<VirtualTable>> {
        Ok(None)
    }

    /// The value of an expression without columns.
    fn evaluate(&self, _constant: &Expr) -> Result<Value> {
        Err(Error::unsupported("an expression in place of a literal"))
    }

    /// All that `pg_catalog` lists.
    fn inventory(&self) -> Inventory {
        Inventory::default()
    }

    fn size(&self, _table: TableId) -> Option<Size> {
        None
    }

    fn identity(&self) -> Identity {
        Identity { user: DEFAULT_USER.into(), database: DEFAULT_USER.into(), session: 0 }
    }

    /// The name and value of each of the session's settings.
    fn settings(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// The session's time zone, unless that is UTC.
    fn time_zone(&self) -> Option<Arc<str>> {
        None
    }

    /// The file with what a client has sent for `COPY ... FROM STDIN`.
    fn client_file(&self) -> Option<&str> {
        None
    }

    /// What `FROM 'path'`, `read_csv` and its kin, and COPY read.
    fn file(&self, request: &FileRequest) -> Result<File>;
}

#[derive(Default)]
pub struct Inventory {
    pub schemas: Vec<String>,
    pub relations: Vec<Relation>,
    pub users: Vec<User>,
}

pub struct Size {
    pub rows: u64,
    pub bytes: u64,
}

/// Whose session it is, and what its client calls the database.
pub struct Identity {
    pub user: Arc<str>,
    pub database: Arc<str>,
    pub session: u64,
}

#[derive(Clone, Debug)]
pub enum Relation {
    Table(Arc<TableDefinition>),
    View(Arc<ViewDefinition>),
}

#[derive(Clone, Debug)]
pub struct File {
    pub source: Source,
    pub columns: Vec<ColumnDef>,
}

/// Rows that the coordinator makes, such as those of a system view.
#[derive(Clone, Debug)]
pub struct VirtualTable {
    pub columns: Vec<(String, DataType)>,
    pub rows: Vec<Vec<Value>>,
}

impl Relation {
    pub fn name(&self) -> RelationName {
        match self {
            Self::Table(table) => table.name(),
            Self::View(view) => view.name.clone(),
        }
    }
}
