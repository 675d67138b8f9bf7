//! Arrow data into the engine and out of it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, IntervalMonthDayNanoType};
use arrow_array::{
    DurationMillisecondArray, Int64Array, RecordBatch, StringViewArray, record_batch,
};
use arrow_buffer::IntervalMonthDayNano;
use shardlift::{Connection, Database, Options, Result};

use super::{batch, lines};
use crate::support;

fn open(nodes: usize) -> Database {
    Database::temporary(&Options { held_types: false, ..support::options(nodes) }).unwrap()
}

fn register(connection: &mut Connection, name: &str, batch: &RecordBatch) {
    connection.register(name, &batch.schema(), vec![batch.clone()]).unwrap();
}

fn query(connection: &mut Connection, sql: &str) -> Result<Vec<String>> {
    Ok(connection.query(sql)?.collect::<Result<Vec<_>>>()?.iter().flat_map(lines).collect())
}

#[test]
fn registered_data_meets_tables_on_any_number_of_nodes() {
    let sales = batch([
        ("Shop", Arc::new(Int64Array::from_iter_values((0..100_000).map(|n| n % 4)))),
        (
            "note",
            Arc::new(StringViewArray::from_iter(
                (0..100_000).map(|n| (n % 2 == 0).then_some("a rather long note")),
            )),
        ),
    ]);
    for nodes in [1, 3] {
        let connection = &mut open(nodes).connect();
        let parts = vec![sales.slice(0, 70_001), sales.slice(0, 0), sales.slice(70_001, 29_999)];
        connection.register("sales", &sales.schema(), parts).unwrap();
        connection.execute("CREATE TABLE shops (id int PRIMARY KEY, name text)").unwrap();
        connection
            .execute("INSERT INTO shops VALUES (0, 'north'), (1, 'south'), (9, 'closed')")
            .unwrap();
        for distribution in ["auto", "broadcast", "redistribute"] {
            connection.execute(&format!("SET join_distribution = {distribution}")).unwrap();
            let sql = "SELECT name, count(shop), count(note) FROM sales FULL JOIN shops ON id = shop GROUP BY 1 ORDER BY 1";
            assert_eq!(
                query(connection, sql).unwrap(),
                ["closed 0 0", "north 25000 25000", "south 25000 0", "NULL 50000 25000"]
            );
        }
        connection.execute("CREATE TABLE copied AS SELECT * FROM sales").unwrap();
        let sql = "SELECT count(*), count(note) FROM (SELECT * FROM sales UNION ALL SELECT * FROM copied) AS u";
        assert_eq!(query(connection, sql).unwrap(), ["200000 100000"]);
        assert_eq!(query(connection, "SELECT count(*) FROM sales").unwrap(), ["100000"]);
    }
}

#[test]
fn plans_know_the_nulls_and_the_values_of_registered_data() {
    let connection = &mut open(1).connect();
    let column = |null: Option<i64>| {
        let values = (0..60_000).map(|n| Some(n % 10).filter(|_| Some(n) != null));
        batch([("n", Arc::new(Int64Array::from_iter(values)))])
    };
    for (null, expected) in [(None, "54000 54000"), (Some(59_990), "54000 54001")] {
        let whole = column(null);
        let parts = vec![whole.slice(0, 0), whole.slice(0, 7), whole.slice(7, 59_993)];
        connection.register("t", &whole.schema(), parts).unwrap();
        let sql = "SELECT count(n), count(*) FROM t WHERE n IS NULL OR n > 0";
        assert_eq!(query(connection, sql).unwrap(), [expected]);
        let plan = query(connection, "EXPLAIN SELECT n FROM t GROUP BY n").unwrap();
        let groups = plan.iter().find(|line| line.contains("Aggregate")).unwrap();
        let groups: f64 = groups.split('|').nth(2).unwrap().trim().parse().unwrap();
        assert!((10.0..=11.0).contains(&groups), "{plan:#?}");
    }
}

