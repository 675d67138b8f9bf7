//! The plans that the optimizer chooses. Their results are checked by the .slt files.

use shardlift::{Connection, SqlState, Stage};

use crate::support;

/// 10,000 sales of 100 items in 10 shops. Sales and returns are placed alike.
const SHOPS: &[&str] = &[
    "CREATE TABLE digit (n INTEGER) DISTRIBUTED REPLICATED",
    "INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)",
    "CREATE TABLE shop AS SELECT n AS shop, n % 3 AS region FROM digit DISTRIBUTED REPLICATED",
    "CREATE TABLE item AS SELECT a.n * 10 + b.n AS item, a.n AS colour FROM digit a, digit b
     DISTRIBUTED BY (item)",
    "CREATE TABLE sale AS
     SELECT a.item * 100 + b.item AS sale, a.item AS sold, b.colour AS seller, b.item AS price
     FROM item a, item b DISTRIBUTED BY (sale)",
    "CREATE TABLE refund AS SELECT sale AS refunded FROM sale WHERE price < 5
     DISTRIBUTED BY (refunded)",
];

fn shops(nodes: usize) -> Connection {
    let mut connection = support::open(nodes).connect();
    support::run_all(&mut connection, SHOPS);
    connection
}

fn explain(connection: &mut Connection, sql: &str) -> Vec<String> {
    support::lines(connection, &format!("EXPLAIN {sql}"))
}

/// Each query with its operators and predicates. The figures depend on samples, and are left out.
fn outlines(connection: &mut Connection, queries: &[&str]) -> String {
    let mut text = String::new();
    for sql in queries {
        text += &sql.split_whitespace().collect::<Vec<_>>().join(" ");
        text += "\n\n";
        let lines = explain(connection, sql);
        for line in lines[2..].iter().take_while(|line| !line.contains("Query Summary")) {
            if !line.is_empty() && !line.starts_with('-') {
                text += line.split('|').take(2).collect::<String>().trim_end();
                text += "\n";
            }
        }
        text += "\n";
    }
    text
}

#[test]
fn on_one_node() {
    let queries = [
        "SELECT count(*) FROM sale, item, shop
         WHERE sold = item AND seller = shop AND colour = 1 + 2 AND price < 20.5",
        "SELECT count(*) FROM sale s JOIN item ON sold = item
         WHERE colour = 3 AND price > (SELECT avg(price) FROM sale WHERE sold = item)",
        "SELECT item FROM item WHERE colour = 3 AND item NOT IN (SELECT sold FROM sale)",
        "SELECT item, count(sale) FROM item LEFT JOIN sale ON sold = item GROUP BY colour, item",
    ];
    insta::assert_snapshot!(outlines(&mut shops(1), &queries));
}

#[test]
fn on_three_nodes() {
    let queries = [
        "SELECT region, count(*) FROM sale, refund, shop
         WHERE sale = refunded AND seller = shop GROUP BY region",
        "SELECT sale, colour FROM sale JOIN item ON sold = item ORDER BY price LIMIT 3 OFFSET 2",
        "SELECT shop, sale FROM shop LEFT JOIN sale ON sale = shop",
    ];
    insta::assert_snapshot!(outlines(&mut shops(3), &queries));
}

#[test]
fn two_phases_are_cut_into_three_fragments() {
    let sql = "SELECT seller, avg(price) FROM sale WHERE sold < 90 GROUP BY seller ORDER BY seller";
    let mut connection = shops(3);
    connection.execute("SET aggregate_phases = 'two'").unwrap();
    let fragments = connection.compile(sql, Stage::Fragments).unwrap();
    let headings: Vec<_> = fragments.lines().filter(|line| line.starts_with("Fragment")).collect();
    insta::assert_snapshot!(outlines(&mut connection, &[sql]) + &headings.join("\n"));
}

#[test]
fn a_shuffled_chain_of_64_tables_has_no_cross_product() {
    let tables: Vec<_> = (0..64).map(|n| format!("item t{}", n * 27 % 64)).collect();
    let links: Vec<_> = (1..64).map(|n| format!("t{}.colour = t{n}.item", n - 1)).collect();
    let sql = format!("SELECT count(*) FROM {} WHERE {}", tables.join(", "), links.join(" AND "));
    let lines = explain(&mut shops(1), &sql);
    assert_eq!(lines.iter().filter(|line| line.contains("-> Hash Join")).count(), 63);
}

#[test]
fn a_plan_grows_no_faster_than_the_depth_of_its_subqueries() {
    let mut connection = shops(1);
    let [shallow, deep] = [8, 16].map(|depth| {
        let nested = (0..depth).fold("SELECT 1".to_owned(), |inner, _| {
            format!("SELECT nullif(n, 1) FROM digit WHERE nullif(n, 2) NOT IN ({inner})")
        });
        explain(&mut connection, &nested).len()
    });
    assert!(deep < 3 * shallow, "{shallow} lines became {deep}");
}

#[test]
fn copies_of_a_working_table_cannot_grow_without_limit() {
    let step = |at: usize| {
        format!(", LATERAL (SELECT count(*) AS c FROM digit WHERE n < s{at}.c) s{}", at + 1)
    };
    let steps: String = (0..20).map(step).collect();
    let sql = format!(
        "EXPLAIN WITH RECURSIVE s0(c) AS (SELECT 1::bigint UNION SELECT s20.c FROM s0{steps})
         SELECT c FROM s0"
    );
    assert_eq!(shops(1).execute(&sql).err().unwrap().code(), SqlState::TOO_COMPLEX);
}

#[test]
fn a_plan_that_holds_nothing_needs_no_memory() {
    let rows = support::rows(&mut support::open(1).connect(), "EXPLAIN SELECT 1").unwrap();
    assert_eq!(rows.last().unwrap(), &[" Query estimated mem per node: 0kB"]);
}
