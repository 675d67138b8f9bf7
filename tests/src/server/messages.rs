//! The order of the protocol's messages, and messages that no library would send.

use std::io::Write;

use super::Server;
use super::raw::Raw;

#[test]
fn several_statements_are_one_transaction_unless_they_say_otherwise() {
    let server = Server::start(&[]);
    let mut raw = Raw::logged_in(&server.served.access);
    for (sql, answers) in [
        ("", "I Z(I)"),
        (" ; -- nothing", "I Z(I)"),
        ("CREATE TABLE t (n int PRIMARY KEY);", "C(CREATE TABLE) Z(I)"),
        ("INSERT INTO t VALUES (1); SELECT 1 / 0; SELECT 2", "C(INSERT 0 1) T E(22012) Z(I)"),
        (
            "INSERT INTO t VALUES (2); COMMIT; DELETE FROM t; nonsense",
            "C(INSERT 0 1) N C(COMMIT) C(DELETE 1) E(42601) Z(I)",
        ),
        ("INSERT INTO t VALUES (3); INSERT INTO t VALUES (3)", "C(INSERT 0 1) E(23505) Z(I)"),
        ("SELECT 1; SAVEPOINT s", "T D(1) C(SELECT 1) E(25P01) Z(I)"),
        ("INSERT INTO t VALUES (4); BEGIN; SELECT x", "C(INSERT 0 1) C(BEGIN) E(42703) Z(E)"),
        ("SELECT 1", "E(25P02) Z(E)"),
        ("COMMIT; SELECT n FROM t", "C(ROLLBACK) T D(2) C(SELECT 1) Z(I)"),
    ] {
        assert_eq!(raw.query(sql), answers, "{sql}");
    }
}

#[test]
fn an_error_undoes_a_pipeline_and_skips_its_rest() {
    let server = Server::start(&[]);
    let mut raw = Raw::logged_in(&server.served.access);
    raw.query("CREATE TABLE t (n int)");
    raw.run("INSERT INTO t VALUES (1)").run("SELECT x").run("INSERT INTO t VALUES (2)");
    assert_eq!(raw.sync(), "1 2 C(INSERT 0 1) E(42703) Z(I)");
    raw.run("INSERT INTO t VALUES (3)").run("SELECT sum(n) FROM t").run("");
    assert_eq!(raw.sync(), "1 2 C(INSERT 0 1) 1 2 D(3) C(SELECT 1) 1 2 I Z(I)");
    assert_eq!(raw.query("SELECT n FROM t"), "T D(3) C(SELECT 1) Z(I)");
}

#[test]
fn a_portal_is_suspended_at_its_limit_and_ends_with_its_transaction() {
    let server = Server::start(&[]);
    let (mut raw, two_rows) = (Raw::logged_in(&server.served.access), b"p\0\0\0\0\x02");
    raw.query("BEGIN");
    raw.send(b'P', b"s\0SELECT n FROM generate_series(1, 3) n ORDER BY n\0\0\0");
    raw.send(b'B', b"p\0s\0\0\0\0\0\0\0").send(b'D', b"Pp\0").send(b'E', two_rows);
    assert_eq!(raw.sync(), "1 2 T D(1) D(2) s Z(T)");
    assert_eq!(raw.send(b'E', two_rows).sync(), "D(3) C(SELECT 1) Z(T)");
    raw.query("COMMIT");
    assert_eq!(raw.send(b'E', two_rows).sync(), "E(34000) Z(I)");
    assert_eq!(raw.send(b'P', b"s\0SELECT 1\0\0\0").sync(), "E(42P05) Z(I)");
    assert_eq!(raw.query("DEALLOCATE s"), "C(DEALLOCATE) Z(I)");
    assert_eq!(raw.send(b'D', b"Ss\0").sync(), "E(26000) Z(I)");
}

#[test]
fn settings_are_taken_at_the_start_and_reported_when_they_change() {
    let server = Server::start(&[]);
    let (access, options) = (&server.served.access, r"-c search_path=a,\ b --batch-rows=7");
    let mut raw = Raw::open(access);
    let greeting = raw.log_in(access, &["TimeZone", "asia/kolkata", "options", options]);
    for status in ["TimeZone=Asia/Kolkata", "DateStyle=ISO, MDY", "is_superuser=on"] {
        assert!(greeting.contains(&format!("S({status})")), "{greeting}");
    }
    assert_eq!(raw.query("SHOW search_path"), "T D(a, b) C(SHOW) Z(I)");
    assert_eq!(raw.query("BEGIN; SET TIME ZONE -7"), "C(BEGIN) C(SET) S(TimeZone=<-07>+07) Z(T)");
    assert_eq!(raw.query("ROLLBACK"), "C(ROLLBACK) S(TimeZone=Asia/Kolkata) Z(I)");
    assert_eq!(
        raw.query("DISCARD ALL; SELECT timestamptz '2024-01-01 00:00+00'"),
        "C(DISCARD ALL) T D(2024-01-01 05:30:00+05:30) C(SELECT 1) Z(I)"
    );
    assert_eq!(Raw::open(access).log_in(access, &["DateStyle", "German"]), "R E(0A000)");

    let mut newer = Raw::open(access);
    newer.start_up(2, &["user", "shardlift", "_pq_.x", "1"]);
    assert_eq!(newer.receive().unwrap(), (b'v', b"\0\x03\0\0\0\0\0\x01_pq_.x\0".to_vec()));
}

