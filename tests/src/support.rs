//! What tests of every kind need: a database, and its results as text.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use shardlift::{Connection, Database, Error, Options, Result, Rows};
use shardlift_bench::engines::Setup;

/// The command line, built from the sources under test.
pub const EXECUTABLE: &str = env!("CARGO_BIN_EXE_shardlift-under-test");

/// A temporary database. One node runs inside this process, and more run as child processes.
/// Each has two workers whatever the machine, so that their results must be merged.
pub fn open(nodes: usize) -> Database {
    Database::temporary(&options(nodes)).expect("the database opens")
}

pub fn options(nodes: usize) -> Options {
    Options {
        held_types: true,
        nodes: (nodes > 1).then_some(nodes),
        threads: Some(2),
        node_executable: Some(EXECUTABLE.into()),
        ..Options::default()
    }
}

/// For the harness: the executable alone, with its database in memory.
pub fn setup(nodes: usize, threads: usize) -> Setup {
    let (binary, settings, peers) = (EXECUTABLE.into(), Vec::new(), Vec::new());
    Setup { binary, nodes, threads, memory: None, settings, peers, package: None, database: None }
}

/// Those that the environment gives as `SEEDS=a..b`, or else the `usual`.
pub fn chosen_seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(given) = std::env::var("SEEDS") else { return usual };
    let (start, end) = given.split_once("..").expect("SEEDS is a range, such as 0..200");
    start.parse().unwrap()..end.parse().unwrap()
}

/// Statements that must succeed. Every `;` ends one, even in quotes.
#[track_caller]
pub fn run(connection: &mut Connection, script: &str) {
    run_all(connection, &Vec::from_iter(script.split(';')));
}

#[track_caller]
pub fn run_all(connection: &mut Connection, statements: &[&str]) {
    for sql in statements {
        text(connection, sql);
    }
}

/// All cells of a statement that must succeed, with blanks between them.
#[track_caller]
pub fn text(connection: &mut Connection, sql: &str) -> String {
    match rows(connection, sql) {
        Ok(rows) => rows.concat().join(" "),
        Err(error) => panic!("{sql}: {error:?}"),
    }
}

/// The cells that are not NULL, such as the lines of a plan.
#[track_caller]
pub fn lines(connection: &mut Connection, sql: &str) -> Vec<String> {
    cells(connection.query(sql).expect(sql)).expect(sql).into_iter().flatten().flatten().collect()
}

#[track_caller]
pub fn failure(connection: &mut Connection, sql: &str) -> Error {
    rows(connection, sql).expect_err(sql)
}

/// Runs a statement, and gives its rows as .slt files write them.
pub fn rows(connection: &mut Connection, sql: &str) -> Result<Vec<Vec<String>>> {
    spelled(connection.query(sql)?)
}

/// PostgreSQL's text forms, with `NULL` and `(empty)` for the cells that would be invisible.
pub fn spelled(rows: Rows) -> Result<Vec<Vec<String>>> {
    let spell = |cell: Option<String>| match cell {
        None => "NULL".to_owned(),
        Some(text) if text.is_empty() => "(empty)".to_owned(),
        Some(text) => text,
    };
    Ok(cells(rows)?.into_iter().map(|row| row.into_iter().map(spell).collect()).collect())
}

/// PostgreSQL's text forms, with `None` for a NULL.
pub fn cells(rows: Rows) -> Result<Vec<Vec<Option<String>>>> {
    let columns = rows.columns().to_vec();
    let mut cells = Vec::new();
    for batch in rows {
        let batch = batch?;
        cells.extend((0..batch.num_rows()).map(|row| {
            let row = columns.iter().zip(batch.columns()).map(|(column, array)| {
                let mut text = String::new();
                column.write_text(array, row, &mut text).then_some(text)
            });
            row.collect()
        }));
    }
    Ok(cells)
}

/// What a folder holds, in order of name.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    files.sort();
    files
}

/// For what happens in the background.
#[track_caller]
pub fn until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never came about");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// To a process that the test has started.
pub fn send_signal(process: u32, signal: libc::c_int) {
    // SAFETY: the call has no preconditions.
    assert_eq!(unsafe { libc::kill(process as libc::pid_t, signal) }, 0);
}
