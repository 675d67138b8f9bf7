//! What a statement says about files. Only storage knows the formats and their options.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{ColumnDef, ColumnFacts};

/// Files to be read as one relation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileRequest {
    /// Files, folders and patterns.
    pub paths: Vec<String>,
    pub options: Vec<FileOption>,
    /// The columns that COPY loads. Without them, the files say which there are.
    pub columns: Option<Vec<ColumnDef>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileOption {
    /// In lower case.
    pub name: String,
    /// The value or the list of values, unquoted.
    pub values: Vec<String>,
}

impl FileOption {
    pub fn new(name: &str, value: &str) -> Self {
        Self { name: name.to_owned(), values: vec![value.to_owned()] }
    }
}

/// What a scan's files say of themselves. Their reader checks every value against it, and fails
/// rather than pass on one that breaks it. So to a kernel it is fact. Registered Arrow data also
/// promises its rows, and its columns without NULLs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promise {
    pub rows: u64,
    /// By their positions in the source.
    pub columns: BTreeMap<usize, Promised>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promised {
    pub facts: ColumnFacts,
    /// All values of a text column: at least one, and no more than 16 bits can number.
    pub dictionary: Option<Arc<[Arc<str>]>>,
}

/// A path as plans and messages show it: a URL loses its user, password and parameters.
pub fn shown_path(path: &str) -> String {
    let Some((scheme, rest)) = path.split_once("://") else { return path.to_owned() };
    // In an object's key, a question mark without a parameter is a wildcard.
    let is_key = scheme.to_ascii_lowercase().starts_with("s3");
    let is_query =
        |&at: &usize| !is_key || rest[at..].split('/').next().unwrap_or("").contains('=');
    let end = rest.match_indices(['?', '#']).map(|(at, _)| at).find(is_query);
    let rest = &rest[..end.unwrap_or(rest.len())];
    // A password may have slashes, and then what seems the port is no number.
    let host = rest.split('/').next().unwrap_or(rest);
    let has_user = host.contains('@')
        || host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    // With a question mark in it, a password has been cut short of its end.
    let is_cut = has_user && !rest.contains('@') && path.contains('@');
    let rest = rest.rsplit_once('@').filter(|_| has_user).map_or(rest, |it| it.1);
    format!("{scheme}://{}", if is_cut { "" } else { rest })
}
