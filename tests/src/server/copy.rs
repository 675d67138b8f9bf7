//! COPY over the connection.

use std::io::{Read, Write};

use postgres::Client;

use super::raw::Raw;
use super::{Server, code, text};

fn copy_out(client: &mut Client, sql: &str) -> Vec<u8> {
    let mut data = Vec::new();
    client.copy_out(sql).unwrap().read_to_end(&mut data).unwrap();
    data
}

fn copy_in(client: &mut Client, sql: &str, data: &[u8]) -> Result<u64, postgres::Error> {
    let mut writer = client.copy_in(sql)?;
    writer.write_all(data).unwrap();
    writer.finish()
}

const KINDS: &str = r#"CREATE TABLE kinds AS SELECT * FROM (VALUES
    (1, true, -1.50, 1e-7::float8, E'a\tb\n"c",\\', 'x'::char(2), '\x00ff'::bytea, '{1,NULL}'::int[],
     date '0044-03-15 BC', timestamptz '2024-01-01 12:00:00.5+00', interval '1 day -2 hours'),
    (2, NULL, NULL, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL),
    (3, NULL, NULL, NULL, '\.', NULL, NULL, NULL, NULL, NULL, NULL),
    (4, NULL, NULL, NULL, ' \N ', NULL, NULL, NULL, NULL, NULL, NULL)) v"#;

#[test]
fn every_format_brings_back_what_it_took() {
    let server = Server::start(&["--nodes", "2"]);
    let mut client = server.connect();
    text(&mut client, KINDS);
    text(&mut client, "SET TIME ZONE 'America/St_Johns'");
    let before = text(&mut client, "SELECT * FROM kinds ORDER BY 1");
    for options in ["", "CSV HEADER", "(FORMAT csv, DELIMITER ';', QUOTE '''', NULL '-')", "BINARY"]
    {
        let data = copy_out(&mut client, &format!("COPY kinds TO STDOUT {options}"));
        text(&mut client, "TRUNCATE kinds");
        let copied = copy_in(&mut client, &format!("COPY kinds FROM STDIN {options}"), &data);
        assert_eq!(copied.unwrap(), 4, "{options}");
        assert_eq!(text(&mut client, "SELECT * FROM kinds ORDER BY 1"), before, "{options}");
    }
}

#[test]
fn lines_are_those_of_postgresql() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    let query = r#"SELECT true AS "a,b", NULL AS c, '' AS d, E'\t\\\n"' AS e, 1 AS f"#;
    for (options, lines) in [
        ("", "t\t\\N\t\t\\t\\\\\\n\"\t1\n"),
        ("(FORMAT csv, HEADER)", "\"a,b\",c,d,e,f\nt,,\"\",\"\t\\\n\"\"\",1\n"),
        ("CSV ESCAPE '\\' FORCE QUOTE f", "t,,\"\",\"\t\\\\\n\\\"\",\"1\"\n"),
    ] {
        let data = copy_out(&mut client, &format!("COPY ({query}) TO STDOUT {options}"));
        assert_eq!(String::from_utf8(data).unwrap(), lines, "{options}");
    }
}

#[test]
fn options_may_come_without_parentheses() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    text(&mut client, "CREATE TABLE t (a text, b text)");
    copy_in(&mut client, "COPY t FROM STDIN CSV FORCE NOT NULL a FORCE NULL b", b",\"\"\n")
        .unwrap();
    assert_eq!(text(&mut client, "SELECT * FROM t"), "|NULL");
}

#[test]
fn a_time_without_a_zone_is_read_in_the_sessions() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    text(&mut client, "CREATE TABLE t (at timestamptz); SET TIME ZONE 'Europe/Paris'");
    copy_in(&mut client, "COPY t FROM STDIN", b"2024-07-01 12:00\n\\.\n").unwrap();
    assert_eq!(text(&mut client, "SELECT at AT TIME ZONE 'UTC' FROM t"), "2024-07-01 10:00:00");
}

#[test]
fn a_copy_that_fails_or_is_given_up_loads_nothing() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    text(&mut client, "CREATE TABLE t (n int, s text)");
    let error = copy_in(&mut client, "COPY t FROM STDIN", b"1\ta\nx\tb\n").unwrap_err();
    assert!(format!("{error:?}").contains("STDIN"), "{error:?}");
    assert_eq!(code::<()>(Err(error)), "22P02");
    let binary = copy_out(&mut client, "COPY (SELECT 1, 'abc') TO STDOUT BINARY");
    for data in [&binary[..binary.len() - 3], &binary[1..], &binary.repeat(2)] {
        assert_eq!(code(copy_in(&mut client, "COPY t FROM STDIN BINARY", data)), "22P04");
    }
    let ended_early = copy_in(&mut client, "COPY t (s) FROM STDIN", b"a long line\n\\.\nb\n");
    assert_eq!(code(ended_early), "22P04");
    assert_eq!(code(client.batch_execute("COPY (INSERT INTO t VALUES (1)) TO STDOUT")), "0A000");
    assert_eq!(code(client.copy_in("COPY absent FROM STDIN")), "42P01");

    let mut writer = client.copy_in("COPY t FROM STDIN").unwrap();
    writer.write_all(b"1\ta\n").and_then(|()| writer.flush()).unwrap();
    drop(writer);
    assert_eq!(copy_in(&mut client, "COPY t FROM STDIN CSV", b"").unwrap(), 0);
    assert_eq!(text(&mut client, "SELECT count(*) FROM t"), "0");
}

#[test]
fn an_upload_is_a_statement_that_can_be_seen_stopped_and_bounded() {
    let server = Server::start(&["--spill-limit", "1MB"]);
    let (mut raw, mut watcher) = (Raw::logged_in(&server.served.access), server.connect());
    let begin = |raw: &mut Raw, setting: &str| {
        raw.query(&format!("RESET ALL; SET {setting}"));
        assert_eq!(raw.send(b'Q', b"COPY t FROM STDIN\0").receive().unwrap().0, b'G');
        raw.send(b'd', b"1\n");
    };
    raw.query("CREATE TABLE t (n int)");
    for setting in ["statement_timeout = '500ms'", "stalled_reader_timeout = '100ms'"] {
        begin(&mut raw, setting);
        assert_eq!(raw.answers(), "E(57014) Z(I)", "{setting}");
    }
    begin(&mut raw, "statement_timeout = 0");
    let cancel = "SELECT cancel_query(id) FROM system.queries WHERE query LIKE 'COPY%'";
    assert_eq!(text(&mut watcher, cancel), "t");
    assert_eq!(raw.answers(), "E(57014) Z(I)");

    for (rows, answers) in [(600_000, "E(53400) Z(I)"), (400_000, "C(COPY 400001) Z(I)")] {
        begin(&mut raw, "statement_timeout = 0");
        assert_eq!(raw.send(b'd', &b"1\n".repeat(rows)).send(b'c', b"").answers(), answers);
    }
    assert_eq!(text(&mut watcher, "SELECT count(*) FROM t"), "400001");
}
