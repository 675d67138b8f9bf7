//! How a database is opened.

use std::path::PathBuf;

use crate::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// How many data nodes to start as child processes. By default there is one node, inside
    /// this process, and no socket.
    pub nodes: Option<usize>,
    /// Workers per node. By default the cores, shared among the nodes.
    pub threads: Option<usize>,
    /// Bytes that each node's queries may hold. By default 80% of the machine's or container's
    /// memory, shared among the nodes.
    pub memory: Option<u64>,
    /// The program that child processes run, needed with `nodes`. Its `main` must begin with
    /// [`serve_if_local_node`](crate::serve_if_local_node).
    pub node_executable: Option<PathBuf>,
}

/// Reads a size such as `512MB`, in PostgreSQL's units.
pub fn parse_size(_text: &str) -> Result<u64> {
    Err(Error::unsupported("a size"))
}
