//! Segment files on their way from one node to another.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use memmap2::Mmap;
use serde::{Deserialize, Serialize};
use shardlift_plan::{Error, Result, SqlState};

use super::{Store, format};
use crate::disk::{self, Expect, OpenFile, failure};
use crate::piece::{Bytes, PieceId};

/// Ends the name of a copy until it is whole.
pub const PARTIAL: &str = ".partial";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SegmentFile {
    pub id: PieceId,
    pub length: u64,
}

/// A file, and its shard unless its table is replicated.
pub type Placed = (Option<usize>, SegmentFile);

/// A copy that is being received. Dropping it leaves nothing.
pub struct Arrival {
    store: Arc<Store>,
    segment: SegmentFile,
    file: OpenFile,
    received: u64,
}

/// These wait for the disk.
impl Store {
    fn path(&self, id: PieceId) -> Result<PathBuf> {
        self.home.path(id).ok_or_else(|| Error::internal("a temporary database has no files"))
    }

    /// Whether the file is here, and no scan has found it damaged. With `verifies`, it is read too.
    pub fn has(&self, SegmentFile { id, length }: SegmentFile, verifies: bool) -> bool {
        drop(self.removal.lock());
        let file = self.home.path(id).and_then(|path| File::open(path).ok());
        let is_sound = |mut file: File| {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).is_ok() && format::verify(&bytes, id).is_ok()
        };
        let file = file.filter(|file| file.metadata().is_ok_and(|it| it.len() == length));
        file.is_some_and(|file| !verifies || is_sound(file))
            && !self.contents.lock().segments.get(&id).is_some_and(|it| it.is_damaged())
    }

    /// The segments that have a file here, in whatever state.
    pub fn inventory(&self) -> Result<Vec<PieceId>> {
        let names = self.home.segments.as_deref().map(crate::catalog::names).transpose()?;
        let names = names.unwrap_or_default();
        Ok(names.iter().filter_map(|name| PieceId::of_file(name.to_str()?)).collect())
    }

    pub fn remove(&self, files: &[PieceId]) {
        let _removal = self.removal.lock();
        for id in files {
            // A mapping would keep the space.
            let _mapping = self.contents.lock().segments.remove(id);
            self.home.path(*id).inspect(|path| _ = disk::remove(path));
        }
    }

    /// At most `length` bytes of a file.
    pub fn read(&self, id: PieceId, offset: u64, length: u64) -> Result<Bytes> {
        let (path, mut bytes) = (self.path(id)?, Vec::with_capacity(length as usize));
        let mut read = || {
            let mut file = File::open(&path)?;
            file.seek(SeekFrom::Start(offset))?;
            file.take(length).read_to_end(&mut bytes)
        };
        read().map_err(|error| failure("read file", &path, &error)).map(|_| Bytes(bytes.into()))
    }

    pub fn receive(self: &Arc<Self>, segment: SegmentFile) -> Result<Arrival> {
        let name = format!("{}-{:x}{PARTIAL}", segment.id, rand::random::<u64>());
        let path = self.path(segment.id)?.with_file_name(name);
        let file = OpenFile::open(path.clone(), Expect::Absent);
        let file = file.map_err(|error| failure("create file", &path, &error))?;
        Ok(Arrival { store: self.clone(), segment, file, received: 0 })
    }
}

impl Arrival {
    /// The offset of the bytes that are due, if any are.
    pub fn next_offset(&self) -> Option<u64> {
        (self.received < self.segment.length).then_some(self.received)
    }

    pub fn append(&mut self, Bytes(bytes): &Bytes) -> Result<()> {
        if bytes.is_empty() {
            return Err(self.damaged("it is too short"));
        }
        self.file.write(self.received, bytes).map_err(|error| self.failed(&error))?;
        self.received += bytes.len() as u64;
        Ok(())
    }

    /// Verifies the copy, and puts it in the place of whatever has its name. It is durable once
    /// the [folder is synced](Store::sync_folder).
    pub fn finish(self) -> Result<()> {
        let SegmentFile { id, length } = self.segment;
        self.file.sync().map_err(|error| self.failed(&error))?;
        // SAFETY: nobody else knows this file, and nothing more is written to it.
        let bytes = unsafe { Mmap::map(&self.file.file) }.map_err(|error| self.failed(&error))?;
        if self.received != length {
            return Err(self.damaged("it is too long"));
        }
        format::verify(&bytes, id).map_err(|flaw| self.damaged(&flaw))?;
        fs::rename(&self.file.path, self.store.path(id)?).map_err(|error| self.failed(&error))?;
        self.store.contents.lock().segments.remove(&id);
        Ok(())
    }

    fn failed(&self, error: &io::Error) -> Error {
        failure("write file", &self.file.path, error)
    }

    fn damaged(&self, reason: &str) -> Error {
        let message = format!("the copy of segment {} is damaged: {reason}", self.segment.id);
        Error::new(SqlState::DATA_CORRUPTED, message)
    }
}

impl Drop for Arrival {
    fn drop(&mut self) {
        disk::remove(&self.file.path);
    }
}
