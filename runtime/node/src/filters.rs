//! Join filters whose scans lie in other fragments than their joins.
//!
//! Each instance of the join sends its keys to the nodes of the scans, which merge them. Where
//! nodes are many, the coordinator does that once for all. A scan waits for the keys, but only so
//! long: a filter saves work, and no result depends on it.

use std::cell::LazyCell;
use std::ops::Range;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use futures_util::future::{Either, select};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use shardlift_builtins::account::Account;
use shardlift_builtins::key_set::KeySet;
use shardlift_builtins::memory::Memory;
use shardlift_plan::{Fragment, FragmentId, JoinFilterId, Operator, Result, SqlState};
use tokio::sync::OnceCell;

use crate::exchange::Signal;
use crate::message::{COORDINATOR, Cargo, Note, Route};
use crate::monitor::Monitor;
use crate::packed;
use crate::query::Query;
use crate::relay::LEAST_NODES;

/// With more keys expected, the coordinator would take too long to send them to every node.
const MOST_CENTRAL_KEYS: f64 = 1e6;

/// An instance with more keys sends none, and the scans go unfiltered. A reader holds those of all
/// instances several times over while it merges them.
fn most_keys(query: &Query) -> usize {
    let nodes = query.deployment.data_seats().len() as u64;
    (query.node.executor().memory_limit() / 128 / nodes).min(4 << 20) as usize
}

/// One instance's keys. An empty encoding says that it will have none to give.
pub(crate) type Keys = Cargo<KeySet>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FilterRoute {
    id: JoinFilterId,
    builder: FragmentId,
    /// The members that run the join, and those that run the scans.
    builders: Range<usize>,
    readers: Range<usize>,
    merger: Merger,
}

/// Who puts the instances' keys together.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Merger {
    /// Each reader has all the keys from its own instance of the join.
    Nobody,
    Readers,
    Coordinator,
}

/// One filter on one node.
pub(crate) struct Filter {
    pub route: FilterRoute,
    is_sent: AtomicBool,
    parts: Monitor<Vec<Keys>>,
    merged: OnceCell<Option<KeySet>>,
}

/// The filters that cross from one fragment to another.
pub(crate) fn routes(fragments: &[Fragment], routes: &[Route]) -> Vec<FilterRoute> {
    let (mut builders, mut uses) = (FxHashMap::default(), Vec::new());
    for Fragment { id, plan, .. } in fragments {
        plan.walk(&mut |plan| match &plan.operator {
            Operator::Join(join) => {
                let built = (*id, plan.inputs[1].estimate.rows);
                builders.extend(join.keys.iter().filter_map(|key| Some((key.filter?, built))));
            }
            Operator::Scan(scan) => uses.extend(scan.join_filters.iter().map(|it| (*it, *id))),
            _ => {}
        });
    }
    let members = |fragment: FragmentId| routes[fragment.0 as usize].senders.clone();
    let mut found: Vec<FilterRoute> = Vec::new();
    for (filter, reader) in uses {
        let Some(&(builder, keys)) = builders.get(&filter.id).filter(|it| it.0 != reader) else {
            continue;
        };
        let (builders, mut readers) = (members(builder), members(reader));
        if let Some(earlier) = found.iter().position(|route| route.id == filter.id) {
            let other = found.swap_remove(earlier).readers;
            readers = readers.start.min(other.start)..readers.end.max(other.end);
        }
        let are_many = builders.len().min(readers.len()) >= LEAST_NODES;
        let merger = if filter.is_whole && readers.clone().all(|it| builders.contains(&it)) {
            Merger::Nobody
        } else if are_many && keys <= MOST_CENTRAL_KEYS && !readers.contains(&COORDINATOR) {
            Merger::Coordinator
        } else {
            Merger::Readers
        };
        found.push(FilterRoute { id: filter.id, builder, builders, readers, merger });
    }
    found
}

impl Filter {
    pub fn new(route: &FilterRoute) -> Self {
        let (is_sent, parts) = (AtomicBool::new(false), Monitor::new(Vec::new()));
        Self { route: route.clone(), is_sent, parts, merged: OnceCell::new() }
    }

    pub fn id(&self) -> JoinFilterId {
        self.route.id
    }

