//! SQL text to bound plans.
//!
//! This is the only crate that knows SQL's syntax. It sees the database through [`Catalog`], and
//! must not know statistics, nodes, storage or how a plan runs.

mod catalog;
mod split;
mod statement;

pub use catalog::{Catalog, File, Relation, View};
use shardlift_plan::{Error, Result};
pub use split::split;
pub use statement::{CreateTable, ObjectKind, Query, Statement, WhenExists};

/// Parses one statement, with or without its `;`, and resolves its names and types.
/// An error's position is a byte offset in `text`.
pub fn bind(_text: &str, _catalog: &dyn Catalog) -> Result<Statement> {
    Err(Error::unsupported("this statement"))
}
