//! Delimited text and JSON.
//!
//! A file is cut into [chunks](chunks) of whole records, each chunk into [tables](Table) of cells,
//! and each column of cells becomes an [array](array). The sample that decides the types takes the
//! same way as the scan.

mod array;
mod chunks;
mod delimited;
mod evidence;
mod json;
mod marks;
mod moment;
mod number;
mod profile;
mod records;
mod scan;
mod sniff;
mod survey;

use serde::{Deserialize, Serialize};
use shardlift_plan::{Error, SqlState};

pub use self::array::Spelling;
pub use self::delimited::Dialect;
pub use self::evidence::Evidence;
pub use self::profile::Profile;
pub(super) use self::scan::TextScan;
pub use self::survey::{Survey, sample_bytes};
use super::location::Location;
use super::promise::BROKEN_HINT;

const MISFIT_HINT: &str = "The columns were inferred from the start of the file. \
                           The option sample => 'all' infers them from all of it.";

/// A [`Table`] ends at so many cells. Where rows may leave out their fields, a chunk could otherwise
/// take thousands of times its bytes.
const MAX_CELLS: usize = chunks::CHUNK_BYTES;

/// Marks an error that a larger sample might prevent.
pub fn as_misfit(error: Error) -> Error {
    error.with_hint(MISFIT_HINT)
}

/// Whether a scan met what the sample or the statistics of its file had not shown.
pub fn is_misfit(error: &Error) -> bool {
    matches!(error.hint(), Some(MISFIT_HINT | BROKEN_HINT))
}

/// How to read one file.
#[derive(Clone, Serialize, Deserialize)]
pub struct TextFile {
    encoding: Option<String>,
    is_compressed: bool,
    /// The decoded bytes and the lines before the first row.
    skipped: (u64, u64),
    syntax: Syntax,
}

#[derive(Clone, Serialize, Deserialize)]
enum Syntax {
    Delimited(delimited::Shape),
    Json(json::Shape),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum CellKind {
    #[default]
    Null,
    /// What its characters look like.
    Plain,
    /// A JSON string, which is not a number even if it looks like one.
    String,
}

/// A part of [`Table::text`].
#[derive(Clone, Copy, Default)]
struct Cell {
    start: u32,
    end: u32,
    kind: CellKind,
}

/// Some fields of a run of a chunk's rows.
#[derive(Default)]
struct Table {
    text: String,
    columns: Vec<Vec<Cell>>,
    /// Where each row starts in the chunk.
    starts: Vec<u32>,
    /// Rows of empty fields that were left out.
    blank_rows: u64,
    /// Where the rows start that it had no room for.
    rest: Option<usize>,
}

impl Table {
    fn new(columns: usize) -> Self {
        Self { columns: vec![Vec::new(); columns], ..Self::default() }
    }

    /// How many rows a table of so many columns has room for.
    fn most_rows(columns: usize) -> usize {
        MAX_CELLS.div_ceil(columns.max(1))
    }

    #[inline]
    fn text(&self, cell: Cell) -> &str {
        &self.text[cell.start as usize..cell.end as usize]
    }
}

impl TextFile {
    pub fn delimiter(&self) -> Option<u8> {
        match &self.syntax {
            Syntax::Delimited(shape) => Some(shape.dialect.delimiter),
            Syntax::Json(_) => None,
        }
    }
}

/// A place in a file, for messages.
fn at_line(location: &Location, line: u64) -> String {
    format!("line {line} of \"{}\"", location.name)
}

fn malformed(message: String) -> Error {
    Error::new(SqlState::BAD_FILE_FORMAT, message)
}

/// A value as a message shows it.
fn shown(text: &str) -> String {
    let more = if text.chars().nth(60).is_some() { "..." } else { "" };
    format!("\"{text:.60}{more}\"")
}
