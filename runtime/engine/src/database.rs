//! A database and its nodes.

use std::path::Path;
use std::sync::Arc;

use shardlift_node::{Cluster, Node};

use crate::local_nodes::LocalNodes;
use crate::transaction::Versions;
use crate::{Connection, Error, Options, Result, SqlState};

/// Clones share one database. Its nodes end with the last clone, connection or result.
#[derive(Clone)]
pub struct Database(Arc<Engine>);

pub(crate) struct Engine {
    pub cluster: Cluster,
    pub versions: Versions,
    local_nodes: Option<LocalNodes>,
}

impl Database {
    /// A database that is gone when it is dropped.
    pub fn temporary(options: &Options) -> Result<Self> {
        let resources = options.resources()?;
        let (local_nodes, node) = match (options.nodes, &options.node_executable) {
            (None, _) => (None, Node::alone(resources.executor()?)),
            (Some(count), Some(program)) => {
                let (local_nodes, node) = LocalNodes::start(count, program, resources)?;
                (Some(local_nodes), node)
            }
            (Some(_), None) => {
                let message = "nodes cannot be started without an executable";
                return Err(Error::new(SqlState::INVALID_PARAMETER, message));
            }
        };
        let (cluster, versions) = (Cluster::new(node), Versions::default());
        Ok(Self(Arc::new(Engine { cluster, versions, local_nodes })))
    }

    /// A database in a directory. This version has none, and refuses with SQLSTATE 0A000.
    pub fn open(_directory: impl AsRef<Path>, _options: &Options) -> Result<Self> {
        Err(Error::unsupported("a database in a directory"))
    }

    /// A session with settings of its own.
    pub fn connect(&self) -> Connection {
        Connection::new(self.0.clone())
    }

    /// The names and process ids of the nodes that run as child processes.
    pub fn node_processes(&self) -> Vec<(String, u32)> {
        self.0.local_nodes.as_ref().map(LocalNodes::processes).unwrap_or_default()
    }
}
