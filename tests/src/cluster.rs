//! Real node processes: exchanges under pressure, cancellation, commits, and failures.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use shardlift::{Connection, Database, Options, SqlState};

use crate::support::{EXECUTABLE, failure, open, rows, run, spelled, text};

/// Has 10^12 rows, so it ends only by being stopped.
const ENDLESS: &str = "numbers a, numbers b, numbers c";

/// A database whose table `numbers` has each `n` from 0 to 9999.
fn with_numbers(nodes: usize) -> (Database, Connection) {
    let database = open(nodes);
    let mut connection = database.connect();
    let script = "
        CREATE TABLE digits AS
            SELECT * FROM (VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)) AS v (d);
        CREATE TABLE numbers AS
            SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d AS n
            FROM digits a, digits b, digits c, digits e DISTRIBUTED BY (n)";
    run(&mut connection, script);
    (database, connection)
}

/// Fails instead of hanging.
fn in_time(test: impl FnOnce() + Send + 'static) {
    let (alive, ended) = mpsc::channel::<()>();
    let thread = thread::spawn(move || (test(), drop(alive)));
    let outcome = ended.recv_timeout(Duration::from_secs(120));
    assert_eq!(outcome, Err(mpsc::RecvTimeoutError::Disconnected), "the test hangs");
    thread.join().unwrap();
}

fn signal(database: &Database, node: &str, signal: libc::c_int) {
    let processes = database.node_processes();
    let (_, id) = processes.iter().find(|(name, _)| name == node).unwrap();
    crate::support::send_signal(*id, signal);
}

#[test]
fn a_killed_node_fails_the_query_and_is_named() {
    in_time(|| {
        let (database, mut connection) = with_numbers(3);
        let mut result =
            connection.query(&format!("SELECT a.n + b.n + c.n FROM {ENDLESS}")).unwrap();
        result.next().unwrap().unwrap();
        signal(&database, "w2", libc::SIGKILL);
        let error = result.find_map(Result::err).unwrap();
        assert_eq!(error.code(), SqlState::CONNECTION_FAILURE);
        assert_eq!(error.message(), "could not reach node \"w2\": its process ended");
        assert!(result.next().is_none());

        assert_eq!(failure(&mut connection, "SELECT sum(n) FROM numbers"), error);
        assert_eq!(failure(&mut connection, "INSERT INTO numbers VALUES (1)"), error);
        assert_eq!(text(&mut connection, "SELECT 1"), "1");
    });
}

#[test]
fn a_silent_node_fails_the_query_and_can_come_back() {
    in_time(|| {
        let (database, mut connection) = with_numbers(2);
        signal(&database, "w1", libc::SIGSTOP);
        let error = failure(&mut connection, "INSERT INTO numbers SELECT n FROM numbers");
        assert_eq!(error.message(), "could not reach node \"w1\": it does not respond");

        signal(&database, "w1", libc::SIGCONT);
        let sum = loop {
            match rows(&mut connection, "SELECT sum(n) FROM numbers") {
                Ok(sum) => break sum,
                Err(again) => assert_eq!(again, error),
            }
            thread::sleep(Duration::from_millis(50));
        };
        assert_eq!(sum, [["49995000"]]);
        // The nodes' link to each other has lasted.
        assert_eq!(text(&mut connection, "SELECT count(DISTINCT n / 2) FROM numbers"), "5000");
    });
}

