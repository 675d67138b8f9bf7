//! The page of `EXPLAIN (FORMAT HTML)` and `run --profile`.

use std::process::Command;

use serde_json::Value;
use shardlift::Connection;

use crate::support::{self, EXECUTABLE};

/// Would run a script or end an element, wherever it was not kept as text.
const MARKUP: &str = "</script></noscript></pre><img src=x onerror=document.title=0><!--\u{9b}&lt;";

fn page(connection: &mut Connection, options: &str, sql: &str) -> String {
    let rows = connection.query(&format!("EXPLAIN ({options}FORMAT HTML) {sql}")).unwrap();
    let [page] = support::cells(rows).unwrap().concat().try_into().unwrap();
    page.unwrap()
}

fn facts(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(rest.split("</script").next().unwrap()).unwrap()
}

fn list<'a>(value: &'a Value, name: &str) -> impl Iterator<Item = &'a Value> + Clone {
    value[name].as_array().unwrap().iter()
}

/// A query with markup in the names of its table and columns, in a literal and in a comment.
fn hostile_query(connection: &mut Connection) -> String {
    let create = format!(
        "CREATE TABLE \"{MARKUP}\" AS SELECT n, n::text AS \"{MARKUP}\"
         FROM generate_series(1, 3000) s (n) DISTRIBUTED BY (n)"
    );
    connection.execute(&create).unwrap();
    format!(
        "SELECT \"{MARKUP}\", count(*) FROM \"{MARKUP}\" WHERE \"{MARKUP}\" <> '{MARKUP}'
         GROUP BY 1 /* {MARKUP} */"
    )
}

#[test]
fn users_text_stays_text() {
    let mut connection = support::open(1).connect();
    let sql = hostile_query(&mut connection);
    for options in ["", "ANALYZE, "] {
        let (page, plain) =
            (page(&mut connection, options, &sql), page(&mut connection, options, "SELECT 1"));
        assert_eq!(page.matches('<').count(), plain.matches('<').count());
        assert!(!page.contains('\u{9b}'));
        let facts = facts(&page);
        assert_eq!(facts["statement"], sql);
        assert!(list(&facts, "operators").any(|it| it["title"] == format!("Seq Scan on {MARKUP}")));
    }
}

#[test]
fn it_has_each_nodes_rows_and_pipelines_and_their_code() {
    let mut connection = support::open(3).connect();
    let sql = hostile_query(&mut connection);
    connection.execute("SET aggregate_phases = one").unwrap();
    let planned = facts(&page(&mut connection, "", &sql));
    let facts = facts(&page(&mut connection, "ANALYZE, ", &sql));
    assert_eq!(planned["sites"], serde_json::json!(["the coordinator", "all nodes", "all nodes"]));
    assert_eq!((&planned["sites"], list(&planned, "traces").count()), (&facts["sites"], 0));

    let exchanges = list(&facts, "operators").filter(|it| it["isExchange"] == true);
    assert!(exchanges.map(|it| it["sent"].as_u64() > Some(3000)).eq([true, true]), "{facts}");
    let scan = list(&facts, "operators").count();
    let scanned = list(&facts, "actuals").filter(|it| it["operator"] == scan);
    assert_eq!(scanned.clone().map(|it| it["rows"].as_u64().unwrap()).sum::<u64>(), 3000);
    assert_eq!(scanned.map(|it| it["node"].as_u64().unwrap()).sum::<u64>(), 1 + 2 + 3);

    let scans = list(&facts, "traces").filter(|it| it["operators"][0] == scan);
    assert_eq!(scans.clone().count(), 3);
    let [code] = scans.map(|it| &it["code"]).filter(|it| !it.is_null()).collect::<Vec<_>>()[..]
    else {
        panic!("one node gives the code: {facts}");
    };
    let kernel = |part: &str| code["kernels"][0][part].as_str().unwrap();
    assert!(kernel("clif").contains("block0") && kernel("assembly").contains("ret"), "{code}");
}

