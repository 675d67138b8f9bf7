//! Lends the host's threads to work that ends a pipeline, such as building a hash table.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use shardlift_plan::{Error, Result, SqlState};

pub type Work = Arc<dyn Fn(usize) -> Result<()> + Send + Sync>;
pub type Done<'a> = Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>>;

pub trait Workers: Send + Sync {
    fn count(&self) -> usize;

    /// Calls `work` with each number below `items`, in any order and on any threads. When it
    /// succeeds, every clone of `work` has been dropped. When it fails or is dropped, a call may
    /// still be running, so `work` must own all that it reads, or be [`Holding`] it.
    fn run(&self, items: usize, work: Work) -> Done<'_>;
}

impl dyn Workers + '_ {
    /// The results of `work` for each number below `items`, in order.
    pub async fn map<T: Send + 'static>(
        &self,
        items: usize,
        work: impl Fn(usize) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let results: Arc<[Mutex<Option<T>>]> = (0..items).map(|_| Mutex::new(None)).collect();
        let places = results.clone();
        let work = move |item| work(item).map(|result| *places[item].lock() = Some(result));
        self.run(items, Arc::new(work)).await?;
        Ok(results.iter().filter_map(|result| result.lock().take()).collect())
    }

    /// These workers, or only the caller if `rows` are too few to be worth waking anybody.
    pub fn for_rows(&self, rows: usize) -> &dyn Workers {
        if rows < 16_384 { &Caller } else { self }
    }
}

/// Asks long loops to give up, from any thread. The default one is never raised.
#[derive(Clone, Default)]
pub struct Stop(Option<Arc<AtomicBool>>);

impl Stop {
    pub fn new() -> Self {
        Self(Some(Arc::default()))
    }

    pub fn raise(&self) {
        self.0.iter().for_each(|flag| flag.store(true, Relaxed));
    }

    #[inline]
    pub fn is_raised(&self) -> bool {
        self.0.as_ref().is_some_and(|flag| flag.load(Relaxed))
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        #[cold]
        fn stopped() -> Error {
            Error::new(SqlState::CANCELED, "the query was stopped")
        }
        if self.is_raised() { Err(stopped()) } else { Ok(()) }
    }
}

/// Workers that keep something alive for as long as any of their work runs.
pub struct Holding<'a, T>(pub &'a dyn Workers, pub T);

impl<T: Clone + Send + Sync + 'static> Workers for Holding<'_, T> {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn run(&self, items: usize, work: Work) -> Done<'_> {
        let held = self.1.clone();
        self.0.run(
            items,
            Arc::new(move |item| {
                let _held = &held;
                work(item)
            }),
        )
    }
}

/// Does all the work on the caller's thread.
pub struct Caller;

impl Workers for Caller {
    fn count(&self) -> usize {
        1
    }

    fn run(&self, items: usize, work: Work) -> Done<'_> {
        Box::pin(async move { (0..items).try_for_each(|item| work(item)) })
    }
}

/// Runs a future that never waits, such as one whose workers are [`Caller`].
pub fn complete<T>(future: impl Future<Output = T>) -> T {
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    match std::pin::pin!(future).poll(&mut context) {
        std::task::Poll::Ready(output) => output,
        std::task::Poll::Pending => unreachable!("work on the caller's thread never waits"),
    }
}
