//! Spill files. They have no name, so only this process can read them, and the system removes them
//! however it ends.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use shardlift_net::codec;
use shardlift_plan::{Error, Result, SqlState};

use crate::exchange::Parcel;

/// Where a node spills, and how much it may.
pub struct SpillDisk {
    folder: PathBuf,
    limit: Option<u64>,
    used: AtomicU64,
}

/// One operator's use of the disk.
#[derive(Clone)]
pub(crate) struct Space {
    disk: Arc<SpillDisk>,
    /// Counts bytes for EXPLAIN ANALYZE.
    written: Option<Arc<AtomicU64>>,
    /// How often the rows at hand have been divided already.
    pub depth: u32,
}

/// Opened when it is first written to.
pub(super) struct SpillFile {
    pub space: Space,
    /// With the most bytes that the node's files may have.
    file: OnceLock<Result<(File, u64)>>,
    len: AtomicU64,
}

/// Bytes of a disk's limit, for a file that somebody else writes. Dropping it gives them back.
pub struct DiskClaim(SpillFile);

/// Where a parcel lies in a file.
#[derive(Clone, Copy)]
pub(super) struct Block {
    offset: u64,
    body: usize,
    len: usize,
}

impl SpillDisk {
    /// Without a limit, spill files may take four fifths of the free space.
    pub fn new(folder: PathBuf, limit: Option<u64>) -> Self {
        Self { folder, limit, used: AtomicU64::new(0) }
    }

    /// The folder for temporary files, with a limit like this one's.
    pub(crate) fn temporary(&self) -> Self {
        Self::new(std::env::temp_dir(), self.limit)
    }

    /// The bytes of all spill files.
    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    fn open(&self) -> io::Result<(File, u64)> {
        let file = tempfile::tempfile_in(&self.folder)?;
        let limit = match self.limit {
            Some(limit) => limit,
            None => (self.free_bytes()? + self.used()) / 5 * 4,
        };
        Ok((file, limit))
    }

    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    fn free_bytes(&self) -> io::Result<u64> {
        let path = CString::new(self.folder.as_os_str().as_bytes())?;
        // SAFETY: zeros are a valid `statvfs`, which the call only fills in.
        unsafe {
            let mut facts: libc::statvfs = std::mem::zeroed();
            match libc::statvfs(path.as_ptr(), &raw mut facts) {
                0 => Ok((facts.f_bavail as u64).saturating_mul(facts.f_frsize as u64)),
                _ => Err(io::Error::last_os_error()),
            }
        }
    }

    fn failure(&self, error: io::Error) -> Error {
        let code = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => SqlState::DISK_FULL,
            _ => SqlState::IO_ERROR,
        };
        Error::new(code, format!("could not spill to \"{}\": {error}", self.folder.display()))
    }
}

impl DiskClaim {
    pub(crate) fn new(disk: Arc<SpillDisk>) -> Self {
        Self(SpillFile::new(Space::new(disk)))
    }

    pub fn grow(&self, bytes: usize) -> Result<()> {
        self.0.extend(bytes).map(drop)
    }
}

impl Space {
    pub fn new(disk: Arc<SpillDisk>) -> Self {
        Self { disk, written: None, depth: 0 }
    }

    /// Counts in `written` from here on, if there is one.
    pub fn counting(&self, written: Option<Arc<AtomicU64>>) -> Self {
        Self { written: written.or_else(|| self.written.clone()), ..self.clone() }
    }
}

impl SpillFile {
    pub fn new(space: Space) -> Self {
        Self { space, file: OnceLock::new(), len: AtomicU64::new(0) }
    }

    fn opened(&self) -> Result<&(File, u64)> {
        let disk = &self.space.disk;
        let file = self.file.get_or_init(|| disk.open().map_err(|error| disk.failure(error)));
        file.as_ref().map_err(Error::clone)
    }

    /// Whether more had better go to a new file, which can be freed apart. Files stay few.
    pub fn is_long(&self) -> bool {
        self.len.load(Relaxed) > (self.space.disk.used() / 16).max(64 << 20)
    }

    /// Lets `work` use the file.
    pub fn with<T>(&self, work: impl FnOnce(&File) -> io::Result<T>) -> Result<T> {
        work(&self.opened()?.0).map_err(|error| self.space.disk.failure(error))
    }

    /// The offset of so many new bytes, if they are within the node's limit.
    pub fn extend(&self, bytes: usize) -> Result<u64> {
        let (limit, bytes) = (self.opened()?.1, bytes as u64);
        let within_limit = |used: u64| Some(used + bytes).filter(|&used| used <= limit);
        if self.space.disk.used.fetch_update(Relaxed, Relaxed, within_limit).is_err() {
            let message = format!("spill files would take more than {} MB", limit >> 20);
            return Err(Error::new(SqlState::SPILL_LIMIT_EXCEEDED, message)
                .with_hint("Raise --spill-limit or --memory."));
        }
        self.space.written.iter().for_each(|written| _ = written.fetch_add(bytes, Relaxed));
        Ok(self.len.fetch_add(bytes, Relaxed))
    }

    pub fn write(&self, parcel: Parcel) -> Result<Block> {
        let mut parcel = parcel.encoded()?;
        let head = codec::encode(&parcel).map_err(Error::internal)?;
        let body = parcel.body().map(std::mem::take).unwrap_or_default();
        let len = body.len() + head.len();
        let offset = self.extend(len)?;
        // The body comes first, so that it is aligned when it is read back.
        self.with(|file| {
            file.write_all_at(&body, offset)?;
            file.write_all_at(&head, offset + body.len() as u64)
        })?;
        Ok(Block { offset, body: body.len(), len })
    }

    pub fn read(&self, Block { offset, body, len }: Block) -> Result<Parcel> {
        let mut bytes = vec![0; len];
        let mut parcel: Parcel = self.with(|file| {
            file.read_exact_at(&mut bytes, offset)?;
            codec::decode(&bytes[body..])
        })?;
        parcel
            .body()
            .into_iter()
            .for_each(|place| *place = Bytes::from(std::mem::take(&mut bytes)).slice(..body));
        Ok(parcel)
    }
}

impl Drop for SpillFile {
    fn drop(&mut self) {
        self.space.disk.used.fetch_sub(*self.len.get_mut(), Relaxed);
    }
}
