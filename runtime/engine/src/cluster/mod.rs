//! A configured cluster: members on separate hosts, copies of each shard, and a standby.
//!
//! `docs/operations.md` says what operators do, and `docs/cluster.md` why nothing is lost.

mod alter;
mod config;
mod copies;
mod data_node;
mod init;
mod layout;
mod mirror;
mod promote;
mod standby;
mod standing;
mod start;
mod warden;

use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use shardlift_net::Network;

pub(crate) use alter::alter;
pub use config::{Config, parse_address};
pub(crate) use copies::{copy_back, secure, secure_since};
pub use data_node::DataNode;
pub use init::{Plan, init};
pub use promote::promote;
pub(crate) use standing::Standing;
pub use start::coordinate;
pub(crate) use warden::start as start_warden;

use crate::{Error, SqlState};

/// What the coordinator of a configured cluster has that others lack.
pub(crate) struct Configured {
    pub network: Network,
    /// Held by whoever changes the layout or sweeps a node.
    moving: Mutex<()>,
    /// Rises when tables begin to be redistributed, and again at the end.
    pub rebalances: AtomicU64,
    pub is_closing: AtomicBool,
}

fn wrong_state(message: impl Into<String>) -> Error {
    Error::new(SqlState::WRONG_STATE, message)
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_PARAMETER, message)
}
