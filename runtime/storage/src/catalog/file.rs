//! The catalog's file: checksummed records in redb, changed in atomic commits.
//!
//! It is opened for reading until the first commit, so that a database that is only read writes
//! nothing. redb refuses all work after an I/O error, and is then opened anew.

use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::RwLock;
use redb::{
    BackendError, Builder, Database, DatabaseError, ReadOnlyDatabase, ReadableDatabase,
    ReadableTable, StorageBackend, TableDefinition,
};
use serde::{Deserialize, Serialize};
use shardlift_plan::{Error, Result, SqlState};

use super::folder::Folder;
use crate::disk::{self, Expect, OpenFile};
use crate::panics::expecting_panics;

const RECORDS: TableDefinition<&str, &[u8]> = TableDefinition::new("records");

/// Each record is read once, so the cache serves only the tree's inner pages.
const CACHE_BYTES: usize = 8 << 20;

pub struct CatalogFile {
    pub folder: Folder,
    handle: RwLock<Option<Handle>>,
    /// Set for good when it is no longer known what the disk holds.
    is_in_doubt: Arc<AtomicBool>,
}

enum Handle {
    Reading(ReadOnlyDatabase),
    Writing(Database),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Edit {
    Put(String, Vec<u8>),
    /// Removes every record whose key starts so.
    Remove(String),
}

impl Edit {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Put(key, value) => key.len() + value.len(),
            Self::Remove(prefix) => prefix.len(),
        }
    }
}

#[derive(Debug)]
struct Backend {
    file: OpenFile,
    is_in_doubt: Arc<AtomicBool>,
}

impl CatalogFile {
    pub fn new(folder: Folder) -> Self {
        Self { folder, handle: RwLock::new(None), is_in_doubt: Arc::default() }
    }

