//! State that futures can wait on, on any thread and without a runtime.

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

pub struct Monitor<S> {
    state: Mutex<S>,
    changed: Notify,
}

impl<S> Monitor<S> {
    pub fn new(state: S) -> Self {
        Self { state: Mutex::new(state), changed: Notify::new() }
    }

    /// For reading, and for changes that nobody waits for.
    pub fn lock(&self) -> MutexGuard<'_, S> {
        self.state.lock()
    }

    /// Changes the state, and has all waiters look at it again.
    pub fn update<T>(&self, change: impl FnOnce(&mut S) -> T) -> T {
        let outcome = change(&mut self.lock());
        self.changed.notify_waiters();
        outcome
    }

    /// Waits until `check` gives something.
    pub async fn wait<T>(&self, mut check: impl FnMut(&mut S) -> Option<T>) -> T {
        loop {
            // Made before looking, so that no update in between is missed.
            let changed = self.changed.notified();
            if let Some(outcome) = check(&mut self.lock()) {
                return outcome;
            }
            changed.await;
        }
    }
}
