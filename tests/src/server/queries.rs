//! Statements through a client library, which sends and takes binary values.

use std::time::{Duration, SystemTime};

use postgres::error::ErrorPosition;
use postgres::types::{FromSql, Type};

use super::{Server, code, text};

/// A value's bytes, whatever its type.
struct Bytes(Vec<u8>);

impl FromSql<'_> for Bytes {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(raw.to_vec()))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

#[test]
fn parameters_take_their_types_from_their_places() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    text(&mut client, "CREATE TABLE t (n int, d date, s varchar(5), p numeric(5, 2))");
    for (sql, types) in [
        ("SELECT * FROM t WHERE n = $1 AND $2 < d LIMIT $3", "int4 date int8"),
        ("SELECT $1, $2::float8, $3::numeric, $4 || 'x'", "text float8 numeric text"),
        ("SELECT * FROM t WHERE n = ANY($1) AND s LIKE $2 AND $3", "_int4 text bool"),
        (
            "SELECT date_trunc($1, d), coalesce($2, p) FROM t WHERE n IN ($3, 1)",
            "text numeric int4",
        ),
        ("SELECT * FROM t WHERE $1 IS NULL OR d BETWEEN $1 AND $2", "date date"),
        ("INSERT INTO t VALUES ($1, $2, $3, $4)", "int4 date varchar numeric"),
        ("SELECT date_part($1::varchar, d) FROM t", "text"),
        ("INSERT INTO t (d) SELECT $1", "date"),
        ("UPDATE t SET p = p * $1 WHERE n > $2", "numeric int4"),
    ] {
        let statement = client.prepare(sql).unwrap();
        assert_eq!(
            Vec::from_iter(statement.params().iter().map(Type::name)).join(" "),
            types,
            "{sql}"
        );
    }
    assert_eq!(code(client.prepare("CREATE VIEW v AS SELECT $1")), "42P02");
    assert_eq!(code(client.prepare("SELECT 1; SELECT 2")), "42601");
}

#[test]
fn values_go_there_and_back() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    let time = SystemTime::UNIX_EPOCH + Duration::from_micros(1_234_567);
    let (bytes, texts) = (vec![0_u8, 255], vec![Some("a,\"b\\"), None, Some("NULL"), Some("")]);
    let sql = "SELECT $1::int2, $2::float4, $3::timestamptz, $4::bytea, $5::text[], $6::bool";
    let row = client.query_one(sql, &[&i16::MIN, &0.1_f32, &time, &bytes, &texts, &None::<bool>]);
    let row = row.unwrap();
    assert_eq!((row.get(0), row.get(1), row.get(2)), (i16::MIN, 0.1_f32, time));
    assert_eq!((row.get(3), row.get(4), row.get(5)), (bytes, texts, None::<bool>));
}

#[test]
fn binary_forms_are_those_of_postgresql() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    for (value, form) in [
        ("0.00", "0000000000000002"),
        ("-12345.678", "0003000140000003000109291a7c"),
        ("0.00001", "0001fffe0000000503e8"),
        ("100000000::numeric(20, 0)", "00010002000000000001"),
        ("date '1999-12-31'", "ffffffff"),
        ("interval '1 month 2 days 3 microseconds'", "00000000000000030000000200000001"),
        ("'a'::char(3)", "612020"),
        ("'{}'::int[]", "000000000000000000000017"),
        ("ARRAY[true, NULL]", "00000001000000010000001000000002000000010000000101ffffffff"),
    ] {
        let Bytes(bytes) = client.query_one(&format!("SELECT {value}"), &[]).unwrap().get(0);
        assert_eq!(String::from_iter(bytes.iter().map(|it| format!("{it:02x}"))), form, "{value}");
    }
}

#[test]
fn the_quick_text_forms_are_the_casts_to_text() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    for value in [
        "n * 1000000007::bigint",
        "n * 0.007",
        "(n * 1234567.891)::numeric(38, 11)",
        "n::float8 * 10 ^ (n % 20)",
        "date '2000-01-01' + n * 9973",
        "timestamp '1970-01-01' + n * n * n * interval '1 hour 0.001001 seconds'",
        "timestamptz '1970-01-01' + n * interval '0.25 seconds'",
        "time '12:00' + n * interval '61.1 seconds'",
    ] {
        let sql = format!("SELECT {value}, ({value})::text FROM generate_series(-200, 400) n");
        for row in text(&mut client, &sql).split(';') {
            assert_eq!(row.split_once('|').map(|(own, cast)| own == cast), Some(true), "{row}");
        }
    }
}

#[test]
fn a_statement_whose_columns_have_changed_is_refused() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    text(&mut client, "CREATE TABLE t AS SELECT 1 AS n");
    let statement = client.prepare("SELECT n FROM t").unwrap();
    text(&mut client, "CREATE OR REPLACE TABLE t AS SELECT 2 AS n");
    assert_eq!(client.query_one(&statement, &[]).unwrap().get::<_, i32>(0), 2);
    text(&mut client, "CREATE OR REPLACE TABLE t AS SELECT 1.5::real AS n");
    assert_eq!(code(client.query(&statement, &[])), "0A000");
}

#[test]
fn a_result_is_computed_no_further_than_it_is_read() {
    let server = Server::start(&["--nodes", "2"]);
    let mut client = server.connect();
    let mut transaction = client.transaction().unwrap();
    let portal = transaction.bind("SELECT * FROM generate_series(1, 1000000000000)", &[]).unwrap();
    for count in [1, 5000] {
        assert_eq!(transaction.query_portal(&portal, count).unwrap().len(), count as usize);
        assert_eq!(transaction.query_one("SELECT 7", &[]).unwrap().get::<_, i32>(0), 7);
    }
    transaction.commit().unwrap();
}

#[test]
fn an_error_points_at_a_character_of_the_whole_message() {
    let server = Server::start(&[]);
    let error = server.connect().batch_execute("SELECT 'é'; SELECT lowr('é')").unwrap_err();
    let error = error.as_db_error().unwrap();
    assert_eq!(error.position(), Some(&ErrorPosition::Original(20)));
    assert_eq!(error.hint(), Some("Did you mean \"lower\"?"));
}
