//! The rows that the expressions read. They are random, so no branch on them can be foreseen.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringArray};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const COUNTRIES: [&str; 8] = ["BR", "CN", "DE", "FR", "IN", "JP", "NG", "US"];

pub fn orders(rows: usize) -> Result<RecordBatch> {
    let random = &mut SmallRng::seed_from_u64(1);
    let mut integers = |most: i64, nulls: f64| -> ArrayRef {
        let value = |_| (!random.random_bool(nulls)).then(|| random.random_range(1..=most));
        Arc::new(Int64Array::from_iter((0..rows).map(value)))
    };
    let mut columns = vec![
        ("quantity", integers(50, 0.0)),
        ("cents", integers(100_000, 0.0)),
        ("shipping", integers(2000, 0.0)),
        ("rebate", integers(500, 0.0)),
        ("seconds", integers(86_400, 0.0)),
        ("bonus", integers(5000, 0.2)),
        ("commission", integers(5000, 0.2)),
    ];
    for (name, most, digits) in [("price", 10_000_000, 12), ("discount", 10, 4), ("tax", 8, 4)] {
        let units =
            Decimal128Array::from_iter_values((0..rows).map(|_| random.random_range(0..=most)));
        columns.push((name, Arc::new(units.with_precision_and_scale(digits, 2)?)));
    }
    for (name, range) in [("weight", 45.0..120.0), ("height", 1.5..2.0)] {
        let values = (0..rows).map(|_| random.random_range(range.clone()));
        columns.push((name, Arc::new(Float64Array::from_iter_values(values))));
    }
    let countries = (0..rows).map(|_| COUNTRIES[random.random_range(0..COUNTRIES.len())]);
    columns.push(("country", Arc::new(StringArray::from_iter_values(countries))));
    let skus = (0..rows).map(|_| {
        let [first, second] = [(); 2].map(|()| random.random_range('A'..='F'));
        format!("{first}{second}-{}", random.random_range(0..200_000))
    });
    columns.push(("sku", Arc::new(StringArray::from_iter_values(skus))));
    Ok(RecordBatch::try_from_iter(columns)?)
}
