//! A database's folder: its lock, its identity, and the space that it keeps in reserve.

use std::ffi::OsString;
use std::fs::{self, TryLockError};
use std::io::Read;
use std::path::{Path, PathBuf};

use shardlift_plan::{Error, Result, SqlState};

use crate::disk::{self, Expect, OpenFile, failure};

/// Of the folder and the catalog's records.
pub const FORMAT: u32 = 1;

const IDENTITY: &str = "identity";
const CATALOG: &str = "catalog";
const RESERVE: &str = "reserve";
const SEGMENTS: &str = "segments";

const TITLE: &str = "shardlift database\n";

/// Stands for the version until the catalog exists. It is as long as any version.
const INCOMPLETE: &str = "still being created.";

/// Several times what a commit that drops tables writes.
const RESERVE_BYTES: usize = 1 << 20;

pub struct Folder {
    pub path: PathBuf,
    /// Locked for as long as the database is open.
    identity: OpenFile,
    /// Drawn at random when the database was created.
    pub id: u128,
    /// A version that is known to have been committed. `None` while the database is incomplete.
    pub witnessed: Option<u64>,
}

impl Folder {
    /// Locks a database's folder, or claims one that is missing or empty.
    pub fn open(path: &Path) -> Result<Self> {
        let path =
            std::path::absolute(path).map_err(|error| failure("open folder", path, &error))?;
        disk::create_folder(&path)?;
        let file = path.join(IDENTITY);
        let is_empty =
            || Ok::<_, Error>(names(&path)?.iter().all(|it| it == IDENTITY || it == "lost+found"));
        if !is_empty()? && !file.is_file() {
            return Err(holds_something_else(&path));
        }
        let failed = |error| failure("open file", &file, &error);
        let identity = OpenFile::open(file.clone(), Expect::Either).map_err(failed)?;
        identity.file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                let message = format!("database \"{}\" is already open", path.display());
                Error::new(SqlState::OBJECT_IN_USE, message)
                    .with_hint("Only one process at a time can use a database.")
            }
            TryLockError::Error(error) => failed(error),
        })?;
        let mut text = Vec::new();
        (&identity.file).take(1024).read_to_end(&mut text).map_err(failed)?;

        let mut folder = Self { path: path.clone(), identity, id: rand::random(), witnessed: None };
        // A first write that was cut short leaves the start of the text, and no other file.
        let is_new = is_empty()? && text.iter().zip(TITLE.as_bytes()).all(|(a, b)| a == b);
        if !is_new || text.len() >= folder.text(INCOMPLETE).len() {
            (folder.id, folder.witnessed) = folder.parse(&String::from_utf8_lossy(&text))?;
        }
        Ok(folder)
    }

    fn text(&self, version: &str) -> String {
        format!("{TITLE}format {FORMAT}\nid {}\nversion {version}\n", self.hex_id())
    }

    fn parse(&self, text: &str) -> Result<(u128, Option<u64>)> {
        let fields = text.strip_prefix(TITLE).ok_or_else(|| holds_something_else(&self.path))?;
        let field = |name| fields.lines().find_map(|line| line.strip_prefix(name));
        let damaged = || disk::damaged(&self.identity.path, "it cannot be understood");
        let format = field("format ").and_then(|it| it.parse().ok()).ok_or_else(damaged)?;
        check_format(format, &self.path)?;
        let id = field("id ").and_then(|id| u128::from_str_radix(id, 16).ok());
        let version = match field("version ").ok_or_else(damaged)? {
            INCOMPLETE => None,
            version => Some(version.parse().map_err(|_| damaged())?),
        };
        Ok((id.ok_or_else(damaged)?, version))
    }

    /// Makes room for a new catalog. Until [`complete`](Self::complete), a crash leaves a folder
    /// that the next opening starts afresh.
    pub fn prepare(&self) -> Result<()> {
        self.write(INCOMPLETE)?;
        self.sync()?;
        disk::sync_folder(&self.path)?;
        disk::remove(&self.catalog());
        disk::create_folder(&self.segments())?;
        self.restore_reserve()
    }

    pub fn complete(&self, version: u64) -> Result<()> {
        disk::sync_folder(&self.path)?;
        self.witness(version)?;
        self.sync()
    }

    /// Notes, outside the catalog, a version that is durable in it. An older copy of the catalog
    /// is then told from the real one. The note may lag, so it need not be synced.
    pub fn witness(&self, version: u64) -> Result<()> {
        self.write(&format!("{version:020}"))
    }

    fn write(&self, version: &str) -> Result<()> {
        let written = self.identity.write(0, self.text(version).as_bytes());
        written.map_err(|error| failure("write file", &self.identity.path, &error))
    }

    fn sync(&self) -> Result<()> {
        self.identity.sync().map_err(|error| failure("sync file", &self.identity.path, &error))
    }

    pub fn hex_id(&self) -> String {
        format!("{:032x}", self.id)
    }

    pub fn catalog(&self) -> PathBuf {
        self.path.join(CATALOG)
    }

    pub fn segments(&self) -> PathBuf {
        self.path.join(SEGMENTS)
    }

    pub fn restore_reserve(&self) -> Result<()> {
        let path = self.path.join(RESERVE);
        if fs::metadata(&path).is_ok_and(|file| file.len() == RESERVE_BYTES as u64) {
            return Ok(());
        }
        let file = OpenFile::open(path.clone(), Expect::Either);
        let written = file.and_then(|file| file.write(0, &vec![0; RESERVE_BYTES]));
        written.map_err(|error| failure("write file", &path, &error))
    }

    /// Says whether there was a reserve to give up.
    pub fn spend_reserve(&self) -> bool {
        disk::remove(&self.path.join(RESERVE))
    }

    /// Closing the file is not enough while a child that another thread forks has a copy of it.
    pub fn unlock(&self) {
        _ = self.identity.file.unlock();
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.unlock();
    }
}

pub fn names(folder: &Path) -> Result<Vec<OsString>> {
    let names = fs::read_dir(folder).and_then(|all| all.map(|it| Ok(it?.file_name())).collect());
    names.map_err(|error| failure("read folder", folder, &error))
}

pub fn check_format(format: u32, path: &Path) -> Result<()> {
    if format == FORMAT {
        return Ok(());
    }
    let message =
        format!("\"{}\" has format {format}, and this version reads {FORMAT}", path.display());
    Err(Error::new(SqlState::WRONG_STATE, message))
}

fn holds_something_else(path: &Path) -> Error {
    let message = format!("folder \"{}\" is not a shardlift database", path.display());
    Error::new(SqlState::WRONG_STATE, message)
        .with_hint("A new database needs a folder that is empty or missing.")
}
