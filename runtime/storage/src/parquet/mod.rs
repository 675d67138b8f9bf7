//! Parquet files as a source of rows.

mod pages;
mod prune;
mod scan;
mod stats;
#[cfg(test)]
mod tests;
mod types;

use std::fmt::Display;
use std::ops::Range;

use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use shardlift_plan::{DataType, Error, Result};

pub(crate) use self::scan::{ParquetScan, ScanField};
pub(crate) use self::stats::Summary;
use crate::files::{Contents, Location};

const FORMAT: &str = "a Parquet file";
/// Most footers are shorter, and so take one read.
const TAIL_BYTES: u64 = 64 << 10;

/// A file whose footer has been read.
pub struct ParquetFile {
    location: Location,
    footer: ArrowReaderMetadata,
    rows: u64,
    columns: Vec<FileColumn>,
}

/// A column of a file. Any of them may hold NULLs.
#[derive(Clone, Debug, PartialEq)]
pub struct FileColumn {
    pub name: String,
    /// For a type that we lack, the error that using the column gives.
    pub ty: Result<DataType>,
    /// Its chunks among those of a row group.
    leaves: Range<usize>,
}

impl ParquetFile {
    pub fn open(location: Location) -> Result<Self> {
        let tail = location.size().saturating_sub(TAIL_BYTES)..location.size();
        let contents = Contents::open(&location, std::iter::once(tail))?;
        contents.prefetch()?;
        // Types come from Parquet's own schema, whichever program wrote the file.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let footer = location.decode(FORMAT, || ArrowReaderMetadata::load(&contents, options));
        let footer = footer.map_err(|error| contents.cause(error))?;

        let metadata = footer.metadata();
        let rows = metadata
            .row_groups()
            .iter()
            .try_fold(0_u64, |rows, group| rows.checked_add(group.num_rows().try_into().ok()?));
        let rows = rows
            .filter(|&rows| i64::try_from(rows) == Ok(metadata.file_metadata().num_rows()))
            .ok_or_else(|| location.damaged(FORMAT, "The row counts in its footer disagree"))?;

        let schema = footer.parquet_schema();
        let roots: Vec<_> =
            (0..schema.num_columns()).map(|leaf| schema.get_column_root_idx(leaf)).collect();
        let first_leaf = |position| roots.partition_point(|&root| root < position);
        let fields = footer.schema().fields().iter().zip(schema.root_schema().get_fields());
        let columns = fields.enumerate().map(|(position, (field, stored))| FileColumn {
            name: field.name().clone(),
            ty: types::sql_type(field, stored, &location.name),
            leaves: first_leaf(position)..first_leaf(position + 1),
        });
        Ok(Self { rows, columns: columns.collect(), location, footer })
    }

    pub fn columns(&self) -> &[FileColumn] {
        &self.columns
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn groups(&self) -> &[RowGroupMetaData] {
        self.footer.metadata().row_groups()
    }

    pub fn is_local(&self) -> bool {
        !self.location.is_remote()
    }

    /// About how many bytes the footer takes in memory.
    pub fn footprint(&self) -> usize {
        self.groups().len()
            * self.footer.parquet_schema().num_columns()
            * size_of::<ColumnChunkMetaData>()
    }

    /// Whether the column has no type, since its writer saw only NULLs.
    pub fn is_untyped(&self, position: usize) -> bool {
        self.footer.schema().field(position).data_type().is_null()
    }

    fn chunks(&self, group: usize, position: usize) -> &[ColumnChunkMetaData] {
        self.groups()[group].columns().get(self.columns[position].leaves.clone()).unwrap_or(&[])
    }

    /// The one chunk of a column that is not nested.
    fn flat_leaf(&self, position: usize) -> Option<usize> {
        let leaves = &self.columns[position].leaves;
        let is_flat =
            leaves.len() == 1 && !self.footer.schema().field(position).data_type().is_nested();
        is_flat.then_some(leaves.start)
    }

    fn decode<T, E: Display>(&self, step: impl FnOnce() -> Result<T, E>) -> Result<T> {
        self.location.decode(FORMAT, step)
    }

    fn damaged(&self, cause: impl Display) -> Error {
        self.location.damaged(FORMAT, cause)
    }
}
