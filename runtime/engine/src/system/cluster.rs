//! The nodes, the tables' shards and the resource groups.

use std::sync::Arc;

use shardlift_node::NodeStatus;
use shardlift_plan::{ResourceGroup, Value};
use shardlift_sql::VirtualTable;
use shardlift_storage::{ShardSize, StoredTable};

use super::{Field, int, or_null, table, text};
use crate::DataType::{BigInt, Boolean, Text};
use crate::Result;
use crate::scope::Scope;

struct Member {
    status: NodeStatus,
    workers: usize,
    memory: u64,
}

const NODES: &[Field<Member>] = &[
    ("name", Text, |it| text(&*it.status.name)),
    ("is_coordinator", Boolean, |it| int(it.status.is_coordinator)),
    ("shard", BigInt, |it| or_null(it.status.shard, int)),
    ("is_up", Boolean, |it| int(it.status.failure.is_none())),
    ("workers", BigInt, |it| int(it.workers)),
    ("memory_limit", BigInt, |it| int(it.memory)),
    ("memory_used", BigInt, |it| or_null(it.status.usage, |(memory, _)| int(memory))),
    ("spilled", BigInt, |it| or_null(it.status.usage, |(_, spilled)| int(spilled))),
    ("queries", BigInt, |it| int(it.status.queries)),
    ("error", Text, |it| or_null(it.status.failure.as_ref(), |error| text(error.message()))),
];

struct Shard {
    table: Arc<StoredTable>,
    /// Its number and its node, unless every node has it.
    place: Option<(usize, Value)>,
    size: ShardSize,
}

const SHARDS: &[Field<Shard>] = &[
    ("table_schema", Text, |it| text(&*it.table.definition().schema)),
    ("table_name", Text, |it| text(&*it.table.table().name)),
    ("shard", BigInt, |it| or_null(it.place.as_ref(), |(shard, _)| int(*shard))),
    ("node", Text, |it| or_null(it.place.as_ref(), |(_, node)| node.clone())),
    ("segments", BigInt, |it| int(it.size.segments)),
    ("live_rows", BigInt, |it| int(it.size.rows)),
    ("deleted_rows", BigInt, |it| int(it.size.deleted_rows)),
    ("bytes", BigInt, |it| int(it.size.bytes)),
];

struct Group {
    group: Arc<ResourceGroup>,
    concurrency_limit: usize,
    running: usize,
    queued: usize,
}

const GROUPS: &[Field<Group>] = &[
    ("name", Text, |it| text(it.group.name().clone())),
    ("cpu_weight", BigInt, |it| int(it.group.allotment.cpu_weight)),
    ("mem_limit", Text, |it| text(format!("{}%", it.group.allotment.memory_percent))),
    ("concurrency_limit", BigInt, |it| int(it.concurrency_limit)),
    ("queue_limit", BigInt, |it| int(it.group.queue_limit)),
    ("users", Text, |it| text(Vec::from_iter(it.group.users.iter().cloned()).join(", "))),
    ("running", BigInt, |it| int(it.running)),
    ("queued", BigInt, |it| int(it.queued)),
];

pub(super) fn nodes(scope: &Scope) -> VirtualTable {
    let cluster = &scope.engine.cluster;
    // All nodes are started with the same resources.
    let (workers, memory) =
        (cluster.executor().pool().threads(), cluster.executor().memory_limit());
    table(cluster.nodes().into_iter().map(|status| Member { status, workers, memory }), NODES)
}

pub(super) fn shards(scope: &Scope) -> Result<VirtualTable> {
    let (nodes, mut shards) = (scope.engine.cluster.nodes(), Vec::new());
    let owner = |shard| nodes.iter().find(|node| node.shard == Some(shard));
    for stored in scope.snapshot.tables() {
        shards.extend(stored.sizes()?.into_iter().enumerate().map(|(shard, size)| {
            let place = (shard, or_null(owner(shard), |node| text(&*node.name)));
            Shard { table: stored.clone(), place: (!stored.is_replicated()).then_some(place), size }
        }));
    }
    Ok(table(shards, SHARDS))
}

pub(super) fn resource_groups(scope: &Scope) -> VirtualTable {
    let admission = &scope.engine.admission;
    let groups = scope.snapshot.groups().all().map(|group| {
        let (running, queued) = admission.load(group.name());
        let concurrency_limit = admission.concurrency_limit(group);
        Group { group: group.clone(), concurrency_limit, running, queued }
    });
    table(groups, GROUPS)
}
