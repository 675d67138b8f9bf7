//! Resource groups: how the statements of some sessions share a cluster with the others.
//!
//! The catalog stores a group under the names of its fields.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The group of a session that has no other. Every database has it.
pub const DEFAULT_GROUP: &str = "default";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceGroup {
    pub allotment: Allotment,
    /// The most heavy statements that run at once. By default it follows the number of workers.
    pub concurrency_limit: Option<usize>,
    /// The most statements that wait for their turn.
    pub queue_limit: usize,
    /// Those whose statements always run in it.
    pub users: BTreeSet<String>,
}

/// What the statements of one group get of each node, between them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allotment {
    pub group: Arc<str>,
    /// Busy groups get the workers' time in proportion to this.
    pub cpu_weight: u32,
    /// Of the node's memory limit.
    pub memory_percent: u32,
}

impl ResourceGroup {
    pub fn new(name: &str) -> Self {
        Self {
            allotment: Allotment { group: name.into(), cpu_weight: 10, memory_percent: 100 },
            concurrency_limit: None,
            queue_limit: 1024,
            users: BTreeSet::new(),
        }
    }

    pub fn name(&self) -> &Arc<str> {
        &self.allotment.group
    }
}

impl Allotment {
    /// The group's bytes on a node that has `limit` for all.
    pub fn memory(&self, limit: u64) -> u64 {
        (u128::from(limit) * u128::from(self.memory_percent) / 100) as u64
    }
}