#[test]
fn run_prints_its_results_and_profiles_the_last_query() {
    let folder = tempfile::tempdir().unwrap();
    let run = |file: &str, sql: &str| {
        let mut command = Command::new(EXECUTABLE);
        command.current_dir(&folder).args(["run", "--profile", file, "-c", sql]);
        let output = command.output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    let script = "CREATE TABLE t AS VALUES (20), (22); SELECT sum(column1) FROM t; DROP TABLE t";
    let (status, printed) = run("a.html", script);
    assert!(status == 0 && printed.contains(" 42\n"), "{printed}");
    let facts = facts(&std::fs::read_to_string(folder.path().join("a.html")).unwrap());
    assert_eq!(facts["statement"], "SELECT sum(column1) FROM t;");
    assert!(list(&facts, "traces").count() > 0);

    let failures = [
        ("b.html", "SELECT 1; SELECT 1 / 0", 1),
        ("b.html", "BEGIN", 1),
        ("b.sql", "SELECT 1", 2),
        ("no/b.html", "SELECT 1", 2),
    ];
    for (file, sql, status) in failures {
        assert_eq!((run(file, sql).0, folder.path().join(file).exists()), (status, false), "{sql}");
    }
    let (_, printed) = run("c.html", "EXPLAIN (FORMAT HTML) SELECT 1");
    assert!(printed.starts_with("<!doctype html>\n") && printed.ends_with("</html>\n"));
}

#[test]
fn what_is_spilled_is_shown_at_its_operator() {
    let options = shardlift::Options { memory: Some(16 << 20), ..support::options(1) };
    let mut connection = shardlift::Database::temporary(&options).unwrap().connect();
    let rows = "(SELECT n, lpad(n::text, 200) AS s FROM generate_series(1, 120000) g (n))";
    let sql = format!("SELECT count(a.n), count(b.n) FROM {rows} a FULL JOIN {rows} b USING (s)");
    let facts = facts(&page(&mut connection, "ANALYZE, ", &sql));
    let spilling = list(&facts, "actuals").filter(|it| it["spilled"].as_u64() > Some(1 << 20));
    let title =
        |it: &Value| &facts["operators"][it["operator"].as_u64().unwrap() as usize - 1]["title"];
    assert_eq!(spilling.map(title).collect::<Vec<_>>(), ["Hash Full Join"]);
}

#[cfg(feature = "long")]
mod long {
    use shardlift_bench::suites::tpch::{Parameters, queries};

    use super::*;

    /// What `page.js` finds when Chromium has drawn the page.
    fn inspected(page: &str) -> Value {
        let folder = tempfile::tempdir().unwrap();
        let inspector = format!("<script>{}</script></head>", include_str!("page.js"));
        let file = folder.path().join("page.html");
        std::fs::write(&file, page.replacen("</head>", &inspector, 1)).unwrap();
        let mut chromium = Command::new("chromium");
        chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]);
        chromium.args(["--disable-background-networking", "--disable-component-update"]);
        chromium.args(["--disable-sync", "--window-size=1400,900", "--dump-dom"]);
        // SAFETY: the call has no preconditions.
        chromium.args((unsafe { libc::geteuid() } == 0).then_some("--no-sandbox"));
        chromium.arg(format!("--user-data-dir={}", folder.path().join("profile").display()));
        let output = chromium.arg(file).output().expect("chromium is installed");
        let dom = String::from_utf8(output.stdout).unwrap();
        let (_, rest) = dom.rsplit_once(r#"<script type="text/plain">"#).expect("it was drawn");
        serde_json::from_str(rest.split("</script").next().unwrap()).unwrap()
    }

    fn check(page: &str) -> Value {
        let (found, facts) = (inspected(page), facts(page));
        assert_eq!(found["faults"], serde_json::json!([]), "{}", facts["statement"]);
        let operators = list(&facts, "operators").count();
        assert_eq!([&found["drawn"], &found["listed"]], [operators, operators]);
        assert_eq!(found["lanes"], list(&facts, "traces").count());
        assert_eq!(
            found["listings"],
            list(&facts, "traces").filter(|it| !it["code"].is_null()).count()
        );
        found
    }

    #[test]
    fn chromium_draws_tpch() {
        for (nodes, options) in [(1, "ANALYZE, "), (3, "ANALYZE, "), (3, "")] {
            let mut connection = support::open(nodes).connect();
            connection.execute("CALL load_tpch(0.01)").unwrap();
            for query in queries(Parameters::Validation, 0.01) {
                check(&page(&mut connection, options, &query.sql));
            }
        }
    }

    #[test]
    fn chromium_shows_users_text_as_text() {
        let mut connection = support::open(3).connect();
        let sql = hostile_query(&mut connection);
        let found = check(&page(&mut connection, "ANALYZE, ", &sql));
        assert_eq!(found["statement"], sql);
        assert!(list(&found, "inspected").any(|it| it.as_str().unwrap().contains(MARKUP)));
    }
}
