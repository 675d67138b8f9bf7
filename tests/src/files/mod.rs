//! Reading and writing files, which the tests make in a folder of their own.

mod access;
mod copy;
mod scans;
mod sets;
mod text;
mod web;

use std::fs;

use shardlift::{Connection, Error};
use tempfile::TempDir;

use crate::support;

struct Folder {
    connection: Connection,
    path: TempDir,
}

impl Folder {
    fn new(nodes: usize) -> Self {
        Self { connection: support::open(nodes).connect(), path: TempDir::new().unwrap() }
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path.path().join(name)).unwrap()
    }

    /// `~` stands for the folder.
    fn expand(&self, sql: &str) -> String {
        sql.replace('~', self.path.path().to_str().unwrap())
    }

    fn try_run(&mut self, sql: &str) -> Result<String, Error> {
        let sql = self.expand(sql);
        let rows = support::rows(&mut self.connection, &sql)?;
        Ok(rows.iter().map(|row| row.join("|")).collect::<Vec<_>>().join("; "))
    }

    #[track_caller]
    fn run(&mut self, sql: &str) -> String {
        self.try_run(sql).unwrap_or_else(|error| panic!("{sql}: {error:?}"))
    }

    /// The code, the message and the hint.
    #[track_caller]
    fn fail(&mut self, sql: &str) -> String {
        let error = self.try_run(sql).expect_err(sql);
        let text = format!("{} {error} {}", error.code(), error.hint().unwrap_or(""));
        text.replace(&self.expand("~"), "~")
    }

    /// Each column's name and type, and the notices.
    fn describe(&mut self, from: &str) -> (String, Vec<String>) {
        let sql = self.expand(&format!("SELECT * FROM {from}"));
        let rows = self.connection.query(&sql).unwrap();
        let columns = rows.columns().iter().map(|column| format!("{} {}", column.name, column.ty));
        (columns.collect::<Vec<_>>().join(", "), rows.notices().to_vec())
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}
