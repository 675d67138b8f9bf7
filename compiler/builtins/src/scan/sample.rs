//! Tries a scan's predicates on a few blocks, to learn how many rows its kernel will see.

use super::{Block, Predicate, Scanner};
use crate::column::{BLOCK_ROWS, TableData};
use crate::simd::Simd;

const SAMPLED_BLOCKS: usize = 8;
/// A smaller table is scanned before the answer could matter.
const LEAST_BLOCKS: usize = 32;

/// About what share of the rows pass. `positions` has the place in the table of each column that
/// the predicates number.
pub fn passing_share(data: &TableData, positions: &[usize], predicates: &[Predicate]) -> f64 {
    let blocks_of = |rows: usize| rows.div_ceil(BLOCK_ROWS);
    let blocks: usize = data.segments.iter().map(|segment| blocks_of(segment.rows())).sum();
    if predicates.is_empty() || blocks < LEAST_BLOCKS {
        return 1.0;
    }
    let mut scanner = Scanner::new(predicates, Simd::detect());
    let (step, mut tested, mut passed) = (blocks / SAMPLED_BLOCKS, 1, 1);
    let mut number = step / 2;
    for segment in &data.segments {
        while number < blocks_of(segment.rows()) {
            let column = |&position| {
                Some((segment.summary(position).coding, segment.column(position).ok()?))
            };
            // The scan itself reports a column that cannot be read.
            let Some(columns) = positions.iter().map(column).collect::<Option<Vec<_>>>() else {
                return 1.0;
            };
            let rows = BLOCK_ROWS.min(segment.rows() - number * BLOCK_ROWS);
            let block =
                |i: usize| Block { coding: columns[i].0, column: columns[i].1, number, rows };
            passed += scanner.select(predicates, rows, block).len();
            tested += rows;
            number += step;
        }
        number -= blocks_of(segment.rows());
    }
    passed as f64 / tested as f64
}
