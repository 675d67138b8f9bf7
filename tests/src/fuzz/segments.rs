//! A damaged segment gives an error that says so, or the right answer.

use std::fs;

use shardlift::{Database, SqlState};
use tempfile::TempDir;

use super::{Findings, damage};
use crate::support::{options, rows};

/// Has a column of each coding.
const TABLE: &str = "CREATE TABLE t AS SELECT n, nullif(n % 7, 0) AS gaps, n / 3.0 AS real,
    n * 1000000000000000000000.5 AS wide, 'kind ' || n % 5 AS kind, 'row ' || n AS name,
    repeat('long ', 25) || n AS note FROM generate_series(1, 2500) n";

const TOTALS: &str =
    "SELECT sum(n), count(gaps), sum(gaps), max(real), sum(wide), count(DISTINCT kind),
    max(name), sum(length(note)) FROM t";

pub fn damaged(findings: &mut Findings) {
    let folder = TempDir::new().unwrap();
    let run = |sql| rows(&mut Database::open_with(&folder, &options(1))?.connect(), sql);
    let expected = run(TABLE).and_then(|_| run(TOTALS)).unwrap();
    let file =
        fs::read_dir(folder.path().join("segments")).unwrap().next().unwrap().unwrap().path();
    let good = fs::read(&file).unwrap();
    while let Some(mut dice) = findings.next() {
        fs::write(&file, damage(&good, &mut dice)).unwrap();
        let outcome = run(TOTALS);
        findings.judge("a segment", &outcome);
        match outcome {
            Ok(totals) if totals == expected => {}
            Err(error) if error.code() == SqlState::DATA_CORRUPTED => {}
            other => findings.add(format_args!("{other:?}")),
        }
    }
}
