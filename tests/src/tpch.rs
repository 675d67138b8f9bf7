//! TPC-H's 22 queries, on data that `CALL load_tpch` generates.

use shardlift::Connection;
use shardlift_bench::answer::{Answer, Column};
use shardlift_bench::suites::tpch::{self, Parameters};

use crate::support;

fn loaded(nodes: usize, scale: f64) -> Connection {
    let mut connection = support::open(nodes).connect();
    connection.execute(&format!("CALL load_tpch({scale})")).unwrap();
    connection
}

fn answer(connection: &mut Connection, sql: &str) -> Answer {
    let result = connection.query(sql).and_then(|rows| {
        let columns = (rows.columns().iter())
            .map(|column| Column { name: column.name.clone(), ty: column.ty.to_string() })
            .collect();
        Ok(Answer { columns, rows: support::cells(rows)? })
    });
    result.unwrap_or_else(|error| panic!("{error:?} in {sql}"))
}

#[test]
fn three_nodes_agree_with_one() {
    const SCALE: f64 = 0.01;
    let (mut one, mut three) = (loaded(1, SCALE), loaded(3, SCALE));
    for connection in [&mut one, &mut three] {
        assert_eq!(
            support::rows(connection, "SELECT count(*) FROM lineitem").unwrap(),
            [["60175"]]
        );
    }
    let queries = [Parameters::Validation, Parameters::Other].map(|p| tpch::queries(p, SCALE));
    let mut empty = Vec::new();
    for query in queries.iter().flatten() {
        let expected = answer(&mut one, &query.sql);
        let difference = answer(&mut three, &query.sql).difference(&expected, &query.sql);
        assert_eq!(difference, None, "{}", query.sql);
        if expected.rows.is_empty() {
            empty.push(&query.name);
        }
    }
    assert!(empty.len() <= 4, "agreeing on no rows shows little: {empty:?}");
}

#[cfg(feature = "long")]
mod long {
    use super::*;

    fn check_published_answers(nodes: usize) {
        let mut connection = loaded(nodes, 1.0);
        for query in tpch::queries(Parameters::Validation, 1.0) {
            let published = query.published.expect("every query has an answer at scale 1");
            let difference = published.difference(&answer(&mut connection, &query.sql));
            assert_eq!(difference, None, "{}", query.name);
        }
    }

    #[test]
    fn published_answers_on_one_node() {
        check_published_answers(1);
    }

    #[test]
    fn published_answers_on_three_nodes() {
        check_published_answers(3);
    }
}
