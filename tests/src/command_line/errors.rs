//! Exit statuses, and how errors are shown.

use std::io::{BufRead, BufReader};

use super::{DIGITS, NUMBERS, Outcome, printed, shardlift, spawn};

/// The source line and the caret's line of a statement's error.
fn excerpt(sql: &str) -> Vec<String> {
    let outcome = shardlift(&["run", "-c", sql]);
    assert!(outcome.stderr.starts_with("ERROR 42703: "), "{outcome:?}");
    outcome.stderr.lines().skip(1).take(2).map(str::to_owned).collect()
}

#[test]
fn a_failed_statement_ends_the_run_unless_told_to_keep_going() {
    let args = ["run", "--format", "csv", "-c", "SELECT 1 AS a; SELECT 1 / 0; SELECT 2 AS b"];
    let outcome = shardlift(&args);
    assert_eq!((outcome.status, outcome.stdout.as_str()), (1, "a\n1\n"));
    assert!(outcome.stderr.starts_with("ERROR 22012: division by zero\n"), "{outcome:?}");

    let outcome = shardlift(&[&args[..], &["--keep-going"]].concat());
    assert_eq!((outcome.status, outcome.stdout.as_str()), (1, "a\n1\nb\n2\n"));
}

#[test]
fn wrong_usage_gives_status_2_before_anything_runs() {
    let cases: [&[&str]; 8] = [
        &["walk"],
        &["run", "--format", "xml"],
        &["run", "--nodes", "0"],
        &["run", "--memory", "lots"],
        &["run", "-c", "SELECT 1", "no-such-file.sql"],
        &["run", "-c", "SELECT 1", "."],
        &["compile", "-c", "SELECT 1"],
        &["compile", "--emit", "plan", "-c", "-- nothing"],
    ];
    for args in cases {
        let outcome = shardlift(args);
        assert_eq!((outcome.status, outcome.stdout.as_str()), (2, ""), "{args:?}");
        assert!(outcome.stderr.starts_with("error: "), "{outcome:?}");
    }
}

#[test]
fn help_has_examples() {
    let outcome = shardlift(&["--help"]);
    assert_eq!(outcome.status, 0);
    assert!(outcome.stdout.contains("shardlift run --nodes 3"), "{outcome:?}");
}

#[test]
fn the_caret_is_on_the_line_of_the_script() {
    let lines = excerpt("SELECT 1;\r\n\r\nSELECT 2,\r\n  oops,\r\n  3");
    assert_eq!(lines, ["LINE 4:   oops,", "          ^"]);
}

#[test]
fn the_caret_allows_for_tabs_and_wide_characters() {
    let lines = excerpt("SELECT\t'é日本', oops");
    assert_eq!(lines, ["LINE 1: SELECT    'é日本', oops".to_owned(), " ".repeat(27) + "^"]);
}

#[test]
fn a_long_line_is_cut_around_the_caret() {
    let lines = excerpt(&format!("SELECT {0}oops, {0}1", "1, ".repeat(200)));
    assert!(lines[0].len() < 140, "{lines:?}");
    assert_eq!(lines[0].find("oops"), lines[1].find('^'));
}

#[test]
fn an_error_spells_out_control_characters() {
    let outcome = shardlift(&["run", "-c", "SELECT \"\u{1b}[2J\""]);
    assert_eq!(outcome.stderr.matches(r"\u{1b}[2J").count(), 2, "{outcome:?}");
    assert!(!outcome.stderr.contains('\u{1b}'));
}

#[test]
fn an_error_in_a_file_names_the_file_and_line() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "SELECT 1;\n\nSELECT\n  oops;\n").unwrap();
    let path = file.path().to_str().unwrap();
    let outcome = shardlift(&["run", path]);
    assert!(outcome.stderr.starts_with(&format!("{path}:4: ERROR 42703: ")), "{outcome:?}");
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let mut child = spawn(&["run", "-c", DIGITS, "-c", &format!("SELECT * FROM {NUMBERS}")]);
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next();
    assert_eq!(first.unwrap().unwrap(), "CREATE TABLE");
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn a_file_on_which_a_library_panics_is_just_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet").display().to_string();
    printed("csv", &format!("COPY (SELECT 'a' AS s) TO '{path}'"));
    let mut bytes = std::fs::read(&path).unwrap();
    // In Thrift: the dictionary page becomes a data page, which then lacks the header of one.
    assert_eq!(bytes[4..6], [0x15, 4]);
    bytes[5] = 0;
    std::fs::write(&path, bytes).unwrap();
    let Outcome { stderr, .. } = shardlift(&["run", "-c", &format!("FROM '{path}'")]);
    assert!(
        stderr.starts_with("ERROR XX001") && stderr.contains("could not be decoded"),
        "{stderr}"
    );
}
