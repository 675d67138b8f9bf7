//! Configured clusters, as real processes that an operator starts and that fail.

mod copies;
mod faults;
mod growing;
mod load;
mod runbook;
mod setup;
mod standby;

use std::path::PathBuf;

use postgres::Client;
use shardlift_bench::hosts::members::{Members, eventually};

use crate::server::text;
use crate::support::{EXECUTABLE, files_in};

/// Large enough for files on each of four shards, and with a dictionary.
const FILL: &str = "CREATE TABLE t DISTRIBUTED BY (n) AS
        SELECT n::bigint AS n, n * 2654435761 AS wide, 'kind ' || n % 10 AS kind
        FROM generate_series(1, 40000) n;
    CREATE TABLE r DISTRIBUTED REPLICATED AS SELECT n, wide FROM t WHERE n <= 10000";

/// Reads every column, and redistributes.
const CHECK: &str = "SELECT count(*), sum(t.wide / 2654435761), count(r.wide), max(t.kind)
    FROM t JOIN t AS u ON t.n = 40001 - u.n LEFT JOIN r ON r.n = u.n";
const CHECKED: &str = "40000|800020000|10000|kind 9";

fn init(others: &[&str], loss: Option<u32>) -> Members {
    let mut members = Members::init(EXECUTABLE.as_ref(), others, loss).unwrap();
    members.options = ["--threads=2", "--memory=1GB"].map(String::from).into();
    members
}

/// A running cluster with the tables of [`FILL`].
fn filled(others: &[&str]) -> (Members, Client) {
    let mut members = init(others, None);
    let mut client = members.start_all().unwrap().connect().unwrap();
    client.batch_execute(FILL).unwrap();
    (members, client)
}

#[track_caller]
fn await_answer(client: &mut Client, sql: &str, expected: &str) {
    let what = format!("{expected} from {sql}");
    eventually(&what, || Ok((text(client, sql) == expected).then_some(()))).unwrap();
}

/// Waits until so many data nodes are up, and have their copies.
#[track_caller]
fn await_settled(client: &mut Client, up: usize) {
    await_answer(client, "SELECT count(*) - 1 FROM system.nodes WHERE is_up", &up.to_string());
    await_answer(client, "SELECT is_settled FROM system.cluster", "t");
}

/// The SQLSTATE and the message of what must fail.
#[track_caller]
fn refusal(client: &mut Client, sql: &str) -> String {
    let error = client.batch_execute(sql).unwrap_err();
    let error = error.as_db_error().unwrap_or_else(|| panic!("{error:?}"));
    format!("{} {}", error.code().code(), error.message())
}

fn segment_files(members: &Members, name: &str) -> Vec<PathBuf> {
    files_in(&members.path(name, "data/segments"))
}
