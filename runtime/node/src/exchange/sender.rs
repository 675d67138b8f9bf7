//! One driver's writer to an exchange: it divides batches among the receivers, and makes parcels
//! of a good size.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, RecordBatch};
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;
use futures_util::future::BoxFuture;
use shardlift_builtins::arrow::Coded;
use shardlift_builtins::placement::{ShardMap, hash_rows};
use shardlift_plan::{Column, DataType, Destination, Error, Exchange, Result};

use super::outbox::Load;
use super::skew::Skew;
use super::{Outbox, position};
use crate::execute::{BatchWriter, Demand};

/// Parcels of this size make the cost per message small, and still fit the processor's cache.
const PARCEL_BYTES: u64 = 256 << 10;

/// Which receivers get a row.
#[derive(Clone)]
pub(crate) enum Routing {
    /// The client, who should not wait for a parcel to fill.
    Prompt,
    All,
    /// Any one. The number says who is next.
    Spread(usize),
    /// The one that owns the placement hash of the columns at these positions.
    Hash(Vec<(usize, DataType)>, Arc<ShardMap>),
    /// The flag says that every receiver is a sender too, so that rows are even where they are.
    Skewed(Skew, bool),
}

impl Routing {
    /// `turn` differs between queries, so that single rows do not all go to one node.
    pub fn new(
        destination: &Destination,
        columns: &[Column],
        shards: &Arc<ShardMap>,
        turn: usize,
        is_everywhere: bool,
    ) -> Result<Self> {
        let Destination::Exchange { exchange, .. } = destination else { return Ok(Self::Prompt) };
        let keys = match exchange {
            Exchange::Redistribute(keys) => keys,
            Exchange::Skewed(skewed) => {
                return Ok(Self::Skewed(Skew::new(skewed, columns, shards)?, is_everywhere));
            }
            Exchange::Gather { .. } | Exchange::Broadcast => return Ok(Self::All),
        };
        if keys.is_empty() {
            return Ok(Self::Spread(turn));
        }
        let keys = keys.iter().map(|&key| position(columns, key).map(|at| (at, columns[at].ty)));
        Ok(Self::Hash(keys.collect::<Result<_>>()?, shards.clone()))
    }
}

pub(crate) struct Sender {
    outbox: Arc<Outbox>,
    routing: Routing,
    parcel_bytes: u64,
    /// One for each receiver, or one for all when they get the same rows.
    pending: Vec<Pending>,
    hashes: Vec<u64>,
}

/// Rows that do not fill a parcel yet.
struct Pending {
    streams: Range<usize>,
    batches: Vec<RecordBatch>,
    bytes: u64,
}

impl Sender {
    pub fn new(outbox: Arc<Outbox>, routing: Routing) -> Self {
        let pending = |streams| Pending { streams, batches: Vec::new(), bytes: 0 };
        let pending = match routing {
            Routing::Prompt | Routing::All => vec![pending(0..outbox.streams())],
            _ => (0..outbox.streams()).map(|stream| pending(stream..stream + 1)).collect(),
        };
        let parcel_bytes = PARCEL_BYTES.min(outbox.buffer().div_ceil(2));
        Self { outbox, routing, parcel_bytes, pending, hashes: Vec::new() }
    }

    async fn send(&mut self, batch: RecordBatch) -> Result<Demand> {
        let (rows, width) = (batch.num_rows(), width(&batch)?);
        let step = (2 * self.parcel_bytes).div_ceil(width) as usize;
        let mut demand = Demand::More;
        for start in (0..rows).step_by(step) {
            let parts = self.divide(batch.slice(start, step.min(rows - start)))?;
            self.pending.iter_mut().zip(parts).for_each(|(pending, part)| pending.add(part, width));
            if matches!(self.routing, Routing::Prompt) {
                self.flush(1, false)?;
            } else if self.pending.iter().any(|pending| pending.bytes >= self.parcel_bytes) {
                self.flush(self.parcel_bytes.div_ceil(2), false)?;
            }
            demand = self.outbox.room().await;
            if demand == Demand::Enough {
                break;
            }
        }
        Ok(demand)
    }

    /// Sends what is pending for each receiver, if it has at least so many bytes.
    fn flush(&mut self, least: u64, is_last: bool) -> Result<()> {
        let due = self.pending.iter_mut().filter(|pending| pending.bytes >= least);
        self.outbox.send(due.map(Pending::take), is_last)
    }

    /// Gives a part for each of `self.pending`.
    fn divide(&mut self, batch: RecordBatch) -> Result<Vec<RecordBatch>> {
        let (rows, parts) = (batch.num_rows(), self.pending.len());
        let take = |rows| take_record_batch(&batch, &rows).map_err(Error::internal);
        match &mut self.routing {
            Routing::Skewed(skew, is_everywhere) => {
                let home = self.outbox.own_stream().filter(|_| *is_everywhere);
                skew.split(&batch, home, &mut self.hashes).into_iter().map(take).collect()
            }
            Routing::Hash(keys, shards) if parts > 1 => {
                if shards.nodes() != parts {
                    return Err(Error::internal("rows are redistributed to only some nodes"));
                }
                let keys = keys.iter().map(|&(at, ty)| (batch.column(at).as_ref(), ty));
                self.hashes.clear();
                hash_rows(&keys.collect::<Vec<_>>(), rows, &mut self.hashes);
                shards.split(&self.hashes).into_iter().map(take).collect()
            }
            Routing::Spread(turn) => {
                *turn = (*turn + 1) % parts;
                let share = |part| {
                    let share = (part + *turn) % parts;
                    let (start, end) = (rows * share / parts, rows * (share + 1) / parts);
                    batch.slice(start, end - start)
                };
                Ok((0..parts).map(share).collect())
            }
            _ => Ok(vec![batch]),
        }
    }
}

impl BatchWriter for Sender {
    fn write(&mut self, batch: RecordBatch) -> BoxFuture<'_, Result<Demand>> {
        Box::pin(self.send(batch))
    }

    fn finish(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { self.flush(1, true) })
    }
}

impl Pending {
    fn add(&mut self, batch: RecordBatch, width: u64) {
        if batch.num_rows() > 0 {
            self.bytes += batch.num_rows() as u64 * width;
            self.batches.push(batch);
        }
    }

    fn take(&mut self) -> Result<Load> {
        let batch = match self.batches.as_slice() {
            [batch] => batch.clone(),
            batches => concat_batches(batches[0].schema_ref(), batches).map_err(Error::internal)?,
        };
        self.batches.clear();
        Ok(Load { streams: self.streams.clone(), batch, bytes: std::mem::take(&mut self.bytes) })
    }
}

/// Mean bytes per row with all texts spelled out, and at least one, so that rows without columns fill a buffer too.
pub(crate) fn width(batch: &RecordBatch) -> Result<u64> {
    let sizes = batch.columns().iter().map(|column| match Coded::of(column) {
        Some(coded) => {
            let sizes: Vec<_> = coded.texts().map(|text| size_of::<i32>() + text.len()).collect();
            Ok(coded.look_up(&sizes).sum())
        }
        None => column.to_data().get_slice_memory_size(),
    });
    let bytes = sizes.sum::<Result<usize, _>>().map_err(Error::internal)?;
    Ok(bytes.div_ceil(batch.num_rows().max(1)).max(1) as u64)
}
