//! The place of an export, and the hidden folder beside it in which it is built.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use shardlift_plan::{Error, Result, SqlState};
use tempfile::TempDir;

pub struct Target {
    name: String,
    path: PathBuf,
    /// Of each partition's file, if the target is a folder.
    file_name: Option<String>,
    staging: TempDir,
}

/// A file that is open only while it is written to, since there may be thousands.
pub struct Output {
    path: PathBuf,
    kept_open: Option<File>,
}

impl Target {
    pub fn new(name: &str, file_name: Option<String>) -> Result<Self> {
        // Through a link, it is the file behind it that gets replaced.
        let path = fs::canonicalize(name).or_else(|_| std::path::absolute(name));
        let path = path.map_err(|error| failed(name, &error))?;
        let is_empty_folder = || path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        match &file_name {
            Some(_) if path.exists() && !is_empty_folder() => {
                let message = format!("\"{name}\" already exists, and is not an empty folder");
                return Err(Error::new(SqlState::DUPLICATE_FILE, message).with_hint(
                    "Partitions are written to a new folder. Remove it, or name another.",
                ));
            }
            None if path.exists() && !path.is_file() => {
                return Err(failed(name, &io::Error::other("not a regular file")));
            }
            _ => {}
        }
        let folder = path.parent().unwrap_or(Path::new("/"));
        let staging = tempfile::Builder::new().prefix(".shardlift-").tempdir_in(folder);
        let staging = staging.map_err(|error| failed(name, &error.kind().into()))?;
        Ok(Self { name: name.to_owned(), path, file_name, staging })
    }

    fn staged(&self) -> PathBuf {
        self.staging.path().join("export")
    }

    pub fn output(&self, folder: &str) -> Result<Output> {
        let create = || {
            let Some(name) = &self.file_name else {
                let file = File::create_new(self.staged())?;
                if let Ok(old) = self.path.metadata() {
                    file.set_permissions(old.permissions())?;
                }
                return Ok(Output { path: self.staged(), kept_open: Some(file) });
            };
            let folder = self.staged().join(folder);
            fs::create_dir_all(&folder)?;
            File::create_new(folder.join(name))
                .map(|_| Output { path: folder.join(name), kept_open: None })
        };
        create().map_err(|error| self.failed(&error))
    }

    pub fn publish(self) -> Result<()> {
        let publish = || {
            if self.file_name.is_some() {
                fs::create_dir_all(self.staged())?;
            }
            fs::rename(self.staged(), &self.path)
        };
        publish().map_err(|error| self.failed(&error))
    }

    pub fn failed(&self, error: &io::Error) -> Error {
        failed(&self.name, error)
    }
}

fn failed(name: &str, error: &io::Error) -> Error {
    let (code, cause) = match error.kind() {
        io::ErrorKind::NotFound => {
            (SqlState::UNDEFINED_FILE, "its folder does not exist".to_owned())
        }
        io::ErrorKind::StorageFull => (SqlState::DISK_FULL, "the disk is full".to_owned()),
        _ => (SqlState::IO_ERROR, error.to_string().to_lowercase()),
    };
    Error::new(code, format!("could not write \"{name}\": {cause}"))
}

impl Output {
    fn with_file<T>(&self, work: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        match &self.kept_open {
            Some(file) => work(file),
            None => work(&File::options().append(true).open(&self.path)?),
        }
    }

    /// So that not even a crash leaves a part of the file under its name.
    pub fn sync(self) -> io::Result<()> {
        self.with_file(File::sync_data)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.with_file(|mut file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
