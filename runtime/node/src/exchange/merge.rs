//! Merges the sorted streams of a gather, or the runs of a sort, into one.

use std::cmp::Ordering;

use arrow_array::{Array, RecordBatch, StringArray};
use arrow_select::interleave::interleave_record_batch;
use futures_util::future::BoxFuture;
use shardlift_builtins::arrow::{Values, interval};
use shardlift_plan::{Column, Error, Result, SortKey};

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
    /// They ascend in the key's order, whatever its direction and wherever its NULLs go.
    ranks: Vec<i128>,
    /// Only if a text is too long for its rank to tell it from all others.
    long_texts: Option<StringArray>,
    descending: bool,
}

/// How many bytes of a text its rank has.
const PREFIX: usize = 15;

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
    fn new(array: &dyn Array, SortKey { column, descending, nulls_first }: SortKey) -> Self {
        let mut long_texts = None;
        let mut ranks: Vec<i128> = match Values::of(array, column.ty) {
            Values::Bits(values) => values.iter().map(i128::from).collect(),
            Values::I16(values) => values.iter().map(|&value| value.into()).collect(),
            Values::I32(values) => values.iter().map(|&value| value.into()).collect(),
            Values::I64(values) => values.iter().map(|&value| value.into()).collect(),
            Values::I128(values) => values.to_vec(),
            Values::F32(values) => values.iter().map(|&value| float_rank(value.into())).collect(),
            Values::F64(values) => values.iter().copied().map(float_rank).collect(),
            Values::Intervals(values) => values.iter().map(|&it| interval(it).length()).collect(),
            Values::Texts(texts) => {
                let is_long = texts.offsets().lengths().any(|len| len > PREFIX);
                long_texts = is_long.then(|| texts.clone());
                (0..texts.len()).map(|row| text_rank(texts.value(row).as_bytes())).collect()
            }
        };
        if descending {
            ranks.iter_mut().for_each(|rank| *rank = !*rank);
        }
        // No value has either rank.
        let null = if nulls_first { i128::MIN } else { i128::MAX };
        let rows = ranks.iter_mut().zip(array.nulls().into_iter().flatten());
        rows.filter(|(_, is_valid)| !is_valid).for_each(|(rank, _)| *rank = null);
        Self { ranks, long_texts, descending }
    }

    #[inline]
    fn compare(&self, row: usize, other: &Self, other_row: usize) -> Ordering {
        self.ranks[row].cmp(&other.ranks[other_row]).then_with(|| {
            match (&self.long_texts, &other.long_texts) {
                (Some(ours), Some(theirs)) if ours.is_valid(row) => {
                    let order = ours.value(row).cmp(theirs.value(other_row));
                    if self.descending { order.reverse() } else { order }
                }
                _ => Ordering::Equal,
            }
        })
    }
}

/// Sorts as PostgreSQL does: the zeros are equal, and so are all NaNs, which come after infinity.
fn float_rank(value: f64) -> i128 {
    let size = i128::from(value.abs().to_bits());
    match value {
        _ if value.is_nan() => u64::MAX.into(),
        ..0.0 => -size,
        _ => size,
    }
}

/// Its first bytes, and then its length as far as they show it.
fn text_rank(text: &[u8]) -> i128 {
    let (mut bytes, shown) = ([0; PREFIX + 1], text.len().min(PREFIX));
    bytes[..shown].copy_from_slice(&text[..shown]);
    bytes[PREFIX] = 1 + text.len().min(PREFIX + 1) as u8;
    i128::from_be_bytes(bytes) ^ i128::MIN
}
