//! Takes the order out of a table's rows, and the density out of its keys.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_select::interleave::interleave_record_batch;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;

use crate::suites::data::Batches;

const BATCH_ROWS: usize = 1 << 16;

/// Holds the whole table in memory.
pub fn scramble(table: Batches) -> Result<Batches> {
    let schema = table.schema();
    let batches = table.map(|batch| spread_keys(&batch?)).collect::<Result<Vec<_>>>()?;
    let mut places: Vec<_> = (batches.iter().enumerate())
        .flat_map(|(index, batch)| (0..batch.num_rows()).map(move |row| (index, row)))
        .collect();
    // Each table has its own order.
    let seed = places.len() as u64;
    places.shuffle(&mut SmallRng::seed_from_u64(seed));
    let shuffled = (0..places.len()).step_by(BATCH_ROWS).map(move |start| {
        let places = &places[start..places.len().min(start + BATCH_ROWS)];
        interleave_record_batch(&Vec::from_iter(&batches), places)
    });
    Ok(Box::new(RecordBatchIterator::new(shuffled, schema)))
}

/// Every key goes through the same function, so the same rows join.
fn spread_keys(batch: &RecordBatch) -> Result<RecordBatch> {
    let mut columns = batch.columns().to_vec();
    for (field, column) in batch.schema().fields().iter().zip(&mut columns) {
        if field.name().ends_with("key") {
            *column = Arc::new(column.as_primitive::<Int64Type>().unary::<_, Int64Type>(spread));
        }
    }
    Ok(RecordBatch::try_new(batch.schema(), columns)?)
}

/// A bijection of the numbers below 2^63. Each step can be undone: adding, multiplying by an odd
/// number, and folding the high bits into the low ones.
fn spread(key: i64) -> i64 {
    let round = |value: i64, odd: i64| {
        let product = value.wrapping_add(1).wrapping_mul(odd) & i64::MAX;
        product ^ (product >> 31)
    };
    [0x5851_f42d_4c95_7f2d, 0x2545_f491_4f6c_dd1d].into_iter().fold(key, round)
}
