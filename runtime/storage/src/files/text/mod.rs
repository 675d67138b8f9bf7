//! Delimited text and JSON.
//!
//! A file is cut into [chunks](chunks) of whole records, each chunk into a [`Table`] of cells, and
//! each column of cells becomes an [array](array). The sample that decides the types takes the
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
mod sniff;
mod survey;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::ArrayRef;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardlift_builtins::account::Claim;
use shardlift_builtins::memory::Memory;
use shardlift_plan::{Error, Result, SqlState};

pub use self::array::Spelling;
use self::chunks::{CHUNK_BYTES, Chunk, Chunks};
pub use self::delimited::Dialect;
pub use self::evidence::Evidence;
pub use self::profile::Profile;
pub use self::survey::{Survey, sample_bytes};
use super::location::Location;
use super::promise::BROKEN_HINT;
use super::scan::Wanted;
use crate::feed::{Batches, Pieces};

const MISFIT_HINT: &str = "The columns were inferred from the start of the file. \
                           The option sample => 'all' infers them from all of it.";

/// The most drivers that read one file.
const MAX_READERS: usize = 256;
/// So many files keep all drivers busy, without two waiting for one decompressor.
const MANY_FILES: usize = 32;

/// How much of a file a node takes at once, when several share it.
const STRETCH_BYTES: u64 = 4 * CHUNK_BYTES as u64;
/// A chunk's text, its cells and its arrays take about so many times its bytes.
const EXPANSION: usize = 5;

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

/// One file, as stretches that go to the nodes. A node's readers take turns at cutting chunks, and
/// parse them side by side. Where a record ends shows only to one who has read all before it, so a
/// node also cuts the stretches before its own, and drops their chunks.
pub(super) struct TextScan {
    location: Location,
    file: Arc<TextFile>,
    wanted: Vec<Wanted>,
    memory: Memory,
    /// The last one goes on to the file's end.
    stretches: usize,
    /// For each stretch.
    readers: usize,
    /// The stretches that are this node's and have not been passed.
    claimed: Mutex<VecDeque<usize>>,
    progress: Mutex<Progress>,
}

enum Progress {
    Unopened,
    Reading(Box<Chunks>),
    Ended,
}

impl TextScan {
    /// The file is one of `files` that `nodes` read.
    pub fn new(
        location: Location,
        file: Arc<TextFile>,
        wanted: Vec<Wanted>,
        (nodes, files): (usize, usize),
        memory: Memory,
    ) -> Self {
        // Otherwise it costs too much to pass over the stretches of others.
        let is_shared =
            nodes > 1 && files < MANY_FILES * nodes && !file.is_compressed && !location.is_remote();
        let stretches =
            if is_shared { location.size().div_ceil(STRETCH_BYTES).max(1) as usize } else { 1 };
        let chunks = (location.size() as usize).div_ceil(CHUNK_BYTES).div_ceil(stretches);
        let readers = match file.is_compressed {
            false => chunks,
            true if files < MANY_FILES => 4 * chunks,
            true => 1,
        };
        let (readers, progress) = (readers.clamp(1, MAX_READERS), Progress::Unopened.into());
        Self {
            location,
            file,
            wanted,
            memory,
            stretches,
            readers,
            claimed: Mutex::default(),
            progress,
        }
    }

    /// A chunk belongs to the stretch in which it starts.
    fn next_chunk(&self) -> Result<Option<Chunk>> {
        let mut progress = self.progress.lock();
        let mut chunks = match std::mem::replace(&mut *progress, Progress::Ended) {
            Progress::Unopened => Box::new(Chunks::open(&self.location, self.file.clone())?),
            Progress::Reading(chunks) => chunks,
            Progress::Ended => return Ok(None),
        };
        let chunk = loop {
            let stretch = ((chunks.offset / STRETCH_BYTES) as usize).min(self.stretches - 1);
            let Some(own) = self.first_claimed(stretch) else { break None };
            let Some(chunk) = chunks.next(CHUNK_BYTES)? else { return Ok(None) };
            if own == stretch {
                break Some(chunk);
            }
        };
        *progress = Progress::Reading(chunks);
        Ok(chunk)
    }

    /// Forgets those before `stretch`.
    fn first_claimed(&self, stretch: usize) -> Option<usize> {
        let mut claimed = self.claimed.lock();
        claimed.retain(|&own| own >= stretch);
        claimed.front().copied()
    }

    fn batch(&self, chunk: &Chunk) -> Result<(usize, Vec<ArrayRef>)> {
        let fields: Vec<_> = self.wanted.iter().map(|wanted| wanted.field).collect();
        let table = match &self.file.syntax {
            Syntax::Delimited(shape) => shape.table(chunk, &fields, &self.location)?,
            Syntax::Json(shape) => shape.table(chunk, &fields, &self.location)?,
        };
        let arrays = self.wanted.iter().zip(&table.columns).map(
            |(Wanted { scanned: wanted, .. }, cells)| {
                array::of(&table, cells, wanted.ty, wanted.column.spelling).map_err(
                    |(row, cause)| {
                        let place =
                            at_line(&self.location, chunk.line_at(table.starts[row] as usize));
                        let (value, name) = (shown(table.text(cells[row])), &wanted.column.name);
                        let what = format!("value {value} in column \"{name}\" at {place}");
                        let message = format!("{what} does not fit type {}", wanted.ty);
                        match cause {
                            Some(cause) => Error::new(cause.code(), message),
                            None => as_misfit(Error::new(SqlState::INVALID_TEXT, message)),
                        }
                    },
                )
            },
        );
        Ok((table.starts.len(), arrays.collect::<Result<_>>()?))
    }
}

impl Pieces for TextScan {
    fn count(&self) -> usize {
        self.stretches
    }

    fn claim(&self, stretch: usize) -> usize {
        self.claimed.lock().push_back(stretch);
        self.readers
    }

    fn read(self: Arc<Self>, _: usize) -> Result<Batches> {
        let mut claim = Claim::empty(&self.memory);
        Ok(Box::new(std::iter::from_fn(move || {
            let batch = self.next_chunk().transpose()?.and_then(|chunk| {
                claim.grow_to(EXPANSION * chunk.bytes.len()).and_then(|()| self.batch(&chunk))
            });
            Some(batch.or_else(|error| self.location.check().and(Err(error))))
        })))
    }
}
