//! What TPC-H lacks: columns that are mostly NULL, floats, decimals beyond 64 bits, deleted rows.

use anyhow::Result;

use super::synthetic::Values::*;
use super::synthetic::{self, Column, Definition};
use crate::cache::Cache;
use crate::workload::{Query, Table, Workload};

const ROWS_AT_SCALE_ONE: f64 = 4_000_000.0;

const READING: [Column; 11] = [
    ("id", Bigint(|row| Some(row.number))),
    ("sensor", Integer(|row| Some(row.draw("sensor").below(5000)))),
    (
        "pressure",
        Integer(|row| row.draw("gauged").happens(50).then(|| row.draw("bar").below(1100))),
    ),
    ("fault", Smallint(|row| row.draw("failed").happens(5).then(|| row.draw("fault").skewed(200)))),
    (
        "note",
        Text(|row| {
            row.draw("noted").happens(10).then(|| format!("note {}", row.draw("note").skewed(1000)))
        }),
    ),
    (
        "replaces",
        Bigint(|row| row.draw("again").happens(20).then(|| row.draw("old").below(row.size))),
    ),
    ("x", Double(|row| Some(row.draw("x").fraction() * 2.0 - 1.0))),
    ("y", Double(|row| Some(row.draw("y").fraction() * 2.0 - 1.0))),
    ("heat", Real(|row| row.draw("felt").happens(80).then(|| row.draw("heat").fraction() * 40.0))),
    (
        "energy",
        Decimal(28, 10, |row| {
            Some(i128::from(row.draw("energy").skewed(1 << 40)) * 987_654_321_987)
        }),
    ),
    ("tariff", Decimal(4, 3, |row| Some(row.draw("tariff").below(2000).into()))),
];

pub fn workload(scale: f64, cache: &Cache) -> Result<Workload> {
    let (name, size) = (format!("awkward-{scale}"), (ROWS_AT_SCALE_ONE * scale) as i64);
    let reading =
        Definition { name: "reading", rows: |size| size, columns: &READING, key: Some("id") };
    let mut tables = synthetic::tables(&name, "edition 1", size, &[reading], cache)?;
    // A tenth of the rows, scattered over all blocks.
    let deleted = Some("sensor % 10 = 3".to_owned());
    tables.push(Table { name: "pruned".to_owned(), deleted, ..tables[0].clone() });
    Ok(Workload { name, tables, queries: Query::list(include_str!("queries/awkward.sql")) })
}
