//! Repeats each row of some batches as often as its last column says, a batch of copies at a time.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, UInt32Array};
use arrow_schema::SchemaRef;
use arrow_select::take::take;
use futures_util::future::BoxFuture;
use shardlift_builtins::array;
use shardlift_builtins::arrow::{array_of, schema};
use shardlift_plan::{Column, DataType, Error, Result, Value};

use super::io::InTurn;
use super::{BatchReader, BatchSource};

const MOST_ROWS: usize = 8192;
/// Bounds a batch of copies of long texts, unless one row is longer.
const MOST_BYTES: usize = 16 << 20;

/// The columns before the count are arrays with `elements` of these types.
pub fn source(
    rows: Arc<dyn BatchSource>,
    elements: &[DataType],
    output: &[Column],
) -> Arc<dyn BatchSource> {
    InTurn::source(Repeater {
        rows: rows.reader(),
        schema: schema(output.iter().map(|column| column.ty)),
        arrays: elements.iter().map(|&ty| Unnested { ty, read: 0, values: Vec::new() }).collect(),
        batch: None,
        row: 0,
        copy: 0,
    })
}

struct Repeater {
    rows: Box<dyn BatchReader>,
    schema: SchemaRef,
    arrays: Vec<Unnested>,
    batch: Option<RecordBatch>,
    /// The next copy to make.
    row: usize,
    copy: i64,
}

struct Unnested {
    ty: DataType,
    /// The bytes of the current row's array that have come out.
    read: usize,
    values: Vec<Value>,
}

impl Unnested {
    fn advance(&mut self, arrays: &dyn Array, row: usize, count: i64) {
        let array = if arrays.is_null(row) { "" } else { arrays.as_string::<i32>().value(row) };
        let mut items = array::elements(&array[self.read..]);
        self.values
            .extend((0..count).map(|_| items.next().map_or(Value::Null, |it| it.value(self.ty))));
        self.read = array.len() - items.rest().len();
    }
}

impl Repeater {
    fn copies(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (counts, others) = batch.columns().split_last().expect("there is a count");
        let (copied, arrays) = others.split_at(others.len() - self.arrays.len());
        let counts = counts.as_primitive::<Int64Type>();
        let texts: Vec<_> =
            copied.iter().filter_map(|array| array.as_string_opt::<i32>()).collect();
        let (mut rows, mut indices, mut bytes) = (Vec::new(), Vec::new(), 0);
        while self.row < counts.len() && indices.len() < MOST_ROWS && bytes < MOST_BYTES {
            let count = if counts.is_null(self.row) { 0 } else { counts.value(self.row).max(0) };
            let width: usize = texts.iter().map(|text| text.value_length(self.row) as usize).sum();
            let room = (MOST_ROWS - indices.len()).min((MOST_BYTES - bytes) / (width + 1) + 1);
            let made = (count - self.copy).min(room as i64);
            indices.extend(self.copy..self.copy + made);
            if !copied.is_empty() {
                rows.resize(indices.len(), self.row as u32);
            }
            self.arrays
                .iter_mut()
                .zip(arrays)
                .for_each(|(it, arrays)| it.advance(arrays, self.row, made));
            bytes += made as usize * width;
            self.copy += made;
            if self.copy == count {
                (self.row, self.copy) = (self.row + 1, 0);
                self.arrays.iter_mut().for_each(|array| array.read = 0);
            }
        }
        let rows = UInt32Array::from(rows);
        let columns = copied.iter().map(|array| take(array, &rows, None).map_err(Error::internal));
        let mut columns = columns.collect::<Result<Vec<ArrayRef>>>()?;
        columns.extend(
            self.arrays.iter_mut().map(|it| array_of(std::mem::take(&mut it.values).iter(), it.ty)),
        );
        columns.push(Arc::new(Int64Array::from(indices)));
        RecordBatch::try_new(self.schema.clone(), columns).map_err(Error::internal)
    }
}

impl BatchReader for Repeater {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<RecordBatch>>> {
        Box::pin(async {
            if self.batch.as_ref().is_none_or(|batch| self.row == batch.num_rows()) {
                (self.batch, self.row) = (self.rows.next().await?, 0);
            }
            self.batch.clone().map(|batch| self.copies(&batch)).transpose()
        })
    }
}
