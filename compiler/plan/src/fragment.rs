//! Fragments: the parts of a plan between exchanges, and where rows lie in a cluster.

use serde::{Deserialize, Serialize};

use crate::{Bounds, ColumnId, CteId, Exchange, Plan, TableId};

/// A fragment's position in its statement's list. The root is the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FragmentId(pub u32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fragment {
    pub id: FragmentId,
    pub plan: Plan,
    pub site: Site,
    pub destination: Destination,
    /// Of the columns that it reads as Arrow batches, where more than the type is known.
    pub facts: Vec<(ColumnId, ColumnFacts)>,
}

/// What the snapshot makes certain about a column, wherever in the plan it is read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnFacts {
    /// Holds every value that is not NULL.
    pub bounds: Option<Bounds>,
    pub nullable: bool,
}

/// Where a fragment's instances run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Site {
    /// On the coordinator's own node, which holds no tables unless it is the only node.
    Coordinator,
    /// On every data node.
    AllNodes,
    /// On one data node, because its inputs are replicated.
    AnyNode,
    /// On the data node that owns this placement hash, because no other has rows for it.
    Owner(u64),
}

/// Where a fragment's rows go, with their columns in the order of the plan's output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Destination {
    Client,
    /// Into a table, on the node where they already are.
    Table(TableId),
    /// To every scan of this WITH query, on the node where they already are.
    Shared(CteId),
    /// To the `Receive` in fragment `to`.
    Exchange {
        exchange: Exchange,
        to: FragmentId,
    },
}

/// Where the rows of an operator's output lie.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    /// All on the coordinator.
    Single,
    /// All on every data node.
    Replicated,
    /// Each on the node that owns the hash of its keys. Every position lists the columns known
    /// to be equal there.
    Hashed(Vec<Vec<ColumnId>>),
    /// As `Hashed`, but rows that an outer join padded with NULL keys may be anywhere.
    HashedExceptNulls(Vec<Vec<ColumnId>>),
    /// Each on some one data node.
    Arbitrary,
}
