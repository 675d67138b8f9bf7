//! The catalog of a coordinator that is not serving it: a standby, or one that is about to start.

use std::path::Path;
use std::sync::Arc;

use shardlift_plan::{Error, Result, SqlState};

use super::file::{CatalogFile, Edit};
use super::folder::Folder;
use super::record::{self, Root};
use super::{Layout, Snapshot, check_belongs};

/// It has the folder locked.
pub struct Replica {
    file: CatalogFile,
    root: Option<Root>,
    /// Set for good once the file may be ahead of `root`.
    doubt: Option<Error>,
}

/// How far a catalog has got.
#[derive(Clone)]
pub struct Position {
    pub database: u128,
    pub version: u64,
    pub stamp: u64,
    pub layout: Arc<Layout>,
}

impl Replica {
    pub fn open(path: &Path) -> Result<Self> {
        let mut replica =
            Self { file: CatalogFile::new(Folder::open(path)?), root: None, doubt: None };
        if let Some(witnessed) = replica.file.folder.witnessed {
            let root = replica.root.insert(record::load_root(&replica.file)?);
            check_belongs(root, &replica.file.folder, witnessed)?;
            if root.layout.is_none() {
                let message = format!("database \"{}\" is not a cluster's", path.display());
                return Err(Error::new(SqlState::WRONG_STATE, message));
            }
        }
        Ok(replica)
    }

    /// `None` until it has been given a catalog.
    pub fn position(&self) -> Result<Option<Position>> {
        self.check_certain()?;
        Ok(self.root.as_ref().and_then(|&Root { version, stamp, ref layout, .. }| {
            Some(Position {
                database: self.file.folder.id,
                version,
                stamp,
                layout: layout.clone()?,
            })
        }))
    }

    fn check_certain(&self) -> Result<()> {
        self.file.check_certain().and(self.doubt.clone().map_or(Ok(()), Err))
    }

    /// Commits another layout. Without a catalog, that makes a new database.
    pub fn arrange(&mut self, layout: Layout) -> Result<()> {
        let first = || Root::new(&Snapshot::first(), Some(&self.file.folder), None, 0);
        let root = self.root.clone().unwrap_or_else(first);
        let (version, layout) = (root.version + 1, Some(Arc::new(layout)));
        let edit = Root { version, stamp: rand::random(), layout, ..root }.edit();
        self.apply(self.file.folder.id, None, &[edit])
    }

    /// The other end of [`Mirror::apply`](super::Mirror::apply).
    pub fn apply(&mut self, database: u128, base: Option<u64>, edits: &[Edit]) -> Result<()> {
        self.check_certain()?;
        if base.is_some() && base != self.root.as_ref().map(|root| root.stamp) {
            return Err(Error::new(SqlState::WRONG_STATE, "the standby has another version"));
        }
        let (file, is_new) = (&mut self.file, self.root.is_none());
        if is_new {
            file.close();
            file.folder.id = database;
            file.folder.prepare()?;
            file.create()?;
        }
        file.commit(edits, false)?;
        let root = record::load_root(file).map_err(|error| {
            Error::new(SqlState::TRANSACTION_IN_DOUBT, self.doubt.insert(error).message())
        })?;
        // The last commit may yet be undone.
        let certain = root.version.saturating_sub(1);
        if is_new {
            file.folder.complete(certain)?;
        }
        _ = file.folder.witness(certain);
        self.root = Some(root);
        Ok(())
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.file.close();
    }
}