    pub fn create(&self) -> Result<()> {
        let create = || Ok(builder().create_with_backend(self.backend(Expect::Absent)?)?);
        *self.handle.write() = Some(Handle::Writing(self.guard("create file", create)?));
        Ok(())
    }

    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt.load(SeqCst)
    }

    pub fn check_certain(&self) -> Result<()> {
        if self.is_in_doubt() { Err(disk::sync_has_failed(&self.folder.catalog())) } else { Ok(()) }
    }

    pub fn close(&self) {
        let handle = self.handle.write().take();
        _ = expecting_panics(|| drop(handle));
    }

    /// The records whose keys start with `prefix`, each with the rest of its key.
    pub fn scan(&self, prefix: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let scan = |handle: &Handle| {
            let transaction = match handle {
                Handle::Reading(database) => database.begin_read()?,
                Handle::Writing(database) => database.begin_read()?,
            };
            let (table, mut records) = (transaction.open_table(RECORDS)?, Vec::new());
            for record in table.range(prefix..&*end_of(prefix))? {
                let (key, value) = record?;
                let (key, value) = (key.value(), value.value());
                let intact =
                    value.split_last_chunk().filter(|(it, sum)| checksum(key, it) == **sum);
                let wrong = || redb::Error::Corrupted(format!("record {key} has a wrong checksum"));
                records
                    .push((key[prefix.len()..].to_owned(), intact.ok_or_else(wrong)?.0.to_vec()));
            }
            Ok(records)
        };
        // A commit that fails takes the reads that overlap it along.
        self.with(false, scan).or_else(|_| self.with(false, scan))
    }

    /// Makes all edits durable, or none. The first must put a record that every commit changes.
    /// After an error none is made, unless the file [is in doubt](Self::is_in_doubt).
    pub fn commit(&self, edits: &[Edit], frees_space: bool) -> Result<()> {
        self.check_certain()?;
        if !frees_space {
            self.folder.restore_reserve()?;
        }
        match self.attempt(edits) {
            Err(error) if frees_space && self.relieves(&error) => self.attempt(edits),
            outcome => outcome,
        }
    }

    fn attempt(&self, edits: &[Edit]) -> Result<()> {
        let mut may_be_durable = false;
        let Err(error) = self.with(true, |handle| {
            let Handle::Writing(database) = handle else { return Err(redb::Error::DatabaseClosed) };
            let transaction = database.begin_write()?;
            let mut table = transaction.open_table(RECORDS)?;
            for edit in edits {
                match edit {
                    Edit::Put(key, value) => {
                        table.insert(&**key, &*[value, &checksum(key, value)[..]].concat())?;
                    }
                    Edit::Remove(prefix) => {
                        table.retain_in(&**prefix..&*end_of(prefix), |_, _| false)?
                    }
                }
            }
            drop(table);
            may_be_durable = true;
            Ok(transaction.commit()?)
        }) else {
            return Ok(());
        };
        let Some(Edit::Put(key, value)) = edits.first().filter(|_| may_be_durable) else {
            return Err(error);
        };
        // Opening the file anew settles on one side of the commit, and syncs.
        let found = (!self.is_in_doubt()).then(|| self.with(true, |_| Ok(())).and(self.scan(key)));
        match found {
            Some(Ok(found)) if found.iter().any(|(_, stored)| stored == value) => Ok(()),
            Some(Ok(_)) => Err(error),
            _ => {
                self.is_in_doubt.store(true, SeqCst);
                Err(Error::new(SqlState::TRANSACTION_IN_DOUBT, error.message())
                    .with_detail("The transaction may or may not have been committed.")
                    .with_hint("Check the disk and open the database again."))
            }
        }
    }

    /// Gives up the reserve if `error` is a full disk, and says whether a second try has hope.
    fn relieves(&self, error: &Error) -> bool {
        error.code() == SqlState::DISK_FULL && !self.is_in_doubt() && self.folder.spend_reserve()
    }

    fn with<T>(
        &self,
        is_writing: bool,
        work: impl FnOnce(&Handle) -> Result<T, redb::Error>,
    ) -> Result<T> {
        let suits = |handle: &Handle| !is_writing || matches!(handle, Handle::Writing(_));
        let mut handle = self.handle.read();
        if !handle.as_ref().is_some_and(suits) {
            drop(handle);
            let mut slot = self.handle.write();
            if !slot.as_ref().is_some_and(suits) {
                *slot = None;
                *slot = Some(match self.open(is_writing) {
                    Err(error) if self.relieves(&error) => self.open(is_writing),
                    outcome => outcome,
                }?);
            }
            handle = parking_lot::RwLockWriteGuard::downgrade(slot);
        }
        let action = if is_writing { "write file" } else { "read file" };
        let outcome = self.guard(action, || work(handle.as_ref().expect("the file is open")));
        drop(handle);
        outcome.inspect_err(|_| self.close())
    }

    fn open(&self, is_writing: bool) -> Result<Handle> {
        self.guard("open file", || {
            if !is_writing {
                match builder().open_read_only_with_backend(self.backend(Expect::Present)?) {
                    // It was not closed, and repairing it takes writes.
                    Err(DatabaseError::RepairAborted) => {}
                    outcome => return Ok(Handle::Reading(outcome?)),
                }
            }
            let backend = self.backend(Expect::Present)?;
            let database = builder().set_check_integrity_on_open(true).create_with_backend(backend);
            Ok(Handle::Writing(database?))
        })
    }

    fn backend(&self, expect: Expect) -> io::Result<Backend> {
        let file = OpenFile::open(self.folder.catalog(), expect)?;
        if expect == Expect::Present && file.file.metadata()?.len() == 0 {
            // redb would make a new catalog of it.
            return Err(io::Error::new(ErrorKind::InvalidData, "it is empty"));
        }
        Ok(Backend { file, is_in_doubt: self.is_in_doubt.clone() })
    }

    /// redb may panic on a damaged file.
    fn guard<T>(&self, action: &str, work: impl FnOnce() -> Result<T, redb::Error>) -> Result<T> {
        let path = self.folder.catalog();
        let is_damage = |kind| matches!(kind, ErrorKind::InvalidData | ErrorKind::UnexpectedEof);
        match expecting_panics(work) {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(redb::Error::Io(error))) if !is_damage(error.kind()) => {
                Err(disk::failure(action, &path, &error))
            }
            Ok(Err(error @ redb::Error::PreviousIo)) => {
                Err(disk::failure(action, &path, &io::Error::other(error.to_string())))
            }
            Ok(Err(error)) => Err(disk::damaged(&path, error)),
            Err(_) => Err(disk::damaged(&path, "its pages make no sense")),
        }
    }
}

fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(CACHE_BYTES);
    builder
}

/// Follows every key that starts with `prefix`, since keys are ASCII.
fn end_of(prefix: &str) -> String {
    format!("{prefix}\u{80}")
}

fn checksum(key: &str, value: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key.as_bytes());
    hasher.update(value);
    hasher.finalize().to_le_bytes()
}

/// The folder's lock stands in for redb's own.
impl StorageBackend for Backend {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.file.file.metadata()?.len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        Ok(self.file.file.read_exact_at(out, offset)?)
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        Ok(self.file.resize(length)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.file.sync().inspect_err(|_| self.is_in_doubt.store(true, SeqCst))?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        Ok(self.file.write(offset, data)?)
    }
}
