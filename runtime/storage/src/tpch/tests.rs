//! The generated rows, at the edges of the scales and across nodes.

use shardlift_builtins::arrow::value_at;
use tpchgen::generators::OrderGenerator;

use super::*;
use crate::{Feed, Share};

/// The rows of all columns but the comment, which is slow to start.
fn rows(table: TpchTable, scale: f64, share: Share) -> impl Iterator<Item = Vec<Value>> {
    let mut columns: Projection = table.columns().iter().map(|it| it.ty).enumerate().collect();
    columns.pop();
    let scan = TpchScan::new(table.name(), &Value::Float(scale), columns.clone()).unwrap();
    Feed::of(scan, &columns, share).batches().flat_map(move |batch| {
        let (batch, columns) = (batch.unwrap(), columns.clone());
        (0..batch.num_rows()).map(move |row| {
            columns.iter().map(|&(at, ty)| value_at(batch.column(at), row, ty)).collect()
        })
    })
}

#[test]
fn nodes_generate_each_row_once() {
    let orders = TpchTable::named("orders").unwrap();
    let shares = (0..3).map(|node| Share { node, nodes: 3 });
    let rows = shares.flat_map(|share| rows(orders, 0.03, share));
    let mut keys: Vec<_> = rows.map(|row| row[0].as_int().unwrap() as i64).collect();
    keys.sort_unstable();
    assert!(keys.into_iter().eq((1..=45_000).map(OrderGenerator::make_order_key)));
}

#[test]
fn values_fit_their_types_at_the_extreme_scales() {
    for (table, scale) in tables().flat_map(|it| [0.0001, 1e4, 3e4, 1e5].map(|scale| (it, scale))) {
        let columns = table.columns();
        let rows: Vec<_> = rows(table, scale, Share { node: 0, nodes: 1 }).take(100).collect();
        assert!(!rows.is_empty(), "{} at {scale}", table.name());
        for (value, column) in rows.iter().flat_map(|row| row.iter().zip(&columns)) {
            let fits = match (value, column.ty) {
                (Value::Text(text), DataType::Varchar(length)) => text.len() <= length as usize,
                (Value::Text(text), DataType::Char(length)) => {
                    text.len() <= length as usize && !text.ends_with(' ')
                }
                (Value::Int(key), DataType::BigInt) => *key > 0,
                (Value::Int(number), ty) => ty.bounds().unwrap().contains(*number),
                _ => false,
            };
            assert!(fits, "{value:?} in {} at {scale}", column.name);
        }
    }
}

#[test]
fn impossible_scales_are_refused() {
    for value in [0.0, -1.0, 0.00009, 2e4, 1e6, f64::NAN] {
        assert_eq!(scale(&Value::Float(value)).unwrap_err().code(), SqlState::INVALID_PARAMETER);
    }
}
