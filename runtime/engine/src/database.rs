//! A database and its nodes.

use crate::{Connection, Error, Options, Result};

/// Clones share one database. Its nodes end with the last clone, connection or result.
#[derive(Clone)]
pub struct Database(());

impl Database {
    /// A database that is gone when it is dropped.
    pub fn temporary(_options: &Options) -> Result<Self> {
        Err(Error::unsupported("opening a database"))
    }

    /// A session with settings of its own.
    pub fn connect(&self) -> Connection {
        Connection(())
    }

    /// The names and process ids of the nodes that run as child processes.
    pub fn node_processes(&self) -> Vec<(String, u32)> {
        Vec::new()
    }
}

/// If a [`Database`] started this process as one of its nodes, serves it and then exits.
/// Otherwise returns at once.
pub fn serve_if_local_node() {}
