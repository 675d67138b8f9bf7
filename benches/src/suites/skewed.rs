//! Payments of which half belong to one account, and half have no referrer.

use anyhow::Result;

use super::synthetic::Values::Bigint;
use super::synthetic::{self, Column, Definition, Row};
use crate::cache::Cache;
use crate::workload::{Query, Workload};

const PAYMENTS_AT_SCALE_ONE: f64 = 4_000_000.0;

/// Neither table lies by the key that joins them, and accounts are too many to broadcast.
const PAYMENT: [Column; 4] = [
    ("payment", Bigint(|row| Some(row.number))),
    ("payer", Bigint(|row| Some(if row.number % 2 == 0 { 0 } else { account(row) }))),
    ("referrer", Bigint(|row| (row.number % 2 == 0).then(|| account(row)))),
    ("amount", Bigint(|row| Some(row.draw("amount").below(1000)))),
];
const ACCOUNT: [Column; 4] = [
    ("holder", Bigint(|row| Some(row.draw("holder").below(1 << 40)))),
    ("account", Bigint(|row| Some(row.number))),
    ("region", Bigint(|row| Some(row.number % 10))),
    ("credit", Bigint(|row| Some(row.draw("credit").below(100)))),
];
const TABLES: [Definition; 2] = [
    Definition { name: "payment", rows: |size| size, columns: &PAYMENT, key: Some("payment") },
    Definition { name: "account", rows: |size| size / 2, columns: &ACCOUNT, key: Some("holder") },
];

fn account(row: Row) -> i64 {
    row.draw("account").below(row.size / 2)
}

pub fn workload(scale: f64, cache: &Cache) -> Result<Workload> {
    let (name, size) = (format!("skewed-{scale}"), (PAYMENTS_AT_SCALE_ONE * scale) as i64);
    let tables = synthetic::tables(&name, "edition 2", size, &TABLES, cache)?;
    Ok(Workload { name, tables, queries: Query::list(include_str!("queries/skewed.sql")) })
}
