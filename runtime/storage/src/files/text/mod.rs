//! Delimited text and JSON.
//!
//! A file is cut into [chunks](chunks) of whole records, each chunk into a [`Table`] of cells, and
//! each column of cells becomes an [array](array). The sample that decides the types takes the
//! same way as the scan.

mod array;
mod chunks;
mod delimited;
mod json;
mod moment;
mod number;
mod profile;
mod sniff;
mod survey;

use std::sync::Arc;

use arrow_array::ArrayRef;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardlift_plan::{Error, Result, SqlState};

pub use self::array::Spelling;
use self::chunks::{CHUNK_BYTES, Chunk, Chunks};
pub use self::delimited::Dialect;
pub use self::profile::{Evidence, Profile};
pub use self::survey::{Survey, sample_bytes};
use super::location::Location;
use super::options::Compression;
use super::scan::Wanted;
use crate::feed::{Batches, Pieces, Share};

const MISFIT_HINT: &str = "The columns were inferred from the start of the file. \
                           The option sample => 'all' infers them from all of it.";

/// The most drivers that read one file.
const MAX_READERS: usize = 256;
/// So many files keep all drivers busy, without two waiting for one decompressor.
const MANY_FILES: usize = 32;

/// Marks an error that a larger sample might prevent.
pub fn as_misfit(error: Error) -> Error {
    error.with_hint(MISFIT_HINT)
}

/// Whether a scan met what the sample of its file had not shown.
pub fn is_misfit(error: &Error) -> bool {
    error.hint() == Some(MISFIT_HINT)
}

/// How to read one file.
#[derive(Clone, Serialize, Deserialize)]
pub struct TextFile {
    encoding: Option<String>,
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

/// Some fields of a chunk's rows.
#[derive(Default)]
struct Table {
    text: String,
    columns: Vec<Vec<Cell>>,
    /// Where each row starts in the chunk.
    starts: Vec<u32>,
    /// Rows of empty fields that were left out.
    blank_rows: u64,
}

impl Table {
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

/// One node's share of one file. Its readers take turns at cutting chunks, and parse them side by
/// side. Where a record ends shows only to one who has read all before it, so every node cuts the
/// whole of a file that nodes share, and drops the chunks of the others.
pub(super) struct TextScan {
    location: Location,
    file: Arc<TextFile>,
    wanted: Vec<Wanted>,
    share: Share,
    readers: usize,
    progress: Mutex<Progress>,
}

enum Progress {
    Unopened,
    Reading(Box<Chunks>),
    Ended,
}

impl TextScan {
    pub fn new(
        location: Location,
        file: Arc<TextFile>,
        wanted: Vec<Wanted>,
        mut share: Share,
        files: usize,
    ) -> Result<Self> {
        let is_plain = location.compression()? == Compression::None;
        let chunks = (location.size() as usize).div_ceil(CHUNK_BYTES);
        let mut readers = match is_plain {
            true => chunks.min(MAX_READERS),
            false if files < MANY_FILES => (4 * chunks).min(MAX_READERS),
            false => 1,
        };
        if !is_plain || chunks == 1 || files >= MANY_FILES * share.nodes {
            readers *= usize::from(share.node == 0);
            share = Share { node: 0, nodes: 1 };
        }
        Ok(Self { location, file, wanted, share, readers, progress: Progress::Unopened.into() })
    }

    fn next_chunk(&self) -> Result<Option<Chunk>> {
        let mut progress = self.progress.lock();
        let mut chunks = match std::mem::replace(&mut *progress, Progress::Ended) {
            Progress::Unopened => Box::new(Chunks::open(&self.location, self.file.clone())?),
            Progress::Reading(chunks) => chunks,
            Progress::Ended => return Ok(None),
        };
        while let Some(chunk) = chunks.next(CHUNK_BYTES)? {
            if chunk.number % self.share.nodes == self.share.node {
                *progress = Progress::Reading(chunks);
                return Ok(Some(chunk));
            }
        }
        Ok(None)
    }

    fn batch(&self, chunk: &Chunk) -> Result<(usize, Vec<ArrayRef>)> {
        let fields: Vec<_> = self.wanted.iter().map(|wanted| wanted.field).collect();
        let table = match &self.file.syntax {
            Syntax::Delimited(shape) => shape.table(chunk, &fields, &self.location)?,
            Syntax::Json(shape) => shape.table(chunk, &fields, &self.location)?,
        };
        let arrays = self.wanted.iter().zip(&table.columns).map(|(wanted, cells)| {
            array::of(&table, cells, wanted.ty, wanted.column.spelling).map_err(|(row, cause)| {
                let place = at_line(&self.location, chunk.line_at(table.starts[row] as usize));
                let (value, name) = (shown(table.text(cells[row])), &wanted.column.name);
                let what = format!("value {value} in column \"{name}\" at {place}");
                let message = format!("{what} does not fit type {}", wanted.ty);
                match cause {
                    Some(cause) => Error::new(cause.code(), message),
                    None => as_misfit(Error::new(SqlState::INVALID_TEXT, message)),
                }
            })
        });
        Ok((table.starts.len(), arrays.collect::<Result<_>>()?))
    }
}

impl Pieces for TextScan {
    fn count(&self) -> usize {
        self.readers
    }

    fn read(self: Arc<Self>, _: usize) -> Result<Batches> {
        Ok(Box::new(std::iter::from_fn(move || {
            let batch = self.next_chunk().transpose()?.and_then(|chunk| self.batch(&chunk));
            Some(batch.or_else(|error| self.location.check().and(Err(error))))
        })))
    }
}
