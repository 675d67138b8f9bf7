//! Scans of large files: what their readers filter, what statistics promise, and how nodes share them.

use std::fs;

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::data_type::ByteArrayType;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::{Folder, assert_has};

/// Two row groups as Parquet, and several stretches as CSV.
const ROWS: &str = "SELECT n, n % 7 - 3 AS small, 'kind ' || n % 5 + n / 100000 * 5 AS kind,
        CASE WHEN n % 3 > 0 THEN n % 1000 END AS gaps, CASE WHEN n % 4 > 0 THEN 'a' || chr(10) END AS note
    FROM generate_series(1, 130000) AS s (n)";

#[test]
fn files_give_the_answers_of_a_table() {
    let queries = [
        "SELECT kind, count(*), sum(small * gaps), min(note) FROM ? GROUP BY 1 ORDER BY 1",
        "SELECT count(*), sum(n) FROM ? WHERE kind IN ('kind 7', 'none') AND gaps < small + 500",
        "SELECT note, count(*) FROM ? WHERE kind LIKE '%3' AND gaps IS NULL GROUP BY 1 ORDER BY 1",
        "SELECT n, kind, gaps FROM ? WHERE n BETWEEN 119999 AND 120002 ORDER BY 1",
        "SELECT count(*), max(kind) FROM ? WHERE n > 10 AND small < gaps",
        "SELECT count(*) FROM (SELECT n FROM ? WHERE n > 125000 LIMIT 5) AS few",
        "SELECT a.kind, b.kind FROM ? AS a JOIN ? AS b ON a.n = b.n + 100000 WHERE b.n < 3 ORDER BY 1",
        "SELECT count(*) FROM ? UNION ALL SELECT count(*) FROM ?",
    ];
    let mut folder = Folder::new(3);
    folder.run(&format!("CREATE TABLE t AS {ROWS}"));
    let expected = queries.map(|sql| folder.run(&sql.replace('?', "t")));
    assert_eq!(expected[7], "130000; 130000");
    for (file, options) in
        [("'~/t.parquet'", ""), ("'~/t.csv'", ""), ("'~/parts'", "(PARTITION_BY (kind))")]
    {
        folder.run(&format!("COPY (SELECT * FROM t ORDER BY n) TO {file} {options}"));
        for (sql, expected) in queries.iter().zip(&expected) {
            assert_eq!(&folder.run(&sql.replace('?', file)), expected, "{sql} on {file}");
        }
    }
}

#[test]
fn wrong_statistics_give_no_wrong_answer() {
    let mut folder = Folder::new(1);
    let greatest = 1_i64 << 40;
    folder.run(&format!(
        "COPY (SELECT CASE n WHEN 100000 THEN {greatest} ELSE n % 2 END AS n
            FROM generate_series(1, 100000) AS s (n) ORDER BY 1) TO '~/t.parquet'"
    ));
    let mut bytes = fs::read(folder.expand("~/t.parquet")).unwrap();
    let footer = bytes.len()
        - 8
        - u32::from_le_bytes(bytes[bytes.len() - 8..][..4].try_into().unwrap()) as usize;
    while let Some(at) = bytes[footer..].windows(8).position(|it| it == greatest.to_le_bytes()) {
        bytes[footer + at..][..8].copy_from_slice(&1_i64.to_le_bytes());
    }
    folder.write("t.parquet", bytes);

    let groups = folder.run("SELECT n, count(*) FROM '~/t.parquet' GROUP BY 1 ORDER BY 1");
    assert_eq!(groups, format!("0|49999; 1|50000; {greatest}|1"));
    // Rows have been sent by the time that the value is met.
    folder.run("SET exchange_buffer = '1kB'");
    let error = folder.fail("SELECT n FROM '~/t.parquet'");
    assert_has(&error, &["XX001", "statistics of column \"n\"", "statistics => false"]);
    let sql = "SELECT n FROM read_parquet('~/t.parquet', statistics => false) WHERE n > 1";
    assert_eq!(folder.run(sql), greatest.to_string());
}

#[test]
fn statistics_that_contradict_themselves_skip_no_rows() {
    let mut folder = Folder::new(1);
    // In Thrift: the chunk's count of NULLs from 1 to 2, and the page's flag for all NULL.
    let (count, flag) =
        ([&[0x16, 2, 0x28][..], &[0x16, 4, 0x28]], [&[0x19, 0x12, 2][..], &[0x19, 0x12, 1]]);
    for (other, [right, wrong]) in [(None, count), (Some(8), flag)] {
        let column: ArrayRef = Arc::new(Int32Array::from(vec![Some(7), other]));
        let batch = RecordBatch::try_from_iter([("n", column)]).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        let mut bytes = writer.write(&batch).and_then(|()| writer.into_inner()).unwrap();
        let at = bytes.windows(3).rposition(|it| it == right).unwrap();
        bytes[at..at + 3].copy_from_slice(wrong);
        folder.write("t.parquet", bytes);
        assert_eq!(folder.run("SELECT n FROM '~/t.parquet' WHERE n = 7"), "7");
    }
}

/// Files made from Avro, Thrift and Protocol Buffers have them.
#[test]
fn an_enum_is_text() {
    let schema = "message m { required binary one (ENUM); repeated binary many (ENUM); }";
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    for (defined, repeated) in [(None, None), (Some(&[1, 1][..]), Some(&[0, 0][..]))] {
        let (mut column, values) =
            (group.next_column().unwrap().unwrap(), ["RED".into(), "BLUE".into()]);
        column.typed::<ByteArrayType>().write_batch(&values, defined, repeated).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    let mut folder = Folder::new(1);
    folder.write("t.parquet", writer.into_inner().unwrap());
    assert_eq!(folder.run("SELECT lower(one) FROM '~/t.parquet' WHERE one > 'C'"), "red");
    assert_eq!(folder.run("SELECT * FROM '~/t.parquet'"), "RED|{RED}; BLUE|{BLUE}");
}
