//! Makes Arrow batches of the rows that a kernel puts out. It writes values of a fixed width
//! straight into their array's buffer.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::ArrowPrimitiveType;
use arrow_array::{
    ArrayRef, BooleanArray, PrimitiveArray, RecordBatch, RecordBatchOptions, StringArray,
    downcast_primitive,
};
use arrow_buffer::{Buffer, MutableBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, SchemaRef};
use shardlift_builtins::arrow::{Coded, arrow_type, schema_of};
use shardlift_builtins::call::TextView;
use shardlift_builtins::row::Domain;
use shardlift_codegen::Vector;
use shardlift_plan::{Error, Result, SqlState};

use crate::bits::Bits;

/// A batch is passed on once it has this many rows, or this much text.
const FULL_ROWS: usize = 8192;
const FULL_TEXT_BYTES: usize = 4 << 20;

pub(crate) struct Output {
    schema: SchemaRef,
    columns: Vec<Column>,
    /// For each column that goes out as codes.
    entries: Vec<Option<Arc<StringArray>>>,
    rows: usize,
    /// `None` if it is never full.
    full_rows: Option<usize>,
    /// How many rows the next batch is likely to have.
    expected: usize,
}

struct Column {
    /// Values of a fixed width, or the bytes of all texts.
    values: MutableBuffer,
    booleans: Bits,
    text_ends: Vec<i32>,
    /// Empty if no row can be NULL.
    valid: Bits,
}

impl Output {
    pub fn new(outputs: &[shardlift_plan::Column], vectors: &[Vector], batch_rows: usize) -> Self {
        let entries = vectors.iter().map(|vector| match &vector.packing.domain {
            Domain::Coded(dictionary) => Some(dictionary.array().clone()),
            _ => None,
        });
        let entries: Vec<_> = entries.collect();
        let schema = schema_of(outputs.iter().zip(&entries).map(|(output, entries)| {
            if entries.is_some() { Coded::data_type() } else { arrow_type(output.ty) }
        }));
        let columns = schema.fields().iter().map(|_| Column::default()).collect();
        let full_rows = Some(FULL_ROWS.min(4 * batch_rows));
        Self { schema, columns, entries, rows: 0, full_rows, expected: 0 }
    }

    /// From now on all rows go into one batch.
    pub fn gather(&mut self, expected: usize) {
        (self.full_rows, self.expected) = (None, expected);
    }

    /// Makes room for a kernel to write up to `rows` rows to these vectors.
    pub fn reserve(&mut self, vectors: &[Vector], slots: &mut [usize], rows: usize) {
        let rows = if self.rows == 0 { rows.max(self.expected) } else { rows };
        for ((column, vector), field) in
            self.columns.iter_mut().zip(vectors).zip(self.schema.fields())
        {
            match field.data_type() {
                DataType::Boolean => {}
                DataType::Utf8 => column.text_ends.reserve(rows + 1),
                _ => {
                    column.values.reserve(rows * vector.packing.width);
                    slots[vector.values.0] =
                        column.values.as_mut_ptr() as usize + column.values.len();
                }
            }
        }
    }

    /// # Safety
    /// A kernel must just have written `rows` rows to these vectors, after [`Self::reserve`].
    pub unsafe fn append(
        &mut self,
        vectors: &[Vector],
        slots: &[usize],
        rows: usize,
    ) -> Result<()> {
        for ((column, vector), field) in
            self.columns.iter_mut().zip(vectors).zip(self.schema.fields())
        {
            let values = slots[vector.values.0];
            // SAFETY: the caller's promise. A text that is not NULL lasts until the next batch.
            unsafe {
                let bytes = |address: usize| std::slice::from_raw_parts(address as *const u8, rows);
                let nulls = vector.nulls.map(|nulls| bytes(slots[nulls.0]));
                nulls.inspect(|nulls| column.valid.append(nulls, false));
                match field.data_type() {
                    DataType::Boolean => column.booleans.append(bytes(values), true),
                    DataType::Utf8 => {
                        let views = std::slice::from_raw_parts_mut(values as *mut TextView, rows);
                        column.append_texts(views, nulls)?;
                    }
                    _ => column.values.set_len(column.values.len() + rows * vector.packing.width),
                }
            }
        }
        self.rows += rows;
        Ok(())
    }

