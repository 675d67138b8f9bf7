//! Files as relations.
//!
//! The coordinator opens a [`FileSet`]: it lists the files, finds their columns, and puts all that
//! it has decided into the plan as a [`Layout`]. The nodes follow that, and decide nothing again.
//!
//! Nothing in a file is trusted: its statistics are only estimates, and its values are checked
//! against their types before a kernel sees them.

mod access;
mod address;
mod columns;
mod ipc;
mod list;
mod location;
mod options;
mod parquet;
mod prune;
mod scan;
mod text;
pub(crate) mod types;
mod write;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardlift_plan::{
    ColumnDef, ColumnStats, DataType, Error, FileRequest, Result, Source, SqlState, TableStats,
    Value,
};

pub use self::access::FileAccess;
use self::columns::Found;
use self::location::Location;
pub use self::location::allow_standard_input;
use self::options::{Format, Options, Purpose};
pub(crate) use self::scan::FileScan;
use self::text::{Spelling, TextFile};
pub use self::text::{as_misfit, is_misfit};
pub use self::write::{Encoded, Export};
use crate::codec;
use crate::parquet::ParquetFile;
use crate::statistics::fixed_width;

/// Estimates come from so many files of a set.
const MAX_FOOTERS: usize = 32;

/// How much of a text file decides its columns' types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sampling {
    /// Its start. A scan may then meet a value that [does not fit](is_misfit).
    #[default]
    Start,
    Whole,
}

/// Files whose columns are known.
pub struct FileSet {
    layout: Layout,
    source: Source,
    rows: u64,
    /// Of the first files, for statistics.
    footers: Vec<ParquetFile>,
    notices: Vec<String>,
    is_guessed: bool,
}

#[derive(Serialize, Deserialize)]
struct Layout {
    inputs: Vec<Input>,
    columns: Vec<Column>,
}

#[derive(Serialize, Deserialize)]
struct Input {
    location: Location,
    kind: Kind,
    /// For each column of the set.
    origins: Vec<Origin>,
}

#[derive(Serialize, Deserialize)]
enum Kind {
    /// With the type of each field that has one.
    Parquet(Vec<Option<DataType>>),
    Arrow,
    Text(Arc<TextFile>),
}

/// Where one file has a column.
#[derive(Clone, Serialize, Deserialize)]
enum Origin {
    Field(usize),
    /// A part of the path, or NULL for a column that only other files have.
    Constant(Value),
}

#[derive(Clone, Serialize, Deserialize)]
struct Column {
    name: String,
    /// For a column that cannot be read, the error that using it gives.
    ty: Result<DataType>,
    spelling: Spelling,
}

/// What a look at one file has shown.
struct Description {
    kind: Kind,
    fields: Vec<(String, Found)>,
    /// An estimate.
    rows: u64,
    /// Whether the fields were found in only a part of the file.
    is_partial: bool,
}

impl FileSet {
    pub fn open(request: &FileRequest, sampling: Sampling, access: &FileAccess) -> Result<Self> {
        let declared = request.columns.as_deref();
        let purpose = if declared.is_some() { Purpose::Load } else { Purpose::Read };
        let options = Options::parse(&request.options, purpose)?;
        let listed = list::list(&request.paths, access)?;
        let sample_bytes = text::sample_bytes(sampling, listed.len());

        let (mut merger, mut footers) = (columns::Merger::new(&options, declared), Vec::new());
        let (mut rows, mut is_guessed, mut notices) = (0_u64, false, Vec::new());
        for location in listed {
            let description = match location.format(&options, purpose)? {
                Format::Parquet => {
                    options.refuse_those_of_text()?;
                    let file = ParquetFile::open(&location.path)?;
                    let description = parquet::describe(&file);
                    footers.extend((footers.len() < MAX_FOOTERS).then_some(file));
                    description
                }
                Format::Arrow => {
                    options.refuse_those_of_text().and_then(|()| ipc::describe(&location))?
                }
                format => {
                    let survey = text::Survey { options: &options, declared, sample_bytes };
                    survey.describe(&location, format, &mut notices)?
                }
            };
            rows = rows.saturating_add(description.rows);
            is_guessed |= description.is_partial;
            merger.add(location, description)?;
        }
        let layout = merger.finish(&mut notices)?;
        let source = Source::Files(codec::encode(&layout).into());
        Ok(Self { layout, source, rows, footers, notices: abridged(notices), is_guessed })
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    /// A column that cannot be read is given as text. A scan that wants it fails.
    pub fn columns(&self) -> Vec<ColumnDef> {
        let define = |column: &Column| ColumnDef {
            name: column.name.clone(),
            ty: column.ty.clone().unwrap_or(DataType::Text),
            not_null: false,
        };
        self.layout.columns.iter().map(define).collect()
    }

    /// The columns that cannot be read, and why.
    pub fn unreadable(&self) -> impl Iterator<Item = (&str, &Error)> {
        self.layout.columns.iter().filter_map(|it| Some((&*it.name, it.ty.as_ref().err()?)))
    }

    /// What was assumed that the user might not expect.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// Whether [`Sampling::Whole`] might give other columns.
    pub fn is_guessed(&self) -> bool {
        self.is_guessed
    }

    /// Whether [`Sampling::Whole`] might find more columns, or read one that now seems unreadable
    /// or empty.
    pub fn has_gaps(&self) -> bool {
        let is_json =
            |input: &Input| matches!(&input.kind, Kind::Text(it) if it.delimiter().is_none());
        let is_unsettled = |column: &Column| column.ty.is_err() || column.spelling.is_unseen;
        self.is_guessed
            && (self.layout.inputs.iter().any(is_json)
                || self.layout.columns.iter().any(is_unsettled))
    }

    pub fn stats(&self) -> TableStats {
        let mut files: Vec<_> = self.footers.iter().map(ParquetFile::stats).collect();
        let columns =
            self.columns().into_iter().enumerate().map(|(position, ColumnDef { ty, .. })| {
                let parts =
                    files.iter_mut().zip(&self.layout.inputs).filter_map(|(file, input)| {
                        match (&input.origins[position], &input.kind) {
                            (&Origin::Field(field), Kind::Parquet(types))
                                if types[field] == Some(ty) =>
                            {
                                Some((file.rows, std::mem::take(&mut file.columns[field])))
                            }
                            _ => None,
                        }
                    });
                let unknown = ColumnStats {
                    width: fixed_width(ty).unwrap_or(16.0),
                    ..ColumnStats::default()
                };
                parquet::merged_stats(parts, self.rows).unwrap_or(unknown)
            });
        TableStats { rows: self.rows, exact: false, columns: columns.collect() }
    }
}

/// A thousand files with the same oddity must not bury the result.
fn abridged(mut notices: Vec<String>) -> Vec<String> {
    const MOST: usize = 10;
    if notices.len() > MOST {
        let others = notices.drain(..notices.len() - MOST).count();
        notices.push(format!("{others} more notices about these files are not shown"));
    }
    notices
}

fn invalid_option(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_PARAMETER, message)
}
