//! One file, as it was when a statement first saw it.

use std::fmt::Display;
use std::fs::{self, File, Metadata};
use std::io::{self, BufReader, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardlift_plan::{Error, Result, SqlState};

use super::options::{Compression, Format, Options, Purpose};

const STANDARD_INPUT: &str = "/dev/stdin";

static MAY_READ_STANDARD_INPUT: AtomicBool = AtomicBool::new(false);

/// What the process's pipes held, in files without a name, since a pipe can be read only once.
static DRAINED: Mutex<Vec<(String, File)>> = Mutex::new(Vec::new());

/// Lets statements read this process's standard input, which nothing else must then read.
pub fn allow_standard_input() {
    MAY_READ_STANDARD_INPUT.store(true, Ordering::Relaxed);
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Location {
    /// As the user would write it.
    pub name: String,
    /// Absolute, since nodes keep the working directory that they started in.
    pub path: String,
    stamp: Stamp,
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
}

impl Location {
    pub fn of(name: &str) -> Result<Self> {
        let name = if name == "-" { STANDARD_INPUT } else { name };
        if name == STANDARD_INPUT && !MAY_READ_STANDARD_INPUT.load(Ordering::Relaxed) {
            return Err(Error::new(
                SqlState::WRONG_STATE,
                "standard input cannot be read as a file",
            )
            .with_hint("Give the statements with -c or in a file, and pipe only the data."));
        }
        let locate = || {
            let path = match is_pipe(name) {
                true => drained(name)?,
                false => std::path::absolute(name)?.to_string_lossy().into_owned(),
            };
            let metadata = fs::metadata(&path)?;
            // Opening a named pipe would wait for a writer.
            if !metadata.is_file() {
                return Err(io::Error::other("not a regular file"));
            }
            Ok(Self { name: name.to_owned(), path, stamp: Stamp::of(&metadata) })
        };
        locate().map_err(|error| unreadable(name, &error))
    }

    pub fn size(&self) -> u64 {
        self.stamp.size
    }

    /// A handle with a position of its own.
    pub fn open(&self) -> Result<File> {
        self.check()?;
        File::open(&self.path).map_err(|error| unreadable(&self.name, &error))
    }

    /// Fails if the file has changed. A reader calls this when it ends, well or badly.
    pub fn check(&self) -> Result<()> {
        match fs::metadata(&self.path) {
            Ok(metadata) if Stamp::of(&metadata) == self.stamp => Ok(()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(unreadable(&self.name, &error))
            }
            _ => Err(self.changed()),
        }
    }

    pub fn changed(&self) -> Error {
        let message = format!("file \"{}\" changed while it was being read", self.name);
        Error::new(SqlState::IO_ERROR, message)
            .with_hint("Run the statement again when the file is complete.")
    }

    /// The first bytes, padded with zeros.
    pub fn magic(&self) -> Result<[u8; 8]> {
        let mut magic = [0; 8];
        let length = self.size().min(8) as usize;
        self.open()?.read_exact_at(&mut magic[..length], 0).map_err(|error| self.failed(&error))?;
        Ok(magic)
    }

    pub fn compression(&self) -> Result<Compression> {
        Ok(match self.magic()? {
            [0x1f, 0x8b, ..] => Compression::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Compression::Zstd,
            _ => Compression::None,
        })
    }

    /// The contents, decompressed.
    pub fn stream(&self) -> Result<Box<dyn Read + Send>> {
        let file = self.open()?;
        Ok(match self.compression()? {
            Compression::Gzip => {
                Box::new(flate2::bufread::MultiGzDecoder::new(BufReader::new(file)))
            }
            Compression::Zstd => Box::new(zstd::Decoder::new(file).map_err(|it| self.failed(&it))?),
            _ => Box::new(file),
        })
    }

    /// What the options say, else the name, else the first bytes.
    pub fn format(&self, options: &Options, purpose: Purpose) -> Result<Format> {
        if let Some(format) = options.format.or(Format::of_name(&self.name)) {
            return Ok(format);
        }
        let mut start = Vec::new();
        self.stream()?.take(64).read_to_end(&mut start).map_err(|error| self.failed(&error))?;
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
        self.check().err().unwrap_or_else(|| unreadable(&self.name, error))
    }

    /// Runs a step of a format's library, which may panic on damage that it does not expect.
    pub fn decode<T, E: Display>(
        &self,
        format: &str,
        step: impl FnOnce() -> Result<T, E>,
    ) -> Result<T> {
        match catch_unwind(AssertUnwindSafe(step)) {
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

pub fn is_pipe(path: &str) -> bool {
    path == "-" || path == STANDARD_INPUT || path.starts_with("/dev/fd/")
}

/// A path at which this process and its children find what the pipe held.
fn drained(pipe: &str) -> io::Result<String> {
    let mut drained = DRAINED.lock();
    let path = |file: &File| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
    if let Some((_, file)) = drained.iter().find(|(name, _)| name == pipe) {
        return Ok(path(file));
    }
    let mut file = tempfile::tempfile()?;
    match pipe {
        STANDARD_INPUT => io::copy(&mut io::stdin().lock(), &mut file)?,
        _ => io::copy(&mut File::open(pipe)?, &mut file)?,
    };
    let path = path(&file);
    drained.push((pipe.to_owned(), file));
    Ok(path)
}

pub fn unreadable(name: &str, error: &io::Error) -> Error {
    if error.kind() == io::ErrorKind::NotFound {
        return Error::new(SqlState::UNDEFINED_FILE, format!("file \"{name}\" does not exist"));
    }
    let cause = error.to_string().to_lowercase();
    Error::new(SqlState::IO_ERROR, format!("could not read file \"{name}\": {cause}"))
}
