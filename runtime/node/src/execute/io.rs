//! What a running fragment reads and writes. Batches have the types of
//! [`shardlift_builtins::arrow::schema`].

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_array::RecordBatch;
use futures_util::future::BoxFuture;
use rustc_hash::FxHashMap;
use shardlift_builtins::column::{Dictionary, TableData};
use shardlift_builtins::key_set::KeySet;
use shardlift_builtins::scan::Sift;
use shardlift_plan::{ColumnId, JoinFilterId, Operator, Result, Scan, TableId};
use tokio::sync::Mutex;

use super::Watch;
use crate::spill::Space;

/// The surroundings of one fragment instance.
pub(crate) trait FragmentIo: Send + Sync {
    /// This node's part of a table, at the statement's version.
    fn table(&self, table: TableId) -> Result<TableData>;

    /// The rows of a `Receive`, or the columns of a `Scan` of anything but a table.
    /// Called once for each, when its pipeline is about to run: from then on it is a running
    /// consumer. Dropping the source says that no more rows are wanted. A source that was never
    /// asked for is not wanted either, once the fragment has ended.
    ///
    /// A scan of files or of registered data heeds `sift`, and a `Receive` the layouts that it allows.
    fn batches(&self, source: &Operator, sift: &Sift) -> Result<Arc<dyn BatchSource>>;

    /// Where one driver puts the fragment's output.
    fn writer(&self) -> Box<dyn BatchWriter>;

    /// Whether its writers take [`Coded`](shardlift_builtins::arrow::Coded) texts too.
    fn takes_codes(&self) -> bool {
        false
    }

    /// Waits for a filter that another fragment builds, to test about `probes` rows against it.
    /// Gives `None` for a filter of this fragment, and for one that is not coming.
    fn filter(&self, id: JoinFilterId, probes: u64) -> BoxFuture<'_, Result<Option<KeySet>>>;

    /// Waits for the dictionaries that hold all texts of columns which it receives.
    fn dictionaries(&self) -> BoxFuture<'_, Result<FxHashMap<ColumnId, Arc<Dictionary>>>> {
        Box::pin(async { Ok(FxHashMap::default()) })
    }

    /// Passes a filter that this fragment has built on to any others that use it, or says that
    /// it has none to give.
    fn publish(&self, id: JoinFilterId, keys: Option<&KeySet>);

    /// Whether its plan or its rows may be another process's, so that they must be held to each other.
    fn has_peers(&self) -> bool {
        false
    }

    /// Where it spills.
    fn space(&self) -> &Space;

    /// Called now and then by each driver, with the share of its scan that is done if it knows that.
    fn note_progress(&self, _scanned: Option<(&Scan, f64)>) {}

    /// Where the figures for EXPLAIN ANALYZE go.
    fn watch(&self) -> &Watch;
}

/// Batches that any number of drivers share.
pub trait BatchSource: Send + Sync {
    /// One driver's reader. Each batch goes to exactly one reader. Ordered rows have only one.
    fn reader(self: Arc<Self>) -> Box<dyn BatchReader>;
}

pub trait BatchReader: Send {
    /// The next batch, of any size, or `None` when the source has no more for anybody.
    fn next(&mut self) -> BoxFuture<'_, Result<Option<RecordBatch>>>;
}

pub trait BatchWriter: Send {
    /// Waits while the receivers have no room. One writer's batches arrive in order.
    fn write(&mut self, batch: RecordBatch) -> BoxFuture<'_, Result<Demand>>;

    /// Passes on what is still buffered. Not called if the fragment fails.
    fn finish(&mut self) -> BoxFuture<'_, Result<()>>;
}

/// Whether anybody still wants rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    More,
    Enough,
}

/// A source whose drivers take turns at one reader.
pub struct InTurn(Mutex<Box<dyn BatchReader>>);

impl InTurn {
    pub fn source(reader: impl BatchReader + 'static) -> Arc<dyn BatchSource> {
        Arc::new(Self(Mutex::new(Box::new(reader))))
    }
}

impl BatchSource for InTurn {
    fn reader(self: Arc<Self>) -> Box<dyn BatchReader> {
        Box::new(self)
    }
}

impl BatchReader for Arc<InTurn> {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<RecordBatch>>> {
        Box::pin(async { self.0.lock().await.next().await })
    }
}

/// A source with a batch for each of `items`, which is only made when it is read.
pub fn listed<T: Send + Sync + 'static>(
    items: Vec<T>,
    batch: impl Fn(&T) -> Result<RecordBatch> + Send + Sync + 'static,
) -> Arc<dyn BatchSource> {
    let next = AtomicUsize::new(0);
    Arc::new(Listed(Box::new(move || {
        items.get(next.fetch_add(1, Relaxed)).map(&batch).transpose()
    })))
}

struct Listed(Box<dyn Fn() -> Result<Option<RecordBatch>> + Send + Sync>);

impl BatchSource for Listed {
    fn reader(self: Arc<Self>) -> Box<dyn BatchReader> {
        Box::new(self)
    }
}

impl BatchReader for Arc<Listed> {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<RecordBatch>>> {
        Box::pin(async { self.0() })
    }
}
