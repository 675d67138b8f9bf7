//! The place of an export, and the hidden folder in which it is built: beside a local target, and
//! among the temporary files for a remote one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::iter::successors;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use shardlift_builtins::workers::Stop;
use shardlift_plan::{Error, Result, SqlState, shown_path};
use tempfile::TempDir;

use crate::files::address::Address;
use crate::files::location::failure;
use crate::files::{FileAccess, Objects, remote};

const SYNC_BYTES: usize = 8 << 20;

pub struct Target {
    name: String,
    place: Place,
    /// Of each partition's file, if the target is a folder.
    file_name: Option<String>,
    staging: TempDir,
}

enum Place {
    Local(PathBuf),
    Object(Address),
    Partitions(Objects),
}

/// A file that is open only while it is written to, since there may be thousands.
pub struct Output {
    path: PathBuf,
    kept_open: Option<File>,
    /// The bytes written since the last sync was started, and that sync.
    unsynced: usize,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl Target {
    pub fn local(name: &str, file_name: Option<String>) -> Result<Self> {
        if is_descriptor(name.as_ref()) {
            return Err(Error::unsupported(format_args!("COPY to \"{name}\""))
                .with_hint("Name a file, or print a query's rows with --format csv."));
        }
        // Through a link, it is the file behind it that gets replaced.
        let path = fs::canonicalize(name).or_else(|_| std::path::absolute(name));
        let path = path.map_err(|error| unwritable(name, &error))?;
        let is_empty_folder = || path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        match &file_name {
            Some(_) if path.exists() && !is_empty_folder() => return Err(occupied(name)),
            None if path.exists() && !path.is_file() => {
                return Err(unwritable(name, &io::Error::other("not a regular file")));
            }
            _ => {}
        }
        let folder = path.parent().unwrap_or(Path::new("/"));
        let staging = tempfile::Builder::new().prefix(".shardlift-").tempdir_in(folder);
        let staging = staging.map_err(|error| unwritable(name, &error.kind().into()))?;
        Ok(Self { name: name.to_owned(), place: Place::Local(path), file_name, staging })
    }

    /// Waits for the network.
    pub fn remote(
        url: &str,
        address: Address,
        file_name: Option<String>,
        access: &FileAccess,
    ) -> Result<Self> {
        let name = shown_path(url);
        let place = if file_name.is_some() {
            let objects = Objects::at(url, access)?;
            objects.check_empty()?;
            Place::Partitions(objects)
        } else if url.ends_with('/')
            || matches!(&address, Address::S3 { key, .. } if key.is_empty())
        {
            return Err(unwritable(&name, &io::Error::other("it names a folder")));
        } else {
            Place::Object(address)
        };
        let staging = tempfile::tempdir().map_err(|error| unwritable(&name, &error))?;
        Ok(Self { name, place, file_name, staging })
    }

    fn staged(&self) -> PathBuf {
        self.staging.path().join("export")
    }

    pub fn output(&self, folder: &str) -> Result<Output> {
        let create = || {
            let Some(name) = &self.file_name else {
                let file = File::create_new(self.staged())?;
                if let Place::Local(path) = &self.place
                    && let Ok(old) = path.metadata()
                {
                    file.set_permissions(old.permissions())?;
                }
                return Ok(Output::new(self.staged(), Some(file)));
            };
            let folder = self.staged().join(folder);
            fs::create_dir_all(&folder)?;
            File::create_new(folder.join(name)).map(|_| Output::new(folder.join(name), None))
        };
        create().map_err(|error| self.failed(&error))
    }

    pub fn publish(self, stop: &Stop) -> Result<()> {
        let staged = self.staged();
        if self.file_name.is_some() {
            fs::create_dir_all(&staged).map_err(|error| self.failed(&error))?;
        }
        let published = match &self.place {
            Place::Local(path) => fs::rename(staged, path),
            Place::Object(address) => File::open(&staged).and_then(|mut file| {
                remote::upload(address, &mut file, staged.metadata()?.len(), stop)
            }),
            Place::Partitions(objects) => return upload_all(&staged, objects, stop),
        };
        published.map_err(|error| self.failed(&error))
    }

    pub fn failed(&self, error: &io::Error) -> Error {
        unwritable(&self.name, error)
    }
}

/// Whether the path leads to a file that a process has open, such as a log that its output is
/// appended to. Replacing that would lose what it held, and all that is written to it later.
fn is_descriptor(path: &Path) -> bool {
    const MOST_LINKS: usize = 40;
    let in_real_folder = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    let links = successors(in_real_folder(path), |it| {
        in_real_folder(&it.parent()?.join(it.read_link().ok()?))
    });
    links.take(MOST_LINKS).any(|it| it.starts_with("/dev/fd") || it.starts_with("/proc"))
}

/// S3 cannot make several objects appear at once, so a failure takes back those that have.
fn upload_all(staged: &Path, target: &Objects, stop: &Stop) -> Result<()> {
    let source = Objects::at(&staged.to_string_lossy(), &FileAccess::default())?;
    let files = source.list()?;
    files.iter().enumerate().try_for_each(|(done, (name, size))| {
        let stored = source.get(name).and_then(|mut file| target.put(name, &mut file, *size, stop));
        // The first failure is the one to report.
        stored
            .inspect_err(|_| _ = files[..done].iter().try_for_each(|(name, _)| target.delete(name)))
    })
}

pub fn occupied(name: &str) -> Error {
    let message = format!("\"{name}\" already exists, and is not an empty folder");
    Error::new(SqlState::DUPLICATE_FILE, message)
        .with_hint("Only a new folder is written to. Remove it, or name another.")
}

pub fn unwritable(name: &str, error: &io::Error) -> Error {
    let (code, cause) = match error.kind() {
        io::ErrorKind::NotFound => (SqlState::UNDEFINED_FILE, "its folder does not exist"),
        io::ErrorKind::StorageFull => (SqlState::DISK_FULL, "the disk is full"),
        _ => return failure("write", name, error),
    };
    Error::new(code, format!("could not write \"{name}\": {cause}"))
}

impl Output {
    fn new(path: PathBuf, kept_open: Option<File>) -> Self {
        Self { path, kept_open, unsynced: 0, syncing: None }
    }

    fn with_file<T>(&self, work: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        match &self.kept_open {
            Some(file) => work(file),
            None => work(&File::options().append(true).open(&self.path)?),
        }
    }

    /// So that not even a crash leaves a part of the file under its name.
    pub fn sync(mut self) -> io::Result<()> {
        self.await_sync().and_then(|()| self.with_file(File::sync_data))
    }

    /// Lets the disk work while rows are still being encoded, so that little is left for the end.
    fn sync_ahead(&mut self) -> io::Result<()> {
        let is_idle = self.syncing.as_ref().is_none_or(JoinHandle::is_finished);
        if let Some(file) =
            self.kept_open.as_ref().filter(|_| is_idle && self.unsynced >= SYNC_BYTES)
        {
            let file = file.try_clone()?;
            self.await_sync()?;
            self.syncing = Some(thread::Builder::new().spawn(move || file.sync_data())?);
            self.unsynced = 0;
        }
        Ok(())
    }

    /// The system reports a failed write to only one sync.
    fn await_sync(&mut self) -> io::Result<()> {
        let Some(syncing) = self.syncing.take() else { return Ok(()) };
        syncing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sync_ahead()?;
        self.with_file(|mut file| file.write(bytes)).inspect(|written| self.unsynced += written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
