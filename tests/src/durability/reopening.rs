//! What a database holds when it is opened again.

use std::collections::BTreeMap;
use std::path::Path;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

use super::*;

/// Checks a database that `fixtures/format-1.sql` has made, and adds to it.
fn check_and_use(connection: &mut Connection) {
    let sql = "SELECT * FROM types ORDER BY b";
    let expected = "f -32768 -2147483648 -9223372036854775808 -1.5 NaN -999.99 \
        -99999999999999999999999999999999999999 (empty) é ab  0001-01-01 1969-12-31 23:59:59.999999 -1 days, \
        t 1 2 3 4.5 6.25 7.80 9 text var c   2024-02-29 2024-02-29 12:00:00 1 year 2 mons 03:00:00, \
        NULL NULL NULL NULL NULL NULL NULL NULL NULL NULL NULL NULL NULL NULL";
    assert_eq!(answer(connection, sql), expected);
    let sql =
        "SELECT count(*), sum(id), count(DISTINCT kind), max(remark), sum(amount) FROM shop.sales";
    assert_eq!(answer(connection, sql), "2970 4455000 3 note number 999 2970.00");
    assert_eq!(answer(connection, "SELECT * FROM notes WHERE id = 7"), "7 note number 7 one");

    // Joins in place with a new table, whose rows the same hash must have put beside the old ones.
    let sql =
        "CREATE OR REPLACE TABLE ids AS SELECT id + 0 AS id FROM shop.sales DISTRIBUTED BY (id)";
    run(connection, sql);
    assert_eq!(answer(connection, "SELECT count(*) FROM ids JOIN shop.sales USING (id)"), "2970");
    for (values, code) in [("(id) VALUES (7)", "23505"), ("(id, amount) VALUES (-1, -1)", "23514")]
    {
        assert_eq!(
            failure(connection, &format!("INSERT INTO shop.sales {values}")).code().as_str(),
            code
        );
    }
    run(connection, "INSERT INTO shop.sales (id, kind) VALUES (-1, 'k1'), (-2, 'new')");
    let sql = "SELECT kind, count(*), sum(amount) FROM shop.sales GROUP BY kind ORDER BY kind";
    assert_eq!(answer(connection, sql), "k0 990 990.00, k1 991 991.00, k2 990 990.00, new 1 1.00");
    run(connection, "DELETE FROM shop.sales WHERE id < 0");
}

/// The fixture must never be written again: it stands for the databases that users have.
#[test]
fn a_database_of_the_first_format_opens() {
    let folder = TempDir::new().unwrap();
    copy_folder(Path::new("fixtures/format-1"), folder.path());
    let database = open(folder.path(), 1).unwrap();
    assert_eq!(database.node_processes().len(), 2);
    check_and_use(&mut database.connect());
}

#[test]
fn any_number_of_nodes_gives_the_same_answers() {
    let folder = TempDir::new().unwrap();
    run(&mut connect(folder.path(), 1), &fs::read_to_string("fixtures/format-1.sql").unwrap());
    for nodes in [1, 3, 3, 2, 1] {
        let mut connection = connect(folder.path(), nodes);
        check_and_use(&mut connection);
        // Tables that were made under different counts.
        let sql = format!(
            "CREATE TABLE IF NOT EXISTS of_{nodes} AS SELECT * FROM ids DISTRIBUTED BY (id)"
        );
        run(&mut connection, &sql);
        let sql = format!("SELECT count(*) FROM of_1 a JOIN of_{nodes} b USING (id)");
        assert_eq!(answer(&mut connection, &sql), "2970");
    }
}