#[test]
fn nodes_end_with_a_killed_parent() {
    in_time(|| {
        let mut command = Command::new(EXECUTABLE);
        command.args(["run", "--nodes", "2", "--format", "json", "-"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut parent = command.spawn().unwrap();
        writeln!(parent.stdin.as_mut().unwrap(), "CREATE TABLE t AS SELECT 1 AS n;").unwrap();
        let mut line = String::new();
        BufReader::new(parent.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line.trim(), r#"{"status":"SELECT 1"}"#);

        parent.kill().unwrap();
        parent.wait().unwrap();
        // The nodes share the parent's standard error, so it stays open while any of them lives.
        parent.stderr.unwrap().read_to_end(&mut Vec::new()).unwrap();
    });
}

#[test]
#[ignore = "needs root and ip; .ci/namespaces runs it"]
fn across_namespaces_local_nodes_make_do_with_a_narrow_loopback() {
    let script = r#"ip link set lo up mtu 1500 && "$0" run --nodes 2 --format csv -c "$1" "#;
    let sql = "CREATE TABLE t AS SELECT generate_series(1, 100000) AS n; \
               SELECT count(DISTINCT n / 2) FROM t";
    let output = Command::new("unshare").args(["-n", "sh", "-c", script, EXECUTABLE, sql]).output();
    let output = output.unwrap();
    assert_eq!(output.stdout, b"count\n50001\n", "{}", output.stderr.escape_ascii());
}

#[test]
fn a_program_that_is_no_node_is_reported() {
    let options =
        Options { nodes: Some(2), node_executable: Some("false".into()), ..Options::default() };
    let error = Database::temporary(&options).err().unwrap();
    assert_eq!(
        error.message(),
        "could not start nodes with \"false\": it does not answer as a node"
    );
}

#[test]
fn no_exchange_deadlocks_on_tiny_buffers() {
    in_time(|| {
        let (_database, mut connection) = with_numbers(3);
        let descending: Vec<_> = (0..10_000).rev().map(|n| n.to_string()).collect();
        let cases = [
            ("SELECT n FROM numbers ORDER BY n DESC", descending.join(" ")),
            ("SELECT count(*) FROM (SELECT 1 FROM numbers LIMIT 9000) AS t", "9000".to_owned()),
            (
                "SELECT count(*), sum(c.n) FROM numbers a JOIN numbers b ON a.n / 2 = b.n + 1
                 JOIN numbers c ON c.n + 1 = b.n + 1",
                "9998 24985002".to_owned(),
            ),
            // One row is built, so on all nodes but one the join may never ask for its other input.
            (
                "SELECT count(*) FROM (
                     SELECT a.n FROM numbers a JOIN (SELECT n FROM numbers WHERE n = 7) b
                     ON a.n % 10 = b.n + 0
                     UNION ALL SELECT n / 2 FROM numbers GROUP BY n / 2) AS t",
                "6000".to_owned(),
            ),
        ];
        for (joins, aggregates) in [("redistribute", "one"), ("broadcast", "two")] {
            let shape =
                format!("SET join_distribution = {joins}; SET aggregate_phases = {aggregates}");
            run(&mut connection, &format!("{shape}; SET exchange_buffer = '256B'"));
            for (sql, expected) in &cases {
                assert!(text(&mut connection, sql) == *expected, "{shape}; {sql}");
            }
        }
    });
}

#[test]
fn a_merging_gather_keeps_the_order_of_floats_and_intervals() {
    let mut connection = open(3).connect();
    let script = "
        CREATE TABLE t (id integer, x double precision, i interval) DISTRIBUTED BY (id);
        INSERT INTO t VALUES (1, '-Infinity', '-1 mon'), (2, '-2', '-29 days'), (3, '-1', '1 hour'),
            (4, '0', '1 day'), (5, '-0', '24 hours'), (6, '0', '1 day'), (7, '1', '25 hours'),
            (8, 'Infinity', '1 mon'), (9, 'NaN', '31 days'), (10, NULL, NULL)";
    run(&mut connection, script);
    for key in ["x", "i"] {
        let mut ids =
            |order| text(&mut connection, &format!("SELECT id FROM t ORDER BY {key} {order}"));
        assert_eq!(ids(", id"), "1 2 3 4 5 6 7 8 9 10");
        assert_eq!(ids("DESC NULLS LAST, id"), "9 8 7 4 5 6 3 2 1 10");
    }
}

#[test]
fn the_first_error_crosses_the_exchanges() {
    in_time(|| {
        let (_database, mut connection) = with_numbers(3);
        run(&mut connection, "SET exchange_buffer = '1kB'; SET join_distribution = redistribute");
        for row in (0..10_000).step_by(1111) {
            let sql = format!(
                "SELECT b.n % 7, count(*) FROM numbers a JOIN numbers b ON 100 / (a.n - {row}) = b.n + 1
                 GROUP BY 1 ORDER BY 1"
            );
            assert_eq!(failure(&mut connection, &sql).code(), SqlState::DIVISION_BY_ZERO);
        }
    });
}

#[test]
fn a_satisfied_limit_stops_senders_that_have_no_row_to_send() {
    in_time(|| {
        let (_database, mut connection) = with_numbers(3);
        let endless = format!("SELECT max(a.n % (b.n + c.n + 1)) FROM {ENDLESS}");
        let sql = format!("{endless} UNION ALL SELECT count(n) FROM numbers LIMIT 1");
        assert_eq!(text(&mut connection, &sql), "10000");
    });
}

#[test]
fn a_timeout_cancels_reads_and_writes() {
    for nodes in [1, 3] {
        in_time(move || {
            let (database, mut connection) = with_numbers(nodes);
            run(&mut connection, "SET statement_timeout = '100ms'");
            for sql in [
                format!("SELECT max(a.n % (b.n + c.n + 1)) FROM {ENDLESS}"),
                format!("SELECT a.n + b.n + c.n FROM {ENDLESS}"),
                format!("CREATE TABLE t AS SELECT a.n + b.n + c.n AS n FROM {ENDLESS}"),
            ] {
                let start = Instant::now();
                let result = connection.query(&sql);
                let error = result.map_or_else(Some, |mut rows| rows.find_map(Result::err));
                assert_eq!(error.unwrap().code(), SqlState::CANCELED);
                assert!(start.elapsed() >= Duration::from_millis(100));
            }
            let mut connection = database.connect();
            assert_eq!(
                failure(&mut connection, "SELECT * FROM t").code(),
                SqlState::UNDEFINED_TABLE
            );
        });
    }
}

#[test]
fn a_write_that_fails_on_one_node_leaves_nothing_on_any() {
    let (_database, mut connection) = with_numbers(3);
    let faulty = "SELECT n / (n - 9999) AS n FROM numbers";
    for sql in [format!("INSERT INTO numbers {faulty}"), format!("CREATE TABLE t AS {faulty}")] {
        assert_eq!(failure(&mut connection, &sql).code(), SqlState::DIVISION_BY_ZERO);
    }
    run(&mut connection, "INSERT INTO numbers VALUES (5); CREATE TABLE orders (n integer)");
    assert_eq!(text(&mut connection, "SELECT count(n), sum(n) FROM numbers"), "10001 49995005");
    assert_eq!(failure(&mut connection, "CALL load_tpch(0.001)").code(), SqlState::DUPLICATE_TABLE);
    for table in ["t", "nation", "lineitem"] {
        let error = failure(&mut connection, &format!("SELECT * FROM {table}"));
        assert_eq!(error.code(), SqlState::UNDEFINED_TABLE);
    }
}

#[test]
fn a_query_reads_one_version_while_its_table_changes() {
    in_time(|| {
        let (database, mut connection) = with_numbers(3);
        run(&mut connection, "SET exchange_buffer = '1kB'");
        let sql = "SELECT n FROM numbers UNION ALL SELECT n FROM numbers";
        let unread = connection.query(sql).unwrap();
        let script = "INSERT INTO numbers SELECT n FROM numbers; DROP TABLE numbers; SELECT 1";
        run(&mut database.connect(), script);
        assert_eq!(spelled(unread).unwrap().len(), 20_000);
    });
}

#[test]
fn readers_see_concurrent_commits_whole() {
    in_time(|| {
        let (database, mut connection) = with_numbers(3);
        run(&mut connection, "CREATE TABLE t (d integer) DISTRIBUTED BY (d)");
        let writers = [(); 2].map(|()| {
            let mut writer = database.connect();
            let insert = move |_| run(&mut writer, "INSERT INTO t SELECT d FROM digits");
            thread::spawn(move || (0..10).for_each(insert))
        });
        while !writers.iter().all(|writer| writer.is_finished()) {
            let sql = "SELECT coalesce(sum(d + 1), 0) % 55 FROM t";
            assert_eq!(text(&mut connection, sql), "0");
        }
        assert_eq!(text(&mut connection, "SELECT count(d) FROM t"), "200");
    });
}

#[test]
fn only_rows_between_processes_count_as_exchanged() {
    for nodes in [1, 3] {
        let (_database, mut connection) = with_numbers(nodes);
        let mut result = connection.query("SELECT n FROM numbers").unwrap();
        assert_eq!(result.by_ref().map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 10_000);
        // Numbers below 10,000 travel in two bytes.
        let expected = if nodes == 1 { 0..1 } else { 20_000..25_000 };
        assert!(expected.contains(&result.metrics().bytes_exchanged), "{:?}", result.metrics());
    }
}

#[test]
fn a_deep_statement_needs_no_deep_stack_of_the_caller() {
    let (_database, mut connection) = with_numbers(3);
    let sql = format!("SELECT {}n FROM numbers WHERE n = 3", "n + ".repeat(900));
    let caller = thread::Builder::new().stack_size(128 << 10);
    let caller = caller.spawn(move || text(&mut connection, &sql)).unwrap();
    assert_eq!(caller.join().unwrap(), "2703");
}
