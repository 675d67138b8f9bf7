//! Reads any part of a file, in few calls or requests.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use shardlift_plan::{Error, Result};

use super::location::Location;
use super::remote::Object;
use crate::recycled::Recycled;

/// A local span up to this size is read at once, and a longer one a [`LOCAL_STEP`] at a time.
const WHOLE_SPAN: u64 = 1 << 20;
const LOCAL_STEP: u64 = 128 << 10;
const REMOTE_STEP: u64 = 8 << 20;
/// Enough beyond what is asked for to hold the header that follows it.
const HEADER: u64 = 1 << 10;

pub enum Medium {
    File(Arc<File>),
    Object(Object),
}

/// Clones share what has been read.
#[derive(Clone)]
pub struct Contents(Arc<Shared>);

struct Shared {
    location: Location,
    medium: Medium,
    /// By their starts.
    spans: Vec<Span>,
    /// The formats' libraries would report it as damage.
    failure: OnceLock<Error>,
}

/// A part of the file that is going to be read from its start on.
struct Span {
    range: Range<u64>,
    step: u64,
    /// Where the bytes that were last read start, and those bytes.
    held: Mutex<(u64, Bytes)>,
}

/// A position in a file.
pub struct Cursor {
    contents: Contents,
    position: u64,
    ahead: Bytes,
}

impl Contents {
    /// What lies outside `spans` can be read too, but is not read ahead.
    pub fn open(location: &Location, spans: impl Iterator<Item = Range<u64>>) -> Result<Self> {
        let medium = location.medium()?;
        let span = |range: Range<u64>| {
            let step = match medium {
                Medium::Object(_) => REMOTE_STEP,
                Medium::File(_) if range.end - range.start <= WHOLE_SPAN => WHOLE_SPAN,
                Medium::File(_) => LOCAL_STEP,
            };
            Span { range, step, held: Mutex::default() }
        };
        let ranges = spans.map(|range| range.start..range.end.min(location.size()));
        let mut spans: Vec<_> = ranges.filter(|range| !range.is_empty()).map(span).collect();
        spans.sort_by_key(|span| span.range.start);
        spans.dedup_by_key(|span| span.range.start);
        let (location, failure) = (location.clone(), OnceLock::new());
        Ok(Self(Arc::new(Shared { location, medium, spans, failure })))
    }

    /// About how many bytes it holds at once.
    pub fn footprint(&self) -> usize {
        self.0
            .spans
            .iter()
            .map(|span| span.step.min(span.range.end - span.range.start))
            .sum::<u64>() as usize
    }

    /// Asks a server for the starts of all spans together, rather than for each in its turn.
    pub fn prefetch(&self) -> Result<()> {
        let Shared { location, medium: Medium::Object(object), spans, .. } = &*self.0 else {
            return Ok(());
        };
        let start =
            |Span { range, step, .. }: &Span| range.start..range.end.min(range.start + step);
        let starts: Vec<_> = spans.iter().map(start).collect();
        let fetched = object.ranges(&starts).map_err(|error| location.failed(&error))?;
        for (span, bytes) in spans.iter().zip(fetched) {
            *span.held.lock() = (span.range.start, bytes);
        }
        Ok(())
    }

    pub fn cursor(&self, position: u64) -> Cursor {
        Cursor { contents: self.clone(), position, ahead: Bytes::new() }
    }

    /// The true cause of an error that a library has met while it read.
    pub fn cause(&self, error: Error) -> Error {
        self.0.failure.get().cloned().unwrap_or(error)
    }

    /// At least `least` bytes.
    fn bytes_from(&self, start: u64, least: usize) -> io::Result<Bytes> {
        let (size, spans) = (self.0.location.size(), &self.0.spans);
        let end = start.checked_add(least as u64).filter(|&end| end <= size);
        let end = end.ok_or(ErrorKind::UnexpectedEof)?;
        if least == 0 {
            return Ok(Bytes::new());
        }
        let before = &spans[..spans.partition_point(|span| span.range.start <= start)];
        let Some(span) = before.last().filter(|span| end <= span.range.end) else {
            return self.read(start..size.min(end + HEADER));
        };
        let mut held = span.held.lock();
        if start < held.0 || end > held.0 + held.1.len() as u64 {
            let end = (end + HEADER).max(start + span.step).min(span.range.end);
            *held = (start, self.read(start..end)?);
        }
        Ok(held.1.slice((start - held.0) as usize..))
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let bytes = match &self.0.medium {
            Medium::File(file) => {
                let mut bytes = Recycled::new((range.end - range.start) as usize);
                file.read_exact_at(bytes.bytes(), range.start).map(|()| bytes.freeze())
            }
            Medium::Object(object) => object.ranges(&[range]).map(|mut all| all.remove(0)),
        };
        bytes.inspect_err(|error| _ = self.0.failure.set(self.0.location.failed(error)))
    }
}

impl Length for Contents {
    fn len(&self) -> u64 {
        self.0.location.size()
    }
}

impl ChunkReader for Contents {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor, ParquetError> {
        Ok(self.cursor(start))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.bytes_from(start, length)?.slice(..length))
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ahead.is_empty() && self.position < self.contents.len() {
            self.ahead = self.contents.bytes_from(self.position, 1)?;
        }
        let count = (&mut self.ahead).reader().read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.contents.len().checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        (self.position, self.ahead) = (position.ok_or(ErrorKind::InvalidInput)?, Bytes::new());
        Ok(self.position)
    }
}
