//! Pieces: the immutable runs of bytes that a table is made of.
//!
//! A piece is a segment, a part of a dictionary, or the set of a segment's rows that are not
//! deleted. A large segment stays with the node that wrote it. The catalog carries the others.

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_buffer::Buffer;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const EXTENSION: &str = ".segment";

/// Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PieceId {
    pub(crate) opening: u64,
    pub(crate) number: u64,
}

/// What all processes of an open database must agree on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Home {
    /// Where the segment files are. A temporary database keeps its segments in memory.
    pub(crate) segments: Option<PathBuf>,
    /// Drawn at random when the database is opened, so that ids need no record on disk.
    pub(crate) opening: u64,
}

/// Hands out ids that differ from those of every other maker.
pub(crate) struct PieceIds {
    opening: u64,
    next: AtomicU64,
}

/// A piece's bytes, aligned for any type of value. Clones share them.
#[derive(Clone)]
pub struct Bytes(pub(crate) Buffer);

impl Home {
    pub fn opening(&self) -> u64 {
        self.opening
    }

    pub(crate) fn path(&self, segment: PieceId) -> Option<PathBuf> {
        self.segments.as_ref().map(|folder| folder.join(segment.file_name()))
    }

    /// Where queries spill: on the database's own disk, if it has one.
    pub fn spill_folder(&self) -> PathBuf {
        self.segments.clone().unwrap_or_else(std::env::temp_dir)
    }
}

impl PieceId {
    pub(crate) fn file_name(self) -> String {
        format!("{self}{EXTENSION}")
    }

    pub(crate) fn of_file(name: &str) -> Option<Self> {
        let (opening, number) = name.strip_suffix(EXTENSION)?.split_once('-')?;
        let [opening, number] = [opening, number].map(|hex| u64::from_str_radix(hex, 16).ok());
        Some(Self { opening: opening?, number: number? }).filter(|id| id.file_name() == name)
    }
}

impl fmt::Display for PieceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{:016x}", self.opening, self.number)
    }
}

impl PieceIds {
    /// Maker 0 is the catalog, and 1 the coordinator's store. Each time a node joins it is another.
    pub fn new(opening: u64, maker: u64) -> Self {
        Self { opening, next: AtomicU64::new(maker << 40) }
    }

    pub fn next(&self) -> PieceId {
        PieceId { opening: self.opening, number: self.next.fetch_add(1, Ordering::Relaxed) }
    }
}

impl Bytes {
    pub(crate) fn copy_of(bytes: &[u8]) -> Self {
        Self(Buffer::from_slice_ref(bytes))
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = Bytes;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("bytes")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Bytes, E> {
                Ok(Bytes::copy_of(bytes))
            }
        }
        deserializer.deserialize_bytes(Visitor)
    }
}
