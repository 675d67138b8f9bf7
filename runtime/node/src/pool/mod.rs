//! The worker pool: one thread per core, running drivers.
//!
//! A driver is a future. It parks by awaiting, and gives up its thread with [`yield_now`].

mod schedule;

use std::cell::{Cell, RefCell};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;
use std::time::{Duration, Instant};

use async_task::Runnable;
use futures_util::FutureExt;
use parking_lot::{Condvar, Mutex};
pub use schedule::Account;
use schedule::{Schedule, Turn};
use shardlift_plan::{Error, Result};

/// Work on the pool. Dropping it cancels the work the next time that it parks or yields.
pub type Task<T> = async_task::Task<Result<T>>;

/// Code generation recurses through plans and expressions. Untouched stack costs nothing.
const STACK_BYTES: usize = 256 << 20;

/// How long an idle worker watches for work before it sleeps. The gaps between a query's
/// pipelines are shorter than a wake-up.
const SPIN: Duration = Duration::from_micros(200);

thread_local! {
    /// Of the task that this worker is running.
    static ACCOUNT: RefCell<Option<Arc<Account>>> = const { RefCell::new(None) };
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// The threads end when the last clone is dropped.
#[derive(Clone)]
pub struct Pool(Arc<Owner>);

struct Owner {
    shared: Arc<Shared>,
    threads: usize,
    overhead: Arc<Account>,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    /// The queue's length, for spinning on without the lock.
    waiting: AtomicUsize,
    wake: Condvar,
}

#[derive(Default)]
struct Queue {
    ready: Schedule<Runnable>,
    closed: bool,
}

impl Pool {
    pub fn new(threads: usize) -> std::io::Result<Self> {
        let owner = Owner { shared: Arc::default(), threads, overhead: Account::overhead() };
        for number in 0..threads {
            owner.shared.hire(format!("worker-{number}"))?;
        }
        Ok(Self(Arc::new(owner)))
    }

    pub fn threads(&self) -> usize {
        self.0.threads
    }

    /// Lets the calling worker wait. A new thread takes its place, and it ends when its task parks.
    pub fn give_way(&self) {
        let name = std::thread::current().name().unwrap_or_default().to_owned();
        IS_WORKER.set(IS_WORKER.get() && self.0.shared.hire(name).is_err());
    }

    /// The time of `work` is charged like that of the task which starts it.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Task<T> {
        let inherited = ACCOUNT.with_borrow(Clone::clone);
        self.spawn_for(inherited.unwrap_or_else(|| self.0.overhead.clone()), work)
    }

    /// A panic in `work` fails the work, not the worker.
    pub fn spawn_for<T: Send + 'static>(
        &self,
        account: Arc<Account>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Task<T> {
        let work = AssertUnwindSafe(work).catch_unwind().map(|outcome| {
            outcome.unwrap_or_else(|panic| {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
                Err(Error::internal(text.unwrap_or("a worker panicked")))
            })
        });
        let shared = self.0.shared.clone();
        let schedule = move |runnable| shared.push(runnable, account.clone());
        let (runnable, task) = async_task::spawn(work, schedule);
        runnable.schedule();
        task
    }
}

impl Shared {
    fn hire(self: &Arc<Self>, name: String) -> std::io::Result<()> {
        let (shared, builder) = (self.clone(), std::thread::Builder::new().name(name));
        builder.stack_size(STACK_BYTES).spawn(move || shared.work()).map(drop)
    }

    fn push(&self, runnable: Runnable, account: Arc<Account>) {
        let mut queue = self.queue.lock();
        if !queue.closed {
            queue.ready.push(runnable, account);
            self.waiting.fetch_add(1, Ordering::Relaxed);
        }
        drop(queue);
        self.wake.notify_one();
    }

    fn work(&self) {
        IS_WORKER.set(true);
        while IS_WORKER.get()
            && let Some((runnable, turn)) = self.next()
        {
            ACCOUNT.set(Some(turn.account.clone()));
            let start = Instant::now();
            runnable.run();
            // A wait is not work.
            let worked = if IS_WORKER.get() { start.elapsed() } else { Duration::ZERO };
            self.queue.lock().ready.charge(&turn, worked);
        }
    }

    fn next(&self) -> Option<(Runnable, Turn)> {
        let idle_since = Instant::now();
        loop {
            let spinning = || idle_since.elapsed() < SPIN;
            while self.waiting.load(Ordering::Relaxed) == 0 && spinning() {
                std::thread::yield_now();
            }
            let mut queue = self.queue.lock();
            if let Some(next) = queue.ready.pop() {
                self.waiting.fetch_sub(1, Ordering::Relaxed);
                return Some(next);
            } else if queue.closed {
                return None;
            } else if !spinning() {
                self.wake.wait(&mut queue);
            }
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.shared.queue.lock().closed = true;
        self.shared.wake.notify_all();
    }
}

/// Lets the other ready drivers run first.
pub async fn yield_now() {
    let mut yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
