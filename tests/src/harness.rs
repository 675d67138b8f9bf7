//! The benchmark harness, without its peers. Above all, it must not take a wrong answer for right.

use std::fs;
use std::path::Path;

use shardlift_bench::answer::{Answer, Column, Published};
use shardlift_bench::cache::Cache;
use shardlift_bench::commits::Commits;
use shardlift_bench::concurrent::Concurrent;
use shardlift_bench::engines::{PeerKind, Setup};
use shardlift_bench::exchange::Exchange;
use shardlift_bench::measure::measure;
use shardlift_bench::report::{Machine, Report, text};
use shardlift_bench::suites::{Scale, Suite, folder, tpcds, tpch};

use crate::support;

/// Rows of the columns `name`, `price` and `share`, with `|` between cells and `~` for NULL.
fn answer(rows: &[&str]) -> Answer {
    let columns = [("name", "text"), ("price", "numeric(20,2)"), ("share", "double precision")]
        .map(|(name, ty)| Column { name: name.to_owned(), ty: ty.to_owned() });
    let cell = |text: &str| (text != "~").then(|| text.to_owned());
    let rows = rows.iter().map(|row| row.split('|').map(cell).collect()).collect();
    Answer { columns: columns.into(), rows }
}

#[test]
fn answers_may_differ_only_in_scale_and_rounding() {
    let expected = answer(&["1.0|123456789012345670.10|0.3"]);
    let is_same = |rows: &[&str]| answer(rows).difference(&expected, "").is_none();
    assert!(is_same(&["1.0|123456789012345670.1000|0.30000000000000004"]));
    for wrong in [
        "1|123456789012345670.10|0.3",
        "1.0|123456789012345670.11|0.3",
        "1.0|123456789012345670.10|0.3000001",
        "1.0|123456789012345670.10|Infinity",
        "1.0|123456789012345670.10|~",
    ] {
        assert!(!is_same(&[wrong]), "{wrong}");
    }
    assert!(!is_same(&[]));
}

#[test]
fn only_tied_rows_may_change_places() {
    let (expected, swapped) = (answer(&["a|1|0", "b|1|0"]), answer(&["b|1|0", "a|1|0"]));
    let is_same = |sql| swapped.difference(&expected, sql).is_none();
    assert!(is_same("SELECT * FROM t ORDER BY price DESC LIMIT 2"));
    assert!(is_same("SELECT * FROM (SELECT * FROM t ORDER BY name LIMIT 2) u"));
    assert!(!is_same("SELECT * FROM t ORDER\nBY price DESC, name"));
    assert!(!is_same("SELECT * FROM t ORDER BY 1"));
    assert!(answer(&["a|1|0", "a|1|0"]).difference(&expected, "").is_some());
}

#[test]
fn a_published_answer_allows_only_for_its_rounding() {
    let table = "\nname |price|share\na    |    7| 0.25\n";
    let published = Published { table, tolerance: 0.005, truncated_column: None };
    assert_eq!(published.difference(&answer(&["a|7|0.2549"])), None);
    for wrong in ["a|7|0.256", "a|70|0.25", "b|7|0.25", "a|7|~"] {
        assert!(published.difference(&answer(&[wrong])).is_some(), "{wrong}");
    }
}

fn folder_of(queries: &Path, data: &Path) -> folder::Args {
    folder::Args {
        queries: queries.to_owned(),
        data: Some(data.to_owned()),
        distribute: vec!["orders=o_orderkey".to_owned()],
        replicate: vec!["nation".to_owned()],
    }
}

#[test]
fn scrambled_tables_have_sparse_keys_and_still_join() {
    let temporary = tempfile::tempdir().unwrap();
    let cache = Cache::new(temporary.path()).unwrap();
    let mut connection = support::open(1).connect();
    for table in tpch::scrambled(0.01, &cache).unwrap().tables {
        let (name, file) = (table.name, table.file.display());
        connection.execute(&format!("CREATE VIEW {name} AS SELECT * FROM '{file}'")).unwrap();
    }
    let sql = "SELECT count(*), count(DISTINCT o_orderkey), min(o_orderkey) >= 0,
            max(o_orderkey) - min(o_orderkey) > 9000000000000000000
        FROM lineitem JOIN orders ON o_orderkey = l_orderkey
        JOIN partsupp ON ps_partkey = l_partkey AND ps_suppkey = l_suppkey";
    assert_eq!(support::rows(&mut connection, sql).unwrap(), [["60175", "15000", "t", "t"]]);
}

