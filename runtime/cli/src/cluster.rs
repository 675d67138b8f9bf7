//! `shardlift init`, `shardlift node` and `shardlift promote`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use clap::{Args, Subcommand};
use shardlift::cluster::{self, Config, DataNode, Plan, parse_address};
use shardlift::{Figure, Options, Result};

use crate::daemon::{self, Daemon};
use crate::endpoints::Subject;
use crate::{logging, messages};

const INIT_EXAMPLES: &str = "\
Examples:
  Make a cluster, and later a further node for it:
    shardlift init sales --coordinator a:7400 --standby b:7400 --node w1=c:7400 --node w2=d:7400
    shardlift init sales --node w3=e:7400";

#[derive(Subcommand)]
pub enum ClusterCommand {
    /// Write a folder for each member of a cluster, with its configuration and certificate
    #[command(after_help = INIT_EXAMPLES)]
    Init(Init),
    /// Run a data node of a cluster
    Node {
        /// The node's config.toml
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Make the standby the coordinator, whether it is running or not
    Promote {
        /// The standby's config.toml
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
    },
}

#[derive(Args)]
pub struct Init {
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The coordinator's UDP address. Without it, the members are added to the cluster in DIR
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_address)]
    coordinator: Option<String>,
    /// That of a standby coordinator
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_address)]
    standby: Option<String>,
    /// A data node. May be repeated
    #[arg(long = "node", value_name = "NAME=HOST:PORT", value_parser = parse_node)]
    data_nodes: Vec<(String, String)>,
    /// How many nodes hold each shard [default: 2, or 1 if there is one node]
    #[arg(long, value_name = "N", requires = "coordinator")]
    copies: Option<usize>,
}

fn parse_node(text: &str) -> Result<(String, String), String> {
    let (name, address) = text.split_once('=').ok_or("write it as NAME=HOST:PORT")?;
    Ok((name.to_owned(), parse_address(address).map_err(|error| error.to_string())?))
}

impl Subject for Arc<DataNode> {
    fn health(&self) -> Result<()> {
        DataNode::health(self)
    }

    fn figures(&self) -> Vec<Figure> {
        DataNode::figures(self)
    }
}

impl ClusterCommand {
    pub fn run(self, options: &Options) -> Result<()> {
        match self {
            Self::Init(Init { folder, coordinator, standby, data_nodes: nodes, copies }) => {
                let files = cluster::init(&folder, Plan { coordinator, standby, nodes, copies })?;
                files.iter().for_each(|it| messages::line(format_args!("Wrote {}", it.display())));
                messages::line("Copy each member's folder to its host. Keep \"authority\" secret.");
            }
            Self::Node { config, daemon } => run_node(&Config::read(&config)?, &daemon, options)?,
            Self::Promote { config } => {
                let config = Config::read(&config)?;
                cluster::promote(&config)?;
                messages::line(format_args!("\"{}\" is now the coordinator.", config.name()));
            }
        }
        Ok(())
    }
}

fn run_node(config: &Config, daemon: &Daemon, options: &Options) -> Result<()> {
    let (_log, stop) = (logging::start(daemon.log_level)?, daemon::stop_flag()?);
    let node = Arc::new(DataNode::start(config, options)?);
    let (endpoints, address) = (daemon.endpoints(node.clone(), true)?, node.address()?);
    tracing::info!(%address, name = &**config.name(), "Listening on UDP {address}");
    daemon::announce(&endpoints);
    while !stop.load(Relaxed) {
        std::thread::sleep(daemon::TICK);
    }
    tracing::info!("draining");
    node.drain(daemon.drain_timeout);
    tracing::info!("stopped");
    Ok(())
}
