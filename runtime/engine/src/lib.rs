//! shardlift as a library: open a [`Database`], [`connect`](Database::connect), and run SQL.
//!
//! This crate is the coordinator. It takes a statement through the binder and the optimizer, and
//! hands its fragments to the nodes. It must not know how a fragment runs, or how a result is
//! laid out for a person.

mod connection;
mod database;
mod options;
mod response;

pub use connection::{Connection, Stage};
pub use database::{Database, serve_if_local_node};
pub use options::{Options, parse_size};
pub use response::{Column, Done, Metrics, Response, Rows};
pub use shardlift_plan::{DataType, Error, Result, SqlState};
