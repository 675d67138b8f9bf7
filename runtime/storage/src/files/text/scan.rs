//! Reads a text file on a node.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::ArrayRef;
use parking_lot::Mutex;
use shardlift_builtins::account::Claim;
use shardlift_builtins::memory::Memory;
use shardlift_plan::{Error, Result, SqlState};

use super::chunks::{CHUNK_BYTES, Chunk, Chunks};
use super::{Cell, Syntax, Table, TextFile, array, as_misfit, at_line, shown};
use crate::feed::{Batch, Batches, Pieces};
use crate::files::location::Location;
use crate::files::scan::{Scanned, Wanted};

/// The most drivers that read one file.
const MAX_READERS: usize = 256;
/// So many files keep all drivers busy, without two waiting for one decompressor.
const MANY_FILES: usize = 32;

/// How much of a file a node takes at once, when several share it.
const STRETCH_BYTES: u64 = 4 * CHUNK_BYTES as u64;
/// A chunk's text, its cells and its arrays take about so many times its bytes.
const EXPANSION: usize = 5;

/// One file, as stretches that go to the nodes. A node's readers take turns at cutting chunks, and
/// parse them side by side. Where a record ends shows only to one who has read all before it, so a
/// node also cuts the stretches before its own, and drops their chunks.
pub(in crate::files) struct TextScan {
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

    /// `unread` is a chunk that one reader has begun, and where it goes on.
    fn next_batch(
        &self,
        unread: &mut Option<(Chunk, usize)>,
        claim: &mut Claim,
    ) -> Result<Option<Batch>> {
        if unread.is_none() {
            *unread = self.next_chunk()?.map(|chunk| (chunk, 0));
        }
        let Some((chunk, from)) = unread.take() else { return Ok(None) };
        claim.grow_to(EXPANSION * chunk.bytes.len())?;
        let fields: Vec<_> = self.wanted.iter().map(|wanted| wanted.field).collect();
        let table = match &self.file.syntax {
            Syntax::Delimited(shape) => shape.table(&chunk, from, &fields, &self.location)?,
            Syntax::Json(shape) => shape.table(&chunk, from, &fields, &self.location)?,
        };
        let columns = self.wanted.iter().zip(&table.columns);
        let arrays =
            columns.map(|(wanted, cells)| self.array(&chunk, &table, cells, &wanted.scanned));
        let arrays = arrays.collect::<Result<_>>()?;
        *unread = table.rest.map(|from| (chunk, from));
        Ok(Some((table.starts.len(), arrays)))
    }

    fn array(
        &self,
        chunk: &Chunk,
        table: &Table,
        cells: &[Cell],
        scanned: &Scanned,
    ) -> Result<ArrayRef> {
        let Scanned { ty, column, .. } = scanned;
        array::of(table, cells, *ty, column.spelling).map_err(|(row, cause)| {
            let place = at_line(&self.location, chunk.line_at(table.starts[row] as usize));
            let (value, name) = (shown(table.text(cells[row])), &column.name);
            let message =
                format!("value {value} in column \"{name}\" at {place} does not fit type {ty}");
            match cause {
                Some(cause) => Error::new(cause.code(), message),
                None => as_misfit(Error::new(SqlState::INVALID_TEXT, message)),
            }
        })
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
        let (mut unread, mut claim) = (None, Claim::empty(&self.memory));
        Ok(Box::new(std::iter::from_fn(move || {
            let batch = self.next_batch(&mut unread, &mut claim).transpose()?;
            Some(batch.or_else(|error| self.location.check().and(Err(error))))
        })))
    }
}
