//! A running consumer of an exchange.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use futures_util::future::BoxFuture;
use shardlift_builtins::arrow::schema;
use shardlift_plan::{Column, Result, SortKey};

use super::{Inbox, Merge, Parcel};
use crate::execute::{BatchReader, BatchSource, InTurn};

/// Dropping it tells the senders to stop.
pub(crate) struct Receiver {
    inbox: Arc<Inbox>,
    schema: SchemaRef,
    keeps_codes: bool,
}

/// Reads some of a receiver's streams. No batch is empty.
struct Streams(Arc<Receiver>, Range<usize>);

impl Receiver {
    /// With `takes_codes`, texts may come [`Coded`](shardlift_builtins::arrow::Coded).
    pub fn start(
        inbox: Arc<Inbox>,
        columns: &[Column],
        order: &[SortKey],
        takes_codes: bool,
    ) -> Result<Arc<dyn BatchSource>> {
        inbox.start();
        let streams = inbox.streams();
        let is_merged = streams > 1 && !order.is_empty();
        let schema = schema(columns.iter().map(|it| it.ty));
        let receiver = Arc::new(Self { inbox, schema, keeps_codes: takes_codes && !is_merged });
        if !is_merged {
            return Ok(receiver);
        }
        let one = |at| Box::new(Streams(receiver.clone(), at..at + 1)) as Box<dyn BatchReader>;
        Ok(InTurn::source(Merge::new((0..streams).map(one).collect(), columns, order)?))
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.inbox.close();
    }
}

impl BatchSource for Receiver {
    fn reader(self: Arc<Self>) -> Box<dyn BatchReader> {
        let all = 0..self.inbox.streams();
        Box::new(Streams(self, all))
    }
}

impl BatchReader for Streams {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<RecordBatch>>> {
        Box::pin(async {
            while let Some(parcel) = self.0.inbox.take(self.1.clone()).await? {
                if parcel.rows > 0 {
                    let open = if self.0.keeps_codes { Parcel::open_coded } else { Parcel::open };
                    return open(parcel, &self.0.schema).map(Some);
                }
            }
            Ok(None)
        })
    }
}
