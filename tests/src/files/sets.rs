//! Many files as one relation.

use std::io::Write;
use std::os::fd::AsRawFd;
use std::process::{Command, Stdio};

use super::{Folder, assert_has};
use crate::support::EXECUTABLE;

#[test]
fn columns_are_matched_by_name() {
    let mut folder = Folder::new(3);
    folder.write("d/a.csv", "id,Temp\n1,2\n");
    folder.write("d/b.csv", "temp;note;id\n2.5;x;2\n");
    folder.write("d/_SUCCESS", "");
    for from in ["'~/d'", "'~/d/*.csv'", "'~/d/*'", "read_csv(ARRAY['~/d/a.csv', '~/d/b.csv'])"] {
        assert_eq!(folder.run(&format!("SELECT * FROM {from} ORDER BY 1")), "1|2|NULL; 2|2.5|x");
    }
    let named = "SELECT right(filename, 5) FROM read_csv('~/d', filename => true) WHERE id = 2";
    assert_eq!(folder.run(named), "b.csv");

    folder.run("COPY (SELECT 1 AS a, 1.5 AS b, true AS c) TO '~/1.parquet'");
    folder.run("COPY (SELECT 'x' AS c, 0.25 AS b, 5000000000 AS a) TO '~/2.parquet'");
    assert_eq!(folder.run("SELECT a, b FROM '~/*.parquet' ORDER BY a"), "1|1.50; 5000000000|0.25");
    assert_has(&folder.fail("SELECT c FROM '~/*.parquet'"), &["42804", "2.parquet"]);
    assert_has(&folder.fail("SELECT * FROM '~'"), &["22023", "different formats"]);
    assert_has(&folder.fail("SELECT * FROM '~/*.json'"), &["58P01"]);
}

#[test]
fn partitions_are_columns_and_are_pruned() {
    let mut folder = Folder::new(3);
    folder.run("CREATE TABLE t (y int, k text, v int)");
    folder.run(
        "INSERT INTO t VALUES (2020, 'a/b=c', 1), (2020, NULL, 2), (2021, '..', 3), (2021, '', 4)",
    );
    for format in ["parquet", "csv", "json"] {
        let copy = format!("COPY t TO '~/{format}' (FORMAT {format}, PARTITION_BY (y, k))");
        folder.run(&copy);
        let rows = folder.run(&format!("SELECT y + 1, k, v FROM '~/{format}' ORDER BY v"));
        assert_eq!(rows, "2021|a/b=c|1; 2021|NULL|2; 2022|..|3; 2022|(empty)|4");
        assert_has(&folder.fail(&copy), &["58P02"]);
    }
    folder.run("COPY t FROM '~/csv'");
    assert_eq!(folder.run("SELECT count(*), count(DISTINCT k), sum(y) FROM t"), "8|3|16164");

    // Only a scan would come to the damage.
    folder.write("csv/y=1999/k=z/data.csv", format!("v\n{}1,2\n", "1\n".repeat(400_000)));
    assert_eq!(folder.run("SELECT sum(v) FROM '~/csv' WHERE y > 2020 OR k IS NULL"), "9");
    assert_has(&folder.fail("SELECT sum(v) FROM '~/csv'"), &["line 400002"]);
}

#[test]
fn each_file_that_lacks_a_column_takes_it_from_its_path() {
    let mut folder = Folder::new(1);
    folder.write("d/y=1/f.csv", "v,y\n1,10\n");
    folder.write("d/y=2/f.csv", "v\n2\n");
    folder.write("d/Y=3/f.csv", "v\n3\n");
    assert_eq!(folder.run("SELECT v, y FROM '~/d' ORDER BY v"), "1|10; 2|2; 3|3");
    assert_eq!(folder.run("SELECT v FROM '~/d' WHERE y = 2"), "2");
    folder.write("d/y=none/f.csv", "v\n4\n");
    assert_eq!(folder.run("SELECT sum(v) FROM '~/d'"), "10");
    assert_has(&folder.fail("SELECT y FROM '~/d'"), &["22P02", "none"]);
}

#[test]
fn a_folders_value_is_not_rounded_to_another_files_type() {
    let mut folder = Folder::new(1);
    folder.write("p/k=1/.keep", "");
    folder.write("p/k=2.55/.keep", "");
    folder.run("COPY (SELECT 1 AS v, 1.0 AS k) TO '~/p/k=1/x.parquet'");
    folder.run("COPY (SELECT 2 AS v) TO '~/p/k=2.55/x.parquet'");
    assert_has(&folder.fail("SELECT k FROM '~/p/*/*.parquet'"), &["k=2.55"]);
    assert_eq!(folder.run("SELECT sum(v) FROM '~/p/*/*.parquet'"), "3");
}

#[test]
fn a_descriptor_that_is_used_again_gives_its_new_rows() {
    let (mut folder, (descriptor, _)) = (Folder::new(1), std::io::pipe().unwrap());
    let sql = format!("SELECT n FROM '/dev/fd/{}'", descriptor.as_raw_fd());
    for n in ["1", "2"] {
        let (reader, mut writer) = std::io::pipe().unwrap();
        write!(writer, "n\n{n}\n").unwrap();
        drop(writer);
        // SAFETY: both descriptors are open, and this test's own.
        let reused =
            unsafe { libc::dup3(reader.as_raw_fd(), descriptor.as_raw_fd(), libc::O_CLOEXEC) };
        assert_eq!(reused, descriptor.as_raw_fd());
        assert_eq!([folder.run(&sql), folder.run(&sql)], [n, n]);
    }
}

#[test]
fn a_file_that_changes_fails_the_query() {
    let mut folder = Folder::new(1);
    let text = format!("a\n{}", format!("{}\n", "x".repeat(999)).repeat(60_000));
    folder.write("f.csv", &text);
    let sql = folder.expand("SELECT * FROM '~/f.csv'");
    let mut rows = folder.connection.query(&sql).unwrap();
    rows.next().unwrap().unwrap();
    folder.write("f.csv", "a\n");
    assert_has(rows.find_map(Result::err).unwrap().message(), &["changed"]);
}

#[test]
fn standard_input_is_a_file_unless_it_has_the_statements() {
    let run = |args: &[&str], input: &str| {
        let mut command = Command::new(EXECUTABLE);
        command.args(["run", "--format", "csv"]).args(args);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let sql = "SELECT sum(a) AS s FROM '/dev/stdin';";
    assert_eq!(run(&["--nodes", "2", "-c", sql], "a\n1\n2\n"), "s\n3\n");
    assert_has(&run(&["-"], sql), &["standard input cannot be read"]);
}
