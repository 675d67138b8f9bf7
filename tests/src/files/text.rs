//! CSV and JSON, as people and programs save them.

use shardlift::{Database, Options};

use super::{Folder, assert_has};
use crate::support;

#[test]
fn variants_give_the_rows_of_the_clean_file() {
    let clean = "name,day,price\nAnn,2024-01-31,1234.5\n\"Lee, \"\"B\"\"\",2024-02-01,\n";
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        clean.to_owned(),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', ",\n"),
        clean.replace('\n', "\n\n,,\n"),
        clean.trim_end().to_owned(),
        format!("\u{feff}{clean}"),
        format!("Prices\n{clean}"),
        format!(",Sold,\n{clean}"),
        format!("Prices,,\nAs of:,today,\n,,\n{clean}"),
        "sep=;\nname;day;price\nAnn;31.01.2024;1.234,5\n\"Lee, \"\"B\"\"\";01.02.2024;NA".into(),
        "name\tday\tprice\nAnn\t1/31/2024\t1,234.50\nLee, \"B\"\t2/1/2024\t\n".into(),
        " name | day | price\n Ann | Jan 31, 2024 | 1.2345e3 \n \"Lee, \"\"B\"\"\" | 1 Feb 2024 | ".into(),
        r#"{"name":"Ann","day":"2024-01-31","price":1234.5} {"day":"2024-02-01","name":"Lee, \"B\""}"#.into(),
        "[{\"name\": \"Ann\",\n\"day\": \"2024-01-31\", \"price\": 1234.5},\n\
         {\"name\": \"Lee, \\\"B\\\"\", \"day\": \"2024-02-01\", \"price\": null}\n]".into(),
    ];
    let mut folder = Folder::new(1);
    for bytes in texts.into_iter().map(String::into_bytes).chain([utf16]) {
        folder.write("f", &bytes);
        let found = (folder.run("SELECT * FROM '~/f'"), folder.describe("'~/f'").0);
        assert_eq!(
            (&*found.0, &*found.1),
            (
                "Ann|2024-01-31|1234.5; Lee, \"B\"|2024-02-01|NULL",
                "name text, day date, price double precision"
            ),
            "{}",
            bytes.escape_ascii()
        );
    }
}

