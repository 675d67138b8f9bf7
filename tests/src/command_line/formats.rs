//! The four formats of results, and timings.

use serde_json::{Value, json};

use super::{DIGITS, NUMBERS, printed, shardlift};

#[test]
fn json_has_one_line_for_each_statement() {
    let sql = "CREATE TABLE t (day date);
        INSERT INTO t VALUES ('1998-09-02'), ('1998-09-02'), ('1998-09-02');
        SELECT count(*) AS n, day FROM t GROUP BY day;
        SELECT 1 / 0;
        SELECT day FROM t WHERE day IS NULL";
    let expected = r#"{"status":"CREATE TABLE"}
{"status":"INSERT 0 3"}
{"columns":[{"name":"n","type":"bigint"},{"name":"day","type":"date"}],"rows":[[3,"1998-09-02"]]}
{"error":{"code":"22012","message":"division by zero"}}
{"columns":[{"name":"day","type":"date"}],"rows":[]}
"#;
    let outcome = shardlift(&["run", "--format", "json", "--keep-going", "-c", sql]);
    assert_eq!((outcome.status, outcome.stdout.as_str()), (1, expected));
}

#[test]
fn json_values_keep_their_kind_and_every_digit() {
    let sql = "SELECT -7, 12345678901234567890123456.780, 1.5::float8, 1e100::float8,
        'NaN'::float8, '-Infinity'::float8, true, false, NULL::int, '12', 'a\"\\\n\u{1}é',
        'x'::char(3), interval '1' day";
    let rows = r#""rows":[[-7,12345678901234567890123456.780,1.5,1e+100,"NaN","-Infinity",true,false,null,"12","a\"\\\n\u0001é","x  ","1 day"]]}"#;
    let line = printed("json", sql);
    assert!(line.trim_end().ends_with(rows), "{line}");
}

#[test]
fn json_has_arrays_of_its_own() {
    let sql = r#"SELECT ARRAY[1.50, NULL], ARRAY['a "b"', 'NULL', ''], '{}'::int[], ARRAY[true],
        ARRAY['NaN'::float8, -2], NULL::int[]"#;
    let rows = r#""rows":[[[1.50,null],["a \"b\"","NULL",""],[],[true],["NaN",-2.0],null]]}"#;
    let line = printed("json", sql);
    assert!(line.trim_end().ends_with(rows), "{line}");
}

#[test]
fn json_closes_the_line_of_a_query_that_fails_late() {
    // With so small a buffer it cannot get to its last row before the first is printed.
    let query = format!("SET exchange_buffer = '1kB'; SELECT 1 / (99999 - n) FROM {NUMBERS}");
    let outcome =
        shardlift(&["run", "--format", "json", "--threads", "1", "-c", DIGITS, "-c", &query]);
    let reply: Value = serde_json::from_str(outcome.stdout.lines().nth(3).unwrap()).unwrap();
    assert_eq!(reply["error"], json!({"code": "22012", "message": "division by zero"}));
    assert!(!reply["rows"].as_array().unwrap().is_empty());
    assert_eq!(outcome.status, 1);
}

#[test]
fn a_table_aligns_wide_characters_and_numbers() {
    let sql = "SELECT * FROM (VALUES ('日本', 5, 'a'), ('abcde', 120, NULL)) t (name, n, note)
        ORDER BY n";
    let expected = [
        " name  |   n | note",
        "-------+-----+------",
        " 日本  |   5 | a",
        " abcde | 120 | NULL",
        "(2 rows)\n\n",
    ];
    assert_eq!(printed("table", sql), expected.join("\n"));
}

#[test]
fn a_table_spells_out_control_characters() {
    let text = printed("table", "SELECT '\u{1b}[2J\r\n\t\u{9b}\u{202e}' AS \"\u{7}\"");
    assert!(text.contains(r" \u{1b}[2J\r\n\t\u{9b}\u{202e}"), "{text:?}");
    assert!(text.chars().all(|c| c == '\n' || !c.is_control()), "{text:?}");
}

#[test]
fn a_table_of_many_pages_has_one_heading_and_every_row() {
    let text = printed("table", &format!("{DIGITS}; SELECT n, n AS m FROM {NUMBERS}"));
    let rows: Vec<u64> =
        text.lines().filter_map(|line| line.split_once('|')?.0.trim().parse().ok()).collect();
    assert_eq!((rows.len(), rows.iter().sum()), (100_000, 4_999_950_000_u64));
    assert_eq!(text.matches("-+-").count(), 1);
    assert!(text.ends_with("(100000 rows)\n\n"));
}

#[test]
fn csv_holds_only_rows_and_tells_null_from_empty_text() {
    let sql = "CREATE TABLE t (a int);
        SELECT NULL::text AS a, '' AS b, 'x,y' AS \"c,d\", '\"q\" r' AS e, 'l\nm' AS f, 1.50 AS g";
    assert_eq!(
        printed("csv", sql),
        "a,b,\"c,d\",e,f,g\n,\"\",\"x,y\",\"\"\"q\"\" r\",\"l\nm\",1.50\n"
    );
}

#[test]
fn markdown_keeps_text_from_acting_as_markup() {
    let sql = "SELECT '<b>|*x* _y_ [l](u) &lt;\n\\' AS a_b, 2 AS n, NULL::text AS \"`c`\"";
    let expected = r"| a_b | n | \`c\` |
| --- | --: | --- |
| \<b\>\|\*x\* \_y\_ \[l\](u) \&lt;<br>\\ | 2 | *NULL* |
";
    assert_eq!(printed("markdown", sql), expected);
}

#[test]
fn timings_go_to_stderr() {
    let outcome = shardlift(&["run", "--timing", "-c", "SELECT 1; SELECT 2"]);
    let is_timing = |line: &&str| line.starts_with("Time: ") && line.contains("compiling");
    assert_eq!(outcome.stderr.lines().filter(is_timing).count(), 2, "{outcome:?}");
    assert!(!outcome.stdout.contains("Time"));
}

#[test]
fn timings_in_json_count_the_bytes_between_nodes() {
    let args = ["run", "--nodes", "2", "--timing", "--format", "json", "-c", DIGITS];
    let outcome = shardlift(&[&args[..], &["-c", "SELECT d + 1 FROM digits"]].concat());
    let timing: Value = serde_json::from_str(outcome.stderr.lines().nth(2).unwrap()).unwrap();
    for figure in ["time_ms", "planning_ms", "compile_ms", "exchanged_bytes"] {
        assert!(timing[figure].as_f64().unwrap() > 0.0, "{figure} in {timing}");
    }
}