    /// Of the rows that have not been taken.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(|column| column.values.len() + 4 * column.text_ends.len()).sum()
    }

    pub fn is_full(&self) -> bool {
        self.full_rows.is_some_and(|full_rows| {
            self.rows >= full_rows
                || self.columns.iter().any(|column| column.values.len() >= FULL_TEXT_BYTES)
        })
    }

    /// The rows appended since the last call, if there are any.
    pub fn take(&mut self) -> Result<Option<RecordBatch>> {
        if self.rows == 0 {
            return Ok(None);
        }
        let (arrays, rows) = self.take_arrays();
        self.expected = rows;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)
            .map(Some)
            .map_err(Error::internal)
    }

    /// The rows appended since the last call, and their number.
    pub fn take_arrays(&mut self) -> (Vec<ArrayRef>, usize) {
        let columns = self.columns.iter_mut().zip(self.schema.fields());
        let arrays = columns.zip(&self.entries).map(|((column, field), entries)| {
            let column = std::mem::take(column);
            let Some(entries) = entries else { return column.into_array(field.data_type()) };
            let codes = column.into_array(&DataType::UInt16).as_primitive().clone();
            Coded::array(codes, entries.clone()).expect("a kernel's codes are its dictionary's")
        });
        (arrays.collect(), std::mem::take(&mut self.rows))
    }
}

impl Default for Column {
    fn default() -> Self {
        // This alignment is enough for every type, and allocators are slower with a greater one.
        let values = Vec::<i128>::new().into();
        Self { values, booleans: Bits::default(), text_ends: Vec::new(), valid: Bits::default() }
    }
}

impl Column {
    /// # Safety
    /// The texts that are not NULL must be alive.
    unsafe fn append_texts(&mut self, views: &mut [TextView], nulls: Option<&[u8]>) -> Result<()> {
        for (view, &null) in views.iter_mut().zip(nulls.unwrap_or(&[])) {
            view.len *= usize::from(null == 0);
        }
        let (mut end, bytes) = (self.values.len(), views.iter().map(|view| view.len).sum());
        if end + bytes > i32::MAX as usize {
            let message = "a batch of rows has over 2 GB of text in one column";
            return Err(Error::new(SqlState::LIMIT_EXCEEDED, message));
        }
        self.values.reserve(bytes);
        if self.text_ends.is_empty() {
            // The other rows that are expected are probably like these, if these are short.
            let per_row = (bytes / views.len().max(1) + 1).min(64);
            self.values.reserve(per_row * self.text_ends.capacity());
            self.text_ends.push(0);
        }
        let first = self.values.as_mut_ptr();
        if bytes > 0 && follow_each_other(views, bytes) {
            let shift = end.wrapping_sub(views[0].bytes as usize);
            self.text_ends.extend(views.iter().map(|view| after(view).wrapping_add(shift) as i32));
            // SAFETY: the caller's promise, and there is room for all the texts.
            unsafe { views[0].bytes.copy_to_nonoverlapping(first.add(end), bytes) };
            end += bytes;
        } else {
            self.text_ends.extend(views.iter().map(|view| {
                // SAFETY: as above.
                unsafe { view.copy_to(first.add(end)) };
                end += view.len;
                end as i32
            }));
        }
        // SAFETY: they have been written.
        unsafe { self.values.set_len(end) };
        Ok(())
    }

    fn into_array(mut self, ty: &DataType) -> ArrayRef {
        fn primitive<T: ArrowPrimitiveType>(
            values: Buffer,
            nulls: Option<NullBuffer>,
            ty: &DataType,
        ) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(ty.clone()))
        }
        let nulls = (!self.valid.is_empty()).then(|| NullBuffer::new(self.valid.finish()));
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        // A filter may have left most of the room unused.
        if self.values.capacity() > 4 * self.values.len() + 1024 {
            self.values.shrink_to_fit();
            self.text_ends.shrink_to_fit();
        }
        macro_rules! primitive {
            ($native:ty) => {
                primitive::<$native>(self.values.into(), nulls, ty)
            };
        }
        downcast_primitive! {
            ty => (primitive),
            DataType::Boolean => Arc::new(BooleanArray::new(self.booleans.finish(), nulls)),
            _ if self.text_ends.is_empty() => Arc::new(StringArray::new_null(0)),
            // SAFETY: `append_texts` wrote whole texts, and where each ends.
            _ => Arc::new(unsafe {
                let ends = OffsetBuffer::new_unchecked(self.text_ends.into());
                StringArray::new_unchecked(ends, self.values.into(), nulls)
            }),
        }
    }
}

/// Whether texts of so many bytes in all are one run in memory, as an unfiltered column's are, and
/// those that a kernel has just made.
fn follow_each_other(views: &[TextView], bytes: usize) -> bool {
    let gaps = views.iter().zip(&views[1..]).map(|(view, next)| after(view) ^ next.bytes as usize);
    after(&views[views.len() - 1]).wrapping_sub(views[0].bytes as usize) == bytes
        && gaps.fold(0, |any, gap| any | gap) == 0
}

fn after(view: &TextView) -> usize {
    (view.bytes as usize).wrapping_add(view.len)
}
