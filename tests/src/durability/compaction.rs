//! Compaction, and the transactions that it overtakes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use shardlift::SqlState;
use tempfile::TempDir;

use super::*;

const WIDE: &str = "SELECT n, lpad(n::text, 40) AS s FROM numbers";

fn bytes(database: &Path) -> u64 {
    segment_files(database).iter().filter_map(|file| Some(fs::metadata(file).ok()?.len())).sum()
}

#[test]
fn deleted_rows_give_their_space_back() {
    let folder = TempDir::new().unwrap();
    let path = folder.path();
    run(&mut connect(path, 1), &format!("{NUMBERS}; CREATE TABLE t AS {WIDE}; DROP TABLE numbers"));
    let before = bytes(path);
    run(&mut connect(path, 1), "DELETE FROM t WHERE n % 4 > 0");
    assert!(bytes(path) < before / 3, "{} of {before}", bytes(path));
    assert_eq!(
        answer(&mut connect(path, 1), "SELECT count(*), sum(s::integer) FROM t"),
        "2500 12495000"
    );
}

#[test]
fn small_segments_are_merged() {
    let folder = TempDir::new().unwrap();
    let mut connection = connect(folder.path(), 1);
    run(&mut connection, &format!("{NUMBERS}; CREATE TABLE t (n INTEGER, s TEXT)"));
    for part in 0..20 {
        run(&mut connection, &format!("INSERT INTO t {WIDE} WHERE n % 20 = {part}"));
    }
    run(&mut connection, "DROP TABLE numbers");
    until(|| segment_files(folder.path()).len() < 10);
    assert_eq!(
        answer(&mut connection, "SELECT count(*), sum(s::integer) FROM t"),
        "10000 49995000"
    );
}

#[test]
fn a_long_transaction_merges_its_own_segments() {
    const TOTAL: &str = "SELECT count(*), sum(n), sum(v), max(v), count(DISTINCT s) FROM t";
    for (nodes, distribution) in [(1, "RANDOMLY"), (3, "BY (n)"), (3, "REPLICATED")] {
        let folder = TempDir::new().unwrap();
        let database = open(folder.path(), nodes).unwrap();
        let [mut long, mut other] = [(); 2].map(|()| database.connect());
        let columns = "n INTEGER PRIMARY KEY, v INTEGER, s TEXT";
        run(&mut long, &format!("CREATE TABLE t ({columns}) DISTRIBUTED {distribution}; BEGIN"));
        for n in 0..60 {
            run(&mut long, &format!("INSERT INTO t VALUES ({n}, {n}, 's{}')", n % 7));
        }
        run(&mut long, "SAVEPOINT loaded; DELETE FROM t WHERE n = 0");
        let raise = |connection: &mut Connection, by: i32| {
            (1..41).for_each(|n| {
                run(connection, &format!("UPDATE t SET v = v + {by} WHERE n = {n}"));
            });
        };
        raise(&mut long, 1000);
        assert_eq!(answer(&mut long, TOTAL), "59 1770 41770 1040 7");
        run(&mut long, "ROLLBACK TO loaded");
        assert_eq!(answer(&mut long, TOTAL), "60 1770 1770 59 7");
        raise(&mut long, 100);
        let most = answer(&mut long, "SELECT max(segments) FROM system.shards");
        assert!(most.parse::<u32>().unwrap() < 16, "{most}");

        // The commit must now apply the merges once more, to a later version.
        run(&mut other, "INSERT INTO t VALUES (100, -5, 'other')");
        run(&mut long, "COMMIT");
        drop((long, other, database));
        assert_eq!(answer(&mut connect(folder.path(), nodes), TOTAL), "61 1870 5765 140 8");
    }
}

#[test]
fn a_transaction_finds_its_rows_where_compaction_has_put_them() {
    for (nodes, distribution) in [(1, "RANDOMLY"), (3, "BY (n)"), (3, "REPLICATED")] {
        let folder = TempDir::new().unwrap();
        let database = open(folder.path(), nodes).unwrap();
        let [mut other, mut lucky, mut before, mut after] = [(); 4].map(|()| database.connect());
        run(&mut other, &format!("{NUMBERS}; CREATE TABLE t AS {WIDE} DISTRIBUTED {distribution}"));
        run(&mut lucky, "BEGIN; UPDATE t SET s = '0' WHERE n % 100 = 0");
        run(&mut before, "BEGIN; DELETE FROM t WHERE n = 1");
        run(&mut after, "BEGIN; DELETE FROM t WHERE n = 6");
        for predicate in ["n % 2 = 1", "n % 8 = 2"] {
            let files = segment_files(folder.path());
            run(&mut other, &format!("DELETE FROM t WHERE {predicate}"));
            let has_new = || segment_files(folder.path()).iter().any(|file| !files.contains(file));
            until(has_new);
        }
        run(&mut other, "DELETE FROM t WHERE n = 6");
        run(&mut lucky, "DELETE FROM t WHERE n = 4; COMMIT");
        for loser in [&mut before, &mut after] {
            assert_eq!(failure(loser, "COMMIT").code(), SqlState::SERIALIZATION_FAILURE);
        }
        let left = (0..10_000).filter(|n| n % 2 == 0 && n % 8 != 2 && *n != 4 && *n != 6);
        let sum: i64 = left.clone().filter(|n| n % 100 != 0).sum();
        let expected = format!("{} {sum}", left.count());
        assert_eq!(answer(&mut other, "SELECT count(*), sum(s::integer) FROM t"), expected);
    }
}

/// Each writer has accounts of its own, so only compaction could make one fail.
#[test]
fn transfers_keep_the_total_and_never_fail() {
    const TOTAL: &str = "SELECT count(*), sum(balance) FROM accounts";
    for nodes in [1, 3] {
        let (database, is_over) = (crate::support::open(nodes), AtomicBool::new(false));
        let table = "CREATE TABLE accounts (n INTEGER PRIMARY KEY, balance INTEGER, s TEXT)";
        let fill =
            "INSERT INTO accounts SELECT n, 100, lpad(n::text, 300) FROM numbers WHERE n < 300";
        run(&mut database.connect(), &format!("{NUMBERS}; {table}; {fill}"));
        let transfer = |writer: u64| {
            let (mut connection, mut random) =
                (database.connect(), SmallRng::seed_from_u64(writer));
            for _ in 0..25 {
                let [from, to] = [(); 2].map(|()| writer + 3 * random.random_range(0..10));
                let update = |by, group| {
                    format!("UPDATE accounts SET balance = balance + {by} WHERE n % 30 = {group}")
                };
                run(
                    &mut connection,
                    &format!("BEGIN; {}; {}; COMMIT", update(-7, from), update(7, to)),
                );
            }
        };
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    assert_eq!(answer(&mut database.connect(), TOTAL), "300 30000");
                }
            });
            let writers = [0, 1, 2].map(|writer| scope.spawn(move || transfer(writer)));
            let outcomes = writers.map(|writer| writer.join());
            is_over.store(true, Relaxed);
            assert!(outcomes.iter().all(|outcome| outcome.is_ok()));
        });
        assert_eq!(answer(&mut database.connect(), TOTAL), "300 30000");
    }
}

#[test]
fn racing_statements_of_their_own_do_not_fail_needlessly() {
    let database = crate::support::open(1);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let script = "CREATE TABLE IF NOT EXISTS t (n INTEGER); DROP TABLE IF EXISTS t";
                (0..100).for_each(|_| run(&mut database.connect(), script));
            });
        }
    });
}
