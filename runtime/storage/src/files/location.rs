//! One file, as it was when a statement first saw it.

use std::fmt::Display;
use std::fs::{self, File, Metadata};
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardlift_plan::{Error, Result, SqlState};

use super::contents::Medium;
use super::options::{Compression, Format, Options, Purpose};
use super::pipe;
use super::remote::{CHANGED, Object};
use crate::panics::expecting_panics;

#[derive(Clone, Serialize, Deserialize)]
pub struct Location {
    /// As the user would write it, but for secrets.
    pub name: String,
    place: Place,
}

#[derive(Clone, Serialize, Deserialize)]
enum Place {
    /// The path is absolute, since nodes keep the working directory that they started in.
    Local {
        path: String,
        stamp: Stamp,
    },
    Remote(Object),
}

/// What differs once a file has been written to or replaced.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Stamp {
    size: u64,
    modified: (i64, i64),
    inode: u64,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        let modified = (metadata.mtime(), metadata.mtime_nsec());
        Self { size: metadata.len(), modified, inode: metadata.ino() }
    }

    fn check(&self, now: &Metadata) -> io::Result<()> {
        if Self::of(now) == *self { Ok(()) } else { Err(CHANGED.into()) }
    }
}

/// The check comes first, since opening a pipe that has taken the file's place would never end.
fn open(path: &str, stamp: &Stamp) -> io::Result<File> {
    stamp.check(&fs::metadata(path)?)?;
    File::open(path)
}

impl Location {
    pub fn of(name: &str) -> Result<Self> {
        let name = pipe::admit(name)?;
        let locate = || {
            let path = match pipe::is_pipe(name) {
                true => pipe::drained(name)?,
                false => std::path::absolute(name)?.to_string_lossy().into_owned(),
            };
            let metadata = fs::metadata(&path)?;
            // Opening a named pipe would wait for a writer.
            if !metadata.is_file() {
                return Err(io::Error::other("not a regular file"));
            }
            Ok(Self {
                name: name.to_owned(),
                place: Place::Local { path, stamp: Stamp::of(&metadata) },
            })
        };
        locate().map_err(|error| unreadable(name, &error))
    }

    pub fn remote(name: String, object: Object) -> Self {
        Self { name, place: Place::Remote(object) }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.place, Place::Remote(_))
    }

    pub fn size(&self) -> u64 {
        match &self.place {
            Place::Local { stamp, .. } => stamp.size,
            Place::Remote(object) => object.size,
        }
    }

    pub(super) fn medium(&self) -> Result<Medium> {
        let medium = match &self.place {
            Place::Local { path, stamp } => open(path, stamp).map(|it| Medium::File(Arc::new(it))),
            Place::Remote(object) => object
                .copy()
                .map(|copy| copy.map_or_else(|| Medium::Object(object.clone()), Medium::File)),
        };
        medium.map_err(|error| self.failed(&error))
    }

    /// Fails if the file has changed. A reader calls this when it ends, well or badly.
    pub fn check(&self) -> Result<()> {
        let checked = match &self.place {
            Place::Local { path, stamp } => fs::metadata(path).and_then(|now| stamp.check(&now)),
            Place::Remote(object) => object.check(),
        };
        checked.map_err(|error| match error.kind() {
            CHANGED | ErrorKind::NotFound => self.changed(),
            _ => unreadable(&self.name, &error),
        })
    }

    pub fn changed(&self) -> Error {
        let message = format!("file \"{}\" changed while it was being read", self.name);
        Error::new(SqlState::IO_ERROR, message)
            .with_hint("Run the statement again when the file is complete.")
    }

    /// The contents, decompressed, and how they were compressed.
    pub fn stream(&self) -> Result<(Box<dyn Read + Send>, Compression)> {
        let open = || -> io::Result<(Box<dyn Read + Send>, _)> {
            let mut stored = match &self.place {
                Place::Local { path, stamp } => Box::new(open(path, stamp)?),
                Place::Remote(object) => object.stream()?,
            };
            let mut magic = Vec::new();
            stored.by_ref().take(4).read_to_end(&mut magic)?;
            let stored = io::Cursor::new(magic.clone()).chain(stored);
            Ok(match magic[..] {
                [0x1f, 0x8b, ..] => {
                    let decoder = flate2::bufread::MultiGzDecoder::new(BufReader::new(stored));
                    (Box::new(decoder), Compression::Gzip)
                }
                [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
                    (Box::new(zstd::Decoder::new(stored)?), Compression::Zstd)
                }
                _ => (Box::new(stored), Compression::None),
            })
        };
        open().map_err(|error| self.failed(&error))
    }

    /// The first bytes of [`stream`](Self::stream).
    pub fn start(&self) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        self.stream()?.0.take(64).read_to_end(&mut start).map_err(|error| self.failed(&error))?;
        Ok(start)
    }

    /// What the options say, else the name, else the first bytes.
    pub fn format(&self, options: &Options, purpose: Purpose) -> Result<Format> {
        if let Some(format) = options.format.or(Format::of_name(&self.name)) {
            return Ok(format);
        }
        let start = self.start()?;
        let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start).trim_ascii_start();
        let inner = text.strip_prefix(b"[").unwrap_or(text).trim_ascii_start();
        Ok(match &start[..] {
            [b'P', b'A', b'R', b'1', 0x15, ..] => Format::Parquet,
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [255, 255, 255, 255, ..] => Format::Arrow,
            _ if purpose == Purpose::Load => Format::Text,
            _ if inner.strip_prefix(b"{").is_some_and(|it| it.trim_ascii().starts_with(b"\"")) => {
                Format::Json
            }
            _ => Format::Csv,
        })
    }

    pub fn failed(&self, error: &io::Error) -> Error {
        match error.kind() {
            CHANGED => self.changed(),
            _ => self.check().err().unwrap_or_else(|| unreadable(&self.name, error)),
        }
    }

    /// Runs a step of a format's library, which may panic on damage that it does not expect.
    pub fn decode<T, E: Display>(
        &self,
        format: &str,
        step: impl FnOnce() -> Result<T, E>,
    ) -> Result<T> {
        match expecting_panics(step) {
            Ok(result) => result.map_err(|error| self.damaged(format, error)),
            Err(_) => Err(self.damaged(format, "Its contents could not be decoded")),
        }
    }

    pub fn damaged(&self, format: &str, cause: impl Display) -> Error {
        let message = format!("could not read \"{}\" as {format}", self.name);
        let error = Error::new(SqlState::DATA_CORRUPTED, message).with_detail(format!("{cause}."));
        self.check().err().unwrap_or(error)
    }
}

pub fn unreadable(name: &str, error: &io::Error) -> Error {
    if error.kind() == ErrorKind::NotFound {
        return Error::new(SqlState::UNDEFINED_FILE, format!("file \"{name}\" does not exist"));
    }
    failure("read file", name, error)
}

/// `action` is what could not be done.
pub fn failure(action: &str, name: &str, error: &io::Error) -> Error {
    let is_denied = error.kind() == ErrorKind::PermissionDenied;
    let code = if is_denied { SqlState::INSUFFICIENT_PRIVILEGE } else { SqlState::IO_ERROR };
    let mut cause = error.to_string();
    cause.get_mut(..1).into_iter().for_each(str::make_ascii_lowercase);
    let error = Error::new(code, format!("could not {action} \"{name}\": {cause}"));
    match name.starts_with("s3") && name.contains("://") {
        true => error.with_hint(
            "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL. \
             For a public bucket, set AWS_SKIP_SIGNATURE=true.",
        ),
        false => error,
    }
}
