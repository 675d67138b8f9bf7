//! Runs every `sql/**/*.slt` file, on a new database, under each configuration.
//!
//! `SLT=join/,cast` picks the files whose paths contain one of those texts.

use std::path::{Path, PathBuf};
use std::{env, fmt};

use shardlift::{Connection, Error, Response, SqlState};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Record, RecordOutput, Runner};

use crate::support;

/// Later failures in a file tend to follow from the first few.
const FAILURES_PER_FILE: usize = 5;

#[test]
fn one_node() {
    run_files(1, &[]);
}

#[test]
fn one_node_with_tiny_batches_and_optimized_kernels() {
    run_files(1, &["batch_rows = 3", "assume_many_rows = on"]);
}

#[test]
fn three_nodes() {
    run_files(3, &[]);
}

#[test]
fn three_nodes_broadcasting() {
    run_files(3, &["join_distribution = 'broadcast'", "aggregate_phases = 'two'"]);
}

#[test]
fn three_nodes_redistributing_through_tiny_buffers() {
    let settings = [
        "join_distribution = 'redistribute'",
        "aggregate_phases = 'one'",
        "exchange_buffer = '1kB'",
        "batch_rows = 3",
    ];
    run_files(3, &settings);
}

#[test]
fn three_nodes_in_phases() {
    run_files(
        3,
        &["schedule = 'phased'", "join_distribution = 'redistribute'", "exchange_buffer = '4kB'"],
    );
}

#[test]
fn one_node_spilling_twice_in_tiny_batches() {
    run_files(1, &["forced_spills = 2", "batch_rows = 3"]);
}

#[test]
fn three_nodes_spilling() {
    run_files(3, &["forced_spills = 1"]);
}

/// With so many, small signals pass through the coordinator.
#[test]
fn six_nodes_on_distributed_cases() {
    let mut files = chosen_files();
    files.retain(|file| file.starts_with("sql/distributed"));
    run(&files, 6, &["exchange_buffer = '16kB'"]);
}

fn run_files(nodes: usize, settings: &[&str]) {
    run(&chosen_files(), nodes, settings);
}

fn run(files: &[PathBuf], nodes: usize, settings: &[&str]) {
    let failures: Vec<_> = files.iter().flat_map(|file| run_file(file, nodes, settings)).collect();
    assert!(failures.is_empty(), "{} failures\n\n{}", failures.len(), failures.join("\n"));
}

/// Paths are relative to this crate, which is where Cargo runs its tests.
fn chosen_files() -> Vec<PathBuf> {
    let wanted = env::var("SLT").unwrap_or_default();
    let files: Vec<_> = (glob::glob("sql/**/*.slt").unwrap().map(Result::unwrap))
        .filter(|path| wanted.split(',').any(|part| path.to_string_lossy().contains(part)))
        .collect();
    assert!(!files.is_empty(), "no .slt file's path contains {wanted:?}");
    files
}

/// Describes the records that failed.
fn run_file(file: &Path, nodes: usize, settings: &[&str]) -> Vec<String> {
    let records = match sqllogictest::parse_file(file) {
        Ok(records) => records,
        Err(error) => return vec![error.to_string()],
    };
    let database = support::open(nodes);
    let mut runner = Runner::new(|| async {
        let mut connection = database.connect();
        for setting in settings {
            connection.execute(&format!("SET {setting}")).map_err(Refusal)?;
        }
        Ok(Session(connection))
    });
    runner.add_label(match nodes {
        1 => "one_node",
        3 => "three_nodes",
        _ => "six_nodes",
    });
    (records.into_iter().take_while(|record| !matches!(record, Record::Halt { .. })))
        .filter_map(|record| match runner.run(record) {
            Err(failure) => Some(failure.display(false).to_string()),
            Ok(output) => internal_error(output).map(|bug| format!("{}: {bug}", file.display())),
        })
        .take(FAILURES_PER_FILE)
        .collect()
}

/// A bug of ours must not satisfy a record that expects some error.
fn internal_error(output: RecordOutput<DefaultColumnType>) -> Option<String> {
    let (RecordOutput::Query { error, .. } | RecordOutput::Statement { error, .. }) = output else {
        return None;
    };
    Some(error?.to_string()).filter(|text| text.starts_with(SqlState::INTERNAL.as_str()))
}

struct Session(Connection);

impl Session {
    fn output(&mut self, sql: &str) -> shardlift::Result<DBOutput<DefaultColumnType>> {
        Ok(match self.0.execute(sql)? {
            Response::Rows(rows) => DBOutput::Rows {
                types: vec![DefaultColumnType::Any; rows.columns().len()],
                rows: support::spelled(rows)?,
            },
            Response::Done(done) => {
                let count = done.tag.rsplit(' ').next().and_then(|count| count.parse().ok());
                DBOutput::StatementComplete(count.unwrap_or(0))
            }
        })
    }
}

impl DB for Session {
    type Error = Refusal;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Refusal> {
        self.output(sql).map_err(Refusal)
    }

    fn engine_name(&self) -> &str {
        "shardlift"
    }

    fn error_sql_state(refusal: &Refusal) -> Option<String> {
        Some(refusal.0.code().to_string())
    }
}

/// An error whose text starts with its SQLSTATE, so that `statement error 22012` matches it.
#[derive(Debug)]
struct Refusal(Error);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0.code(), self.0)
    }
}

impl std::error::Error for Refusal {}
