//! Many different queries, some failing and some cancelled, leave the processes as they were.

use shardlift_bench::engines::{Engine, Footprint, Setup, Shardlift};

use super::{ENDLESS, TABLE, until};
use crate::support;

fn query(engine: &mut Shardlift, n: usize) {
    let mut run = |sql: &str| engine.time(sql).map(drop).map_err(|error| error.to_string());
    let (sql, error) = match n % 10 {
        0 => (format!("SELECT {n} / (n - 4000) FROM t WHERE n > 3990"), Some("division by zero")),
        1 => (format!("SELECT c{n} FROM t"), Some("does not exist")),
        2 => {
            // Planning, compiling and running all get their turn to be interrupted.
            run(&format!("SET statement_timeout = {}", 1 + n / 10 % 7)).unwrap();
            let error = run(&format!("{ENDLESS} WHERE a.n <> {n}")).unwrap_err();
            assert!(error.contains("statement timeout"), "{error}");
            return until(|| run("RESET statement_timeout").is_ok());
        }
        3 => (format!("SELECT a.n + {n} FROM t a, t b LIMIT 3"), None),
        4 => (format!("SELECT count(*) FROM t a JOIN t b ON a.n = b.n % {n}"), None),
        5 => (format!("SELECT n * {n} % 7, count(*) FROM t GROUP BY 1"), None),
        6 => (format!("SELECT n FROM t ORDER BY n % {n} DESC LIMIT 2"), None),
        7 => (format!("SELECT count(*) FROM t WHERE n::text ~ '^{n}.'"), None),
        _ => (format!("SELECT n + {n} FROM t WHERE n = {}", n % 5000), None),
    };
    match (run(&sql), error) {
        (Ok(()), None) => {}
        (Err(actual), Some(expected)) if actual.contains(expected) => {}
        (outcome, _) => panic!("{sql}: {:?}", outcome.err()),
    }
}

/// The most that each process holds during these queries. The kernel cache fills and drains.
fn most(engine: &mut Shardlift, queries: std::ops::Range<usize>) -> Vec<Footprint> {
    let mut most = engine.footprints();
    for first in queries.step_by(100) {
        (first..first + 100).for_each(|n| query(engine, n));
        for (most, now) in most.iter_mut().zip(engine.footprints()) {
            most.anonymous_bytes = most.anonymous_bytes.max(now.anonymous_bytes);
            most.mappings = most.mappings.max(now.mappings);
            most.threads = most.threads.max(now.threads);
            most.descriptors = most.descriptors.max(now.descriptors);
        }
    }
    most
}

/// The first `warming` queries fill what is bounded: caches, pools and the recent queries.
fn stays_flat(nodes: usize, code_cache: &str, warming: usize, queries: usize) {
    let setup =
        Setup { settings: vec![format!("code_cache={code_cache}")], ..support::setup(nodes, 2) };
    let mut engine = Shardlift::open(&setup).unwrap();
    engine.time(TABLE).unwrap();
    let before = most(&mut engine, 0..warming);
    assert_eq!(before.len(), if nodes > 1 { 1 + nodes } else { 1 });
    let after = most(&mut engine, warming..warming + queries);

    let live = "SELECT 1 FROM system.nodes WHERE queries > 0
        UNION ALL SELECT 1 FROM system.resource_groups WHERE running + queued > 0";
    until(|| engine.fetch(live).unwrap().rows.is_empty());
    println!("{nodes} nodes, before: {before:?}\nafter: {after:?}");
    for (before, after) in before.iter().zip(&after) {
        let Footprint { anonymous_bytes, mappings, threads, descriptors } = *before;
        assert_eq!((after.threads, after.descriptors), (threads, descriptors));
        assert!(after.mappings <= mappings + 64, "{before:?} {after:?}");
        assert!(after.anonymous_bytes <= anonymous_bytes + (24 << 20), "{before:?} {after:?}");
    }
}

#[test]
fn a_few_hundred_queries_leave_nothing_behind() {
    stays_flat(1, "off", 100, 300);
    stays_flat(3, "off", 400, 200);
}

#[cfg(feature = "long")]
mod long {
    #[test]
    fn a_hundred_thousand_queries_leave_nothing_behind_on_one_node() {
        super::stays_flat(1, "on", 20_000, 100_000);
    }

    #[test]
    fn a_hundred_thousand_queries_leave_nothing_behind_on_three_nodes() {
        super::stays_flat(3, "on", 20_000, 100_000);
    }
}
