//! `shardlift node`.

use std::net::SocketAddr;
use std::time::Duration;

use shardlift_net::{Network, Role};
use shardlift_node::Node;
use shardlift_storage::NodeFolder;

use super::Config;
use crate::figures::memory_figures;
use crate::{Error, Figure, Options, Result};

/// It serves whichever coordinator has the right to it, until it is dropped.
pub struct DataNode {
    node: Node,
    network: Network,
}

impl DataNode {
    pub fn start(config: &Config, options: &Options) -> Result<Self> {
        config.expect(Role::Node)?;
        let (resources, folder) = (options.resources(None)?, NodeFolder::open(&config.data())?);
        let (home, socket) = (folder.0.home(), config.bind(true)?);
        let network = config.network(&socket, resources.io_threads())?;
        let node = Node::serving(resources.executor(&home)?, home, &network, Some(folder));
        Ok(Self { node, network })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        self.network.address().map_err(Error::internal)
    }

    pub fn health(&self) -> Result<()> {
        self.node.check_led()
    }

    pub fn figures(&self) -> Vec<Figure> {
        let (executor, queries) = (self.node.executor(), self.node.query_count() as f64);
        let queries = Figure::new("node_queries", "Queries that this node has a part in.", queries);
        [queries]
            .into_iter()
            .chain(memory_figures(executor.memory_limit(), executor.usage()))
            .collect()
    }

    /// Takes no more queries, lets the others go on for up to `patience`, and leaves.
    pub fn drain(&self, patience: Duration) {
        self.node.drain(patience);
        self.network.shut_down();
    }
}
