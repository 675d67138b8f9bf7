//! SQL text to bound plans.
//!
//! This is the only crate that knows SQL's syntax. It sees the database through [`Catalog`], and
//! must not know statistics, nodes, storage or how a plan runs.
//!
//! `syntax` prepares tokens for sqlparser, and `command` reads the outline of a statement. `query`
//! and `expr` bind what is inside it, with the names of `scope` and the rules of `typing`.

mod binder;
mod catalog;
mod command;
mod error;
mod expr;
mod names;
mod parameters;
mod pg_catalog;
mod query;
mod rows;
mod scope;
mod split;
mod statement;
mod syntax;
#[cfg(test)]
mod tests;
mod typing;

pub use catalog::{Catalog, File, Identity, Inventory, Relation, Size, VirtualTable};
pub use command::{
    ClientCopy, ClusterCommand, CursorCommand, GroupCommand, GroupEdit, Prepared,
    PreparedStatements, UserCommand, UserOptions, client_copy, password_at, without_password,
};
pub use parameters::{Argument, Described, bind_with, describe};
pub use pg_catalog::is_system_schema;
use shardlift_plan::Result;
pub use split::{Lexeme, counted_parsing_bytes, lexemes, split};
pub use statement::{
    AlterTable, Control, CreateTable, DropKind, Explain, ExplainFormat, Query, Statement,
    WhenExists, Write, WriteKind,
};

/// Parses one statement, with or without its `;`, and resolves its names and types.
/// An error's position is a byte offset in `text`.
pub fn bind(text: &str, catalog: &dyn Catalog) -> Result<Statement> {
    bind_with(text, &[], catalog)
}
