//! Databases in folders.

mod backup;
mod compaction;
mod faults;
mod folder;
mod reopening;

use std::fs;
use std::path::{Path, PathBuf};

use shardlift::{Connection, Database, Error, Options, Result};

use crate::support::{EXECUTABLE, rows, until};

/// A table of the numbers below 10,000.
const NUMBERS: &str = "
    CREATE TABLE digits AS SELECT * FROM (VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)) v (d);
    CREATE TABLE numbers AS SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d AS n
        FROM digits a, digits b, digits c, digits e";

/// With one node, as the database was created.
fn open(path: &Path, nodes: usize) -> Result<Database> {
    let (nodes, node_executable) = ((nodes > 1).then_some(nodes), Some(EXECUTABLE.into()));
    Database::open_with(
        path,
        &Options {
            nodes,
            threads: Some(2),
            node_executable,
            held_types: true,
            ..Options::default()
        },
    )
}

fn connect(path: &Path, nodes: usize) -> Connection {
    open(path, nodes).unwrap().connect()
}

fn run(connection: &mut Connection, script: &str) {
    for sql in script.split(';') {
        connection.execute(sql).unwrap_or_else(|error| panic!("{sql}: {error:?}"));
    }
}

/// Cells with blanks between them, and rows with commas.
fn answer(connection: &mut Connection, sql: &str) -> String {
    let rows = rows(connection, sql).unwrap_or_else(|error| panic!("{sql}: {error:?}"));
    rows.iter().map(|row| row.join(" ")).collect::<Vec<_>>().join(", ")
}

fn failure(connection: &mut Connection, sql: &str) -> Error {
    rows(connection, sql).expect_err(sql)
}

fn segment_files(database: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(database.join("segments")).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(|entry| entry.unwrap()) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy_folder(&from, &to) } else { _ = fs::copy(from, to).unwrap() }
    }
}
