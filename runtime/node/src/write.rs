//! The rows that a query adds to a table on one node. No version has them before the commit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_array::RecordBatch;
use futures_util::future::BoxFuture;
use shardlift_plan::{Result, Table};
use shardlift_storage::{Statistics, Store, TableWriter, Version, WriteId};

use crate::execute::{BatchWriter, Demand};

/// Dropping it without a commit discards the rows. Every writer holds it, so that none can add
/// rows afterwards.
pub(crate) struct Write {
    store: Arc<Store>,
    id: WriteId,
    table: Arc<Table>,
    committed: AtomicBool,
}

pub(crate) struct Writer {
    rows: TableWriter,
    _write: Arc<Write>,
}

impl Write {
    pub fn new(store: Arc<Store>, id: WriteId, table: Arc<Table>) -> Self {
        Self { store, id, table, committed: AtomicBool::new(false) }
    }

    pub fn writer(self: Arc<Self>) -> Writer {
        Writer { rows: self.store.writer(self.id, &self.table), _write: self }
    }

    /// After all writers have finished.
    pub fn prepare(&self) -> Result<Statistics> {
        self.store.prepare(self.id)
    }

    pub fn commit(&self, version: Version) {
        self.store.commit(self.id, version);
        self.committed.store(true, Ordering::Relaxed);
    }
}

impl Drop for Write {
    fn drop(&mut self) {
        if !*self.committed.get_mut() {
            self.store.abort(self.id);
        }
    }
}

impl BatchWriter for Writer {
    fn write(&mut self, batch: RecordBatch) -> BoxFuture<'_, Result<Demand>> {
        Box::pin(async move { self.rows.write(&batch).map(|()| Demand::More) })
    }

    fn finish(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { self.rows.finish() })
    }
}
