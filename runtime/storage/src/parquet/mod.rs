//! Parquet files as a source of rows.
//!
//! Nothing in a file is trusted: its statistics skip row groups but remove no check, and its values are checked
//! against their types before a kernel sees them.

mod pages;
mod scan;
mod stats;
#[cfg(test)]
mod tests;
mod types;

use std::fmt::Display;
use std::fs::{self, File, Metadata};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::SystemTime;

use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use shardlift_plan::{DataType, Error, Result, SqlState};

pub(crate) use scan::ParquetScan;

/// A file whose footer has been read.
pub struct ParquetFile {
    path: String,
    stamp: Stamp,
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
}

/// What differs once a file has been written to or replaced.
#[derive(PartialEq, Eq)]
struct Stamp {
    size: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        Self { size: metadata.len(), modified: metadata.modified().ok() }
    }
}

impl ParquetFile {
    pub fn open(path: &str) -> Result<Self> {
        let (file, stamp) = open_file(path)?;
        // Types come from Parquet's own schema, whichever program wrote the file.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let footer = decode(path, || ArrowReaderMetadata::load(&file, options))?;

        let metadata = footer.metadata();
        let rows = metadata
            .row_groups()
            .iter()
            .try_fold(0_u64, |rows, group| rows.checked_add(group.num_rows().try_into().ok()?));
        let rows = rows
            .filter(|&rows| i64::try_from(rows) == Ok(metadata.file_metadata().num_rows()))
            .ok_or_else(|| damaged(path, "The row counts in its footer disagree"))?;

        let stored = footer.parquet_schema().root_schema().get_fields();
        let columns = footer.schema().fields().iter().zip(stored).map(|(field, stored)| {
            FileColumn { name: field.name().clone(), ty: types::sql_type(field, stored, path) }
        });
        Ok(Self { path: path.into(), stamp, rows, columns: columns.collect(), footer })
    }

    pub fn columns(&self) -> &[FileColumn] {
        &self.columns
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Whether the column has no type, since its writer saw only NULLs.
    pub fn is_untyped(&self, position: usize) -> bool {
        self.footer.schema().field(position).data_type().is_null()
    }

    /// A handle with a position of its own, if the file is still the one whose footer was read.
    fn reopen(&self) -> Result<File> {
        let (file, stamp) = open_file(&self.path)?;
        if stamp == self.stamp { Ok(file) } else { Err(changed(&self.path)) }
    }
}

fn open_file(path: &str) -> Result<(File, Stamp)> {
    let open = || {
        // Opening a pipe would wait for a writer.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let file = File::open(path)?;
        let stamp = Stamp::of(&file.metadata()?);
        Ok((file, stamp))
    };
    open().map_err(|error| {
        if error.kind() == io::ErrorKind::NotFound {
            Error::new(SqlState::UNDEFINED_FILE, format!("file \"{path}\" does not exist"))
        } else {
            let cause = error.to_string().to_lowercase();
            Error::new(SqlState::IO_ERROR, format!("could not open file \"{path}\": {cause}"))
        }
    })
}

/// Runs a step of the Parquet library, which panics on some damage that it does not expect.
fn decode<T, E: Display>(path: &str, step: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(step)) {
        Ok(result) => result.map_err(|error| damaged(path, error)),
        Err(_) => Err(damaged(path, "Its contents could not be decoded")),
    }
}

fn damaged(path: &str, cause: impl Display) -> Error {
    Error::new(SqlState::DATA_CORRUPTED, format!("could not read \"{path}\" as a Parquet file"))
        .with_detail(format!("{cause}."))
}

fn changed(path: &str) -> Error {
    Error::new(SqlState::IO_ERROR, format!("file \"{path}\" changed while it was being read"))
        .with_hint("Run the statement again when the file is complete.")
}