#[test]
fn a_users_folder_is_measured_and_reported() {
    let temporary = tempfile::tempdir().unwrap();
    let (queries, cache) = (temporary.path(), Cache::new(temporary.path()).unwrap());
    let tables = tpch::standard(0.001, &cache).unwrap().tables;
    let args = folder_of(queries, tables[0].file.parent().unwrap());
    for refused in ["-- none\n/* at all */", "SELECT 1; SELECT 2", "SELECT 'a"] {
        fs::write(queries.join("a<b.sql"), refused).unwrap();
        assert!(folder::workload(&args).is_err(), "{refused}");
    }
    fs::write(queries.join("a<b.sql"), "SELECT sum(o_custkey) FROM orders; -- note").unwrap();
    fs::write(queries.join("broken.sql"), "SELECT oops FROM nation -- note").unwrap();

    let workload = folder::workload(&args).unwrap();
    let (memory, database) = (Some("1GB".into()), Some(cache.path("database")));
    let setup = Setup { memory, database, ..support::setup(2, 1) };
    let figures = Commits { count: 30 }.measure(&setup).unwrap();
    assert!(figures.commits.iter().chain(&figures.scans).all(|ms| ms.is_normal()), "{figures}");
    let run = measure(&workload, &setup, 2, &cache).unwrap();
    assert!(run.engines[0].stored.is_some_and(|stored| stored.bytes > 0));
    let anonymous = &run.engines[0].anonymous;
    assert!(anonymous.len() == 3 && anonymous.iter().any(|it| it.peak_bytes > it.idle_bytes));
    let timing = run.queries[0].timings["shardlift"];
    assert!(timing.compile_ms > Some(0.0) && timing.exchanged_bytes > Some(0));
    assert!(run.queries[1].timings.is_empty());
    assert!(run.queries[1].problems["shardlift"].contains("oops"));

    let (workload, command, machine) = (workload.name, Vec::new(), Machine::this());
    let report = Report { workload, command, machine, nodes: 2, repeat: 2, runs: vec![run] };
    assert!(report.has_problems());
    let file = cache.path("results/out.json");
    let chart = fs::read_to_string(report.write(&file).unwrap()).unwrap();
    assert!(chart.contains(">a&lt;b<") && chart.contains(">failed<"), "{chart}");
    let comparison = text::comparison(&report, &Report::read(&file).unwrap());
    assert_eq!(comparison.matches("1.00x").count(), 2, "{comparison}");
}

#[test]
fn every_query_of_the_generated_suites_runs() {
    let temporary = tempfile::tempdir().unwrap();
    let cache = Cache::new(temporary.path()).unwrap();
    let suites = [Suite::Operators, Suite::Weblog, Suite::Frames, Suite::Awkward, Suite::Skewed];
    for (suite, count) in suites.into_iter().zip([24, 33, 16, 17, 3]) {
        let workload = suite(Scale { scale: 0.001 }).prepare(&cache).unwrap();
        let mut engines =
            shardlift_bench::engines::start(&workload, &support::setup(2, 1), &cache).unwrap();
        assert_eq!(workload.queries.len(), count);
        for query in &workload.queries {
            let answer = engines[0].fetch(&query.sql);
            let answer = answer.unwrap_or_else(|error| panic!("{}: {error}", query.name));
            let first = answer.rows.first().and_then(|row| row[0].as_deref());
            match (&workload.name[..], &query.name[..]) {
                ("frames-0.001", "join_large") => assert_eq!(first, Some("9000")),
                (_, "deleted_count") => {
                    assert!((3501..3700).contains(&first.unwrap().parse::<u32>().unwrap()))
                }
                _ => {}
            }
        }
    }
}

#[test]
fn a_suite_is_timed_through_the_protocol_too() {
    let temporary = tempfile::tempdir().unwrap();
    let (queries, cache) = (temporary.path().to_owned(), Cache::new(temporary.path()).unwrap());
    assert!(tpcds::workload(&tpcds::Args { queries, size: Scale { scale: 1.0 } }, &cache).is_err());
    let mut workload = Suite::Awkward(Scale { scale: 0.001 }).prepare(&cache).unwrap();
    workload.keep_only(&["deleted_scan".to_owned()]).unwrap();
    let setup = Setup { peers: vec![PeerKind::PROTOCOL], ..support::setup(2, 1) };
    let run = measure(&workload, &setup, 1, &cache).unwrap();
    assert!(run.queries[0].timings["protocol"].time_ms > 0.0);
}

#[test]
fn many_clients_get_the_answers_of_one() {
    let setup = support::setup(1, 2);
    let [clients, points] = [3, 5].map(|count: usize| count.try_into().unwrap());
    let concurrent = Concurrent { tpch: Scale { scale: 0.002 }, clients, points, cancels: 0 };
    let figures = concurrent.measure(&setup).unwrap();
    assert!(figures.throughput.iter().all(|rate| rate.is_normal()), "{figures}");
    assert!(figures.points.iter().all(|times| times.len() == 5 && times.is_sorted()));
}

#[test]
fn every_way_of_exchanging_moves_what_was_asked() {
    let exchange = Exchange { megabytes: 2.try_into().unwrap() };
    for (name, cost) in exchange.measure(&support::setup(2, 1), 1).unwrap().0 {
        assert!((2 << 20..4 << 20).contains(&cost.bytes) && !cost.cpu.is_zero(), "{name}");
    }
}