#[test]
fn a_bad_value_fails_its_statement_and_keeps_the_session() {
    let server = Server::start(&[]);
    let mut raw = Raw::logged_in(&server.served.access);
    assert_eq!(raw.send(b'Q', b"SELECT '\xff'\0").answers(), "E(22021) Z(I)");
    let values: [(&str, &[u8], &str); 9] = [
        ("int4", b"\0\0\x01", "22P03"),
        ("int2", b"\0\0\x01", "22P03"),
        ("text", b"a\0b", "22021"),
        ("date", b"\x7f\xff\xff\xff", "22008"),
        ("time", &[0xff; 8], "22008"),
        ("numeric", b"\0\0\0\0\xc0\0\0\0", "0A000"),
        ("numeric", b"\0\x01\x7f\0\0\0\0\0\0\x01", "22003"),
        ("int4[]", b"\0\0\0\x01\0\0\0\0\0\0\0\x17\x7f\0\0\0\0\0\0\x01", "22P03"),
        ("int4[]", b"\0\0\0\0\0\0\0\0\0\0\0\x19", "42804"),
    ];
    for (ty, bytes, code) in values {
        raw.send(b'P', format!("\0SELECT $1::{ty}\0\0\0").as_bytes());
        let length = (bytes.len() as u32).to_be_bytes();
        raw.send(b'B', &[b"\0\0\0\x01\0\x01\0\x01", &length[..], bytes, b"\0\0"].concat());
        assert_eq!(raw.sync(), format!("1 E({code}) Z(I)"), "{ty}");
    }
    assert_eq!(raw.send(b'B', &[0; 8]).sync(), "E(08P01) Z(I)");
    assert_eq!(raw.query("SELECT 1"), "T D(1) C(SELECT 1) Z(I)");
}

#[test]
fn a_malformed_or_long_message_ends_only_its_connection() {
    let server = Server::start(&[]);
    let access = &server.served.access;
    let after: [&[u8]; 4] = [b"Q\x08\0\0\x01", b"Q\0\0\0\x01", b"?\0\0\0\x04", b"B\0\0\0\x06\0\0"];
    let before: [&[u8]; 3] = [b"\0\0\x27\x11", b"\0\0\0\x04", b"GET / HTTP/1.1\r\n"];
    let cases = after.map(|it| (Raw::logged_in(access), it)).into_iter();
    for (mut raw, bytes) in cases.chain(before.map(|it| (Raw::open(access), it))) {
        raw.0.write_all(bytes).unwrap();
        assert_eq!(raw.answers(), "E(08P01)", "{bytes:?}");
    }

    let mut raw = Raw::open(access);
    raw.start_up(0, &["user", "shardlift"]);
    assert_eq!(raw.query("SELECT 1"), "R E(08P01)");
    assert_eq!(Raw::logged_in(access).query("SELECT 1"), "T D(1) C(SELECT 1) Z(I)");
}

#[cfg(feature = "long")]
mod long {
    use super::*;

    #[test]
    fn what_a_session_prepares_binds_and_parses_is_bounded_in_bytes() {
        let server = Server::start(&["--memory", "64MB"]);
        let (mut raw, name) = (Raw::logged_in(&server.served.access), "x".repeat(100 << 20));
        let mut answer = |kind, body: String| match raw.send(kind, body.as_bytes()) {
            raw if kind == b'Q' => raw.answers(),
            raw => raw.sync(),
        };
        for (n, expected) in [(1, "1 Z(I)"), (2, "1 Z(I)"), (3, "E(54000) Z(I)")] {
            assert_eq!(answer(b'P', format!("{name}{n}\0SELECT 1\0\0\0")), expected);
        }
        assert_eq!(answer(b'Q', "DEALLOCATE ALL\0".into()), "C(DEALLOCATE ALL) Z(I)");
        assert_eq!(answer(b'P', format!("{name}3\0SELECT 1\0\0\0")), "1 Z(I)");

        answer(b'P', "\0BEGIN\0\0\0".into());
        (1..=3).for_each(|n| _ = raw.send(b'B', format!("{name}{n}\0\0\0\0\0\0\0\0").as_bytes()));
        assert_eq!(raw.sync(), "2 2 E(54000) Z(I)");

        let list = "1,".repeat(1 << 20);
        assert_eq!(raw.query(&format!("SELECT 1 IN ({list}1)")), "E(53200) Z(I)");
        assert_eq!(raw.query(&format!("COPY (SELECT 1 IN ({list}1)) TO STDOUT")), "E(54000) Z(I)");
    }
}
