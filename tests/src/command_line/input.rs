//! Where statements come from, and where one ends.

use std::io::{BufRead, BufReader, Write};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::{printed, shardlift, shardlift_reading, spawn};

const RUN_AS_CSV: [&str; 4] = ["run", "--format", "csv", "-"];

#[test]
fn a_statement_runs_as_soon_as_its_semicolon_arrives() {
    let mut child = spawn(&RUN_AS_CSV);
    let mut stdin = child.stdin.take().unwrap();
    let stdout = BufReader::new(child.stdout.take().unwrap());
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || stdout.lines().try_for_each(|line| sender.send(line.unwrap())));
    let next_line = || lines.recv_timeout(Duration::from_secs(60)).unwrap();

    // The second statement is cut inside a string, and inside a character.
    stdin.write_all(b"SELECT 1 AS a; SELECT ';\xC3").unwrap();
    assert_eq!([next_line(), next_line()], ["a", "1"]);
    stdin.write_all(b"\xA9' AS b;").unwrap();
    assert_eq!([next_line(), next_line()], ["b", ";é"]);
    drop(stdin);
    assert!(child.wait().unwrap().success());
}

#[test]
fn texts_files_and_standard_input_run_in_the_order_given() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "SELECT 2 AS b").unwrap();
    let path = file.path().to_str().unwrap();
    let args = ["run", "--format", "csv", "-c", "SELECT 1 AS a", path, "-c", "SELECT 3 AS c", "-"];
    assert_eq!(shardlift_reading(&args, "SELECT 4 AS d").stdout, "a\n1\nb\n2\nc\n3\nd\n4\n");
}

#[test]
fn comments_and_empty_statements_print_nothing() {
    let text = printed("json", "-- a; b\n;; SELECT 1 /* ; */; /* c */ ; -- the end");
    assert_eq!(text.lines().count(), 1, "{text}");
}

#[test]
fn an_unclosed_string_or_comment_is_an_error() {
    for sql in ["SELECT 'a;", "/* SELECT 1;"] {
        let outcome = shardlift_reading(&RUN_AS_CSV, sql);
        assert!(outcome.status == 1 && outcome.stderr.starts_with("ERROR 42601"), "{outcome:?}");
    }
}

#[test]
fn a_byte_order_mark_and_crlf_are_accepted() {
    let outcome = shardlift_reading(&RUN_AS_CSV, "\u{feff}-- note\r\nSELECT 1\r\nAS a;\r\n");
    assert_eq!((outcome.status, outcome.stdout.as_str()), (0, "a\n1\n"));
}

#[test]
fn bytes_that_are_not_utf8_fail_only_their_statement() {
    let args = [&RUN_AS_CSV[..], &["--keep-going"]].concat();
    let outcome = shardlift_reading(&args, b"SELECT 'caf\xE9'; SELECT 1 AS a; SELECT 2 AS \xC3");
    assert_eq!((outcome.status, outcome.stdout.as_str()), (1, "a\n1\n"));
    assert_eq!(outcome.stderr.matches("ERROR 22021").count(), 2, "{outcome:?}");
}

/// Scanning from the statement's start after each read would take many minutes.
#[test]
fn huge_input_is_read_in_linear_time() {
    let (comment, empty_statements) = (";\n".repeat(16 << 20), ";".repeat(1 << 20));
    let script = format!("/*{comment}*/; {empty_statements} SELECT 1 AS a");
    assert_eq!(shardlift_reading(&RUN_AS_CSV, script).stdout, "a\n1\n");
}

#[test]
fn the_shell_says_that_its_database_is_temporary_and_outlives_an_error() {
    let outcome = shardlift_reading(&["--format", "csv"], "SELECT oops;\nSELECT 1 AS a;\n");
    assert!(outcome.stderr.contains("temporary"), "{outcome:?}");
    assert_eq!(outcome.stdout, "a\n1\n");
}

#[test]
fn the_readmes_tour_shows_a_plan_and_its_result() {
    let tour = include_str!("../../../docs/tour.sql").replace("load_tpch(0.1)", "load_tpch(0.001)");
    let outcome = shardlift(&["run", "--nodes", "3", "-c", &tour]);
    assert_eq!(outcome.status, 0, "{outcome:?}");
    for part in ["Streaming (type: GATHER)", "AUTOMOBILE", "(5 rows)"] {
        assert!(outcome.stdout.contains(part), "no {part:?} in\n{}", outcome.stdout);
    }
}
