//! Queries that need more memory than a node has.

use std::path::Path;

use shardlift::{Connection, Database, Options, SqlState};

use crate::support::{self, rows};

const LIMIT: u64 = 24 << 20;

/// About 30 MB, in which half of the rows have one value of `hot`.
const TABLE: &str = "CREATE TABLE t AS
    SELECT n, n::bigint * 7919 % 300007 AS k, CASE WHEN n % 2 = 0 THEN 0 ELSE n END AS hot,
        lpad(n::text, 80, '.') AS s
    FROM generate_series(1, 300000) AS g (n)";

/// Each keeps nearly all of `t`, with text that it has computed. 300007 is prime, so `k` is unique.
const LARGE: &[(&str, &str)] = &[
    ("SELECT count(*), count(DISTINCT s || 'x') FROM t", "300000 300000"),
    (
        "SELECT count(*), sum(c) FROM (SELECT count(*) AS c FROM t GROUP BY 'x' || s) AS g",
        "300000 300000",
    ),
    ("SELECT count(*), sum(a.n - b.n) FROM t a JOIN t b ON a.s || 'x' = b.s || 'x'", "300000 0"),
    (
        "SELECT count(*), count(a.n), count(b.n)
         FROM t a FULL JOIN t b ON a.s || a.n % 2 = b.s || '1'",
        "450000 300000 300000",
    ),
    (
        "SELECT count(*), sum(length(b.u)) FROM (SELECT n - 1 AS n, s FROM t) a
         FULL JOIN (SELECT hot, s || s AS u FROM t) b ON a.n = b.hot AND a.s || a.s <> b.u",
        "449999 48000000",
    ),
    ("SELECT n FROM t ORDER BY 'x' || s DESC OFFSET 299998", "2 1"),
    (
        "SELECT sum(r), max(length(u)) FROM (SELECT s || 'x' AS u,
             rank() OVER (PARTITION BY n % 1000 ORDER BY s || 'x') AS r FROM t) AS w",
        "45150000 81",
    ),
    (
        "SELECT sum(r), count(l) FROM (SELECT sum(1) OVER (ORDER BY k) AS r,
             lag(s || 'x') OVER (ORDER BY k) AS l FROM t) AS w",
        "45000150000 299999",
    ),
    (
        "WITH c AS MATERIALIZED (SELECT n, s FROM t)
         SELECT count(s) FROM c WHERE n > (SELECT min(length(s)) FROM c)",
        "299920",
    ),
    (
        "SELECT count(*), sum(length(a)) FROM
             (SELECT string_agg(s, '') AS a FROM t GROUP BY n % 50) AS g",
        "50 24000000",
    ),
];

fn limited(nodes: usize, spill_limit: Option<u64>) -> Options {
    Options { memory: Some(LIMIT), spill_limit, ..support::options(nodes) }
}

fn loaded(database: &Database) -> Connection {
    let mut connection = database.connect();
    connection.execute(TABLE).unwrap();
    connection
}

fn answer(connection: &mut Connection, sql: &str) -> Result<String, shardlift::Error> {
    rows(connection, sql).map(|rows| rows.concat().join(" "))
}

/// The drivers of a failed query take a moment to let go.
fn assert_all_is_freed(connection: &mut Connection) {
    let held = "SELECT memory_used + spilled FROM system.nodes WHERE is_coordinator";
    let is_freed = |_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        answer(connection, held).unwrap() == "0"
    };
    assert!((0..3000).any(is_freed), "memory or spill files are still held");
}

#[test]
fn large_queries_spill() {
    for nodes in [1, 2] {
        let mut connection = loaded(&Database::temporary(&limited(nodes, None)).unwrap());
        for (sql, expected) in LARGE {
            assert_eq!(answer(&mut connection, sql).as_deref(), Ok(*expected), "{nodes}: {sql}");
        }
    }
}

/// This also shows that each of those queries does spill.
#[test]
fn spill_files_have_a_limit_that_a_failed_query_gives_back() {
    let mut connection = loaded(&Database::temporary(&limited(1, Some(1 << 20))).unwrap());
    for (sql, _) in LARGE {
        let outcome = answer(&mut connection, sql).map_err(|error| error.code());
        assert_eq!(outcome, Err(SqlState::SPILL_LIMIT_EXCEEDED), "{sql}");
    }
    assert_all_is_freed(&mut connection);
}

#[test]
fn a_window_gets_through_whatever_its_rows_take() {
    let mut connection = Database::temporary(&limited(1, None)).unwrap().connect();
    // The first has more rows than can be listed in memory. The second has few, but long results.
    let many = "SELECT max(r) FROM (SELECT row_number() OVER (ORDER BY n) AS r
        FROM generate_series(1, 1400000) AS g (n)) AS w";
    assert_eq!(answer(&mut connection, many).unwrap(), "1400000");
    let long = "SELECT max(length(j)) FROM (SELECT string_agg(lpad('', 1000), '') OVER
        (ORDER BY n ROWS 19 PRECEDING) AS j FROM generate_series(1, 1500) AS g (n)) AS w";
    assert_eq!(answer(&mut connection, long).unwrap(), "20000");
}

#[test]
fn a_spilled_sort_keeps_its_first_rows_for_any_reader() {
    let mut connection = support::open(1).connect();
    connection.execute("SET forced_spills = 1").unwrap();
    let sql = "SELECT max(n), sum(n) FROM
        (SELECT n FROM generate_series(1, 100000) AS g (n) ORDER BY n LIMIT 30000) AS s";
    for _ in 0..3 {
        assert_eq!(answer(&mut connection, sql).unwrap(), "30000 450015000");
    }
}