#[test]
fn inference_changes_no_value() {
    let mut folder = Folder::new(1);
    let cases = [
        ("007\n12", "text", "007; 12"),
        ("+4915112345678\n12", "text", "+4915112345678; 12"),
        ("12345678901234567890\n1", "numeric(38,0)", "12345678901234567890; 1"),
        ("9007199254740993\n0.5", "numeric(38,1)", "9007199254740993.0; 0.5"),
        ("10.357019999999999\n-1e-3", "double precision", "10.357019999999999; -0.001"),
        ("1e999\n1", "text", "1e999; 1"),
        ("NA\n-9223372036854775808", "bigint", "NULL; -9223372036854775808"),
        ("NA\nUS", "text", "NA; US"),
        ("\"\"\n\nb", "text", "(empty); NULL; b"),
        ("TRUE\nfalse", "boolean", "t; f"),
        ("1.2.10\n1.3.11", "text", "1.2.10; 1.3.11"),
        ("2023-02-29\n2023-02-28", "text", "2023-02-29; 2023-02-28"),
        ("2020-01-01 00:00:00.123456789", "text", "2020-01-01 00:00:00.123456789"),
        (
            "2020/01/02 1:30 PM\n2020-01-03",
            "timestamp without time zone",
            "2020-01-02 13:30:00; 2020-01-03 00:00:00",
        ),
        ("2020-01-01T01:00:00+02:00", "timestamp with time zone", "2019-12-31 23:00:00+00"),
        ("2020-01-01T01:00Z\n2020-01-01T01:00", "text", "2020-01-01T01:00Z; 2020-01-01T01:00"),
    ];
    for (values, ty, rows) in cases {
        folder.write("f.csv", format!("v\n{values}\n"));
        assert_eq!(folder.describe("'~/f.csv'").0, format!("v {ty}"), "{values}");
        assert_eq!(folder.run("SELECT * FROM '~/f.csv'"), rows);
    }
    folder.write("f.jsonl", r#"{"a":"12","b":{"c":[1]},"d":12345678901234567890}"#);
    assert_eq!(folder.describe("'~/f.jsonl'").0, "a text, b text, d numeric(38,0)");
    assert_eq!(folder.run("SELECT * FROM '~/f.jsonl'"), r#"12|{"c":[1]}|12345678901234567890"#);
}

#[test]
fn assumptions_are_told() {
    let mut folder = Folder::new(1);
    folder.write("f.csv", "Title\na,b\nNA,1\n,\n2,NA\n");
    let notices = folder.describe("'~/f.csv'").1.join("\n");
    assert_has(
        &notices,
        &["line 2", "skip_blank_rows", "\"NA\" is read as NULL in columns \"a\", \"b\""],
    );
    folder.write("f.csv", "a,b\nkg,x\n1,y\n2,z\n");
    assert_eq!(folder.describe("'~/f.csv'").1, ["the value \"kg\" makes text of column \"a\""]);
    folder.write("f.csv", "x,1\ny,2\n");
    let (columns, notices) = folder.describe("'~/f.csv'");
    assert_eq!(columns, "column1 text, column2 bigint");
    assert_has(&notices[0], &["header => true"]);
    assert_eq!(folder.describe("read_csv('~/f.csv', header => true)").0, "x text, 1 bigint");
}

#[test]
fn an_ambiguous_column_names_the_option_that_settles_it() {
    let mut folder = Folder::new(1);
    folder.write("f.csv", "id;day;n\n1;01/02/2024;1.234\n");
    assert_eq!(folder.run("SELECT id FROM '~/f.csv'"), "1");
    assert_has(&folder.fail("SELECT day FROM '~/f.csv'"), &["22P04", "01/02/2024", "date_order"]);
    assert_has(&folder.fail("SELECT sum(n) FROM '~/f.csv'"), &["22P04", "decimal_separator"]);
    let read = "SELECT * FROM read_csv('~/f.csv', date_order => 'dmy', decimal_separator = ',')";
    assert_eq!(folder.run(read), "1|2024-02-01|1234");
    assert_eq!(folder.run("SELECT n FROM read_csv('~/f.csv', null => '1.234')"), "NULL");
}

#[test]
fn damage_names_its_line() {
    let mut folder = Folder::new(1);
    let cases: [(&[u8], &[&str]); 10] = [
        (b"a,b\n1,2\n3\n4,5\n", &["22P04", "line 3 of \"~/f\"", "null_padding"]),
        (b"a,b\n1,2\n3,x,\n4,5\n6,7\n", &["22P04", "line 3", "3 fields"]),
        (b"a,b\n1,2\n3,\"x\n4,5\n", &["22P04", "line 3", "not closed"]),
        (b"a,b\n1,\"x\\\"y\"\n", &["22P04", "line 2", "escape"]),
        (b"a,b\n1,caf\xe9\n", &["22021", "line 2", "encoding"]),
        (b"{\"a\":1}\n{\"a\":2}\n{\"a\":\n", &["22P04", "line 3"]),
        (b"{\"a\":1,\"a\":2}\n", &["22P04", "twice"]),
        (b"[{\"a\":1},{\"a\":2}", &["22P04", "not closed"]),
        (b"[{\"a\":1},", &["22P04", "not closed"]),
        (b"", &["22P04", "empty"]),
    ];
    for (bytes, parts) in cases {
        folder.write("f", bytes);
        assert_has(&folder.fail("SELECT count(*) FROM '~/f'"), parts);
    }
    folder.write("f", b"a,b\n1,\"caf\xe9\\\"\"\n2\n");
    let options = "encoding => 'latin1', escape => '\\', null_padding => true";
    assert_eq!(folder.run(&format!("SELECT b FROM read_csv('~/f', {options})")), "café\"; NULL");
    assert_has(&folder.fail("SELECT * FROM read_csv('~/f', heder => true)"), &["22023", "header"]);
}

#[test]
fn nodes_never_split_a_quoted_line() {
    let mut folder = Folder::new(3);
    let row = |n: usize| format!("{n},\"{}\"\"\",5\" disk\r\n", "1,x\r\n".repeat(n % 40));
    folder.write("f.csv", format!("n,t,u\r\n{}", (0..10_000).map(row).collect::<String>()));
    let check =
        "SELECT count(*), count(DISTINCT n) FROM '~/f.csv' WHERE length(t) = 5 * (n % 40) + 1";
    assert_eq!(folder.run(check), "10000|10000");
}

#[test]
fn a_late_misfit_widens_its_column() {
    let mut folder = Folder::new(1);
    let rows = format!("1,,{}\n", "x".repeat(1000)).repeat(1500);
    folder.write("f.csv", format!("a,b,c\n{rows}0.5,10,x\n1,9,x\n"));
    assert_eq!(folder.run("SELECT min(a) FROM '~/f.csv'"), "0.5");
    assert_eq!(folder.run("SELECT max(b) FROM '~/f.csv'"), "10");
    for statement in ["BEGIN", "CREATE TABLE t AS SELECT a FROM '~/f.csv'", "COMMIT"] {
        folder.run(statement);
    }
    assert_eq!(folder.run("SELECT count(*), min(a) FROM t"), "1502|0.5");

    let rows = format!("{{\"a\":\"{}\"}}\n", "x".repeat(1000)).repeat(1500);
    folder.write("f.jsonl", format!("{rows}{{\"late\":1}}\n"));
    assert_eq!(folder.run("SELECT count(*) FROM '~/f.jsonl'"), "1501");
    assert_eq!(folder.run("SELECT max(late) FROM '~/f.jsonl'"), "1");
}

#[test]
fn what_is_not_read_as_a_number_is_explained() {
    let mut folder = Folder::new(1);
    folder.write("f.csv", "price,weight,street\n$20.25,5 kg,5 Elm Street\n-$3,1.5 kg,7 Ash\n");
    let (columns, notices) = folder.describe("'~/f.csv'");
    assert_eq!(columns, "price text, weight text, street text");
    assert!(
        notices.concat().ends_with("compare as text, in columns \"price\", \"weight\""),
        "{notices:?}"
    );

    folder.write("f.json", "{\"n\": \"10\"}\n{\"n\": \"9\"}\n");
    assert_has(&folder.describe("'~/f.json'").1.concat(), &["in quotes", "column \"n\""]);
    folder.write("f.json", "{\"n\": 1}\n{\"n\": NaN}\n");
    assert_has(&folder.fail("SELECT * FROM '~/f.json'"), &["22P04", "line 2", "at \"NaN}\""]);
}

/// As one batch, each of these small files would take more than the node's memory.
#[test]
fn rows_that_leave_out_most_columns_come_in_small_batches() {
    let mut folder = Folder::new(1);
    let objects = Vec::from_iter((0..4000).map(|n| format!("{{\"c{}\":{n}}}", n % 500)));
    let header = Vec::from_iter((0..500).map(|n| format!("c{n}"))).join(",");
    folder.write("f.jsonl", objects.join("\n"));
    folder.write("f.json", format!("[{}]", objects.join(",")));
    folder.write("f.csv", format!("{header}\n{}", "3500\n".repeat(4000)));
    let options = Options { memory: Some(12 << 20), ..support::options(1) };
    folder.connection = Database::temporary(&options).unwrap().connect();
    for (from, first) in [
        ("'~/f.jsonl'", "8|3500"),
        ("'~/f.json'", "8|3500"),
        ("read_csv('~/f.csv', null_padding => true)", "4000|3500"),
    ] {
        let rows = folder.connection.query(&folder.expand(&format!("SELECT * FROM {from}")));
        let batches = rows.unwrap().map(|batch| batch.unwrap().num_rows());
        assert_eq!(batches.inspect(|&rows| assert!(rows < 1100, "{rows}")).sum::<usize>(), 4000);
        assert_eq!(folder.run(&format!("SELECT count(c0), max(c0) FROM {from}")), first);
    }
}
