//! A batch's cells in PostgreSQL's text form.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, RecordBatch, StringArray};
use arrow_buffer::NullBuffer;
use shardlift::{Column, DataType};

pub enum Batch {
    Arrow(RecordBatch),
    /// Columns of text forms, and the number of rows.
    Text(Vec<StringArray>, usize),
}

impl Batch {
    pub fn rows(&self) -> usize {
        match self {
            Self::Arrow(batch) => batch.num_rows(),
            Self::Text(_, rows) => *rows,
        }
    }
}

pub struct Cells<'a> {
    columns: Vec<(Option<NullBuffer>, Values<'a>)>,
    rows: usize,
    digits: itoa::Buffer,
    text: String,
}

/// The commonest types are read in place, because printing can cost more than the query did.
enum Values<'a> {
    Integer(&'a [i32]),
    BigInt(&'a [i64]),
    Text(&'a StringArray),
    Other(&'a Column, &'a dyn Array),
}

impl<'a> Values<'a> {
    fn new(column: &'a Column, array: &'a dyn Array) -> Self {
        let in_place = match column.ty {
            DataType::Integer => {
                array.as_primitive_opt::<Int32Type>().map(|array| Self::Integer(array.values()))
            }
            DataType::BigInt => {
                array.as_primitive_opt::<Int64Type>().map(|array| Self::BigInt(array.values()))
            }
            DataType::Text | DataType::Varchar(_) => array.as_string_opt().map(Self::Text),
            _ => None,
        };
        in_place.unwrap_or(Self::Other(column, array))
    }
}

impl<'a> Cells<'a> {
    pub fn new(columns: &'a [Column], batch: &'a Batch) -> Self {
        let columns = match batch {
            Batch::Arrow(batch) => (columns.iter().zip(batch.columns()))
                .map(|(column, array)| (array.logical_nulls(), Values::new(column, array.as_ref())))
                .collect(),
            Batch::Text(arrays, _) => {
                arrays.iter().map(|array| (array.logical_nulls(), Values::Text(array))).collect()
            }
        };
        Self { columns, rows: batch.rows(), digits: itoa::Buffer::new(), text: String::new() }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> usize {
        self.columns.len()
    }

    /// `None` for a NULL.
    pub fn get(&mut self, row: usize, column: usize) -> Option<&str> {
        let (nulls, values) = &self.columns[column];
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        match values {
            Values::Integer(values) => Some(self.digits.format(values[row])),
            Values::BigInt(values) => Some(self.digits.format(values[row])),
            Values::Text(array) => Some(array.value(row)),
            Values::Other(column, array) => {
                self.text.clear();
                column.write_text(*array, row, &mut self.text).then_some(&self.text)
            }
        }
    }
}
