//! Payments of which half belong to one account, and half have no referrer.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator};

use super::tpch::{Batches, write};
use crate::cache::Cache;
use crate::workload::{Distribution, Query, Table, Workload};

/// Change this when the files' contents do, so that cached ones are made again.
const EDITION: &str = "edition 1";
const PAYMENTS_AT_SCALE_ONE: f64 = 4_000_000.0;
const BATCH_ROWS: i64 = 8192;

const QUERIES: [(&str, &str); 3] = [
    (
        "hot_join",
        "SELECT region, sum(amount + credit) FROM payment JOIN account ON payer = account GROUP BY region ORDER BY region",
    ),
    (
        "null_join",
        "SELECT count(*), sum(credit) FROM payment LEFT JOIN account ON referrer = account",
    ),
    (
        "hot_group",
        "SELECT payer, sum(amount) AS paid FROM payment GROUP BY payer ORDER BY paid DESC, payer LIMIT 10",
    ),
];

/// A column's name, and its value given a row's number and the number of accounts.
type Column = (&'static str, fn(i64, i64) -> Option<i64>);

/// Neither table lies by the key that joins them, and accounts are too many to broadcast.
const PAYMENT: [Column; 4] = [
    ("payment", |row, _| Some(row)),
    ("payer", |row, accounts| Some(if row % 2 == 0 { 0 } else { scattered(row) % accounts })),
    ("referrer", |row, accounts| (row % 2 == 0).then(|| scattered(row) % accounts)),
    ("amount", |row, _| Some(scattered(row) % 1000)),
];
const ACCOUNT: [Column; 4] = [
    ("holder", |row, _| Some(scattered(row))),
    ("account", |row, _| Some(row)),
    ("region", |row, _| Some(row % 10)),
    ("credit", |row, _| Some(scattered(row) % 100)),
];

fn scattered(row: i64) -> i64 {
    ((row as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24) as i64
}

pub fn workload(scale: f64, cache: &Cache) -> Result<Workload> {
    let (name, payments) = (format!("skewed-{scale}"), (PAYMENTS_AT_SCALE_ONE * scale) as i64);
    let accounts = payments / 2;
    let tables = [("payment", PAYMENT, payments), ("account", ACCOUNT, accounts)];
    let folder = cache.folder(&format!("data/{name}"), EDITION, |folder| {
        tables.iter().try_for_each(|&(table, columns, rows)| {
            write(generate(columns, rows, accounts)?, &folder.join(format!("{table}.parquet")))
        })
    })?;
    let tables = tables.map(|(table, columns, _)| Table {
        name: table.to_owned(),
        file: folder.join(format!("{table}.parquet")),
        distribution: Distribution::Hashed(columns[0].0.to_owned()),
    });
    let queries = QUERIES.map(|(name, sql)| Query {
        name: name.to_owned(),
        sql: sql.to_owned(),
        published: None,
        check: None,
    });
    Ok(Workload { name, tables: tables.into(), queries: queries.into() })
}

fn generate(columns: [Column; 4], rows: i64, accounts: i64) -> Result<Batches> {
    let batch = move |first: i64| {
        RecordBatch::try_from_iter_with_nullable(columns.map(|(name, value)| {
            let values = (first..rows.min(first + BATCH_ROWS)).map(|row| value(row, accounts));
            (name, Arc::new(values.collect::<Int64Array>()) as ArrayRef, true)
        }))
    };
    let batches = (0..rows).step_by(BATCH_ROWS as usize).map(batch);
    Ok(Box::new(RecordBatchIterator::new(batches, batch(0)?.schema())))
}
