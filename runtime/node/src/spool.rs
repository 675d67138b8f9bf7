//! One node's rows of a WITH query, on their way from the fragment that makes them to all scans.
//!
//! The writer never waits, because one scan may not start until another has ended. So a batch lies
//! on a shelf, from when it is written until the last scan has passed it.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::RecordBatch;
use futures_util::future::BoxFuture;
use rustc_hash::FxHashMap;
use shardlift_plan::{CteId, Error, Fragment, FragmentId, Operator, Result, Scan, Source};

use crate::execute::{BatchReader, BatchSource, BatchWriter, Demand};
use crate::monitor::Monitor;
use crate::spill::{Shelf, ShelvedBatch};

pub(crate) type Spools = FxHashMap<CteId, Arc<Spool>>;

pub(crate) struct Spool {
    state: Monitor<State>,
    shelf: Shelf,
}

#[derive(Default)]
struct State {
    batches: VecDeque<ShelvedBatch>,
    /// How many batches all scans have passed.
    passed: usize,
    has_ended: bool,
    /// Each scan's fragment, and how far it has come.
    scans: Vec<(FragmentId, Place)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Unopened,
    At(usize),
    Done,
}

/// A spool for each WITH query that these fragments scan.
pub(crate) fn spools<'a>(
    fragments: impl Iterator<Item = &'a Fragment>,
    shelf: impl Fn() -> Shelf,
) -> Spools {
    let mut spools = Spools::default();
    for fragment in fragments {
        fragment.plan.walk(&mut |plan| {
            if let Operator::Scan(Scan { source: Source::Shared { id, .. }, .. }) = plan.operator {
                let new = || Spool { state: Monitor::new(State::default()), shelf: shelf() };
                let spool = spools.entry(id).or_insert_with(|| Arc::new(new()));
                spool.state.lock().scans.push((fragment.id, Place::Unopened));
            }
        });
    }
    spools
}

impl Spool {
    /// Starts one of the scans of `fragment`.
    pub fn open(
        self: &Arc<Self>,
        fragment: FragmentId,
        scan: &Scan,
    ) -> Result<Arc<dyn BatchSource>> {
        let number = self.state.update(|state| {
            let number = state.scans.iter().position(|it| *it == (fragment, Place::Unopened))?;
            state.scans[number].1 = Place::At(0);
            Some(number)
        });
        let number = number.ok_or_else(|| Error::internal("a WITH query is scanned too often"))?;
        let columns = scan.columns.iter().map(|(_, position)| *position).collect();
        Ok(Arc::new(Cursor { spool: self.clone(), number, columns }))
    }

    /// `fragment` has ended, whether or not it came to its scans.
    pub fn leave(&self, fragment: FragmentId) {
        self.state.update(|state| {
            state.scans.iter_mut().filter(|it| it.0 == fragment).for_each(|it| it.1 = Place::Done);
            state.free();
        });
    }

    pub fn end(&self) {
        self.state.update(|state| state.has_ended = true);
    }

    /// Waits until a scan has started, or has been passed over: other nodes may then be reading.
    pub async fn wanted(&self) {
        let is_open = |state: &mut State| state.scans.iter().any(|it| it.1 != Place::Unopened);
        self.state.wait(|state| is_open(state).then_some(())).await;
    }

    /// Waits until all scans have had enough.
    pub async fn unwanted(&self) {
        self.state.wait(|state| state.is_unwanted().then_some(())).await;
    }

    pub fn peak_memory(&self) -> u64 {
        self.shelf.peak_memory() as u64
    }
}

impl State {
    fn is_unwanted(&self) -> bool {
        self.scans.iter().all(|(_, place)| *place == Place::Done)
    }

    fn free(&mut self) {
        let places = self.scans.iter().map(|(_, place)| match place {
            Place::Unopened => 0,
            Place::At(next) => *next,
            Place::Done => usize::MAX,
        });
        let behind = places.min().unwrap_or(usize::MAX).saturating_sub(self.passed);
        self.passed += self.batches.drain(..behind.min(self.batches.len())).count();
    }

    /// The scan's next batch or its end. `None` means "not yet".
    fn take(&mut self, scan: usize) -> Option<Option<ShelvedBatch>> {
        let Place::At(next) = self.scans[scan].1 else { return Some(None) };
        let Some(batch) = self.batches.get(next - self.passed) else {
            return self.has_ended.then_some(None);
        };
        let batch = batch.clone();
        self.scans[scan].1 = Place::At(next + 1);
        self.free();
        Some(Some(batch))
    }
}

impl BatchWriter for Arc<Spool> {
    fn write(&mut self, batch: RecordBatch) -> BoxFuture<'_, Result<Demand>> {
        Box::pin(async {
            let batch = self.shelf.put_batch(batch)?;
            Ok(self.state.update(|state| match state.is_unwanted() {
                true => Demand::Enough,
                false => {
                    state.batches.push_back(batch);
                    Demand::More
                }
            }))
        })
    }

    fn finish(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { Ok(()) })
    }
}

/// One scan. Dropping it frees what only it had left to read.
struct Cursor {
    spool: Arc<Spool>,
    number: usize,
    columns: Vec<usize>,
}

impl Drop for Cursor {
    fn drop(&mut self) {
        self.spool.state.update(|state| {
            state.scans[self.number].1 = Place::Done;
            state.free();
        });
    }
}

impl BatchSource for Cursor {
    fn reader(self: Arc<Self>) -> Box<dyn BatchReader> {
        Box::new(self)
    }
}

impl BatchReader for Arc<Cursor> {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<RecordBatch>>> {
        Box::pin(async {
            let batch = self.spool.state.wait(|state| state.take(self.number)).await;
            batch
                .map(|batch| batch.get()?.project(&self.columns).map_err(Error::internal))
                .transpose()
        })
    }
}
