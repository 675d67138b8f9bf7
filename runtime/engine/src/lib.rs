//! shardlift as a library: open a [`Database`], [`connect`](Database::connect), and run SQL.
//!
//! ```
//! use shardlift::{Database, Options};
//!
//! let mut connection = Database::temporary(&Options::default())?.connect();
//! connection.execute("CREATE TABLE t AS SELECT * FROM (VALUES (1), (2), (3)) AS v (n)")?;
//! let mut rows = 0;
//! for batch in connection.query("SELECT n FROM t WHERE n > 1")? {
//!     rows += batch?.num_rows();
//! }
//! assert_eq!(rows, 2);
//! # Ok::<(), shardlift::Error>(())
//! ```
//!
//! This crate is the coordinator. It takes a statement through the binder and the optimizer, and
//! hands its fragments to the nodes. It must not know how a fragment runs, or how a result is
//! laid out for a person.

mod activity;
mod admission;
mod backup;
mod block;
mod caller;
mod client_settings;
#[doc(hidden)]
pub mod cluster;
mod compaction;
mod connection;
mod cursor;
mod database;
mod edit;
mod explain;
mod export;
mod figures;
mod files;
mod groups;
mod keys;
mod local_nodes;
mod options;
mod planner;
mod registry;
mod reshard;
mod response;
mod scope;
mod search_path;
mod session;
mod settings;
mod statement;
mod system;
mod transaction;
mod units;
mod upkeep;
mod users;
mod wait;
mod work;

pub use connection::{Connection, Description, Stage, TransactionStatus};
pub use database::Database;
pub use local_nodes::serve_if_local_node;
pub use options::Options;
pub use response::{Column, Done, Metrics, Response, Rows};
pub use session::SessionHandle;
pub use shardlift_plan::{DataType, Error, Result, SqlState};
pub use shardlift_sql::{Argument, split};
pub use {arrow_array, arrow_schema};

// What is hidden, here and among the methods, serves the command line, the server and the Python
// package. It is no part of the library's API.
#[doc(hidden)]
pub use {
    connection::Upload,
    explain::Profile,
    figures::{Figure, Sample},
    shardlift_builtins::text_form::split_array,
    shardlift_plan::{DEFAULT_USER, FileOption, Role, User},
    shardlift_sql::{ClientCopy, Lexeme, client_copy, lexemes, without_password},
    shardlift_storage::{allow_standard_input, is_panic_expected},
    units::parse_size,
    users::{Login, Verifier, password_verifier},
    wait::cancel_waiting_when,
};

#[cfg(doctest)]
#[doc = include_str!("../embedding.md")]
struct Manual;
