//! Merges the sorted streams of a gather, or the runs of a sort, into one.

use std::cmp::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch, StringArray};
use arrow_buffer::NullBuffer;
use arrow_select::interleave::interleave_record_batch;
use futures_util::future::BoxFuture;
use shardlift_builtins::arrow::value_at;
use shardlift_plan::{Column, Error, Result, SortKey, Value};

use super::position;
use crate::execute::BatchReader;

pub(crate) struct Merge {
    streams: Vec<Box<dyn BatchReader>>,
    /// Each key with its column's position.
    order: Vec<(usize, SortKey)>,
    /// The streams whose next batch must be seen before any row can go out.
    dry: Vec<usize>,
    /// The other streams that have not ended, each at its next row.
    cursors: Vec<Cursor>,
}

struct Cursor {
    stream: usize,
    batch: RecordBatch,
    keys: Vec<Key>,
    row: usize,
}

/// One key column of a batch, in a form that is quick to compare.
struct Key {
    order: SortKey,
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Ranks(Vec<i128>),
    Texts(StringArray),
}

impl Merge {
    /// No batch of `streams` is empty.
    pub fn new(
        streams: Vec<Box<dyn BatchReader>>,
        columns: &[Column],
        order: &[SortKey],
    ) -> Result<Self> {
        let order = order.iter().map(|key| Ok((position(columns, key.column.id)?, *key)));
        let (order, dry) = (order.collect::<Result<_>>()?, (0..streams.len()).collect());
        Ok(Self { streams, order, dry, cursors: Vec::new() })
    }

    async fn refill(&mut self) -> Result<()> {
        while let Some(&stream) = self.dry.last() {
            if let Some(batch) = self.streams[stream].next().await? {
                let order = self.order.iter();
                let keys = order.map(|&(at, order)| Key::new(batch.column(at), order)).collect();
                self.cursors.push(Cursor { stream, batch, keys, row: 0 });
            }
            self.dry.pop();
        }
        Ok(())
    }

    /// Takes rows in order until one of the batches is used up.
    fn merge(&mut self) -> Result<Option<RecordBatch>> {
        let cursors = &mut self.cursors;
        // The cursor with the least row is the last.
        let mut queue: Vec<usize> = (0..cursors.len()).collect();
        queue.sort_by(|&a, &b| cursors[b].compare(&cursors[a]));
        let mut rows = Vec::new();
        while let Some(least) = queue.pop() {
            let cursor = &mut cursors[least];
            rows.push((least, cursor.row));
            cursor.row += 1;
            if cursor.row == cursor.batch.num_rows() {
                let batches: Vec<_> = cursors.iter().map(|cursor| &cursor.batch).collect();
                let merged = interleave_record_batch(&batches, &rows).map_err(Error::internal)?;
                self.dry.push(cursors.swap_remove(least).stream);
                return Ok(Some(merged));
            }
            let place = queue.partition_point(|&at| cursors[at].compare(&cursors[least]).is_gt());
            queue.insert(place, least);
        }
        Ok(None)
    }
}

impl BatchReader for Merge {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<RecordBatch>>> {
        Box::pin(async {
            self.refill().await?;
            self.merge()
        })
    }
}

impl Cursor {
    /// Ties go by stream, so that the result does not depend on timing.
    fn compare(&self, other: &Self) -> Ordering {
        let keys = self.keys.iter().zip(&other.keys);
        let mut orders = keys.map(|(ours, theirs)| ours.compare(self.row, theirs, other.row));
        orders.find(|order| order.is_ne()).unwrap_or_else(|| self.stream.cmp(&other.stream))
    }
}

impl Key {
    fn new(array: &dyn Array, order: SortKey) -> Self {
        let values = match array.as_string_opt() {
            Some(texts) => Values::Texts(texts.clone()),
            None => {
                let values = (0..array.len()).map(|row| value_at(array, row, order.column.ty));
                Values::Ranks(values.map(rank).collect())
            }
        };
        Self { order, nulls: array.nulls().cloned(), values }
    }

    fn compare(&self, row: usize, other: &Self, other_row: usize) -> Ordering {
        let is_null = |key: &Self, row| key.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        let nulls = (is_null(self, row), is_null(other, other_row));
        let (order, reversed) = match (&self.values, &other.values) {
            _ if nulls.0 || nulls.1 => (nulls.0.cmp(&nulls.1), self.order.nulls_first),
            (Values::Ranks(a), Values::Ranks(b)) => {
                (a[row].cmp(&b[other_row]), self.order.descending)
            }
            (Values::Texts(a), Values::Texts(b)) => {
                (a.value(row).cmp(b.value(other_row)), self.order.descending)
            }
            _ => unreachable!("all streams have one schema"),
        };
        if reversed { order.reverse() } else { order }
    }
}

/// An integer that sorts as PostgreSQL sorts the value: the zeros are equal, and so are all NaNs,
/// which come after infinity.
fn rank(value: Value) -> i128 {
    match value {
        Value::Int(value) => value,
        Value::Float(value) if value.is_nan() => i128::MAX,
        Value::Float(value) if value < 0.0 => -i128::from(value.abs().to_bits()),
        Value::Float(value) => value.abs().to_bits().into(),
        Value::Interval(interval) => interval.length(),
        Value::Null | Value::Text(_) => 0,
    }
}
