//! Statements as the binder hands them on.

use std::sync::Arc;

use shardlift_plan::{Column, ColumnDef, ColumnIds, Distribution, Plan, Table};

use crate::View;

/// The binder resolves the names that a statement reads. Whether those that it creates or drops
/// exist is for whoever changes the catalog to check.
#[derive(Clone, Debug)]
pub enum Statement {
    /// Only blanks and comments.
    Empty,
    Query(Query),
    /// The query's columns have exactly the types of the table's. NOT NULL is yet to be checked.
    Insert {
        table: Arc<Table>,
        query: Query,
    },
    CreateTable(CreateTable),
    CreateView {
        view: View,
        when_exists: WhenExists,
    },
    Drop {
        kind: ObjectKind,
        names: Vec<String>,
        if_exists: bool,
    },
    /// The name is in lower case and the value unquoted. `None` stands for `DEFAULT`.
    Set {
        name: String,
        value: Option<String>,
    },
    /// `None` stands for `ALL`.
    Reset(Option<String>),
    /// `None` stands for `ALL`.
    Show(Option<String>),
    /// The scale is positive and finite.
    LoadTpch {
        scale: f64,
    },
    /// Of a query, an INSERT, or a CREATE TABLE with a query.
    Explain(Box<Statement>),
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
    pub name: String,
    pub columns: Vec<ColumnDef>,
    pub distribution: Distribution,
    pub when_exists: WhenExists,
    /// The first rows. Its columns have exactly the types of `columns`.
    pub query: Option<Query>,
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
pub enum ObjectKind {
    Table,
    View,
}
