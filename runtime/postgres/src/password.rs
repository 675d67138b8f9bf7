//! The administrator's password, where none is given.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rand::distr::{Alphanumeric, SampleString};
use shardlift::{Error, Result, SqlState};

/// 190 bits.
const LETTERS: usize = 32;

/// The password in `file`. If there is no such file, a random one is put there first.
pub fn stored_password(file: &Path) -> Result<String> {
    read_or_create(file).map_err(|cause| {
        let message = format!("could not use password file \"{}\": {cause}", file.display());
        Error::new(SqlState::IO_ERROR, message)
    })
}

fn read_or_create(file: &Path) -> io::Result<String> {
    if !file.try_exists()? {
        // It is private from the start, and gets its name only when it is complete.
        let mut new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
        writeln!(new, "{}", Alphanumeric.sample_string(&mut rand::rng(), LETTERS))?;
        new.as_file().sync_all()?;
        new.persist_noclobber(file)?;
    }
    if fs::metadata(file)?.permissions().mode() & 0o077 != 0 {
        return Err(io::Error::other("only its owner may have access to it (chmod 600)"));
    }
    Ok(fs::read_to_string(file)?.trim_end_matches(['\r', '\n']).to_owned())
}
