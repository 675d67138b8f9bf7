//! The folder of a node of a configured cluster: its segments, and a note of whom it obeys.

use std::io::{self, ErrorKind};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use shardlift_plan::{Error, Result, SqlState};

use super::folder::{self, Folder};
use crate::disk::{self, Expect, OpenFile, failure};
use crate::piece::Home;
use crate::store::PARTIAL;

const NOTE: &str = "allegiance";

/// It is locked for as long as this lives.
pub struct NodeFolder(Folder);

impl NodeFolder {
    /// Creates it if it is missing or empty. Also gives the note, if one was stored.
    pub fn open<T: DeserializeOwned>(path: &Path) -> Result<(Self, Option<T>)> {
        let folder = Folder::open(path)?;
        if folder.witnessed.is_none() {
            folder.prepare()?;
            folder.complete(0)?;
        }
        disk::create_folder(&folder.segments())?;
        let (names, note) = (folder::names(&folder.segments())?, folder.path.join(NOTE));
        let note = match std::fs::read(&note) {
            Ok(text) => Some(serde_json::from_slice(&text).map_err(|it| disk::damaged(&note, it))?),
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(failure("read file", &note, &error));
            }
            // Whoever came first could otherwise have the segments removed as garbage.
            Err(_) if !names.is_empty() || folder.catalog().exists() => {
                let message = format!("folder \"{}\" is not a node's", path.display());
                return Err(Error::new(SqlState::WRONG_STATE, message));
            }
            Err(_) => None,
        };
        for name in names.iter().filter(|name| name.to_string_lossy().ends_with(PARTIAL)) {
            disk::remove(&folder.segments().join(name));
        }
        Ok((Self(folder), note))
    }

    pub fn home(&self) -> Home {
        Home { segments: Some(self.0.segments()), opening: 0 }
    }

    /// Replaces the note, durably and at once.
    pub fn store(&self, note: &impl Serialize) -> Result<()> {
        let path = self.0.path.join(NOTE);
        let replace = || -> io::Result<()> {
            let new = OpenFile::open(path.with_extension("new"), Expect::Either)?;
            new.resize(0)?;
            new.write(0, &serde_json::to_vec(note)?)?;
            new.sync()?;
            std::fs::rename(&new.path, &path)
        };
        replace().map_err(|error| failure("write file", &path, &error))?;
        disk::sync_folder(&self.0.path)
    }
}
