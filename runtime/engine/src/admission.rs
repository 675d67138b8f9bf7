//! Lets heavy statements start only as fast as there is room for them.
//!
//! Each resource group has one queue. Its head starts when the group is below its concurrency
//! limit, and its estimated memory fits both the group's share and the node. A group that runs
//! nothing always starts one, since a query can spill. Light statements are never asked to wait.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use shardlift_node::Monitor;
use shardlift_plan::{Fragment, Operator, ResourceGroup};

use crate::{Error, Result, SqlState};

/// A query is light if its operators are thought to put out no more rows than this between them.
const LIGHT_ROWS: f64 = 50_000.0;

/// What a query is thought to need.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    /// Bytes on each node.
    pub memory: u64,
    pub is_light: bool,
}

pub(crate) struct Admission {
    /// Of each node.
    memory: u64,
    default_concurrency: usize,
    /// Of the groups that have statements.
    lines: Mutex<BTreeMap<Arc<str>, Line>>,
}

struct Line {
    /// As its latest statement found it.
    group: Arc<ResourceGroup>,
    running: usize,
    memory: u64,
    waiting: VecDeque<Arc<Place>>,
}

struct Place {
    memory: u64,
    is_admitted: Monitor<bool>,
}

/// A statement's place in a queue, and then among those that run. Dropping it makes room.
pub(crate) struct Ticket {
    admission: Arc<Admission>,
    group: Arc<ResourceGroup>,
    place: Arc<Place>,
    is_lent: bool,
}

impl Demand {
    pub fn of(fragments: &[Fragment], nodes: usize) -> Self {
        let (mut bytes, mut rows) = (0.0, 0.0);
        for fragment in fragments {
            fragment.plan.walk(&mut |plan| {
                bytes += plan.estimated_bytes().unwrap_or(0.0);
                // Nobody knows when a recursion will end.
                let is_open = matches!(plan.operator, Operator::Recursion { .. });
                rows += if is_open { f64::INFINITY } else { plan.estimate.rows };
            });
        }
        Self { memory: (bytes / nodes as f64) as u64, is_light: rows <= LIGHT_ROWS }
    }
}

impl Admission {
    /// For nodes that have so much memory and so many workers each.
    pub fn new(memory: u64, workers: usize) -> Self {
        Self { memory, default_concurrency: workers.max(8), lines: Mutex::default() }
    }

    pub fn concurrency_limit(&self, group: &ResourceGroup) -> usize {
        group.concurrency_limit.unwrap_or(self.default_concurrency)
    }

    /// How many of a group's heavy statements run, and how many wait.
    pub fn load(&self, group: &str) -> (usize, usize) {
        self.lines.lock().get(group).map_or((0, 0), |line| (line.running, line.waiting.len()))
    }

    /// Fails if the statement would have to wait, and its group's queue is full.
    pub fn enter(self: &Arc<Self>, group: &Arc<ResourceGroup>, memory: u64) -> Result<Ticket> {
        // The largest run one at a time, but leave room for modest ones.
        let memory = memory.min(group.allotment.memory(self.memory) / 4 * 3);
        let place = Arc::new(Place { memory, is_admitted: Monitor::new(false) });
        let mut lines = self.lines.lock();
        let own = line(&mut lines, group);
        own.group = group.clone();
        own.waiting.push_back(place.clone());
        self.advance(&mut lines);
        let own = line(&mut lines, group);
        if own.waiting.len() > group.queue_limit {
            own.waiting.pop_back();
            return Err(full(own));
        }
        Ok(Ticket { admission: self.clone(), group: group.clone(), place, is_lent: false })
    }

    /// Admits all who fit.
    fn advance(&self, lines: &mut BTreeMap<Arc<str>, Line>) {
        let mut taken: u64 = lines.values().map(|line| line.memory).sum();
        for line in lines.values_mut() {
            while let Some(next) = line.waiting.front() {
                let fits = line.running < self.concurrency_limit(&line.group)
                    && line.memory + next.memory <= line.group.allotment.memory(self.memory)
                    && taken + next.memory <= self.memory;
                if !fits && line.running > 0 {
                    break;
                }
                line.running += 1;
                line.memory += next.memory;
                taken += next.memory;
                next.is_admitted.update(|is_admitted| *is_admitted = true);
                line.waiting.pop_front();
            }
        }
        lines.retain(|_, line| line.running > 0);
    }
}

fn line<'a>(lines: &'a mut BTreeMap<Arc<str>, Line>, group: &Arc<ResourceGroup>) -> &'a mut Line {
    let new = || Line { group: group.clone(), running: 0, memory: 0, waiting: VecDeque::new() };
    lines.entry(group.name().clone()).or_insert_with(new)
}

fn full(Line { group, running, waiting, .. }: &Line) -> Error {
    let message = format!("the queue of resource group \"{}\" is full", group.name());
    Error::new(SqlState::INSUFFICIENT_RESOURCES, message)
        .with_detail(format!("It has {running} running and {} waiting.", waiting.len()))
        .with_hint("Try again later, or raise its queue_limit with ALTER RESOURCE GROUP.")
}

impl Ticket {
    pub fn is_admitted(&self) -> bool {
        *self.place.is_admitted.lock()
    }

    pub fn admitted(&self) -> impl Future<Output = ()> + Send + use<> {
        let place = self.place.clone();
        async move { place.is_admitted.wait(|is_admitted| is_admitted.then_some(())).await }
    }

    /// Lets another statement have its room while its reader is away. That reader may well be
    /// the one who waits for the other.
    pub fn lend(&mut self) {
        if !self.is_lent && self.is_admitted() {
            self.leave();
            self.is_lent = true;
        }
    }

    /// Counts again, whatever has started meanwhile.
    pub fn reclaim(&mut self) {
        if std::mem::take(&mut self.is_lent) {
            let mut lines = self.admission.lines.lock();
            let own = line(&mut lines, &self.group);
            own.running += 1;
            own.memory += self.place.memory;
        }
    }

    fn leave(&self) {
        let mut lines = self.admission.lines.lock();
        let own = line(&mut lines, &self.group);
        if self.is_admitted() {
            own.running -= 1;
            own.memory -= self.place.memory;
        } else {
            own.waiting.retain(|place| !Arc::ptr_eq(place, &self.place));
        }
        self.admission.advance(&mut lines);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if !self.is_lent {
            self.leave();
        }
    }
}