#[test]
fn long_texts_are_compressed_and_read_like_others() {
    let folder = TempDir::new().unwrap();
    let mut connections = [connect(folder.path(), 1), crate::support::open(1).connect()];
    let script = format!(
        "{NUMBERS}; CREATE TABLE t AS SELECT n,
            CASE WHEN n % 50 > 0 THEN repeat('é' || n % 7, 50 + n % 90) || n % 9000 END AS s FROM numbers;
        INSERT INTO t VALUES (-1, 'short'), (-2, ''); DELETE FROM t WHERE n % 100 = 1"
    );
    connections.iter_mut().for_each(|connection| run(connection, &script));
    let bytes: u64 =
        segment_files(folder.path()).iter().map(|it| it.metadata().unwrap().len()).sum();
    assert!(bytes < 1_000_000, "{bytes} bytes for 2.8 MB of text");
    for sql in [
        "SELECT count(s), sum(length(s)), min(s), max(s), count(DISTINCT s) FROM t",
        "SELECT n, s FROM t WHERE s LIKE '%é3777%' OR n % 1000 = 7 ORDER BY s DESC, n",
        "SELECT count(*), max(s) FROM t WHERE s NOT LIKE '%é612%' AND s > 'é4'",
        "SELECT s, count(*) FROM t GROUP BY s ORDER BY 2 DESC, 1 LIMIT 5",
        "SELECT count(*), max(a.s), min(b.s) FROM t a JOIN t b ON a.s = b.s",
        "SELECT max(b.s), sum(length(a.s || b.s)) FROM t a JOIN t b ON a.n = b.n + 3000",
    ] {
        let [stored, in_memory] = connections.each_mut().map(|connection| answer(connection, sql));
        assert_eq!(stored, in_memory, "{sql}");
    }
}

#[test]
fn facts_about_a_table_hold_after_small_commits() {
    let folder = TempDir::new().unwrap();
    run(&mut connect(folder.path(), 1), NUMBERS);
    let mut connection = connect(folder.path(), 1);
    run(&mut connection, "INSERT INTO numbers VALUES (NULL), (2000000000)");
    // A copy of an open database is what a crash would leave.
    let crashed = TempDir::new().unwrap();
    copy_folder(folder.path(), crashed.path());
    let sql = "SELECT count(*) FROM numbers WHERE n IS NULL OR n > 10000";
    assert_eq!(answer(&mut connect(crashed.path(), 1), sql), "2");
}

/// There are enough names for versions to share some parts of their maps and not others.
#[test]
fn many_relations_are_as_their_last_commits_left_them() {
    let (folder, mut random) = (TempDir::new().unwrap(), SmallRng::seed_from_u64(1));
    let mut connection = connect(folder.path(), 1);
    // For each name, whether it is a view, and the name of its column.
    let mut expected = BTreeMap::new();
    for commit in 0..150 {
        run(&mut connection, "BEGIN");
        for step in 0..random.random_range(1..16) {
            let [name, other] = [(); 2].map(|()| format!("r{:03}", random.random_range(0..600)));
            let column = format!("c{commit}_{step}");
            let (sql, now) = match (expected.remove(&name), random.random_range(0..3)) {
                (None | Some((true, _)), 0) => {
                    let sql = format!("CREATE OR REPLACE VIEW {name} AS SELECT 1 AS {column}");
                    (sql, Some((name, (true, column))))
                }
                (None, _) => (
                    format!("CREATE TABLE {name} ({column} INTEGER)"),
                    Some((name, (false, column))),
                ),
                (Some((true, _)), _) => (format!("DROP VIEW {name}"), None),
                (Some((_, old)), 0) => {
                    let sql = format!("ALTER TABLE {name} RENAME COLUMN {old} TO {column}");
                    (sql, Some((name, (false, column))))
                }
                (Some(table), 1) if other != name && !expected.contains_key(&other) => {
                    (format!("ALTER TABLE {name} RENAME TO {other}"), Some((other, table)))
                }
                (Some(_), _) => (format!("DROP TABLE {name}"), None),
            };
            run(&mut connection, &sql);
            expected.extend(now);
        }
        run(&mut connection, "COMMIT");
    }
    drop(connection);
    let mut connection = connect(folder.path(), 1);
    assert_eq!(rows(&mut connection, "SHOW TABLES").unwrap().len(), expected.len());
    for (name, (is_view, column)) in expected {
        let count = answer(&mut connection, &format!("SELECT count({column}) FROM {name}"));
        assert_eq!(count, u8::from(is_view).to_string(), "{name}");
    }
}
