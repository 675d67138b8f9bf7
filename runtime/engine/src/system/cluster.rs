//! The cluster, its nodes, the tables' shards and the resource groups.

use std::sync::Arc;

use shardlift_node::NodeStatus;
use shardlift_plan::{ResourceGroup, Value};
use shardlift_sql::VirtualTable;
use shardlift_storage::{Attachment, ShardSize, StoredTable};

use super::{Field, int, or_null, table, text};
use crate::DataType::{BigInt, Boolean, Text};
use crate::Result;
use crate::cluster::Standing;
use crate::scope::Scope;

const NODES: &[Field<NodeStatus>] = &[
    ("name", Text, |it| text(it.name.clone())),
    ("is_coordinator", Boolean, |it| int(it.is_coordinator)),
    ("shard", BigInt, |it| or_null(it.shard, int)),
    ("is_up", Boolean, |it| int(it.failure.is_none())),
    ("workers", BigInt, |it| or_null(it.capacity, |has| int(has.workers))),
    ("memory_limit", BigInt, |it| or_null(it.capacity, |has| int(has.memory))),
    ("memory_used", BigInt, |it| or_null(it.usage, |(memory, _)| int(memory))),
    ("spilled", BigInt, |it| or_null(it.usage, |(_, spilled)| int(spilled))),
    ("queries", BigInt, |it| int(it.queries)),
    ("error", Text, |it| or_null(it.failure.as_ref(), |error| text(error.message()))),
    ("address", Text, |it| or_null(it.address.as_deref(), text)),
];

const CLUSTER: &[Field<Standing>] = &[
    ("coordinator", Text, |it| text(it.layout.coordinator.name.clone())),
    ("epoch", BigInt, |it| int(it.layout.epoch)),
    ("version", BigInt, |it| int(it.version)),
    ("standby", Text, |it| or_null(it.layout.standby.as_ref(), |it| text(it.name.clone()))),
    ("standby_state", Text, |it| match it.layout.attachment {
        _ if it.layout.standby.is_none() => Value::Null,
        Attachment::Attached => text(if it.is_followed { "following" } else { "unreachable" }),
        Attachment::Awaited => text("awaited"),
        Attachment::Detached => text("detached"),
    }),
    ("shards", BigInt, |it| int(it.layout.shards())),
    ("copies", BigInt, |it| int(it.layout.copies)),
    ("is_settled", Boolean, |it| int(it.is_settled)),
    ("is_writable", Boolean, |it| int(it.is_writable)),
];

struct Shard {
    table: Arc<StoredTable>,
    /// Its number and its holders, unless every node has it.
    place: Option<(usize, Vec<Arc<str>>)>,
    size: ShardSize,
}

const SHARDS: &[Field<Shard>] = &[
    ("table_schema", Text, |it| text(&*it.table.definition().schema)),
    ("table_name", Text, |it| text(&*it.table.table().name)),
    ("shard", BigInt, |it| or_null(it.place.as_ref(), |(shard, _)| int(*shard))),
    ("node", Text, |it| {
        or_null(it.place.as_ref(), |(_, holders)| or_null(holders.first().cloned(), text))
    }),
    ("segments", BigInt, |it| int(it.size.segments)),
    ("live_rows", BigInt, |it| int(it.size.rows)),
    ("deleted_rows", BigInt, |it| int(it.size.deleted_rows)),
    ("bytes", BigInt, |it| int(it.size.bytes)),
    ("holders", Text, |it| or_null(it.place.as_ref(), |(_, holders)| text(holders.join(", ")))),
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
    table(scope.engine.cluster.nodes(&scope.snapshot), NODES)
}

/// It has a row only in a configured cluster.
pub(super) fn whole(scope: &Scope) -> VirtualTable {
    table(Standing::of(scope.engine), CLUSTER)
}

pub(super) fn shards(scope: &Scope) -> Result<VirtualTable> {
    let (layout, mut shards) = (scope.engine.cluster.layout(&scope.snapshot), Vec::new());
    let holders =
        |shard: usize| layout.map_or(vec!["coordinator".into()], |it| it.holders[shard].clone());
    for stored in scope.snapshot.tables() {
        shards.extend(stored.sizes()?.into_iter().enumerate().map(|(shard, size)| {
            let place = (shard, holders(shard));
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
