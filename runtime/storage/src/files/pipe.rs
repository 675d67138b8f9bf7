//! Standard input and other descriptors as files. A pipe can be read only once, so what it held is
//! kept in a file without a name.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use shardlift_plan::{Error, Result, SqlState};

const STANDARD_INPUT: &str = "/dev/stdin";
const DESCRIPTORS: &str = "/dev/fd/";

static MAY_READ_STANDARD_INPUT: AtomicBool = AtomicBool::new(false);

/// By name.
static DRAINED: Mutex<BTreeMap<String, Drained>> = Mutex::new(BTreeMap::new());

struct Drained {
    /// The pipe's device and inode, since its descriptor may be used for another later.
    source: (u64, u64),
    contents: File,
}

/// Lets statements read this process's standard input, which nothing else must then read.
pub fn allow_standard_input() {
    MAY_READ_STANDARD_INPUT.store(true, Ordering::Relaxed);
}

pub fn is_pipe(path: &str) -> bool {
    path == "-" || path == STANDARD_INPUT || path.starts_with(DESCRIPTORS)
}

/// The path with `-` spelled out. Fails for standard input unless that is allowed.
pub fn admit(path: &str) -> Result<&str> {
    match path {
        "-" | STANDARD_INPUT if MAY_READ_STANDARD_INPUT.load(Ordering::Relaxed) => {
            Ok(STANDARD_INPUT)
        }
        "-" | STANDARD_INPUT => {
            Err(Error::new(SqlState::WRONG_STATE, "standard input cannot be read as a file")
                .with_hint("Give the statements with -c or in a file, and pipe only the data."))
        }
        _ => Ok(path),
    }
}

/// A path at which this process and its children find what the pipe held.
pub fn drained(pipe: &str) -> io::Result<String> {
    let metadata = fs::metadata(pipe)?;
    if let Some(descriptor) = pipe.strip_prefix(DESCRIPTORS).filter(|_| metadata.is_file()) {
        return Ok(shared_path(descriptor));
    }
    let (mut drained, source) = (DRAINED.lock(), (metadata.dev(), metadata.ino()));
    if drained.get(pipe).is_none_or(|known| known.source != source) {
        let mut contents = tempfile::tempfile()?;
        match pipe {
            STANDARD_INPUT => io::copy(&mut io::stdin().lock(), &mut contents)?,
            _ => io::copy(&mut File::open(pipe)?, &mut contents)?,
        };
        drained.insert(pipe.to_owned(), Drained { source, contents });
    }
    Ok(shared_path(drained[pipe].contents.as_raw_fd()))
}

fn shared_path(descriptor: impl std::fmt::Display) -> String {
    format!("/proc/{}/fd/{descriptor}", std::process::id())
}
