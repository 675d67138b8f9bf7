//! Join filters whose scans lie in other fragments than their joins.
//!
//! Each instance of the join sends its keys to the nodes of the scans, which merge them. A scan
//! waits for that, but only so long: a filter saves work, and no result depends on it.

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
use crate::message::{Cargo, Route};
use crate::monitor::Monitor;
use crate::packed;
use crate::query::Query;
use crate::relay::Round;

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
    /// Whether each reader has all the keys from its own instance of the join.
    is_local: bool,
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
                builders.extend(join.keys.iter().filter_map(|key| Some((key.filter?, *id))));
            }
            Operator::Scan(scan) => uses.extend(scan.join_filters.iter().map(|it| (*it, *id))),
            _ => {}
        });
    }
    let members = |fragment: FragmentId| routes[fragment.0 as usize].senders.clone();
    let mut found: Vec<FilterRoute> = Vec::new();
    for (filter, reader) in uses {
        let Some(&builder) = builders.get(&filter.id).filter(|&&it| it != reader) else { continue };
        let (builders, mut readers) = (members(builder), members(reader));
        if let Some(earlier) = found.iter().position(|route| route.id == filter.id) {
            let other = found.swap_remove(earlier).readers;
            readers = readers.start.min(other.start)..readers.end.max(other.end);
        }
        let is_local = filter.is_whole && readers.clone().all(|it| builders.contains(&it));
        found.push(FilterRoute { id: filter.id, builder, builders, readers, is_local });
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
        let (FilterRoute { id, builder, readers, is_local, .. }, me) = (&self.route, query.seat);
        if readers.contains(&me) {
            self.deliver(keys.cloned().map(Cargo::Local).unwrap_or_default());
        }
        let others: Vec<_> = readers.clone().filter(|&it| it != me && !is_local).collect();
        if others.is_empty() {
            return;
        }
        let keys = keys.and_then(|keys| keys.keys(most_keys(query)));
        let body = Bytes::from(keys.map(|keys| packed::pack(&keys)).unwrap_or_default());
        query.count_sent((body.len() * others.len()) as u64);
        let signal = |to| (to, Signal::Keys(*id, Cargo::Encoded(body.clone())));
        let signals = others.into_iter().map(signal).collect();
        query.send_round(Round::Keys(*builder, *id), readers.len(), signals);
    }

    /// The keys of all instances, unless one has none to give or they take too long.
    pub async fn receive(&self, query: &Query, probes: u64) -> Result<Option<KeySet>> {
        let expected = if self.route.is_local { 1 } else { self.route.builders.len() };
        let merge = || async {
            let all =
                self.parts.wait(|parts| (parts.len() >= expected).then(|| std::mem::take(parts)));
            let patience = query.node.sleep(query.deployment.settings.join_filter_wait);
            let parts = match select(pin!(all), pin!(patience)).await {
                Either::Left((parts, _)) => parts,
                Either::Right(_) => return Ok(None),
            };
            if let [Cargo::Local(keys)] = &parts[..] {
                return Ok(Some(keys.clone()));
            }
            let Some(lists) = parts
                .iter()
                .map(|part| decode(part, most_keys(query)))
                .collect::<Result<Option<Vec<_>>>>()?
            else {
                return Ok(None);
            };
            let memory: Memory = Account::frugal(query.allowance.memory.clone());
            match KeySet::of_lists(&lists, probes, &memory, query.node.executor().pool()).await {
                Err(error) if error.code() == SqlState::OUT_OF_MEMORY => Ok(None),
                merged => merged.map(Some),
            }
        };
        self.merged.get_or_try_init(merge).await.cloned()
    }
}

fn decode(part: &Keys, most: usize) -> Result<Option<Vec<i64>>> {
    match part {
        Cargo::Local(keys) => Ok(keys.keys(most)),
        Cargo::Encoded(body) if body.is_empty() => Ok(None),
        Cargo::Encoded(body) => packed::unpack(body, most),
    }
}