    pub fn builder(&self) -> FragmentId {
        self.route.builder
    }

    pub fn deliver(&self, keys: Keys) {
        self.parts.update(|parts| parts.push(keys));
    }

    /// Sends this node's keys, or says that it has none to give. Only the first call counts.
    pub fn send(&self, query: &Query, keys: Option<&KeySet>) {
        if self.is_sent.swap(true, Relaxed) {
            return;
        }
        let (FilterRoute { readers, merger, .. }, me) = (&self.route, query.seat);
        let list = || Some(packed::pack(&keys?.keys(most_keys(query))?));
        if *merger != Merger::Coordinator && readers.contains(&me) {
            self.deliver(keys.cloned().map(Cargo::Local).unwrap_or_default());
        }
        match merger {
            Merger::Nobody => {}
            Merger::Readers => self.post(query, readers.clone().filter(|&it| it != me), list),
            Merger::Coordinator => self.post(query, [COORDINATOR], list),
        }
    }

    /// On the coordinator: merges the keys for the readers, if it is the one to do so.
    pub async fn pass_on(&self, query: &Query) -> Result<()> {
        let FilterRoute { builders, readers, merger, .. } = &self.route;
        if *merger == Merger::Coordinator {
            let (parts, most) = (self.parts(builders.len()).await, most_keys(query));
            let merged = merge(query, &parts, most, 0).await?;
            self.post(query, readers.clone(), || packed::pack_set(&merged?, most * builders.len()));
        }
        Ok(())
    }

    /// The keys of all instances, unless one has none to give or they take too long.
    pub async fn receive(&self, query: &Query, probes: u64) -> Result<Option<KeySet>> {
        let builders = self.route.builders.len();
        let expected = if self.route.merger == Merger::Readers { builders } else { 1 };
        let merge = || async {
            let patience = query.node.sleep(query.deployment.settings.join_filter_wait);
            match select(pin!(self.parts(expected)), pin!(patience)).await {
                Either::Left((parts, _)) => {
                    merge(query, &parts, most_keys(query) * builders / expected, probes).await
                }
                Either::Right(_) => Ok(None),
            }
        };
        self.merged.get_or_try_init(merge).await.cloned()
    }

    async fn parts(&self, expected: usize) -> Vec<Keys> {
        self.parts.wait(|parts| (parts.len() >= expected).then(|| std::mem::take(parts))).await
    }

    fn post(
        &self,
        query: &Query,
        seats: impl IntoIterator<Item = usize>,
        encode: impl FnOnce() -> Option<Vec<u8>>,
    ) {
        let body = LazyCell::new(|| Bytes::from(encode().unwrap_or_default()));
        for to in seats {
            query.count_sent(body.len() as u64);
            let signal = Signal::Keys(self.route.id, Cargo::Encoded(body.clone()));
            query.send(to, Note::Signal(self.route.builder, signal));
        }
    }
}

/// The keys of all `parts`, unless one has none to give or over `most`, or memory is short.
async fn merge(query: &Query, parts: &[Keys], most: usize, probes: u64) -> Result<Option<KeySet>> {
    let memory: Memory = Account::frugal(query.allowance.memory.clone());
    let merge = async {
        match parts {
            [Cargo::Local(keys)] => return Ok(Some(keys.clone())),
            [Cargo::Encoded(body)] if packed::is_bitmap(body) => {
                return packed::unpack_bitmap(body, &memory).map(Some);
            }
            _ => {}
        }
        let lists = parts.iter().map(|part| decode(part, most));
        let Some(lists) = lists.collect::<Result<Option<Vec<_>>>>()? else { return Ok(None) };
        KeySet::of_lists(&lists, probes, &memory, query.node.executor().pool()).await.map(Some)
    };
    match merge.await {
        Err(error) if error.code() == SqlState::OUT_OF_MEMORY => Ok(None),
        merged => merged,
    }
}

fn decode(part: &Keys, most: usize) -> Result<Option<Vec<i64>>> {
    match part {
        Cargo::Local(keys) => Ok(keys.keys(most)),
        Cargo::Encoded(body) if body.is_empty() => Ok(None),
        Cargo::Encoded(body) => packed::unpack(body, most),
    }
}
