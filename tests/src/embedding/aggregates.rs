//! Kernels with aggregates, and their states.

use std::sync::Arc;

use arrow_array::{Decimal128Array, Int64Array, RecordBatch, StringArray, record_batch};
use shardlift_kernel::{Kernel, SqlState};

use super::{batch, lines};

/// The numbers below 6,000 but for multiples of ten, which are NULL, in three groups.
fn input() -> RecordBatch {
    let numbers = || (0..6000).map(|n| (n % 10 != 0).then_some(n));
    let cents = Decimal128Array::from_iter(numbers().map(|it| it.map(i128::from)));
    batch([
        (
            "k",
            Arc::new(StringArray::from_iter(
                (0..6000).map(|n| [Some("a"), Some("b"), None][n % 3]),
            )),
        ),
        ("n", Arc::new(Int64Array::from_iter(numbers()))),
        ("d", Arc::new(cents.with_precision_and_scale(6, 2).unwrap())),
    ])
}

#[test]
fn every_way_of_dividing_the_rows_gives_one_result() {
    let cases: [(_, &[&str]); 9] = [
        (
            "SELECT count(*), count(n), sum(n), max(d), avg(n) FROM input",
            &["6000 5400 16200000 59.99 3000.0"],
        ),
        ("SELECT count(*), sum(n) FROM input WHERE n < 0", &["0 NULL"]),
        ("SELECT count(*) FROM input WHERE false", &["0"]),
        (
            "SELECT k, count(*), min(n), sum(d) FROM input GROUP BY k ORDER BY k",
            &["a 2000 3 54000.00", "b 2000 1 54000.00", "NULL 2000 2 54000.00"],
        ),
        (
            "SELECT n % 4, count(*) FROM input GROUP BY 1 HAVING count(*) > 1200 ORDER BY 1 DESC LIMIT 1",
            &["3 1500"],
        ),
        ("SELECT count(DISTINCT n / 100), count(DISTINCT k), min(k) FROM input", &["60 2 a"]),
        ("SELECT DISTINCT k FROM input ORDER BY 1", &["a", "b", "NULL"]),
        (
            "SELECT array_agg(k ORDER BY n DESC), percentile_cont(0.5) WITHIN GROUP (ORDER BY n), \
             round(var_samp(n), 6) FROM input WHERE n IN (1, 2001, 4001)",
            &["[NULL, a, b] 2001.0 4000000.0"],
        ),
        (
            "SELECT k, rank() OVER (ORDER BY max(n)) FROM input GROUP BY k ORDER BY 2",
            &["a 1", "b 2", "NULL 3"],
        ),
    ];
    let input = input();
    let parts =
        [0..0, 0..1000, 1000..3500, 3500..6000].map(|rows| input.slice(rows.start, rows.len()));
    for (sql, expected) in cases {
        let kernel = Kernel::compile(sql, &input.schema()).expect(sql);
        assert_eq!(lines(&kernel.run(&input).unwrap()), expected, "{sql}");

        let (mut in_turn, mut relayed) = (kernel.aggregate().unwrap(), kernel.aggregate().unwrap());
        for part in &parts {
            in_turn.update(part).unwrap();
            // As if on another machine, which adds its rows to the state so far.
            let mut next = Kernel::compile(sql, &input.schema()).unwrap().aggregate().unwrap();
            let state = relayed.into_state().unwrap();
            assert_eq!(Some(state.schema_ref()), kernel.state_schema());
            next.merge(&state).unwrap();
            next.update(part).unwrap();
            relayed = next;
        }
        for aggregation in [in_turn, relayed] {
            assert_eq!(lines(&aggregation.finish().unwrap()), expected, "{sql}");
        }
    }
}

#[test]
fn groups_outlive_their_batches() {
    let keys = |first: usize| {
        StringArray::from_iter_values((first..first + 5000).map(|n| format!("key number {n}")))
    };
    let sql =
        "SELECT count(*), max(k), sum(n) FROM (SELECT k, count(*) AS n FROM input GROUP BY k) AS g";
    let mut aggregation = Kernel::compile(sql, &batch([("k", Arc::new(keys(0)))]).schema())
        .unwrap()
        .aggregate()
        .unwrap();
    for first in [0, 2500, 5000] {
        aggregation.update(&batch([("k", Arc::new(keys(first)))])).unwrap();
    }
    assert_eq!(lines(&aggregation.finish().unwrap()), ["10000 key number 9999 15000"]);
}

#[test]
fn a_batch_that_failed_half_way_leaves_no_result() {
    let input = record_batch!(("n", Int64, [1, 0])).unwrap();
    let kernel = Kernel::compile("SELECT sum(1 / n) FROM input", &input.schema()).unwrap();
    let mut aggregation = kernel.aggregate().unwrap();
    assert_eq!(aggregation.merge(&input).unwrap_err().code(), SqlState::TYPE_MISMATCH);
    aggregation.update(&input.slice(0, 1)).unwrap();
    assert_eq!(aggregation.update(&input).unwrap_err().code(), SqlState::DIVISION_BY_ZERO);
    assert_eq!(aggregation.finish().unwrap_err().code(), SqlState::DIVISION_BY_ZERO);
}
