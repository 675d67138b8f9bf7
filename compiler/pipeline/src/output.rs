//! Makes Arrow batches of the rows that a kernel puts out.

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, SchemaRef};
use shardlift_builtins::call::TextView;
use shardlift_codegen::Vector;
use shardlift_plan::{Error, Result, SqlState};

/// A batch is passed on once it has this many rows, or this much text.
const FULL_ROWS: usize = 8192;
const FULL_TEXT_BYTES: usize = 4 << 20;

pub(crate) struct Output {
    schema: SchemaRef,
    columns: Vec<Column>,
    rows: usize,
    full_rows: usize,
}

#[derive(Default)]
struct Column {
    /// A byte for each boolean, and the bytes of all texts.
    values: MutableBuffer,
    text_ends: Vec<i32>,
    /// A byte for each row, if any can be NULL.
    nulls: Vec<u8>,
}

impl Output {
    pub fn new(schema: SchemaRef, batch_rows: usize) -> Self {
        let columns = schema.fields().iter().map(|_| Column::default()).collect();
        Self { schema, columns, rows: 0, full_rows: FULL_ROWS.min(4 * batch_rows) }
    }

    /// # Safety
    /// A kernel must just have written `rows` rows to these vectors.
    pub unsafe fn append(
        &mut self,
        vectors: &[Vector],
        slots: &[usize],
        rows: usize,
    ) -> Result<()> {
        for ((column, vector), field) in
            self.columns.iter_mut().zip(vectors).zip(self.schema.fields())
        {
            // SAFETY: the caller's promise.
            let bytes = |address: usize, width| unsafe {
                std::slice::from_raw_parts(address as *const u8, rows * width)
            };
            let nulls = vector.nulls.map_or(&[][..], |nulls| bytes(slots[nulls.0], 1));
            column.nulls.extend(nulls);
            if field.data_type() != &DataType::Utf8 {
                column
                    .values
                    .extend_from_slice(bytes(slots[vector.values.0], vector.packing.width));
                continue;
            }
            // SAFETY: the caller's promise.
            let views = unsafe {
                std::slice::from_raw_parts(slots[vector.values.0] as *const TextView, rows)
            };
            if column.text_ends.is_empty() {
                column.text_ends.push(0);
            }
            for (row, view) in views.iter().enumerate() {
                // SAFETY: a text that is not NULL lasts until the kernel's next batch.
                let text = if nulls.get(row) == Some(&1) { "" } else { unsafe { view.as_str() } };
                let too_long = |_| {
                    Error::new(
                        SqlState::LIMIT_EXCEEDED,
                        "a batch of rows has over 2 GB of text in one column",
                    )
                };
                column
                    .text_ends
                    .push(i32::try_from(column.values.len() + text.len()).map_err(too_long)?);
                column.values.extend_from_slice(text.as_bytes());
            }
        }
        self.rows += rows;
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.rows >= self.full_rows
            || self.columns.iter().any(|column| column.values.len() >= FULL_TEXT_BYTES)
    }

    /// The rows appended since the last call, if there are any.
    pub fn take(&mut self) -> Result<Option<RecordBatch>> {
        let rows = std::mem::take(&mut self.rows);
        if rows == 0 {
            return Ok(None);
        }
        let columns = self.columns.iter_mut().zip(self.schema.fields());
        let arrays = columns
            .map(|(column, field)| std::mem::take(column).into_array(field.data_type(), rows))
            .collect();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)
            .map(Some)
            .map_err(Error::internal)
    }
}

impl Column {
    fn into_array(self, ty: &DataType, rows: usize) -> ArrayRef {
        let has_nulls = self.nulls.contains(&1);
        let nulls = has_nulls.then(|| {
            NullBuffer::new(BooleanBuffer::collect_bool(rows, |row| self.nulls[row] == 0))
        });
        let buffers = match ty {
            DataType::Utf8 => vec![Buffer::from_vec(self.text_ends), self.values.into()],
            DataType::Boolean => {
                vec![BooleanBuffer::collect_bool(rows, |row| self.values[row] != 0).into_inner()]
            }
            _ => vec![self.values.into()],
        };
        let data = ArrayData::builder(ty.clone()).len(rows).buffers(buffers).nulls(nulls);
        // SAFETY: `append` wrote `rows` values of this type, and only whole texts.
        make_array(unsafe { data.build_unchecked() })
    }
}
