//! A connection as other threads see it: whose it is, and what it is doing.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use shardlift_plan::Timeout;

use crate::activity::Activity;

pub(crate) struct Session {
    pub id: u64,
    pub user: Arc<str>,
    /// Whether it serves somebody else than the program that has opened the database.
    pub is_client: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The statement that was last started or read from.
    current: Weak<Activity>,
    /// Those under way. A statement may read rows itself.
    calls: usize,
    last_return: Option<Instant>,
}

/// Watches and cancels a connection's statements from another thread. It does not keep the
/// database open.
#[derive(Clone)]
pub struct SessionHandle(pub(crate) Arc<Session>);

impl Session {
    pub fn new(id: u64, user: Arc<str>, is_client: bool) -> Self {
        Self { id, user, is_client, state: Mutex::default() }
    }

    /// Runs `work` as the session's current statement.
    pub fn busy_with<T>(&self, activity: &Arc<Activity>, work: impl FnOnce() -> T) -> T {
        let mut state = self.state.lock();
        (state.current, state.calls) = (Arc::downgrade(activity), state.calls + 1);
        let outcome = MutexGuard::unlocked(&mut state, work);
        (state.last_return, state.calls) = (Some(Instant::now()), state.calls - 1);
        outcome
    }

    pub fn idle_time(&self, now: Instant) -> Duration {
        let state = self.state.lock();
        let since = state.last_return.filter(|_| state.calls == 0);
        since.map_or(Duration::ZERO, |since| now.saturating_duration_since(since))
    }

    /// Whoever has opened the database holds up nobody else by taking their time.
    pub fn limit(&self, timeout: Timeout, for_clients: Duration) -> Option<Duration> {
        match timeout {
            Timeout::Auto => self.is_client.then_some(for_clients),
            Timeout::Never => None,
            Timeout::After(time) => Some(time),
        }
    }
}

impl SessionHandle {
    /// Fails the statement that is running, or whose rows were read last, with SQLSTATE 57014.
    /// It has no effect on later statements, or on one that has begun to commit.
    pub fn cancel(&self) {
        self.current().inspect(|activity| activity.cancel());
    }

    /// The share of that statement's scans that is done, from 0 to 1. There is none in its first
    /// 50 ms, or if it scans no table or file.
    pub fn progress(&self) -> Option<f64> {
        self.current()?.status().progress
    }

    /// The connection's `session` in the system views.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    fn current(&self) -> Option<Arc<Activity>> {
        self.0.state.lock().current.upgrade()
    }
}
