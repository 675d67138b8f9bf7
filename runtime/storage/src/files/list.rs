//! From paths, folders and patterns to files, and from a file's path to its partition.

use std::path::{Path, PathBuf};
use std::{fs, io};

use glob::{MatchOptions, Pattern, PatternError};
use percent_encoding::percent_decode_str;
use rustc_hash::FxHashSet;
use shardlift_plan::{Error, Result, SqlState, shown_path};

use super::access::{FileAccess, denied};
use super::address::{Address, folder_prefix};
use super::invalid_option;
use super::location::{Location, unreadable};
use super::pipe::is_pipe;
use super::remote::Object;

/// What Hive puts in a folder's name for a NULL.
pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

const WILDCARDS: [char; 3] = ['*', '?', '['];
const MATCHING: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// Each path's files, in the order of their names.
pub fn list(paths: &[String], access: &FileAccess) -> Result<Vec<Location>> {
    let mut locations = Vec::new();
    for path in paths {
        if let Some(address) = access.admit(path)? {
            locations.extend(list_remote(path, &address, access)?);
            continue;
        }
        if access.is_limited() {
            if is_pipe(path) {
                return Err(denied(path));
            }
            check_the_way(path, access)?;
        }
        let (mut files, mut folders) = (Vec::new(), FxHashSet::default());
        for found in matches(path)? {
            collect(found, &mut files, &mut folders, &|found| access.check(found, path))?;
        }
        if files.is_empty() {
            return Err(no_match(path));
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

/// Whether listing these, or reading them for their columns, may wait for another program.
pub fn may_wait(paths: &[String]) -> bool {
    paths.iter().any(|path| is_pipe(path) || path.contains("://"))
}

fn no_match(path: &str) -> Error {
    Error::new(SqlState::UNDEFINED_FILE, format!("no files match \"{path}\""))
}

fn invalid_pattern(path: &str, error: &PatternError) -> Error {
    invalid_option(format!("invalid pattern \"{path}\": {}", error.msg))
}

/// A web server has only single files. In S3, folders and patterns mean what they do on a disk.
fn list_remote(path: &str, address: &Address, access: &FileAccess) -> Result<Vec<Location>> {
    let name = shown_path(path);
    let single =
        || Ok::<_, io::Error>(vec![Location::remote(name.clone(), Object::find(address)?)]);
    let failed = |error| unreadable(&name, &error);
    let Address::S3 { bucket, key } = address else { return single().map_err(failed) };
    let prefix = match key.find(WILDCARDS) {
        Some(wildcard) => key[..wildcard].to_owned(),
        None if key.is_empty() || path.ends_with('/') => folder_prefix(key),
        None => match single() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => folder_prefix(key),
            found => return found.map_err(failed),
        },
    };
    let mut objects = Object::list(bucket, &prefix).map_err(failed)?;
    let is_name = objects.iter().any(|(found, _)| Path::new(found).starts_with(key));
    let pattern = if is_name { &Pattern::escape(key) } else { key };
    let pattern = Pattern::new(pattern).map_err(|error| invalid_pattern(&name, &error))?;
    let is_match = |found: &Path| {
        pattern.matches_path_with(found, MATCHING) && !(key.ends_with('*') && is_hidden(found))
    };
    let is_wanted = |found: &str| {
        // The object or one of its folders matches, and nothing hidden lies between.
        let mut ancestors = Path::new(found).ancestors();
        ancestors.find(|it| is_match(it) || is_hidden(it)).is_some_and(is_match)
    };
    // Some programs mark a folder with an empty object.
    objects.retain(|(found, object)| {
        object.size > 0 && is_wanted(found) && !access.hides(found.as_ref())
    });
    objects.sort_by(|a, b| a.0.cmp(&b.0));
    if objects.is_empty() {
        return Err(no_match(&name));
    }
    let located = |(key, object)| Location::remote(format!("s3://{bucket}/{key}"), object);
    Ok(objects.into_iter().map(located).collect())
}

/// Checks each folder that a pattern leads through before anything in it is matched. Otherwise the
/// kind of error would tell what lies in a forbidden one.
fn check_the_way(path: &str, access: &FileAccess) -> Result<()> {
    let mut steps: Vec<_> = Path::new(path).ancestors().map(Path::to_string_lossy).collect();
    steps.retain(|step| step.contains(WILDCARDS) && (**step != *path || step.ends_with("**")));
    for step in steps.iter().rev() {
        // The matches come one at a time, a folder before what it holds.
        for found in glob::glob_with(step, MATCHING).into_iter().flatten().flatten() {
            if found.is_dir() {
                access.check(&found, path)?;
            }
        }
    }
    Ok(())
}

/// A name that exists is not a pattern, whatever characters it has.
fn matches(path: &str) -> Result<Vec<PathBuf>> {
    if !path.contains(WILDCARDS) || Path::new(path).exists() {
        return Ok(vec![path.into()]);
    }
    let found = glob::glob_with(path, MATCHING).map_err(|error| invalid_pattern(path, &error))?;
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
