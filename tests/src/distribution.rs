//! What the optimizer chooses on a cluster as the data changes, and what EXPLAIN says about it.

use serde_json::Value;
use shardlift::{Connection, SqlState};
use shardlift_bench::suites::tpch::{Parameters, queries};

use crate::support::{self, lines, run_all};

/// `big` has 100,000 rows. Half of them have `hot = 0`, and half have no `sparse`.
const TABLES: &[&str] = &[
    "CREATE TABLE digit (d INTEGER) DISTRIBUTED REPLICATED",
    "INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)",
    "CREATE TABLE number AS SELECT a.d * 10000 + b.d * 1000 + c.d * 100 + e.d * 10 + f.d AS n
     FROM digit a, digit b, digit c, digit e, digit f DISTRIBUTED RANDOMLY",
    "CREATE TABLE big AS SELECT n AS id, 99999 - n AS k, n % 10 AS few, n % 5000 AS many,
     n % 2 * n AS hot, nullif(n % 2 * n, 0) AS sparse FROM number DISTRIBUTED BY (id)",
];

fn cluster(nodes: usize) -> Connection {
    let mut connection = support::open(nodes).connect();
    run_all(&mut connection, TABLES);
    connection
}

fn explain(connection: &mut Connection, sql: &str) -> String {
    lines(connection, &format!("EXPLAIN {sql}")).join("\n")
}

/// The operators from the top.
fn operators(connection: &mut Connection, options: &str, sql: &str) -> Vec<Value> {
    let text = lines(connection, &format!("EXPLAIN ({options}) {sql}")).concat();
    let mut pending = vec![serde_json::from_str::<Value>(&text).unwrap()[0]["Plan"].take()];
    let mut operators = Vec::new();
    while let Some(operator) = pending.pop() {
        pending.extend(operator["Plans"].as_array().into_iter().flatten().rev().cloned());
        operators.push(operator);
    }
    operators
}

/// The operators' names from the top, with only the type of a stream.
fn outline(connection: &mut Connection, sql: &str) -> String {
    let operators = operators(connection, "FORMAT JSON", sql);
    let names = operators.iter().map(|operator| operator["Node Type"].as_str().unwrap());
    names.collect::<Vec<_>>().join(", ").replace("Streaming (type: ", "").replace(')', "")
}

fn analyzed(connection: &mut Connection, sql: &str, name: &str) -> Vec<Value> {
    let mut operators = operators(connection, "ANALYZE, FORMAT JSON", sql);
    operators.retain(|operator| operator["Node Type"].as_str().unwrap().contains(name));
    operators
}

fn metrics(connection: &mut Connection, sql: &str) -> shardlift::Metrics {
    let mut rows = connection.query(sql).unwrap();
    rows.by_ref().for_each(|batch| _ = batch.unwrap());
    rows.metrics()
}

#[test]
fn a_script_for_gaussdb_runs_and_shows_two_phases() {
    let mut connection = support::open(3).connect();
    let script = [
        "SET explain_perf_mode=pretty",
        "CREATE SCHEMA row_engine",
        "SET search_path = row_engine",
        "CALL load_tpch(0.002)",
        "CREATE TABLE row_engine.t (a INTEGER) DISTRIBUTE BY HASH (a)",
        "SET aggregate_phases = two",
    ];
    run_all(&mut connection, &script);
    assert_eq!(
        outline(&mut connection, &queries(Parameters::Validation, 0.002)[0].sql),
        "GATHER, Sort, HashAggregate, REDISTRIBUTE, HashAggregate, Seq Scan on lineitem"
    );
    connection.execute("RESET ALL").unwrap();
    let sql = "SELECT r_regionkey FROM row_engine.region
               WHERE r_name = 'EUROPE ' AND DATE '1998-12-01' - INTERVAL '3 day' = DATE '1998-11-28'";
    assert_eq!(lines(&mut connection, sql), ["3"]);
}

#[test]
fn aggregation_changes_as_groups_grow() {
    let mut connection = cluster(3);
    let mut by =
        |key| outline(&mut connection, &format!("SELECT {key}, sum(k) FROM big GROUP BY 1"));
    assert_eq!(by("id"), "GATHER, HashAggregate, Seq Scan on big");
    assert_eq!(by("few"), "HashAggregate, GATHER, HashAggregate, Seq Scan on big");
    assert_eq!(by("many"), "GATHER, HashAggregate, REDISTRIBUTE, HashAggregate, Seq Scan on big");
    assert_eq!(by("k"), "GATHER, HashAggregate, REDISTRIBUTE, Seq Scan on big");
    // Nothing says how many values an expression has, unless another key has enough alone.
    assert_eq!(by("k % 7"), by("many"));
    let with_key = "SELECT sum(id) FROM big GROUP BY k, id % 7";
    assert_eq!(outline(&mut connection, with_key).matches("HashAggregate").count(), 1);

    let distinct = "SELECT many, count(DISTINCT k) FROM big GROUP BY many";
    assert_eq!(outline(&mut connection, distinct).matches("REDISTRIBUTE").count(), 1);
}

