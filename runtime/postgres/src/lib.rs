//! Serves a [`Database`](shardlift::Database) over PostgreSQL's protocol.
//!
//! Each connection has a thread, which blocks on its socket or on the engine. So a result is
//! computed no faster than its client reads it. pgwire supplies the messages and SCRAM.
//!
//! This crate must not know SQL's syntax, how a statement runs, or how the database was opened.

mod binary;
mod cells;
mod clients;
mod copy;
mod extended;
mod login;
mod password;
mod server;
mod session;
mod tls;
mod wire;

pub use password::stored_password;
pub use server::{Config, Server, Watch};
pub use tls::Tls;
