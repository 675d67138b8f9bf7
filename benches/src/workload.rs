//! What a suite gives the harness to run: tables as Parquet files, and queries.

use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::answer::Published;

pub struct Workload {
    /// Also the name of its cached databases and its results.
    pub name: String,
    pub tables: Vec<Table>,
    pub queries: Vec<Query>,
}

#[derive(Clone)]
pub struct Table {
    pub name: String,
    /// An absolute path.
    pub file: PathBuf,
    pub distribution: Distribution,
    /// A condition for rows that each engine deletes after it has loaded the file.
    pub deleted: Option<String>,
}

#[derive(Clone)]
pub enum Distribution {
    /// By these columns, separated by commas.
    Hashed(String),
    Replicated,
    Random,
}

pub struct Query {
    pub name: String,
    /// One statement, with no `;` at its end.
    pub sql: String,
    pub published: Option<Published>,
    /// If the statement writes a file: a query of that file, whose answer is checked in its place.
    pub check: Option<String>,
}

impl Table {
    pub fn new(name: &str, file: PathBuf, distribution: Distribution) -> Self {
        Self { name: name.to_owned(), file, distribution, deleted: None }
    }
}

impl Distribution {
    /// Without a key, replicated.
    pub fn by(key: Option<&str>) -> Self {
        key.map_or(Self::Replicated, |key| Self::Hashed(key.to_owned()))
    }
}

impl Query {
    pub fn new(name: &str, sql: String) -> Self {
        Self { name: name.to_owned(), sql, published: None, check: None }
    }

    /// The queries of one of the harness's own files, where each follows a comment with its name.
    pub(crate) fn list(text: &str) -> Vec<Self> {
        let queries = text.split_terminator(";\n").map(|query| {
            let (name, sql) = query.trim().split_once('\n').expect("a query has a name");
            Self::new(name.trim_start_matches("-- "), sql.to_owned())
        });
        queries.collect()
    }
}

impl Workload {
    /// No names keep every query.
    pub fn keep_only(&mut self, names: &[String]) -> Result<()> {
        let known: Vec<_> = self.queries.iter().map(|query| query.name.as_str()).collect();
        if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
            bail!("there is no query {name:?}; the suite has {}", known.join(", "));
        }
        self.queries.retain(|query| names.is_empty() || names.contains(&query.name));
        Ok(())
    }
}
