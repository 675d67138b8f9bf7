//! Lets the caller's thread wait for the workers, until its statement is cancelled or times out.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use shardlift_builtins::workers::Stop;
use shardlift_node::Monitor;
use shardlift_storage::{Catalog, Turn};

use crate::activity::Activity;
use crate::registry::Registry;
use crate::{Error, Result};

/// How long to watch before sleeping. A small statement is over sooner than a thread wakes up.
const SPIN: Duration = Duration::from_micros(100);

/// How often a statement that waits to commit looks whether it still should.
const PATIENCE: Duration = Duration::from_millis(20);

/// How often a waiting thread asks its program whether to cancel.
const ASKING_INTERVAL: Duration = Duration::from_millis(100);

thread_local! {
    static SHOULD_CANCEL: Cell<Option<fn() -> bool>> = const { Cell::new(None) };
}

/// Has this thread ask `should_cancel` now and then while it waits for a statement. Python runs its
/// signal handlers only on the main thread, and only when asked to.
pub fn cancel_waiting_when(should_cancel: fn() -> bool) {
    SHOULD_CANCEL.set(Some(should_cancel));
}

/// What ends a statement's waiting. The statement counts as running until the last clone is gone.
#[derive(Clone)]
pub(crate) struct Deadline(Option<Arc<Registered>>);

struct Registered {
    activity: Arc<Activity>,
    registry: Arc<Registry>,
    /// Whether the statement is only looked at, and so is not worth remembering.
    is_dry: bool,
}

struct Sleeper {
    thread: Thread,
    woken: AtomicBool,
}

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Ordering::Release);
        self.thread.unpark();
    }
}

impl Deadline {
    /// For the engine's own work, which nobody sees or stops.
    pub const NEVER: Self = Self(None);

    pub fn of(activity: Arc<Activity>, registry: &Arc<Registry>, is_dry: bool) -> Self {
        registry.begin(activity.clone());
        Self(Some(Arc::new(Registered { activity, registry: registry.clone(), is_dry })))
    }

    pub fn activity(&self) -> Option<&Arc<Activity>> {
        self.0.as_ref().map(|registered| &registered.activity)
    }

    /// Fails once the statement is cancelled or late.
    pub fn check(&self) -> Result<()> {
        self.check_at(Instant::now())
    }

    fn check_at(&self, now: Instant) -> Result<()> {
        self.activity().map_or(Ok(()), |activity| activity.check(now))
    }

    pub fn wait<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        let sleeper = Arc::new(Sleeper { thread: thread::current(), woken: false.into() });
        let (waker, mut future) = (Waker::from(sleeper.clone()), pin!(future));
        let start = Instant::now();
        let mut asking =
            SHOULD_CANCEL.get().zip(self.activity()).map(|it| (it, start + ASKING_INTERVAL));
        loop {
            if let Poll::Ready(outcome) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return outcome;
            }
            while !sleeper.woken.swap(false, Ordering::Acquire) {
                let now = Instant::now();
                if now - start < SPIN {
                    thread::yield_now();
                    continue;
                }
                if let Some(((should_cancel, activity), due)) =
                    asking.as_mut().filter(|it| it.1 <= now)
                {
                    *due = now + ASKING_INTERVAL;
                    should_cancel().then(|| activity.cancel());
                }
                self.check_at(now)?;
                let expires = self.activity().and_then(|activity| activity.expires);
                match expires.into_iter().chain(asking.map(|(_, due)| due)).min() {
                    Some(due) => thread::park_timeout(due - now),
                    None => thread::park(),
                }
            }
        }
    }

    /// Runs `work`, which waits for a disk or a server, on another thread. So the caller's can hear
    /// a cancel and raise the [`Stop`], and may belong to an async runtime.
    pub fn beside<T: Send>(&self, work: impl FnOnce(&Stop) -> Result<T> + Send) -> Result<T> {
        self.check()?;
        let (stop, has_ended) = (Stop::new(), Monitor::new(false));
        thread::scope(|scope| {
            let work = || {
                let outcome = catch_unwind(AssertUnwindSafe(|| work(&stop)));
                has_ended.update(|it| *it = true);
                outcome.unwrap_or_else(|_| Err(Error::internal("work on a file panicked")))
            };
            let working =
                thread::Builder::new().spawn_scoped(scope, work).map_err(Error::internal)?;
            let waited = self.wait(has_ended.wait(|it| it.then_some(Ok(()))));
            stop.raise();
            // A file that has appeared all the same is a success.
            let outcome = working.join().unwrap_or_else(|panic| resume_unwind(panic));
            outcome.or_else(|error| waited.and(Err(error)))
        })
    }

    /// Waits until no other commit is under way.
    pub fn turn<'a>(&self, catalog: &'a Catalog) -> Result<Turn<'a>> {
        self.activity().inspect(|activity| activity.skip_queue());
        loop {
            self.check()?;
            if let Some(turn) = catalog.turn_within(PATIENCE) {
                return Ok(turn);
            }
        }
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        self.registry.end(&self.activity, !self.is_dry);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Database, Options};

    #[test]
    fn waiting_to_commit_ends_with_a_timeout_or_a_cancel() {
        let database = Database::temporary(&Options::default()).unwrap();
        let (mut late, mut cancelled) = (database.connect(), database.connect());
        late.execute("SET statement_timeout = '500ms'").unwrap();
        cancelled.execute("BEGIN").unwrap();
        cancelled.execute("CREATE TABLE t (n integer)").unwrap();

        let (turn, handle) = (database.engine().catalog.turn(), cancelled.handle());
        let commit = thread::spawn(move || cancelled.execute("COMMIT").err().unwrap());
        let error = late.execute("CREATE TABLE t (n integer)").err().unwrap();
        assert_eq!(error.message(), "canceling statement due to statement timeout");
        while !commit.is_finished() {
            handle.cancel();
            thread::yield_now();
        }
        assert_eq!(commit.join().unwrap().message(), "canceling statement due to user request");
        drop(turn);
        database.connect().execute("CREATE TABLE t (n integer)").unwrap();
    }
}
