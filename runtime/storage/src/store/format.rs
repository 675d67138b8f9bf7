//! A segment's bytes, which are the same in memory, in the catalog and in a file.
//! `docs/storage.md` specifies them.

use std::ops::Range;

use arrow_buffer::{Buffer, MutableBuffer};
use bytemuck::{Pod, Zeroable};
use shardlift_builtins::column::{BLOCK_ROWS, CodedColumn, Coding, Summary};
use shardlift_plan::Bounds;

use crate::piece::PieceId;

const _: () = assert!(cfg!(target_endian = "little"), "kernels read stored values in place");

const MAGIC: [u8; 8] = *b"SLIFTSEG";
const FORMAT: u32 = 1;

const HAS_NULLS: u16 = 1;
const HAS_BOUNDS: u16 = 2;

/// Why bytes are not the segment that was expected.
pub type Flaw = String;

#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    format: u32,
    /// Of the rest of the header, and the entries.
    checksum: u32,
    id: [u64; 2],
    rows: u64,
    columns: u64,
}

/// Where the bytes under the header's checksum start.
const CHECKED_FROM: usize = std::mem::offset_of!(Header, id);

#[derive(Clone, Copy)]
#[repr(C)]
struct Entry {
    coding: u8,
    width: u8,
    flags: u16,
    /// Of the column's chunk.
    checksum: u32,
    base: i64,
    text_bytes: u64,
    reserved: u64,
    min: i128,
    max: i128,
}

const _: () = assert!(size_of::<Header>() == 48 && size_of::<Entry>() == 64);

// SAFETY: it holds only integers, whose sizes add up to its own.
unsafe impl Zeroable for Header {}
// SAFETY: as above.
unsafe impl Pod for Header {}
// SAFETY: as above.
unsafe impl Zeroable for Entry {}
// SAFETY: as above.
unsafe impl Pod for Entry {}

/// One column of a segment whose header has been verified.
pub struct Chunk {
    pub summary: Summary,
    checksum: u32,
    /// Where the data, the validity, the blocks and the text lie.
    parts: [Range<usize>; 4],
}

/// Lays parts out one after the other.
struct Layout {
    rows: usize,
    end: usize,
}

impl Layout {
    fn new(rows: usize, columns: usize) -> Self {
        let mut layout = Self { rows, end: 0 };
        layout.part(head_length(columns));
        layout
    }

    fn part(&mut self, length: usize) -> Range<usize> {
        // Whole cache lines would be most of a segment of a few rows.
        let alignment = if self.rows < BLOCK_ROWS { 16 } else { 64 };
        let start = self.end;
        self.end = (start + length).next_multiple_of(alignment);
        start..start + length
    }

    fn column(&mut self, summary: &Summary, text_bytes: usize) -> [Range<usize>; 4] {
        let (rows, blocks) = (self.rows, self.rows.div_ceil(BLOCK_ROWS));
        let words = match summary.coding {
            Coding::Offset { .. } => 2 * blocks,
            Coding::Text { .. } | Coding::Compressed { .. } => blocks + 1,
            Coding::Plain { .. } | Coding::Dictionary { .. } => 0,
        };
        let validity = if summary.has_nulls { rows.div_ceil(8) } else { 0 };
        [rows * summary.coding.width(), validity, 8 * words, text_bytes].map(|it| self.part(it))
    }
}

/// The bytes of the header and so many entries.
pub fn head_length(columns: usize) -> usize {
    size_of::<Header>() + columns * size_of::<Entry>()
}

fn span(parts: &[Range<usize>; 4]) -> Range<usize> {
    parts[0].start..parts[3].end
}

pub fn encode(id: PieceId, rows: usize, columns: &[(Summary, CodedColumn)]) -> Buffer {
    let mut layout = Layout::new(rows, columns.len());
    let place =
        |(summary, coded): &(Summary, CodedColumn)| layout.column(summary, coded.text.len());
    let places: Vec<_> = columns.iter().map(place).collect();
    let mut bytes = MutableBuffer::new(layout.end);
    bytes.resize(head_length(columns.len()), 0);
    for (position, ((summary, coded), parts)) in columns.iter().zip(&places).enumerate() {
        let validity = coded.validity.as_deref().unwrap_or_default();
        let contents: [&[u8]; 4] = [&coded.data, validity, coded.blocks.inner(), &coded.text];
        for (contents, part) in contents.into_iter().zip(parts) {
            bytes.resize(part.start, 0);
            bytes.extend_from_slice(&contents[..part.len()]);
        }
        let entry = Entry::new(summary, coded.text.len(), crc32fast::hash(&bytes[span(parts)]));
        bytes[head_length(position)..head_length(position + 1)]
            .copy_from_slice(bytemuck::bytes_of(&entry));
    }
    bytes.resize(layout.end, 0);

    let mut header = Header::new(id, rows, columns.len());
    bytes[..size_of::<Header>()].copy_from_slice(bytemuck::bytes_of(&header));
    header.checksum = crc32fast::hash(&bytes[CHECKED_FROM..head_length(columns.len())]);
    bytes[..size_of::<Header>()].copy_from_slice(bytemuck::bytes_of(&header));
    bytes.into()
}