#[test]
fn a_registered_name_is_the_session_s_own_and_is_only_read() {
    let database = open(1);
    let (own, other) = (&mut database.connect(), &mut database.connect());
    own.execute("CREATE TABLE t AS SELECT 1 AS n").unwrap();
    own.execute("CREATE VIEW v AS SELECT n FROM t").unwrap();
    register(own, "t", &record_batch!(("n", Int64, [2])).unwrap());
    assert_eq!(query(own, "SELECT * FROM t, public.t AS stored, v").unwrap(), ["2 1 1"]);
    assert_eq!(query(other, "SELECT * FROM t").unwrap(), ["1"]);
    for sql in [
        "DELETE FROM t",
        "DROP TABLE t",
        "INSERT INTO t VALUES (3)",
        "CREATE VIEW w AS SELECT * FROM t",
    ] {
        assert_eq!(query(own, sql).unwrap_err().code().as_str(), "42809", "{sql}");
    }
    let unlike = record_batch!(("n", Float64, [2.0])).unwrap();
    let refused =
        own.register("t", &unlike.schema(), vec![record_batch!(("n", Int64, [3])).unwrap()]);
    assert_eq!(refused.unwrap_err().code().as_str(), "42804");

    // A running query keeps the data that it started with.
    let running = own.query("SELECT n FROM t").unwrap();
    register(own, "t", &unlike);
    assert_eq!(query(own, "SELECT * FROM t").unwrap(), ["2.0"]);
    own.unregister("t").unwrap();
    assert_eq!(running.flat_map(|batch| lines(&batch.unwrap())).collect::<Vec<_>>(), ["2"]);
    assert_eq!(query(own, "SELECT * FROM t").unwrap(), ["1"]);
    assert_eq!(own.unregister("t").unwrap_err().code().as_str(), "42P01");
}

#[test]
fn registered_numbers_are_not_copied() {
    let (connection, input) =
        (&mut open(1).connect(), record_batch!(("n", Int64, [1, 2])).unwrap());
    register(connection, "t", &input);
    let output = connection.query("SELECT n FROM t").unwrap().next().unwrap().unwrap();
    let [before, after] =
        [&input, &output].map(|it| it.column(0).as_primitive::<Int64Type>().values().as_ptr());
    assert_eq!(before, after);
}

#[test]
fn results_have_arrow_s_own_types_and_can_be_given_back() {
    let connection = &mut open(1).connect();
    let values = "1.5::numeric(4, 2), '\\x00ff'::bytea, '123e4567-e89b-12d3-a456-426614174000'::uuid, \
        ARRAY[1.5, NULL], ARRAY['\\x61'::bytea], interval '1 month 2 days 3 seconds', NULL::int[], NULL::uuid";
    let sql = format!("SELECT * FROM (VALUES ({values})) AS v (a, b, c, d, e, f, g, h)");
    let result = connection.query(&sql).unwrap().next().unwrap().unwrap();
    let types = result.schema_ref().fields().iter().map(|field| field.data_type().to_string());
    assert_eq!(
        types.take(5).collect::<Vec<_>>(),
        [
            "Decimal128(4, 2)",
            "Binary",
            "FixedSizeBinary(16)",
            "List(Decimal128(2, 1))",
            "List(Binary)"
        ]
    );
    assert_eq!(
        lines(&result.project(&[0, 1, 2, 3, 4, 6, 7]).unwrap()),
        ["1.50 00ff 123e4567e89b12d3a456426614174000 [1.5, NULL] [61] NULL NULL"]
    );
    let interval = result.column(5).as_primitive::<IntervalMonthDayNanoType>().value(0);
    assert_eq!(interval, IntervalMonthDayNano::new(1, 2, 3_000_000_000));

    register(connection, "back", &result);
    assert_eq!(
        query(
            connection,
            &format!("SELECT count(*) FROM (SELECT * FROM back INTERSECT {sql}) AS same")
        )
        .unwrap(),
        ["1"]
    );
    register(
        connection,
        "waits",
        &batch([("w", Arc::new(DurationMillisecondArray::from(vec![90_500])))]),
    );
    assert_eq!(query(connection, "SELECT w::text FROM waits").unwrap(), ["00:01:30.5"]);
    assert_eq!(
        query(connection, "SELECT interval '3000000 hours'").unwrap_err().code().as_str(),
        "22008"
    );
}
