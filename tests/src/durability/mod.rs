//! Databases in folders.

mod backup;
mod compaction;
mod faults;
mod folder;
mod reopening;

use std::fs;
use std::path::{Path, PathBuf};

use shardlift::{Connection, Database, Result};

use crate::support::{self, EXECUTABLE, failure, files_in, rows, run, until};

/// A table of the numbers below 10,000.
const NUMBERS: &str = "
    CREATE TABLE digits AS SELECT * FROM (VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)) v (d);
    CREATE TABLE numbers AS SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d AS n
        FROM digits a, digits b, digits c, digits e";

/// With one node, as the database was created.
fn open(path: &Path, nodes: usize) -> Result<Database> {
    Database::open_with(path, &support::options(nodes))
}

fn connect(path: &Path, nodes: usize) -> Connection {
    open(path, nodes).unwrap().connect()
}

/// Cells with blanks between them, and rows with commas.
fn answer(connection: &mut Connection, sql: &str) -> String {
    let rows = rows(connection, sql).unwrap_or_else(|error| panic!("{sql}: {error:?}"));
    rows.iter().map(|row| row.join(" ")).collect::<Vec<_>>().join(", ")
}

fn segment_files(database: &Path) -> Vec<PathBuf> {
    files_in(&database.join("segments"))
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(|entry| entry.unwrap()) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy_folder(&from, &to) } else { _ = fs::copy(from, to).unwrap() }
    }
}
