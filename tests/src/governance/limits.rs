//! Statements that are too large or too deep are refused, and those within the limits run.

use super::*;

/// What comes first, what is repeated before and after the middle, the middle, and what comes last.
type Chain = [&'static str; 5];

const CHAINS: &[Chain] = &[
    ["SELECT ", "n + ", "", "n", " FROM one"],
    ["SELECT ", "s || ", "", "s", " FROM one"],
    ["SELECT ", "n = 2 OR ", "", "n = 1", " FROM one"],
    ["SELECT ", "NOT ", "", "n = 1", " FROM one"],
    ["SELECT ", "- ", "", "n", " FROM one"],
    ["SELECT ", "", "::int", "n", " FROM one"],
    ["SELECT ", "", " IS NULL", "n", " FROM one"],
    ["SELECT ", "(", ")", "n", " FROM one"],
    ["SELECT ", "abs(", ")", "n", " FROM one"],
    ["SELECT ", "CAST(", " AS int)", "n", " FROM one"],
    ["SELECT ", "CASE WHEN n = 1 THEN ", " END", "n", " FROM one"],
    ["SELECT count(*) FROM (", "SELECT 1 UNION ALL ", "", "SELECT 1", ") u"],
    ["", "SELECT * FROM (", ") u", "SELECT n FROM one", ""],
    ["", "WITH w AS (", ") SELECT * FROM w", "SELECT n FROM one", ""],
    ["SELECT ", "(SELECT ", ")", "1", ""],
    ["SELECT n FROM ", "", " JOIN (SELECT 1 AS n) USING (n)", "one", ""],
    ["SELECT ", "n, ", "", "n", " FROM one"],
];

/// No length of these is valid.
const NONSENSE: &[Chain] = &[
    ["SELECT ", "ARRAY[", "]", "1", ""],
    ["SELECT ", "", "[1]", "(ARRAY[1])", ""],
    ["SELECT ", "", ".a", "one", " FROM one"],
    ["SELECT * FROM one", " JOIN one", " ON true", "", ""],
    ["", "EXPLAIN ", "", "SELECT 1", ""],
];

fn statement([first, before, after, middle, last]: Chain, length: usize) -> String {
    [first, &before.repeat(length), middle, &after.repeat(length), last].concat()
}

fn connect() -> Connection {
    let mut connection = support::open(1).connect();
    run_all(&mut connection, &["CREATE TABLE one AS SELECT 1 AS n, 'a' AS s"]);
    connection
}

/// Whatever the length, the process lives and the error is no bug's.
fn run_or_refuse(length: usize) {
    let mut connection = connect();
    for &chain in CHAINS.iter().chain(NONSENSE) {
        if let Err(error) = rows(&mut connection, &statement(chain, length)) {
            let is_limit = error.code().as_str().starts_with("54");
            let is_nonsense = NONSENSE.contains(&chain) && error.code() != SqlState::INTERNAL;
            assert!(is_limit || is_nonsense, "{chain:?}: {error:?}");
        }
    }
}

#[test]
fn chains_of_ordinary_length_run() {
    let mut connection = connect();
    for &chain in CHAINS {
        assert_eq!(
            rows(&mut connection, &statement(chain, 50)).map(|it| it.len()),
            Ok(1),
            "{chain:?}"
        );
    }
    assert_eq!(text(&mut connection, &statement(CHAINS[0], 900)), "901");
}

#[test]
fn long_chains_never_overflow_the_stack() {
    run_or_refuse(5000);
    let mut connection = connect();
    for sql in [statement(CHAINS[0], 1_000_000), statement(NONSENSE[3], 100_000)] {
        assert_eq!(code(&mut connection, &sql), SqlState::TOO_COMPLEX);
    }
}

#[test]
fn sizes_past_their_limits_are_refused() {
    let columns = Vec::from_iter((0..4097).map(|n| format!("c{n} int"))).join(", ");
    let mut connection = connect();
    for (sql, expected) in [
        (format!("SELECT '{}'", " ".repeat(64 << 20)), SqlState::LIMIT_EXCEEDED),
        (format!("CREATE TABLE wide ({columns})"), SqlState::TOO_MANY_COLUMNS),
        (statement(["SELECT ", "n, ", "", "n", " FROM one"], 4096), SqlState::TOO_MANY_COLUMNS),
        ("SELECT repeat(s, 300000000) FROM one".to_owned(), SqlState::LIMIT_EXCEEDED),
        ("SELECT lpad(s, 2000000000) FROM one".to_owned(), SqlState::LIMIT_EXCEEDED),
    ] {
        assert_eq!(rows(&mut connection, &sql).unwrap_err().code(), expected, "{sql:.50}");
    }
}

#[cfg(feature = "long")]
mod long {
    #[test]
    fn chains_of_a_million_never_overflow_the_stack() {
        [990, 100_000, 1_000_000].into_iter().for_each(super::run_or_refuse);
    }
}
