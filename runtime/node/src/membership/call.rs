//! Requests that get a reply.

use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shardlift_net::{Frame, Link, Role};
use shardlift_plan::{Error, Result, SqlState};
use shardlift_storage::{Edit, PieceId, SegmentFile};

use super::{Allegiance, Decree};
use crate::node::too_large;

/// Each says what the reply is, unless that is nothing.
#[derive(Serialize, Deserialize)]
pub enum Call {
    /// To a node. Gives the [`Allegiance`] that it has stored, if any.
    Allegiance,
    /// Gives the node's [`Capacity`](super::Capacity).
    Obey(Decree),
    /// Fails unless the node has a link to each of these.
    Reach(Vec<Arc<str>>),
    /// Gives the ids of the node's files.
    Inventory,
    Fetch(Wanted),
    /// Gives the next bytes of a file. Nodes ask this of each other.
    Read {
        file: PieceId,
        offset: u64,
    },
    Remove(Vec<PieceId>),
    /// To the standby. Gives the stamp of its version, if it has a catalog.
    Follow(Allegiance),
    /// The edits of a commit from the one at `first` on. It is made with the last.
    Commit {
        base: Option<u64>,
        first: usize,
        edits: Vec<Edit>,
        is_last: bool,
    },
    /// From `shardlift promote`.
    Promote,
}

/// Files that a member is to have. It copies those that are missing or damaged.
#[derive(Clone, Serialize, Deserialize)]
pub struct Wanted {
    pub files: Vec<SegmentFile>,
    /// Whom to ask for each, in this order.
    pub sources: Vec<Arc<str>>,
    /// Whether those that it has are read, to find damage that no scan has.
    pub verifies: bool,
}

/// A `CONNECTION_FAILURE` leaves open whether the call was acted on.
pub async fn ask<T: DeserializeOwned>(link: &Link, call: &Call) -> Result<T> {
    let reply = link.call(Frame::new(call, Bytes::new()).map_err(too_large)?).await;
    let failed = |error: std::io::Error| unreachable(link.name(), link.role(), &error.to_string());
    reply.and_then(|reply| reply.message()).map_err(failed)?
}

pub fn reply(outcome: Result<impl Serialize>) -> std::io::Result<Frame> {
    Frame::new(&outcome, Bytes::new())
}

pub fn unreachable(name: &str, role: Role, reason: &str) -> Error {
    let kind = if role == Role::Node { "node" } else { "coordinator" };
    let message = format!("could not reach {kind} \"{name}\": {reason}");
    Error::new(SqlState::CONNECTION_FAILURE, message)
        .with_hint("Check that it is running, and that no firewall blocks its UDP port.")
}
