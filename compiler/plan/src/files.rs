//! What a statement says about files. Only storage knows the formats and their options.

use crate::ColumnDef;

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
