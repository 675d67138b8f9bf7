//! Lets the caller's thread wait for the workers, no longer than `statement_timeout`.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use shardlift_node::Run;

use crate::{Error, Result, SqlState};

/// How long to watch before sleeping. A small statement is over sooner than a thread wakes up.
const SPIN: Duration = Duration::from_micros(100);

#[derive(Clone, Copy)]
pub(crate) struct Deadline(Option<Instant>);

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
    pub fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.and_then(|timeout| Instant::now().checked_add(timeout)))
    }

    /// Cancels `run` if it is late. A query that always has rows ready never makes its reader
    /// wait, so waiting alone would not notice.
    pub fn enforce(self, run: &Run) {
        if self.0.is_some_and(|deadline| deadline <= Instant::now()) {
            run.cancel(timeout());
        }
    }

    pub fn wait<T>(self, future: impl Future<Output = Result<T>>) -> Result<T> {
        let sleeper = Arc::new(Sleeper { thread: thread::current(), woken: false.into() });
        let (waker, mut future) = (Waker::from(sleeper.clone()), pin!(future));
        let start = Instant::now();
        loop {
            if let Poll::Ready(outcome) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return outcome;
            }
            while !sleeper.woken.swap(false, Ordering::Acquire) {
                let now = Instant::now();
                match self.0 {
                    Some(deadline) if deadline <= now => return Err(timeout()),
                    _ if now - start < SPIN => thread::yield_now(),
                    Some(deadline) => thread::park_timeout(deadline - now),
                    None => thread::park(),
                }
            }
        }
    }
}

fn timeout() -> Error {
    Error::new(SqlState::CANCELED, "canceling statement due to statement timeout")
}