#[test]
fn broadcast_gives_way_as_the_small_side_or_the_cluster_grows() {
    let is_broadcast = |connection: &mut Connection, rows: u32| {
        let sql = format!("SELECT count(n) FROM big LEFT JOIN number ON k = n AND n < {rows}");
        let outline = outline(connection, &sql);
        assert_ne!(outline.contains("BROADCAST"), outline.contains("REDISTRIBUTE"), "{outline}");
        outline.contains("BROADCAST")
    };
    let mut three = cluster(3);
    assert!(is_broadcast(&mut three, 100));
    assert!(is_broadcast(&mut three, 15_000));
    assert!(!is_broadcast(&mut three, 90_000));
    assert!(!is_broadcast(&mut cluster(10), 15_000));
}

#[test]
fn skew_is_spread_until_analyze_finds_it_gone() {
    let mut connection = cluster(4);
    connection.execute("SET join_distribution = redistribute").unwrap();
    let (join, groups) = (
        "SELECT count(*) FROM big JOIN number ON hot = n",
        "SELECT hot, sum(k) FROM big GROUP BY hot",
    );
    for sql in [join, "SELECT count(n) FROM big LEFT JOIN number ON sparse = n", groups] {
        let metrics = metrics(&mut connection, sql);
        let load = metrics.busiest_rows_received as f64 / (metrics.rows_received as f64 / 4.0);
        assert!(load < 1.2, "{load} times the mean in {sql}");
    }
    assert!(explain(&mut connection, join).contains("Skew Join Optimized by Statistic"));
    assert!(explain(&mut connection, groups).contains("Skew Agg Optimized by Statistic"));

    connection.execute("DELETE FROM big WHERE hot = 0").unwrap();
    assert!(explain(&mut connection, join).contains("Skew"));
    connection.execute("ANALYZE big").unwrap();
    assert!(!explain(&mut connection, join).contains("Skew"));
    assert!(!explain(&mut connection, groups).contains("Skew"));
    connection.execute("ANALYZE").unwrap();
    assert_eq!(lines(&mut connection, join), ["50000"]);
}

#[test]
fn little_is_read_or_sent_that_the_result_does_not_need() {
    let mut connection = cluster(3);
    let scans = analyzed(&mut connection, "SELECT k FROM big WHERE id = 77", "Scan");
    assert_eq!((&scans[0]["Actual Nodes"], &scans[0]["Actual Rows"]), (&1.into(), &1.into()));

    let scans = analyzed(&mut connection, "SELECT k FROM big LIMIT 1", "Scan");
    assert!(scans[0]["Actual Rows"].as_u64().unwrap() < 20_000, "{}", scans[0]);

    let sql = "SELECT count(*) FROM big JOIN number ON k = n WHERE n < 30000 AND n % 1000 = 1";
    for schedule in ["all_at_once", "phased"] {
        connection.execute(&format!("SET schedule = {schedule}")).unwrap();
        connection.execute("SET join_distribution = redistribute").unwrap();
        let streams = analyzed(&mut connection, sql, "REDISTRIBUTE");
        assert_eq!(streams.iter().map(|it| &it["Actual Rows"]).collect::<Vec<_>>(), [30, 30]);
    }
}

#[test]
fn only_each_nodes_best_rows_travel_to_be_ranked() {
    let mut connection = cluster(3);
    let best = |by| {
        format!(
            "SELECT sum(k) FROM (SELECT k, rank() OVER (PARTITION BY {by} ORDER BY k) AS r FROM big) t
             WHERE r <= 2"
        )
    };
    assert_eq!(lines(&mut connection, &best("few")), ["190"]);
    assert_eq!(analyzed(&mut connection, &best("few"), "REDISTRIBUTE")[0]["Actual Rows"], 60);
    // Too many partitions, and too many ties.
    for sql in [best("k"), best("few").replace("ORDER BY k", "ORDER BY id % 2")] {
        assert_eq!(outline(&mut connection, &sql).matches("WindowAgg").count(), 1, "{sql}");
    }
}

#[test]
fn a_few_days_of_a_long_calendar_are_taken_to_have_events() {
    let mut connection = cluster(1);
    let tables = [
        "CREATE TABLE calendar AS SELECT n AS day, n / 100 AS season FROM number",
        "CREATE TABLE season AS SELECT n AS season, n + 1 AS label FROM number WHERE n < 1000",
        "CREATE TABLE event AS SELECT 50000 + n % 1000 AS day FROM number",
    ];
    run_all(&mut connection, &tables);
    for (rest, rows) in [
        ("", 100_000.0),
        ("WHERE season = 505", 10_000.0),
        ("JOIN season USING (season) WHERE label = 506", 10_000.0),
    ] {
        let sql = format!("SELECT day FROM event JOIN calendar USING (day) {rest}");
        let estimate = &operators(&mut connection, "FORMAT JSON", &sql)[0]["Plan Rows"];
        assert!((0.3..3.0).contains(&(estimate.as_f64().unwrap() / rows)), "{estimate}: {sql}");
    }
}

