//! How a cluster is doing, for its operator.

use std::sync::Arc;

use shardlift_storage::Layout;

use crate::database::Engine;

pub(crate) struct Standing {
    pub layout: Arc<Layout>,
    pub version: u64,
    /// Whether a standby is attached, and answers.
    pub is_followed: bool,
    /// Whether the copies are where they should be, given which nodes are up.
    pub is_settled: bool,
    pub is_writable: bool,
}

impl Standing {
    /// Only a configured cluster has one.
    pub fn of(engine: &Engine) -> Option<Self> {
        let latest = engine.catalog.snapshot();
        let (layout, members) = latest.layout().zip(engine.cluster.members())?;
        let is_attached = layout.attached_standby().is_some();
        let is_followed = is_attached && members.is_followed();
        Some(Self {
            layout: layout.clone(),
            version: latest.version(),
            is_followed,
            is_settled: Layout::clone(layout).spread_over(|node| members.is_up(node)) == **layout,
            is_writable: members.check_writable(layout).is_ok() && is_followed == is_attached,
        })
    }
}
