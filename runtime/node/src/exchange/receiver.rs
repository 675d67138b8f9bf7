//! A running consumer of an exchange.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use futures_util::future::BoxFuture;
use shardlift_builtins::arrow::schema;
use shardlift_plan::{Column, Result, SortKey};

use super::merge::Merge;
use super::{Inbox, position};
use crate::execute::{BatchReader, BatchSource};

/// Dropping it tells the senders to stop.
pub(crate) struct Receiver {
    inbox: Arc<Inbox>,
    schema: SchemaRef,
    /// Each key with its column's position.
    order: Vec<(usize, SortKey)>,
}

impl Receiver {
    pub fn start(inbox: Arc<Inbox>, columns: &[Column], order: &[SortKey]) -> Result<Arc<Self>> {
        let order = order.iter().map(|key| Ok((position(columns, key.column.id)?, *key)));
        let order = order.collect::<Result<_>>()?;
        inbox.start();
        Ok(Arc::new(Self { inbox, schema: schema(columns.iter().map(|column| column.ty)), order }))
    }

    pub(super) fn order(&self) -> &[(usize, SortKey)] {
        &self.order
    }

    /// The next batch of any of these streams. It is never empty.
    pub(super) async fn take(&self, streams: Range<usize>) -> Result<Option<RecordBatch>> {
        while let Some(parcel) = self.inbox.take(streams.clone()).await? {
            if parcel.rows > 0 {
                return parcel.open(&self.schema).map(Some);
            }
        }
        Ok(None)
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.inbox.close();
    }
}

impl BatchSource for Receiver {
    fn reader(self: Arc<Self>) -> Box<dyn BatchReader> {
        match self.inbox.streams() {
            streams if streams > 1 && !self.order.is_empty() => Box::new(Merge::new(self, streams)),
            _ => Box::new(self),
        }
    }
}

impl BatchReader for Arc<Receiver> {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<RecordBatch>>> {
        Box::pin(self.take(0..self.inbox.streams()))
    }
}
