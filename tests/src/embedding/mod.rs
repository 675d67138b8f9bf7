//! The two libraries: kernels, and the engine inside another program.

mod aggregates;
mod engine;
mod kernels;
mod quick_ways;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_cast::display::{ArrayFormatter, FormatOptions};

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .unwrap()
}

/// Each row as Arrow itself prints it. The batch must keep all of Arrow's rules.
fn lines(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
    let columns = batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &options).unwrap());
    let columns: Vec<_> = columns.collect();
    let line =
        |row| columns.iter().map(|it| it.value(row).to_string()).collect::<Vec<_>>().join(" ");
    (0..batch.num_rows()).map(line).collect()
}
