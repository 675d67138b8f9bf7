//! What users of data frames do: group one table by few and by many keys, and join another with
//! tables of three sizes. Rows are in random order. Each query sums up its result, which is large.

use anyhow::Result;

use super::synthetic::Values::*;
use super::synthetic::{self, Column, Definition, Row};
use crate::cache::Cache;
use crate::workload::{Query, Workload};

const ROWS_AT_SCALE_ONE: f64 = 10_000_000.0;

const SALE: [Column; 9] = [
    ("shop", Text(|row| Some(format!("shop{:03}", row.draw("shop").below(100))))),
    ("brand", Text(|row| Some(format!("brand{:03}", row.draw("brand").below(100))))),
    ("product", Text(|row| Some(format!("p{:011}", row.draw("product").below(row.size / 100))))),
    ("aisle", Integer(|row| Some(row.draw("aisle").below(100)))),
    ("shelf", Integer(|row| Some(row.draw("shelf").below(100)))),
    ("buyer", Integer(|row| Some(row.draw("buyer").below(row.size / 100)))),
    ("units", Integer(|row| Some(1 + row.draw("units").below(5)))),
    ("rating", Integer(|row| Some(1 + row.draw("rating").below(15)))),
    ("price", Double(|row| row.draw("known").happens(95).then(|| measure(row, "price")))),
];

/// In each join, a tenth of either side's keys find no partner.
const PARCEL: [Column; 6] = [
    ("parcel", Integer(|row| Some(shuffled(row, 2_147_483_647)))),
    ("label", Text(|row| Some(format!("L{}", shuffled(row, 2_147_483_647))))),
    ("carrier", Integer(|row| Some(row.draw("carrier").below(10)))),
    ("depot", Integer(|row| Some(depot(row)))),
    ("depot_code", Text(|row| Some(format!("D{}", depot(row))))),
    ("weight", Double(|row| Some(measure(row, "weight")))),
];
const CARRIER: [Column; 3] = [
    ("carrier", Integer(|row| Some(row.number + 1))),
    ("carrier_name", Text(|row| Some(format!("carrier {}", row.number + 1)))),
    ("fee", Double(|row| Some(measure(row, "fee")))),
];
const DEPOT: [Column; 3] = [
    ("depot", Integer(|row| Some(row.number + depots(row.size) / 10))),
    ("depot_code", Text(|row| Some(format!("D{}", row.number + depots(row.size) / 10)))),
    ("rent", Double(|row| Some(measure(row, "rent")))),
];
const INVOICE: [Column; 3] = [
    ("parcel", Integer(|row| Some(invoiced(row)))),
    ("label", Text(|row| Some(format!("L{}", invoiced(row))))),
    ("amount", Double(|row| Some(measure(row, "amount")))),
];

/// No two tables lie by the key that joins them.
const TABLES: [Definition; 5] = [
    Definition { name: "sale", rows: |size| size, columns: &SALE, key: Some("price") },
    Definition { name: "parcel", rows: |size| size, columns: &PARCEL, key: Some("weight") },
    Definition { name: "carrier", rows: |_| 10, columns: &CARRIER, key: None },
    Definition { name: "depot", rows: depots, columns: &DEPOT, key: None },
    Definition { name: "invoice", rows: |size| size, columns: &INVOICE, key: Some("parcel") },
];

pub fn workload(scale: f64, cache: &Cache) -> Result<Workload> {
    let (name, size) = (format!("frames-{scale}"), (ROWS_AT_SCALE_ONE * scale) as i64);
    let tables = synthetic::tables(&name, "edition 1", size, &TABLES, cache)?;
    Ok(Workload { name, tables, queries: Query::list(include_str!("queries/frames.sql")) })
}

/// Below 100, with six decimals.
fn measure(row: Row, label: &str) -> f64 {
    row.draw(label).below(100_000_000) as f64 / 1e6
}

fn depots(size: i64) -> i64 {
    size / 1000
}

fn depot(row: Row) -> i64 {
    row.draw("depot").below(depots(row.size))
}

fn invoiced(row: Row) -> i64 {
    shuffled(row, 4_294_967_291) + row.size / 10
}

/// A permutation of the rows' numbers. Each round is one, as the prime is larger than the size.
fn shuffled(row: Row, prime: i128) -> i64 {
    let size = i128::from(row.size);
    // Reading a square by columns breaks up the even steps of a product.
    let (round, wide) = (|number: i128| number * prime % size, size.isqrt());
    let transposed = |n: i128| if n < wide * wide { n % wide * wide + n / wide } else { n };
    round(transposed(round(transposed(round(row.number.into()))))) as i64
}
