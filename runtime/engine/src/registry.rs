//! The statements that run and those that have lately ended, and the thread that times out what
//! sessions have left lying: unread rows and open transactions.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::activity::Activity;
use crate::block::Resting;
use crate::figures::{self, Totals};
use crate::{Error, Result};

const RECENT_STATEMENTS: usize = 1000;

/// How late a timeout may strike.
const TICK: Duration = Duration::from_millis(25);

#[derive(Default)]
pub(crate) struct Registry {
    last_session: AtomicU64,
    last_statement: AtomicU64,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    running: BTreeMap<u64, Arc<Activity>>,
    recent: VecDeque<Arc<Activity>>,
    totals: Totals,
    resting: Vec<Weak<Resting>>,
    /// The thread does not tick while there is nothing to watch.
    is_asleep: bool,
    is_closing: bool,
}

impl Registry {
    pub fn new_session_id(&self) -> u64 {
        self.last_session.fetch_add(1, Relaxed) + 1
    }

    pub fn new_statement_id(&self) -> u64 {
        self.last_statement.fetch_add(1, Relaxed) + 1
    }

    pub fn begin(&self, activity: Arc<Activity>) {
        self.watch(|state| _ = state.running.insert(activity.id, activity));
    }

    pub fn end(&self, activity: &Activity, remembers: bool) {
        activity.end();
        let status = Some(activity.status()).filter(|it| remembers || it.error.is_some());
        status.iter().for_each(|status| figures::log(activity, status));
        let state = &mut *self.state.lock();
        status.iter().for_each(|status| state.totals.add(status));
        state.recent.extend(state.running.remove(&activity.id).filter(|_| remembers));
        if state.recent.len() > RECENT_STATEMENTS {
            state.recent.pop_front();
        }
    }

    pub fn watch_transaction(&self, resting: &Arc<Resting>) {
        self.watch(|state| state.resting.push(Arc::downgrade(resting)));
    }

    fn watch(&self, add: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        add(&mut state);
        if std::mem::take(&mut state.is_asleep) {
            self.changed.notify_one();
        }
    }

    pub fn find(&self, id: u64) -> Option<Arc<Activity>> {
        self.state.lock().running.get(&id).cloned()
    }

    /// The oldest first.
    pub fn running(&self) -> Vec<Arc<Activity>> {
        self.state.lock().running.values().cloned().collect()
    }

    /// In the order in which they ended.
    pub fn recent(&self) -> Vec<Arc<Activity>> {
        self.state.lock().recent.iter().cloned().collect()
    }

    pub fn totals(&self) -> Totals {
        self.state.lock().totals.clone()
    }

    pub fn start_timer(self: &Arc<Self>) -> Result<JoinHandle<()>> {
        let (registry, builder) = (self.clone(), thread::Builder::new().name("timer".to_owned()));
        builder.spawn(move || registry.tick()).map_err(Error::internal)
    }

    pub fn stop_timer(&self) {
        self.state.lock().is_closing = true;
        self.changed.notify_one();
    }

    fn tick(&self) {
        let mut state = self.state.lock();
        loop {
            state.is_asleep = state.running.is_empty() && state.resting.is_empty();
            self.changed.wait_while(&mut state, |state| state.is_asleep && !state.is_closing);
            self.changed.wait_while_for(&mut state, |state| !state.is_closing, TICK);
            if state.is_closing {
                return;
            }
            state.resting.retain(|resting| resting.strong_count() > 0);
            let (running, resting) = (state.running.clone(), state.resting.clone());
            MutexGuard::unlocked(&mut state, move || {
                let now = Instant::now();
                running.values().for_each(|activity| activity.stop_if_overdue(now));
                resting.iter().filter_map(Weak::upgrade).for_each(|it| it.expire_if_overdue(now));
            });
        }
    }
}
