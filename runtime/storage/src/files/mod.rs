//! Files as relations.
//!
//! The coordinator opens a [`FileSet`]: it lists the files, finds their columns, and puts all that
//! it has decided into the plan as a [`Layout`]. The nodes follow that, and decide nothing again.
//!
//! Nothing in a file is trusted: before a kernel sees a value, it is checked against its type and
//! against all that the plan assumes from the file's statistics.

mod access;
mod address;
mod columns;
mod contents;
mod ipc;
mod list;
mod location;
mod objects;
mod options;
mod outlook;
mod parquet;
mod pipe;
mod promise;
mod prune;
mod remote;
mod scan;
mod text;
pub(crate) mod types;
mod write;

use std::sync::{Arc, OnceLock};
use std::thread;

use serde::{Deserialize, Serialize};
use shardlift_plan::{ColumnDef, DataType, Error, FileRequest, Result, Source, SqlState, Value};

pub use self::access::{FileAccess, MANIFEST};
use self::columns::Found;
pub(crate) use self::contents::{Contents, Cursor};
pub(crate) use self::location::Location;
pub use self::objects::Objects;
use self::options::{Format, Options, Purpose};
use self::outlook::Outlook;
pub use self::pipe::allow_standard_input;
pub(crate) use self::promise::Warden;
pub(crate) use self::remote::aside;
pub(crate) use self::scan::FileScan;
use self::text::{Spelling, TextFile};
pub use self::text::{as_misfit, is_misfit};
pub use self::write::{Encoded, Export};
use crate::codec;
use crate::parquet::ParquetFile;

/// A set keeps the footers of its first files, as long as they take no more memory than this.
const FOOTER_BYTES: usize = 64 << 20;

/// How much of a text file decides its columns' types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sampling {
    /// Its start. A scan may then meet a value that [does not fit](is_misfit).
    #[default]
    Start,
    /// All of it. And the statistics of a Parquet file are ignored.
    Whole,
}

/// Files whose columns are known.
pub struct FileSet {
    layout: Layout,
    source: Source,
    rows: u64,
    /// Of the first files, for statistics.
    footers: Vec<Arc<ParquetFile>>,
    /// For each column, once a scan has wanted it.
    outlooks: Vec<OnceLock<Option<Outlook>>>,
    notices: Vec<String>,
    is_guessed: bool,
}

#[derive(Serialize, Deserialize)]
struct Layout {
    inputs: Vec<Input>,
    columns: Vec<Column>,
    uses_statistics: bool,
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
    Parquet(parquet::Shape),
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
    footer: Option<Arc<ParquetFile>>,
}

impl FileSet {
    pub fn open(request: &FileRequest, sampling: Sampling, access: &FileAccess) -> Result<Self> {
        let declared = request.columns.as_deref();
        let purpose = if declared.is_some() { Purpose::Load } else { Purpose::Read };
        let options = Options::parse(&request.options, purpose)?;
        let listed = list::list(&request.paths, access)?;
        let sample_bytes = text::sample_bytes(sampling, listed.len());

        let survey = text::Survey { options: &options, declared, sample_bytes };
        let describe = |location: &Location| {
            let mut notices = Vec::new();
            let description = match location.format(&options, purpose)? {
                Format::Parquet => {
                    options.refuse_those_of_text()?;
                    parquet::describe(ParquetFile::open(location.clone())?)
                }
                Format::Arrow => {
                    options.refuse_those_of_text().and_then(|()| ipc::describe(location))?
                }
                format => survey.describe(location, format, &mut notices)?,
            };
            Ok((description, notices))
        };

        let (mut merger, mut footers) = (columns::Merger::new(&options, declared), Vec::new());
        let (mut rows, mut is_guessed, mut notices, mut kept_bytes) = (0_u64, false, Vec::new(), 0);
        for locations in listed.chunks(remote::REQUESTS) {
            for (location, (mut description, own)) in
                locations.iter().zip(each(locations, describe)?)
            {
                rows = rows.saturating_add(description.rows);
                is_guessed |= description.is_partial;
                notices.extend(own);
                let footer = description.footer.take().inspect(|it| kept_bytes += it.footprint());
                footers.extend(footer.filter(|_| footers.is_empty() || kept_bytes <= FOOTER_BYTES));
                merger.add(location.clone(), description)?;
            }
        }
        let mut layout = merger.finish(&mut notices)?;
        layout.uses_statistics &= sampling == Sampling::Start;
        let source = Source::Files(codec::encode(&layout).into());
        let outlooks = layout.columns.iter().map(|_| OnceLock::new()).collect();
        Ok(Self { layout, source, rows, footers, outlooks, notices: abridged(notices), is_guessed })
    }

    /// Whether opening may take long, or wait for the network or for another program.
    pub fn may_wait(request: &FileRequest, sampling: Sampling) -> bool {
        let is_sampled = request.options.iter().any(|option| option.name == "sample");
        sampling == Sampling::Whole || is_sampled || list::may_wait(&request.paths)
    }

    pub fn has_local_files(&self) -> bool {
        self.layout.inputs.iter().any(|input| !input.location.is_remote())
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
}

/// Looks at remote files side by side, since nearly all of that time is spent waiting.
fn each<T: Send>(
    locations: &[Location],
    look: impl Fn(&Location) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if locations.len() == 1 || !locations.iter().any(Location::is_remote) {
        return locations.iter().map(look).collect();
    }
    let look = &look;
    thread::scope(|scope| {
        let start = |location| thread::Builder::new().spawn_scoped(scope, move || look(location));
        let threads =
            locations.iter().map(start).collect::<Result<Vec<_>, _>>().map_err(Error::internal)?;
        let ended = threads.into_iter().map(|thread| thread.join());
        ended.map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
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
