//! Which ready task runs next.
//!
//! Busy resource groups share the workers by their weights. Within a group, a query sinks through
//! levels as it uses CPU, and each level gets twice the time of the one below. So a short query
//! overtakes long ones, and no number of short ones stops a long one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use shardlift_plan::Allotment;

/// The milliseconds of CPU after which a query leaves each level but the last.
const LEVELS: [u64; 4] = [2, 20, 200, 2000];

/// How many seconds of work a lane that was idle may do before those that were busy go on.
const HEAD_START: f64 = 0.005;

/// Idle lanes are forgotten once there are so many.
const MANY_LANES: usize = 32;

/// Whom the time of some tasks is charged to.
pub struct Account {
    group: Arc<str>,
    weight: u32,
    nanos: AtomicU64,
    is_urgent: AtomicBool,
}

impl Account {
    /// A heavy query skips the first level. It would start many tasks there at once, and each
    /// step of a short query would wait for them all.
    pub fn new(allotment: &Allotment, is_heavy: bool) -> Arc<Self> {
        let nanos = if is_heavy { LEVELS[0] * 1_000_000 } else { 0 };
        let (group, weight) = (allotment.group.clone(), allotment.cpu_weight.max(1));
        Arc::new(Self { group, weight, nanos: nanos.into(), is_urgent: false.into() })
    }

    /// For work that is no query's yet, such as planning.
    pub(super) fn overhead() -> Arc<Self> {
        Self::new(&Allotment { group: "".into(), cpu_weight: 100, memory_percent: 100 }, false)
    }

    /// Puts its tasks on the first level for good, so that a cancelled query lets go at once.
    pub fn hurry(&self) {
        self.is_urgent.store(true, Relaxed);
    }

    fn level(&self) -> usize {
        let nanos = if self.is_urgent.load(Relaxed) { 0 } else { self.nanos.load(Relaxed) };
        LEVELS.partition_point(|&millis| millis * 1_000_000 <= nanos)
    }
}

/// The place that a task was taken from.
pub(super) struct Turn {
    pub account: Arc<Account>,
    level: usize,
}

type Levels<T> = Lanes<usize, VecDeque<(T, Arc<Account>)>>;

pub(super) struct Schedule<T>(Lanes<Arc<str>, Levels<T>>);

impl<T> Default for Schedule<T> {
    fn default() -> Self {
        Self(Lanes::default())
    }
}

impl<T> Schedule<T> {
    pub fn push(&mut self, task: T, account: Arc<Account>) {
        let (level, levels) = (account.level(), self.0.enter(&account.group, account.weight));
        levels.enter(&level, 1 << (LEVELS.len() - level)).push_back((task, account));
    }

    pub fn pop(&mut self) -> Option<(T, Turn)> {
        let lane = self.0.pick()?.content.pick()?;
        let (task, account) = lane.content.pop_front()?;
        Some((task, Turn { account, level: lane.key }))
    }

    pub fn charge(&mut self, Turn { account, level }: &Turn, time: Duration) {
        account.nanos.fetch_add(time.as_nanos() as u64, Relaxed);
        self.0.charge(&account.group, time).and_then(|levels| levels.charge(level, time));
    }
}

/// Lanes that get time in proportion to their weights: the one that has had least goes next.
struct Lanes<K, C> {
    lanes: Vec<Lane<K, C>>,
    /// What the busy lanes have had, at least.
    clock: f64,
}

struct Lane<K, C> {
    key: K,
    weight: f64,
    /// Seconds for each unit of weight.
    had: f64,
    waiting: usize,
    content: C,
}

impl<K, C> Default for Lanes<K, C> {
    fn default() -> Self {
        Self { lanes: Vec::new(), clock: 0.0 }
    }
}

impl<K: Clone + PartialEq, C: Default> Lanes<K, C> {
    /// Counts one more task in a lane.
    fn enter(&mut self, key: &K, weight: u32) -> &mut C {
        let position = self.lanes.iter().position(|lane| lane.key == *key).unwrap_or_else(|| {
            if self.lanes.len() >= MANY_LANES {
                self.lanes.retain(|lane| lane.waiting > 0);
            }
            let (key, content) = (key.clone(), C::default());
            self.lanes.push(Lane { key, weight: 1.0, had: f64::MIN, waiting: 0, content });
            self.lanes.len() - 1
        });
        let lane = &mut self.lanes[position];
        lane.weight = weight.into();
        lane.had = lane.had.max(self.clock - HEAD_START / lane.weight);
        lane.waiting += 1;
        &mut lane.content
    }

    /// Counts one task less in the lane whose turn it is.
    fn pick(&mut self) -> Option<&mut Lane<K, C>> {
        let busy = self.lanes.iter_mut().filter(|lane| lane.waiting > 0);
        let lane = busy.min_by(|a, b| a.had.total_cmp(&b.had))?;
        self.clock = self.clock.max(lane.had);
        lane.waiting -= 1;
        Some(lane)
    }

    fn charge(&mut self, key: &K, time: Duration) -> Option<&mut C> {
        let lane = self.lanes.iter_mut().find(|lane| lane.key == *key)?;
        lane.had += time.as_secs_f64() / lane.weight;
        Some(&mut lane.content)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLICE: Duration = Duration::from_millis(2);

    fn account(group: &str, cpu_weight: u32) -> Arc<Account> {
        Account::new(&Allotment { group: group.into(), cpu_weight, memory_percent: 100 }, false)
    }

    /// Runs tasks that never end for so many slices, and lists who ran.
    fn run(schedule: &mut Schedule<char>, slices: usize) -> String {
        let slice = |_| {
            let (task, turn) = schedule.pop().unwrap();
            schedule.push(task, turn.account.clone());
            schedule.charge(&turn, SLICE);
            task
        };
        (0..slices).map(slice).collect()
    }

    #[test]
    fn groups_share_by_weight_however_many_queries_they_have() {
        let mut schedule = Schedule::default();
        (0..20).for_each(|_| schedule.push('a', account("a", 10)));
        // Time for which a group did not ask is not owed to it.
        run(&mut schedule, 5000);
        schedule.push('b', account("b", 30));
        assert!((745..=755).contains(&run(&mut schedule, 1000).matches('b').count()));
    }

    #[test]
    fn a_new_query_overtakes_old_ones() {
        let mut schedule = Schedule::default();
        (0..8).for_each(|_| schedule.push('o', account("a", 10)));
        run(&mut schedule, 1000);
        schedule.push('n', account("a", 10));
        assert_eq!(run(&mut schedule, 1), "n");
    }

    #[test]
    fn new_queries_do_not_starve_an_old_one() {
        let mut schedule = Schedule::default();
        schedule.push('o', account("a", 10));
        run(&mut schedule, 2000);
        let mut turns = 0;
        for _ in 0..1700 {
            schedule.push('n', account("a", 10));
            let (task, turn) = schedule.pop().unwrap();
            schedule.charge(&turn, SLICE);
            if task == 'o' {
                turns += 1;
                schedule.push(task, turn.account);
            }
        }
        assert!((95..=105).contains(&turns), "{turns}");
    }
}
