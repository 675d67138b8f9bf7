//! From paths, folders and patterns to files, and from a file's path to its partition.

use std::fs;
use std::path::{Path, PathBuf};

use glob::MatchOptions;
use percent_encoding::percent_decode_str;
use rustc_hash::FxHashSet;
use shardlift_plan::{Error, Result, SqlState};

use super::access::{FileAccess, denied};
use super::invalid_option;
use super::location::{Location, is_pipe, unreadable};

/// What Hive puts in a folder's name for a NULL.
pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// Each path's files, in the order of their names.
pub fn list(paths: &[String], access: &FileAccess) -> Result<Vec<Location>> {
    let mut locations = Vec::new();
    for path in paths {
        if access.admit(path)?.is_some() {
            return Err(Error::unsupported("a file at a URL"));
        }
        if access.is_limited() && is_pipe(path) {
            return Err(denied(path));
        }
        let (mut files, mut folders) = (Vec::new(), FxHashSet::default());
        for found in matches(path)? {
            collect(found, &mut files, &mut folders, &|found| access.check(found, path))?;
        }
        if files.is_empty() {
            return Err(Error::new(SqlState::UNDEFINED_FILE, format!("no files match \"{path}\"")));
        }
        files.sort();
        files.dedup();
        for file in files {
            locations.push(Location::of(&file.to_string_lossy())?);
        }
    }
    if locations.is_empty() {
        Err(invalid_option("the list of files is empty"))
    } else {
        Ok(locations)
    }
}

/// A name that exists is not a pattern, whatever characters it has.
fn matches(path: &str) -> Result<Vec<PathBuf>> {
    if !path.contains(['*', '?', '[']) || Path::new(path).exists() {
        return Ok(vec![path.into()]);
    }
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let found = glob::glob_with(path, options)
        .map_err(|error| invalid_option(format!("invalid pattern \"{path}\": {}", error.msg)))?;
    let found =
        found.filter(|found| !(path.ends_with('*') && found.as_deref().is_ok_and(is_hidden)));
    found.map(|it| it.map_err(|it| unreadable(&it.path().to_string_lossy(), it.error()))).collect()
}

/// `folders` has those already entered, so that links cannot lead in a circle.
fn collect(
    path: PathBuf,
    files: &mut Vec<PathBuf>,
    folders: &mut FxHashSet<PathBuf>,
    check: &dyn Fn(&Path) -> Result<()>,
) -> Result<()> {
    check(&path)?;
    if !path.is_dir() {
        files.push(path);
        return Ok(());
    }
    let failed = |error| unreadable(&path.to_string_lossy(), &error);
    if folders.insert(path.canonicalize().map_err(failed)?) {
        for entry in fs::read_dir(&path).map_err(failed)? {
            let inner = entry.map_err(failed)?.path();
            if !is_hidden(&inner) {
                collect(inner, files, folders, check)?;
            }
        }
    }
    Ok(())
}

/// Writers keep their markers, checksums and unfinished files under such names.
fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.') || name.starts_with('_') && !name.contains('=')
}

/// The columns and values of the path's folders that are named `column=value`.
pub fn partition(path: &str) -> Vec<(String, Option<String>)> {
    let decoded = |text| percent_decode_str(text).decode_utf8().unwrap_or(text.into()).into_owned();
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
    let pairs = folders.filter_map(|folder| folder.split_once('=')).filter(|it| !it.0.is_empty());
    pairs
        .map(|(key, value)| (decoded(key), (value != NULL_PARTITION).then(|| decoded(value))))
        .collect()
}
