//! Which files statements may use. Every path and URL that one reads or writes is admitted here.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use shardlift_plan::{Error, Result, SqlState, shown_path};

use super::address::Address;
use super::invalid_option;

/// The file that has a backup's definitions, and among them its users and their verifiers. Where
/// access is limited, nobody reads or replaces one as an ordinary file.
pub const MANIFEST: &str = "shardlift-backup.json";

/// The default allows everything that the process can reach.
#[derive(Clone, Default)]
pub struct FileAccess(Option<Limits>);

/// The paths have no links.
#[derive(Clone, Default)]
struct Limits {
    folders: Vec<PathBuf>,
    addresses: Vec<Address>,
    /// Out of bounds even within one of `folders`.
    database: Vec<PathBuf>,
    trusted: Option<PathBuf>,
    allows_manifests: bool,
}

impl FileAccess {
    /// Only what lies below one of `prefixes`, which are folders or URLs, and not in the `database`'s
    /// own folders.
    pub fn only(prefixes: &[String], database: &[&Path]) -> Result<Self> {
        let database = database.iter().map(|folder| resolved(folder)).collect::<io::Result<_>>();
        let database = database.map_err(Error::internal)?;
        let mut limits = Limits { database, ..Limits::default() };
        for prefix in prefixes {
            match Address::parse(prefix)? {
                Some(address) => limits.addresses.push(address),
                None => limits.folders.push(fs::canonicalize(prefix).map_err(|error| {
                    invalid_option(format!(
                        "could not allow files in \"{prefix}\": {}",
                        error.kind()
                    ))
                })?),
            }
        }
        Ok(Self(Some(limits)))
    }

    /// Also allows one file that the engine's host has made for a statement.
    pub fn trust(&mut self, file: &Path) {
        if let (Some(limits), Ok(file)) = (&mut self.0, resolved(file)) {
            limits.trusted = Some(file);
        }
    }

    /// For BACKUP and RESTORE.
    pub fn with_manifests(self) -> Self {
        Self(self.0.map(|limits| Limits { allows_manifests: true, ..limits }))
    }

    /// Whether it is a [`MANIFEST`] that is out of bounds.
    pub(super) fn hides(&self, path: &Path) -> bool {
        let is_manifest = path.file_name().is_some_and(|it| it.eq_ignore_ascii_case(MANIFEST));
        is_manifest && self.0.as_ref().is_some_and(|limits| !limits.allows_manifests)
    }

    pub fn allows(&self, file: &Path) -> bool {
        self.check(file, "").is_ok()
    }

    pub(super) fn is_limited(&self) -> bool {
        self.0.is_some()
    }

    /// Gives the address if `path` is a URL. What a folder or pattern leads to is yet to be
    /// [checked](Self::check).
    pub(super) fn admit(&self, path: &str) -> Result<Option<Address>> {
        let Some(mut address) = Address::parse(path)? else {
            return self.check(Path::new(path), path).map(|()| None);
        };
        if let Some(limits) = &self.0 {
            let is_hidden = self.hides(address.path().as_ref());
            if is_hidden || !limits.addresses.iter().any(|prefix| address.is_within(prefix)) {
                return Err(denied(path));
            }
            address.forbid_redirects();
        }
        Ok(Some(address))
    }

    /// The error names only what the user `asked` for, and is the same whether or not `path` exists.
    pub(super) fn check(&self, path: &Path, asked: &str) -> Result<()> {
        let Some(Limits { folders, database, trusted, .. }) = &self.0 else { return Ok(()) };
        let is_allowed = |path: PathBuf| {
            folders.iter().any(|folder| path.starts_with(folder))
                && !self.hides(&path)
                && !database.iter().any(|database| path.starts_with(database))
                || Some(path) == *trusted
        };
        let climbs = path.components().any(|part| part == Component::ParentDir);
        if !climbs && resolved(path).is_ok_and(is_allowed) { Ok(()) } else { Err(denied(asked)) }
    }
}

/// Absolute, and with the links followed in as much of it as exists.
fn resolved(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let existing = path.ancestors().find(|it| it.symlink_metadata().is_ok()).unwrap_or(&path);
    let rest = path.strip_prefix(existing).map_err(io::Error::other)?;
    Ok(existing.canonicalize()?.components().chain(rest.components()).collect())
}

pub(super) fn denied(path: &str) -> Error {
    let message = format!("permission denied for file \"{}\"", shown_path(path));
    Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message).with_hint(
        "Statements can use only files below the prefixes given with --allow-files, \
         by paths without \"..\", and neither the database's folder nor a backup's manifest.",
    )
}