#[test]
fn spill_files_have_no_name() {
    fn files(folder: &Path) -> Vec<std::path::PathBuf> {
        let pattern = format!("{}/**/*", folder.display());
        glob::glob(&pattern).unwrap().map(Result::unwrap).collect()
    }
    let folder = tempfile::tempdir().unwrap();
    let mut connection = Database::open_with(folder.path(), &limited(1, None)).unwrap().connect();
    let before = files(folder.path());
    let sql = "SELECT lpad(n::text, 80, '.') FROM generate_series(1, 300000) AS g (n) ORDER BY 1";
    let mut sorted = connection.query(sql).unwrap();
    assert!(sorted.next().unwrap().unwrap().num_rows() > 0);
    assert_eq!(files(folder.path()), before);
}

#[test]
fn what_cannot_fit_fails_alone_and_names_its_operator() {
    let mut connection = loaded(&Database::temporary(&limited(1, None)).unwrap());
    for (sql, operator) in [
        ("SELECT length(string_agg(s, s)) FROM t", "Aggregate"),
        ("SELECT length(repeat(s, 1000000)) FROM t", "Result"),
        ("SELECT lpad(s, 100000000) FROM t ORDER BY 1", "Sort"),
    ] {
        let error = answer(&mut connection, sql).unwrap_err();
        assert_eq!(error.code(), SqlState::OUT_OF_MEMORY, "{sql}");
        assert_eq!(error.message(), format!("out of memory in operator {operator}"));
    }
    assert_eq!(answer(&mut connection, "SELECT count(*) FROM t").unwrap(), "300000");
}

#[test]
fn a_resource_group_has_only_its_share() {
    let mut connection = Database::temporary(&limited(1, None)).unwrap().connect();
    let sql = "SELECT length(repeat('x', n + 5000000)) FROM generate_series(1, 1) AS g (n)";
    assert_eq!(answer(&mut connection, sql).unwrap(), "5000001");
    connection.execute("CREATE RESOURCE GROUP small WITH (mem_limit = '20%')").unwrap();
    connection.execute("SET resource_group = small").unwrap();
    let error = answer(&mut connection, sql).unwrap_err();
    assert_eq!(error.code(), SqlState::OUT_OF_MEMORY);
    assert!(error.hint().unwrap().contains("mem_limit"));
}

#[test]
fn long_values_go_through_in_small_batches() {
    let mut connection = loaded(&Database::temporary(&limited(1, None)).unwrap());
    let sql = "SELECT sum(length(repeat(s, 1000))) FROM t WHERE n <= 3000";
    assert_eq!(answer(&mut connection, sql).unwrap(), "240000000");
}

#[test]
fn any_request_for_memory_may_fail() {
    let queries = [
        (
            "SELECT count(*), max(b.s) FROM u a LEFT JOIN u b ON a.s || 'x' = b.s || 'x' AND b.n < 9",
            "40 8",
        ),
        (
            "WITH c AS MATERIALIZED (SELECT n % 3 AS m, string_agg('.', '') AS a FROM u GROUP BY 1)
             SELECT length(a), rank() OVER (ORDER BY m) FROM c WHERE m IN (SELECT m + 1 FROM c)
             ORDER BY 2",
            "14 1 13 2",
        ),
        ("INSERT INTO v SELECT n, upper(s) FROM u", ""),
    ];
    for (nodes, spills) in [(1, 0), (1, 2), (3, 0)] {
        let mut connection = support::open(nodes).connect();
        let table = "CREATE TABLE u AS SELECT n, n::text AS s FROM generate_series(1, 40) AS g (n)";
        for sql in
            [table, "CREATE TABLE v (n bigint, s text)", &format!("SET forced_spills = {spills}")]
        {
            connection.execute(sql).unwrap();
        }
        for (sql, expected) in queries {
            // A success ends nothing: some failures only make an operator do without.
            let (mut failures, mut successes, mut inserted) = (0, 0, 0);
            for request in 1.. {
                connection.execute(&format!("SET failing_reservation = {request}")).unwrap();
                let outcome = match expected {
                    "" => connection.execute(sql).map(|_| String::new()),
                    _ => answer(&mut connection, sql),
                };
                match outcome {
                    Ok(actual) => {
                        assert_eq!(actual, expected, "request {request} of {sql}");
                        (successes, inserted) = (successes + 1, inserted + 40);
                    }
                    Err(error) => {
                        assert_eq!(error.code(), SqlState::OUT_OF_MEMORY, "{error}: {sql}");
                        (failures, successes) = (failures + 1, 0);
                    }
                }
                if successes == 15 {
                    break;
                }
            }
            assert!(failures > 0, "{sql}");
            connection.execute("RESET failing_reservation").unwrap();
            assert_all_is_freed(&mut connection);
            if expected.is_empty() {
                let count = answer(&mut connection, "SELECT count(*) FROM v").unwrap();
                assert_eq!(count, inserted.to_string());
            }
        }
    }
}

/// One batch of these calls takes minutes, and the node has no other worker for the next query.
#[test]
fn a_timeout_ends_a_kernel_in_the_middle_of_a_batch() {
    let options = Options { threads: Some(1), ..support::options(1) };
    let database = Database::temporary(&options).unwrap();
    let mut connection = database.connect();
    connection.execute("CREATE TABLE w AS SELECT repeat('ab', 200000) AS s").unwrap();
    connection.execute("SET statement_timeout = '500ms'").unwrap();
    let slow = "SELECT count(*) FROM generate_series(1, 100000) AS g (n), w
        WHERE n > 3000 AND regexp_count(s, '[a-z]', n) = n";
    assert_eq!(answer(&mut connection, slow).unwrap_err().code(), SqlState::CANCELED);
    assert_eq!(answer(&mut database.connect(), "SELECT length(s) FROM w").unwrap(), "400000");
}
