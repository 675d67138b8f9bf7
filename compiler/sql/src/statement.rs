//! Statements as the binder hands them on.

use std::sync::Arc;

use shardlift_plan::{
    Column, ColumnIds, FileOption, Plan, RelationName, TableDefinition, ViewDefinition,
};

use crate::{ClusterCommand, CursorCommand, GroupCommand, Prepared, UserCommand};

/// The binder resolves the names of tables and views. Whether a new name is free, and whether a
/// schema exists, is for whoever changes the catalog to check.
#[derive(Clone, Debug)]
pub enum Statement {
    /// Only blanks and comments.
    Empty,
    Query(Query),
    /// `COPY ... TO`
    Export {
        query: Query,
        path: String,
        options: Vec<FileOption>,
    },
    /// `COPY ... FROM`
    Import(Write),
    /// To a folder or a URL.
    Backup(String),
    Restore(String),
    /// A statement that has nothing to do but to say so.
    Skipped {
        tag: &'static str,
        notice: String,
    },
    Write(Write),
    CreateTable(CreateTable),
    CreateView {
        view: ViewDefinition,
        when_exists: WhenExists,
    },
    CreateSchema {
        name: String,
        if_not_exists: bool,
    },
    AlterTable(Box<AlterTable>),
    /// Of tables that exist.
    Truncate(Vec<RelationName>),
    /// Of relations that exist. The notices tell of the others.
    Drop {
        kind: DropKind,
        names: Vec<RelationName>,
        cascade: bool,
        notices: Vec<String>,
    },
    DropSchemas {
        names: Vec<String>,
        if_exists: bool,
        cascade: bool,
    },
    User(UserCommand),
    Control(Control),
    Cursor(CursorCommand),
    /// Under a name that is free.
    Prepare(String, Arc<Prepared>),
    /// Of a statement that exists. `None` stands for `ALL`.
    Deallocate(Option<String>),
    /// The name is in lower case and the value unquoted. `None` stands for `DEFAULT`.
    Set {
        name: String,
        value: Option<String>,
        /// Whether it lasts only as long as the transaction.
        is_local: bool,
    },
    /// `None` stands for `ALL`.
    Reset(Option<String>),
    /// `None` stands for `ALL`.
    Show(Option<String>),
    /// The scale is positive and finite.
    LoadTpch {
        scale: f64,
        schema: String,
    },
    /// Of a query, a write, or a CREATE TABLE with a query.
    Explain(Box<Explain>),
    /// Renews the estimates of these tables, or of all.
    Analyze(Option<Vec<RelationName>>),
    ResourceGroup(GroupCommand),
    Cluster(ClusterCommand),
    /// Cancels the statements whose ids are the query's one column, a BIGINT. Its result has a
    /// BOOLEAN in that column's place.
    Cancel(Query),
}

#[derive(Clone, Debug)]
pub struct Explain {
    pub statement: Statement,
    /// Whether the statement is run, and measured.
    pub runs: bool,
    pub format: ExplainFormat,
    /// The statement as it was written.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExplainFormat {
    Text,
    Json,
    Html,
}

impl Statement {
    pub fn changes_database(&self) -> bool {
        use Statement::*;
        match self {
            Self::Explain(explain) => explain.runs && explain.statement.changes_database(),
            Write(_) | Import(_) | Analyze(_) | Truncate(_) | LoadTpch { .. } | Restore(_) => true,
            CreateTable(_) | CreateView { .. } | CreateSchema { .. } | AlterTable(_) => true,
            Drop { .. } | DropSchemas { .. } | User(_) | ResourceGroup(_) | Cluster(_) => true,
            Empty | Query(_) | Export { .. } | Backup(_) | Skipped { .. } | Cancel(_) => false,
            Control(_) | Cursor(_) | Prepare(..) | Deallocate(_) => false,
            Set { .. } | Reset(_) | Show(_) => false,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Query {
    /// Outputs exactly the columns of `output`, in order. They are all different.
    pub plan: Plan,
    pub ids: ColumnIds,
    pub output: Vec<(String, Column)>,
}

#[derive(Clone, Debug)]
pub struct CreateTable {
    /// Its table's id is yet to be chosen.
    pub definition: TableDefinition,
    pub when_exists: WhenExists,
    /// The first rows, as for an INSERT.
    pub query: Option<Query>,
}

/// INSERT, UPDATE or DELETE.
#[derive(Clone, Debug)]
pub struct Write {
    pub kind: WriteKind,
    pub table: Arc<TableDefinition>,
    /// Unless it deletes, it gives the new rows with exactly the table's types. If the table has
    /// CHECKs, an INTEGER follows: the position of one that the row violates, or NULL. Unless it
    /// inserts, the id of the old row comes last. NOT NULL is yet to be checked.
    pub query: Query,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteKind {
    Insert,
    /// `sets_key` says whether it assigns to a column of a PRIMARY KEY or UNIQUE constraint.
    Update {
        sets_key: bool,
    },
    Delete,
}

#[derive(Clone, Debug)]
pub struct AlterTable {
    pub old: Arc<TableDefinition>,
    pub new: TableDefinition,
    /// For each old column its new position, unless it is dropped.
    pub kept: Vec<Option<usize>>,
    /// All rows, as for an INSERT, if the stored ones will not do.
    pub query: Option<Query>,
    pub notices: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Control {
    Begin {
        is_read_only: Option<bool>,
    },
    /// `SET TRANSACTION`
    SetAccess {
        is_read_only: Option<bool>,
    },
    /// `DISCARD ALL`
    Discard,
    /// `UNLISTEN *`
    Unlisten,
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
}

/// What CREATE does when the name is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenExists {
    Fail,
    /// `IF NOT EXISTS`
    Skip,
    /// `OR REPLACE`
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DropKind {
    Tables,
    Views,
}