/// Verifies the head of a segment that is `length` bytes long.
pub fn parse(head: &[u8], length: usize, id: PieceId, rows: usize) -> Result<Vec<Chunk>, Flaw> {
    let (header, entries) = head.split_at(size_of::<Header>());
    let header: Header = bytemuck::pod_read_unaligned(header);
    let expected = Header::new(id, rows, entries.len() / size_of::<Entry>());
    if header.magic != MAGIC {
        return Err("it is not a segment".into());
    } else if header.format != FORMAT {
        return Err(format!("it has format {}, and this version reads {FORMAT}", header.format));
    } else if header.checksum != crc32fast::hash(&head[CHECKED_FROM..]) {
        return Err("its header has a wrong checksum".into());
    } else if (header.id, header.rows, header.columns)
        != (expected.id, expected.rows, expected.columns)
    {
        return Err("it holds another segment".into());
    }
    let mut layout = Layout::new(rows, header.columns as usize);
    let chunks = entries.chunks(size_of::<Entry>()).map(|entry| {
        let entry: Entry = bytemuck::pod_read_unaligned(entry);
        let summary = entry.summary().filter(|_| entry.text_bytes <= length as u64)?;
        let parts = layout.column(&summary, entry.text_bytes as usize);
        Some(Chunk { summary, checksum: entry.checksum, parts })
    });
    let chunks = chunks.collect::<Option<_>>().filter(|_| layout.end == length);
    chunks.ok_or_else(|| "its header does not describe its contents".into())
}

/// Checks all of a segment.
pub fn verify(bytes: &[u8], id: PieceId) -> Result<(), Flaw> {
    let short = || "it is too short".to_owned();
    let header = bytes.get(..size_of::<Header>()).ok_or_else(short)?;
    let Header { rows, columns, .. } = bytemuck::pod_read_unaligned(header);
    let head = bytes.get(..head_length(columns as u16 as usize)).ok_or_else(short)?;
    let chunks = parse(head, bytes.len(), id, rows as u32 as usize)?;
    match chunks.iter().position(|chunk| !chunk.is_intact(bytes)) {
        Some(position) => Err(format!("column {} has a wrong checksum", position + 1)),
        None => Ok(()),
    }
}

impl Header {
    fn new(id: PieceId, rows: usize, columns: usize) -> Self {
        let (id, rows, columns) = ([id.opening, id.number], rows as u64, columns as u64);
        Self { magic: MAGIC, format: FORMAT, checksum: 0, id, rows, columns }
    }
}

impl Entry {
    fn new(summary: &Summary, text_bytes: usize, checksum: u32) -> Self {
        let (coding, base) = match summary.coding {
            Coding::Offset { base, .. } => (0, base),
            Coding::Plain { .. } => (1, 0),
            Coding::Dictionary { .. } => (2, 0),
            Coding::Text { .. } => (3, 0),
            Coding::Compressed { .. } => (4, 0),
        };
        let flags = u16::from(summary.has_nulls) * HAS_NULLS
            + u16::from(summary.bounds.is_some()) * HAS_BOUNDS;
        let Bounds { min, max } = summary.bounds.unwrap_or(Bounds::point(0));
        let (width, text_bytes) = (summary.coding.width() as u8, text_bytes as u64);
        Self { coding, width, flags, checksum, base, text_bytes, reserved: 0, min, max }
    }

    fn summary(&self) -> Option<Summary> {
        let coding = match (self.coding, self.width) {
            (0, width @ (1 | 2 | 4 | 8)) => Coding::Offset { width, base: self.base },
            (1, width @ (4 | 8 | 16)) => Coding::Plain { width },
            (2, width @ (1 | 2)) => Coding::Dictionary { width },
            (3, width @ (1 | 2 | 4)) => Coding::Text { width },
            (4, width @ (1 | 2 | 4)) => Coding::Compressed { width },
            _ => return None,
        };
        let bounds = (self.flags & HAS_BOUNDS != 0).then_some(Bounds::new(self.min, self.max));
        Some(Summary { coding, has_nulls: self.flags & HAS_NULLS != 0, bounds })
    }
}

impl Chunk {
    pub fn span(&self) -> Range<usize> {
        span(&self.parts)
    }

    pub fn is_intact(&self, segment: &[u8]) -> bool {
        crc32fast::hash(&segment[self.span()]) == self.checksum
    }

    pub fn column(&self, segment: &Buffer) -> CodedColumn {
        let [data, validity, blocks, text] =
            self.parts.clone().map(|part| segment.slice_with_length(part.start, part.len()));
        let validity = self.summary.has_nulls.then_some(validity);
        CodedColumn { data, validity, blocks: blocks.into(), text }
    }
}
