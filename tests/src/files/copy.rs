//! COPY.

use std::fs::File;
use std::process::Command;

use super::{Folder, assert_has};
use crate::support::EXECUTABLE;

#[test]
fn every_type_reads_back_exactly() {
    let mut folder = Folder::new(1);
    let columns = "(id int, b boolean, s smallint, r real, f float8, d numeric(5,2), w numeric(38,10), t text, \
                   c char(3), day date, at timestamp, tz timestamptz, tm time, i interval, y bytea, u uuid, a text[])";
    folder.run(&format!("CREATE TABLE t {columns}"));
    folder.run(
        "INSERT INTO t VALUES (1, true, -32768, 0.1, 1e300, -0.05, 1234567890123456789.0123456789, \
         E' a,\"b\"\\r\\n\\t\\\\N é ', 'x', '0044-03-15 BC', '2020-01-01 01:02:03.000004', '2020-01-01 00:00+02', \
         '24:00', '-1 month 2 days 00:00:00.000001', '\\x00ff', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', ARRAY['a,b', NULL, ''])",
    );
    folder.run("INSERT INTO t (id, f, t, day, a) VALUES (2, 'NaN', '', '2024-02-29', '{}'), (3, '-0', '\\N', NULL, NULL)");
    folder.run("INSERT INTO t (id) VALUES (NULL)");
    let expected = folder.run("SELECT * FROM t ORDER BY id");
    let files = [
        "'~/f.parquet'",
        "'~/f.csv'",
        "'~/f.csv.gz'",
        "'~/f.tsv.zst'",
        "'~/f.jsonl'",
        "'~/f.txt'",
        "'~/g' (DELIMITER ',')",
        "'~/h' WITH CSV HEADER DELIMITER AS ';' NULL 'nil' QUOTE '''' ESCAPE '\\'",
        "'~/i' (FORMAT csv, HEADER match, DELIMITER '-', ENCODING 'WIN1252')",
    ];
    for file in files {
        folder.run(&format!("COPY t TO {file}"));
        folder.run(&format!("CREATE TABLE u {columns}"));
        folder.run(&format!("COPY u FROM {file}"));
        assert_eq!(folder.run("SELECT * FROM u ORDER BY id"), expected, "{file}");
        folder.run("DROP TABLE u");
    }
    folder.run("COPY t TO '~/f.parquet' (COMPRESSION zstd)");
    // Parquet has no CHAR, so that column comes back as text.
    let expected = expected.replace("|x  |", "|x|");
    assert_eq!(folder.run("SELECT * FROM '~/f.parquet' ORDER BY id"), expected);
}

#[test]
fn rows_keep_their_order() {
    let mut folder = Folder::new(3);
    folder.run("COPY (SELECT n FROM generate_series(1, 50000) AS n ORDER BY n DESC) TO '~/f.csv'");
    let lines: String = (1..=50_000).rev().map(|n| format!("{n}\n")).collect();
    assert!(folder.read("f.csv") == format!("n\n{lines}"));
}

#[test]
fn a_failed_export_leaves_the_old_file() {
    let mut folder = Folder::new(1);
    folder.write("f.csv", "old");
    let failing = "COPY (SELECT 1 / (50000 - n) FROM generate_series(1, 50000) AS n) TO '~/f.csv'";
    assert_has(&folder.fail(failing), &["22012"]);
    assert_eq!(folder.read("f.csv"), "old");
    assert_eq!(folder.path.path().read_dir().unwrap().count(), 1);
    assert_has(&folder.fail("COPY (SELECT 1) TO '~'"), &["58030"]);
    assert_has(&folder.fail("COPY (SELECT 1) TO '~/no/f.csv'"), &["58P01"]);
    assert_has(&folder.fail("COPY (SELECT 1) TO PROGRAM 'cat'"), &["0A000"]);

    folder.run("COPY (SELECT 1 AS a WHERE false) TO '~/f.parquet'");
    assert_eq!(folder.run("SELECT count(a) FROM '~/f.parquet'"), "0");
    folder
        .run("COPY (SELECT '=1+1' AS a, -1 AS b) TO '~/f.csv' (SPREADSHEET_SAFE, FORCE_QUOTE (a))");
    assert_eq!(folder.read("f.csv"), "a,b\n\"'=1+1\",-1\n");
}

#[test]
fn a_load_is_all_or_nothing() {
    let mut folder = Folder::new(3);
    folder.run("CREATE TABLE t (a int PRIMARY KEY, b varchar(3), c int DEFAULT 7)");
    let rows: String = (0..50_000).map(|n| format!("{n}| x |\n")).collect();
    for (last, parts) in [
        ("x|y|", &["22P02", "\"x\"", "column \"a\"", "line 50001 of \"~/f.tbl\""][..]),
        ("1,234|y|", &["22P02"]),
        ("-1|long|", &["22001", "column \"b\""]),
        ("5|y|", &["23505"]),
        ("|y|", &["23502"]),
    ] {
        folder.write("f.tbl", format!("{rows}{last}\n"));
        assert_has(&folder.fail("COPY t (a, b) FROM '~/f.tbl'"), parts);
        assert_eq!(folder.run("SELECT count(*) FROM t"), "0");
    }
    folder.write("f.tbl", rows);
    folder.run("COPY t (a, b) FROM '~/f.tbl'");
    assert_eq!(folder.run("SELECT count(*), min(b), min(c) FROM t"), "50000| x |7");

    folder.write("f.csv", "-1,,\"\"\n");
    folder.run("COPY t FROM '~/f.csv' (FORMAT csv, FORCE_NOT_NULL (b), FORCE_NULL (c))");
    assert_eq!(folder.run("SELECT * FROM t WHERE a < 0"), "-1|(empty)|NULL");
}

#[test]
fn the_file_behind_standard_output_is_not_replaced() {
    let folder = Folder::new(1);
    folder.write("log", "earlier\n");
    for path in ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "/etc/../dev/fd/1"] {
        let log = File::options().append(true).open(folder.expand("~/log")).unwrap();
        let sql = format!("COPY (SELECT 1) TO '{path}'");
        let output = Command::new(EXECUTABLE).args(["run", "-c", &sql]).stdout(log).output();
        assert_has(&String::from_utf8(output.unwrap().stderr).unwrap(), &["0A000", "--format csv"]);
        assert_eq!(folder.read("log"), "earlier\n");
    }
}

#[test]
fn a_file_is_what_its_name_says() {
    let mut folder = Folder::new(1);
    folder.run("COPY (SELECT 1) TO '~/F.CSV.GZ'");
    assert!(std::fs::read(folder.expand("~/F.CSV.GZ")).unwrap().starts_with(&[0x1f, 0x8b]));
    assert_has(&folder.fail("COPY (SELECT 1 AS a, 2 AS a) TO '~/f.json'"), &["42701", "\"a\""]);
}

#[test]
fn the_end_marker_of_the_text_format_is_no_row() {
    let mut folder = Folder::new(1);
    folder.run("CREATE TABLE t (s text)");
    // The second ends exactly where a read does.
    for (lines, count) in [("\\\\.\n".to_owned(), "1"), ("x".repeat((256 << 10) - 4) + "\n", "2")] {
        folder.write("f.txt", lines + "\\.\n");
        folder.run("COPY t FROM '~/f.txt'");
        assert_eq!(folder.run("SELECT count(*) FROM t"), count);
    }
    assert_eq!(folder.run("SELECT min(s) FROM t"), "\\.");
    folder.write("f.txt", "a\n\\.\nb\n");
    assert_has(&folder.fail("COPY t FROM '~/f.txt'"), &["22P04", "end marker", "line 2"]);
}
