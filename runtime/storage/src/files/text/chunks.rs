//! Cuts a file's text into runs of whole records.

use std::io::{self, Read};
use std::sync::Arc;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::memchr_iter;
use shardlift_plan::{Error, Result, SqlState};

use super::{Syntax, TextFile, at_line, malformed};
use crate::files::location::Location;

/// A chunk, its cells and its arrays stay in a core's cache.
pub const CHUNK_BYTES: usize = 256 << 10;
pub const MAX_RECORD_BYTES: usize = 64 << 20;

/// Whole records. A delimited one ends with a line break.
pub struct Chunk {
    pub is_first: bool,
    pub is_last: bool,
    pub bytes: Vec<u8>,
    pub lines_before: u64,
}

/// Where the last whole record of some bytes ends.
pub enum Cut {
    At(usize),
    /// A quote or a brace opened at `opened` is not closed yet.
    Open {
        end: usize,
        opened: usize,
    },
    /// Something follows the quote at this offset that cannot follow a field.
    Stray(usize),
}

pub struct Chunks {
    location: Location,
    file: Arc<TextFile>,
    /// `None` after its end.
    input: Option<Box<dyn Read + Send>>,
    rest: Vec<u8>,
    /// The bytes of all chunks so far.
    pub offset: u64,
    lines: u64,
}

/// A file's text in UTF-8, which is yet to be checked if the file claims to be in it.
pub fn decoded(stored: Box<dyn Read + Send>, encoding: Option<&str>) -> Box<dyn Read + Send> {
    let encoding = encoding.and_then(|label| Encoding::for_label(label.as_bytes()));
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
    Box::new(decoder.build(stored))
}

/// Appends up to `bytes`, and says whether there may be more.
pub fn fill(input: &mut dyn Read, buffer: &mut Vec<u8>, bytes: usize) -> io::Result<bool> {
    buffer.reserve(bytes + 1);
    Ok(input.take(bytes as u64).read_to_end(buffer)? == bytes)
}

pub fn line_breaks(bytes: &[u8]) -> u64 {
    match memchr_iter(b'\n', bytes).count() {
        0 => memchr_iter(b'\r', bytes).count() as u64,
        count => count as u64,
    }
}

/// The end of the last line. A final `\r` is not yet one, since `\n` may follow.
pub fn last_line_end(bytes: &[u8]) -> Option<usize> {
    let whole = bytes.strip_suffix(b"\r").unwrap_or(bytes);
    memchr::memrchr2(b'\n', b'\r', whole).map(|at| at + 1)
}

impl Chunk {
    pub fn line_at(&self, offset: usize) -> u64 {
        self.lines_before + 1 + line_breaks(&self.bytes[..offset])
    }

    pub fn text(&self, location: &Location) -> Result<&str> {
        str::from_utf8(&self.bytes).map_err(|error| {
            let (byte, line) = (self.bytes[error.valid_up_to()], self.line_at(error.valid_up_to()));
            let message = format!("byte {byte:#04x} at {} is not UTF-8", at_line(location, line));
            Error::new(SqlState::INVALID_ENCODING, message).with_hint(
                "Name the file's encoding with an option such as encoding => 'windows-1252'.",
            )
        })
    }
}

impl Chunks {
    pub fn open(location: &Location, file: Arc<TextFile>) -> Result<Self> {
        let (mut input, (bytes, lines)) =
            (decoded(location.stream()?.0, file.encoding.as_deref()), file.skipped);
        io::copy(&mut input.by_ref().take(bytes), &mut io::sink())
            .map_err(|it| location.failed(&it))?;
        Ok(Self {
            location: location.clone(),
            file,
            input: Some(input),
            rest: Vec::new(),
            offset: 0,
            lines,
        })
    }

    pub fn has_ended(&self) -> bool {
        self.input.is_none()
    }

    /// About `size` bytes, or one longer record.
    pub fn next(&mut self, size: usize) -> Result<Option<Chunk>> {
        let (mut bytes, lines_before) = (std::mem::take(&mut self.rest), self.lines);
        let end = loop {
            let Some(input) = &mut self.input else { return Ok(None) };
            let wanted = size.max(bytes.len());
            if !fill(input, &mut bytes, wanted).map_err(|error| self.location.failed(&error))? {
                self.input = None;
                self.location.check()?;
                if bytes.last().is_some_and(|&last| last != b'\n') {
                    bytes.push(b'\n');
                }
            }
            // A byte is held back, so that the file's last record is in the chunk that is known as last.
            let seen = &bytes[..bytes.len() - usize::from(!self.has_ended())];
            let cut = match &self.file.syntax {
                Syntax::Delimited(shape) => shape.dialect.cut(seen),
                Syntax::Json(shape) => shape.cut(seen),
            };
            let place = |at| at_line(&self.location, lines_before + 1 + line_breaks(&bytes[..at]));
            match cut {
                Cut::Stray(at) => return Err(stray_quote(place(at))),
                Cut::Open { opened, end }
                    if self.has_ended() || end == 0 && bytes.len() > MAX_RECORD_BYTES =>
                {
                    return Err(self.unclosed(place(opened)));
                }
                _ if self.has_ended() => match &self.file.syntax {
                    Syntax::Json(shape) if shape.is_cut_short(&bytes) => {
                        let end = place(bytes.trim_ascii_end().len());
                        return Err(malformed(format!("the array is not closed at {end}")));
                    }
                    _ => break bytes.len(),
                },
                Cut::At(0) if bytes.len() > MAX_RECORD_BYTES => return Err(too_long(&place(0))),
                Cut::At(0) | Cut::Open { end: 0, .. } => {}
                Cut::At(end) | Cut::Open { end, .. } => break end,
            }
        };
        self.rest = bytes.split_off(end);
        self.lines += line_breaks(&bytes);
        let is_first = self.offset == 0;
        self.offset += bytes.len() as u64;
        Ok(Some(Chunk { is_first, is_last: self.has_ended(), bytes, lines_before }))
    }

    fn unclosed(&self, place: String) -> Error {
        match self.file.syntax {
            Syntax::Json(_) => {
                malformed(format!("the object that starts at {place} is not closed"))
            }
            Syntax::Delimited(_) => malformed(format!("the quote opened at {place} is not closed"))
                .with_hint(
                    "If quotes are ordinary characters in this file, use the option quote => ''.",
                ),
        }
    }
}

fn stray_quote(place: String) -> Error {
    malformed(format!("a quoted field at {place} goes on after its closing quote")).with_hint(
        "If a backslash marks the quotes within a field, use the option escape => '\\'. \
         If quotes are ordinary characters, use quote => ''.",
    )
}

pub fn too_long(place: &str) -> Error {
    let message = format!("{place} is longer than {} MB", MAX_RECORD_BYTES >> 20);
    Error::new(SqlState::LIMIT_EXCEEDED, message)
}
