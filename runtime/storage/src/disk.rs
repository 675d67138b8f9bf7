//! Every change to a database's files passes through here, so that tests can make any one fail.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use shardlift_plan::{Error, Result, SqlState};

/// The system calls that change files. The provided methods are the real ones.
pub trait FileSystem: Send + Sync {
    /// May write only the first of the bytes.
    fn write(&self, _path: &Path, file: &File, offset: u64, bytes: &[u8]) -> io::Result<usize> {
        file.write_at(bytes, offset)
    }

    fn resize(&self, _path: &Path, file: &File, length: u64) -> io::Result<()> {
        file.set_len(length)
    }

    fn sync(&self, _path: &Path, file: &File) -> io::Result<()> {
        file.sync_data()
    }

    /// Makes the names in a folder durable.
    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }
}

/// The operating system's.
pub struct RealFileSystem;

impl FileSystem for RealFileSystem {}

static FILE_SYSTEM: OnceLock<Box<dyn FileSystem>> = OnceLock::new();

/// Takes effect for the whole process, and only before its first use of a database's files.
pub fn replace_file_system(replacement: Box<dyn FileSystem>) {
    FILE_SYSTEM.get_or_init(|| replacement);
}

fn system() -> &'static dyn FileSystem {
    &**FILE_SYSTEM.get_or_init(|| Box::new(RealFileSystem))
}

/// A file that is open for reading and writing, and that only its owner may use.
#[derive(Debug)]
pub(crate) struct OpenFile {
    pub path: PathBuf,
    pub file: File,
}

/// Whether a file must be there already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expect {
    Present,
    Absent,
    Either,
}

impl OpenFile {
    pub fn open(path: PathBuf, expect: Expect) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).mode(0o600);
        options.create(expect == Expect::Either).create_new(expect == Expect::Absent);
        Ok(Self { file: options.open(&path)?, path })
    }

    pub fn write(&self, mut offset: u64, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match system().write(&self.path, &self.file, offset, bytes) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(count) => (offset, bytes) = (offset + count as u64, &bytes[count..]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub fn resize(&self, length: u64) -> io::Result<()> {
        system().resize(&self.path, &self.file, length)
    }

    /// After a failure the system may have dropped the unwritten data and call the file clean, so
    /// a second try proves nothing.
    pub fn sync(&self) -> io::Result<()> {
        system().sync(&self.path, &self.file)
    }
}

/// Creates a folder and those above it, durably, unless it is there.
pub(crate) fn create_folder(path: &Path) -> Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.exists()) else { return Ok(()) };
    create_folder(parent)?;
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            Err(failure("create folder", path, &error))
        }
        _ => sync_folder(parent),
    }
}

pub(crate) fn sync_folder(path: &Path) -> Result<()> {
    system().sync_folder(path).map_err(|error| failure("sync folder", path, &error))
}

/// Says whether the file was removed. One that stays is found again by the next sweep.
pub(crate) fn remove(path: &Path) -> bool {
    system().remove(path).is_ok()
}

/// "could not `action` `path`".
pub(crate) fn failure(action: &str, path: &Path, error: &io::Error) -> Error {
    let message = format!("could not {action} \"{}\": {error}", path.display());
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            Error::new(SqlState::DISK_FULL, message)
                .with_hint("Free some space on the disk, or drop a table.")
        }
        ErrorKind::NotFound => Error::new(SqlState::UNDEFINED_FILE, message),
        _ => Error::new(SqlState::IO_ERROR, message),
    }
}

pub(crate) fn damaged(path: &Path, reason: impl std::fmt::Display) -> Error {
    let message = format!("file \"{}\" is damaged: {reason}", path.display());
    Error::new(SqlState::DATA_CORRUPTED, message).with_hint("Restore the database from a copy.")
}

pub(crate) fn sync_has_failed(path: &Path) -> Error {
    let message = format!("cannot write, because \"{}\" could not be synced", path.display());
    Error::new(SqlState::IO_ERROR, message).with_hint("Check the disk and open the database again.")
}
