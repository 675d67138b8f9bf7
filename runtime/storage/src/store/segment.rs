//! A segment as scans read it. Its file is mapped, and each column verified, when first needed.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow_buffer::Buffer;
use memmap2::Mmap;
use shardlift_builtins::column::{CodedColumn, Segment, Summary};
use shardlift_plan::{Error, Result};

use super::format::{self, Chunk};
use super::part::SegmentRef;
use crate::disk::{damaged, failure};
use crate::piece::PieceId;

const EIO: i32 = 5;

pub struct StoredSegment {
    id: PieceId,
    rows: usize,
    length: usize,
    location: Location,
    opened: OnceLock<Opened>,
    is_damaged: AtomicBool,
}

pub enum Location {
    Memory(Buffer),
    File(PathBuf),
}

struct Opened {
    bytes: Buffer,
    mapping: Option<Arc<Mmap>>,
    columns: Vec<(Chunk, OnceLock<Result<CodedColumn>>)>,
}

impl StoredSegment {
    pub fn new(segment: &SegmentRef, location: Location) -> Self {
        let (rows, length) = (segment.rows as usize, segment.length as usize);
        let (opened, is_damaged) = (OnceLock::new(), AtomicBool::new(false));
        Self { id: segment.id, rows, length, location, opened, is_damaged }
    }

    /// Whether a scan has found its file missing or wrong.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Relaxed)
    }

    /// Reads the summaries. Until then only the number of rows may be asked for.
    pub fn open(&self, columns: usize) -> Result<()> {
        if self.opened.get().is_some() {
            return Ok(());
        }
        let mut head = vec![0; format::head_length(columns)];
        let (bytes, mapping) = match &self.location {
            _ if self.length < head.len() => return Err(self.damaged("it is too short")),
            Location::Memory(bytes) => {
                let length = head.len();
                head.copy_from_slice(&bytes[..length]);
                (bytes.clone(), None)
            }
            Location::File(path) => {
                let mapping = Arc::new(self.map(path, &mut head)?);
                let start = NonNull::from(&mapping[..]).cast();
                // SAFETY: the buffer keeps the mapping, which is `self.length` bytes long.
                let bytes =
                    unsafe { Buffer::from_custom_allocation(start, self.length, mapping.clone()) };
                (bytes, Some(mapping))
            }
        };
        let chunks = format::parse(&head, self.length, self.id, self.rows);
        let chunks = chunks.map_err(|flaw| self.damaged(&flaw))?;
        let columns = chunks.into_iter().map(|chunk| (chunk, OnceLock::new())).collect();
        self.opened.get_or_init(|| Opened { bytes, mapping, columns });
        Ok(())
    }

    /// Reads the head apart from the mapping, where a failing disk would be a signal.
    fn map(&self, path: &Path, head: &mut [u8]) -> Result<Mmap> {
        let failed = |error: std::io::Error| {
            // Not for a lack of descriptors or mappings, which is no fault of the file.
            let is_lost = error.kind() == ErrorKind::NotFound || error.raw_os_error() == Some(EIO);
            self.is_damaged.fetch_or(is_lost, Relaxed);
            failure("read file", path, &error)
        };
        let file = File::open(path).map_err(failed)?;
        let length = file.metadata().map_err(failed)?.len();
        if length != self.length as u64 {
            return Err(self.damaged(&format!("it has {length} bytes, not {}", self.length)));
        }
        file.read_exact_at(head, 0).map_err(failed)?;
        // SAFETY: a segment file is never changed, and the folder is locked and its owner's only.
        unsafe { Mmap::map(&file) }.map_err(failed)
    }

    fn opened(&self) -> &Opened {
        self.opened.get().expect("a segment is opened before its columns are read")
    }

    fn verify(&self, position: usize) -> Result<CodedColumn> {
        let Opened { bytes, mapping, columns } = self.opened();
        let chunk = &columns[position].0;
        if mapping.as_ref().is_some_and(|mapping| !load(mapping, chunk)) {
            return Err(self.damaged(&format!("column {} cannot be read", position + 1)));
        } else if !chunk.is_intact(bytes) {
            return Err(self.damaged(&format!("column {} has a wrong checksum", position + 1)));
        }
        Ok(chunk.column(bytes))
    }

    fn damaged(&self, reason: &str) -> Error {
        self.is_damaged.store(true, Relaxed);
        match &self.location {
            Location::File(path) => damaged(path, reason),
            Location::Memory(_) => Error::internal(format_args!("segment {}: {reason}", self.id)),
        }
    }
}

/// Brings a chunk's pages in with one call. That is quicker than a fault for each, and a page that
/// cannot be read makes the call fail, where touching it would kill the process.
#[cfg(target_os = "linux")]
fn load(mapping: &Mmap, chunk: &Chunk) -> bool {
    const EFAULT: i32 = 14;
    let span = chunk.span();
    let loaded = mapping.advise_range(memmap2::Advice::PopulateRead, span.start, span.len());
    // Other errors only say that this system does not take the advice.
    loaded.err().and_then(|error| error.raw_os_error()) != Some(EFAULT)
}

#[cfg(not(target_os = "linux"))]
fn load(_: &Mmap, _: &Chunk) -> bool {
    true
}

impl Segment for StoredSegment {
    fn rows(&self) -> usize {
        self.rows
    }

    fn summary(&self, column: usize) -> &Summary {
        &self.opened().columns[column].0.summary
    }

    fn column(&self, column: usize) -> Result<&CodedColumn> {
        let verified = self.opened().columns[column].1.get_or_init(|| self.verify(column));
        verified.as_ref().map_err(Error::clone)
    }
}
