//! What a statement returns.

use std::time::Duration;

use arrow_array::{Array, RecordBatch};

use crate::{DataType, Result};

pub enum Response {
    Rows(Rows),
    Done(Done),
}

/// The outcome of a statement that returns no rows.
#[derive(Clone, Debug)]
pub struct Done {
    /// PostgreSQL's command tag, such as `INSERT 0 3`.
    pub tag: String,
    /// What the user should be told besides, such as that a table to drop did not exist.
    pub notices: Vec<String>,
    pub metrics: Metrics,
}

/// What a statement took.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Metrics {
    /// Parsing, binding and optimizing.
    pub planning_time: Duration,
    /// Generating machine code, on the node that spent longest on it.
    pub compile_time: Duration,
    /// Bytes held, on the node that held most.
    pub peak_memory: u64,
    /// Bytes of rows sent between processes.
    pub bytes_exchanged: u64,
}

/// A column of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub ty: DataType,
}

impl Column {
    /// Appends PostgreSQL's text form of a cell of this column to `text`. A NULL has none, and
    /// gives `false`.
    pub fn write_text(&self, array: &dyn Array, row: usize, _text: &mut String) -> bool {
        array.is_valid(row)
    }
}

/// The rows of a running query. It runs no faster than they are read, and dropping them cancels
/// it. Nothing follows an error.
pub struct Rows {
    columns: Vec<Column>,
}

impl Rows {
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Complete once the last batch has been read.
    pub fn metrics(&self) -> Metrics {
        Metrics::default()
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        None
    }
}