#[test]
fn many_nodes_get_one_merged_filter() {
    let mut connection = cluster(6);
    let settings = ["SET join_distribution = redistribute", "SET join_filter_wait = '10min'"];
    run_all(&mut connection, &settings);
    // Dense keys come as a bitmap, sparse ones as a list.
    let cases = [("n BETWEEN 70 AND 3069 AND n % 3 = 0", 1000), ("n < 30000 AND n % 1000 = 1", 30)];
    for (condition, rows) in cases {
        for (start, schedule) in [("", "all_at_once"), ("INSERT INTO digit", "phased")] {
            connection.execute(&format!("SET schedule = {schedule}")).unwrap();
            let sql = format!("{start} SELECT few FROM big JOIN number ON k = n WHERE {condition}");
            let scans = analyzed(&mut connection, &sql, "Scan on big");
            assert_eq!(scans[0]["Actual Rows"], rows, "{sql}");
        }
    }
}

#[test]
fn a_with_query_is_shared_unless_filters_make_copies_cheaper() {
    for mut connection in [cluster(1), cluster(3)] {
        let with = "WITH g AS (SELECT many, sum(k) AS s FROM big GROUP BY many)";
        let shared = format!("{with} SELECT many FROM g WHERE s = (SELECT max(s) FROM g)");
        assert_eq!(analyzed(&mut connection, &shared, "Seq Scan").len(), 1);
        let scans = analyzed(&mut connection, &shared, "CTE Scan on g");
        assert_eq!(scans.iter().map(|it| &it["Actual Rows"]).collect::<Vec<_>>(), [5000, 5000]);

        let copied = "WITH g AS (SELECT id, k FROM big) SELECT a.k FROM g a JOIN g b USING (id)";
        assert!(!outline(&mut connection, copied).contains("CTE"));
    }
}

#[test]
fn explain_analyze_runs_the_statement_in_every_form() {
    let mut connection = cluster(3);
    let sql = "SELECT many, count(*) FROM big WHERE few < 5 GROUP BY many";
    let operators = analyzed(&mut connection, sql, "");
    assert_eq!(operators[0]["Actual Rows"], 2500);
    assert_eq!(operators.last().unwrap()["Actual Rows"], 50_000);
    assert!(operators[0]["Bytes Sent"].as_u64() > Some(2500));
    assert!(operators[1]["Peak Memory"][0].as_u64() > Some(0));

    let table = lines(&mut connection, &format!("EXPLAIN PERFORMANCE {sql}"));
    assert_eq!(table[2].split('|').nth(3).unwrap().trim(), "2500", "{table:#?}");
    connection.execute("SET explain_perf_mode = normal").unwrap();
    let tree = lines(&mut connection, &format!("EXPLAIN ANALYZE {sql}"));
    assert!(
        tree[0].starts_with("-> Streaming (type: GATHER)") && tree[0].contains("rows=2500 per")
    );

    for (explain, count) in
        [("EXPLAIN", "10"), ("EXPLAIN (ANALYZE off)", "10"), ("EXPLAIN ANALYZE", "11")]
    {
        connection.execute(&format!("{explain} INSERT INTO digit VALUES (10)")).unwrap();
        assert_eq!(lines(&mut connection, "SELECT count(*) FROM digit"), [count]);
    }
    let mut code = |sql| connection.execute(sql).err().unwrap().code();
    assert_eq!(code("EXPLAIN ANALYZE SELECT 1 / d FROM digit"), SqlState::DIVISION_BY_ZERO);
    assert_eq!(code("EXPLAIN (FORMAT yaml) SELECT 1"), SqlState::NOT_SUPPORTED);
}

#[test]
fn a_first_phase_that_reduces_nothing_still_gives_the_right_groups() {
    let mut connection = cluster(2);
    connection.execute("SET aggregate_phases = two").unwrap();
    // Keys too far apart for an array, of which only the last digit's repeat.
    let sql = "SELECT count(*), sum(c), max(c) FROM (SELECT count(*) AS c FROM big, digit
               GROUP BY (k::BIGINT * 10 + least(d, 8)) * 1000003) g";
    assert_eq!(lines(&mut connection, sql), ["900000", "1000000", "2"]);
    let phases = analyzed(&mut connection, sql, "HashAggregate");
    assert!(phases[1]["Actual Rows"].as_u64() > Some(900_000), "{}", phases[1]);
}
