//! Divides collected rows into partitions, each of which one worker can handle within its cache.

use std::sync::Arc;

use shardlift_plan::Result;

use crate::collector::Collected;
use crate::memory::{Array, Memory};
use crate::workers::Workers;

/// Pairs of a word and a row's address, by partition. Within one they keep their order.
pub struct Partitioned {
    pub pairs: Array<[u64; 2]>,
    starts: Vec<usize>,
    /// A worker may go on after the one that waited for it has been cancelled.
    _rows: Arc<Collected>,
}

impl Partitioned {
    /// `partition_of` gets a row's number among all, and its word.
    pub async fn new(
        rows: &Arc<Collected>,
        partitions: usize,
        partition_of: impl Fn(usize, u64) -> usize + Clone + Send + Sync + 'static,
        memory: &Memory,
        workers: &dyn Workers,
    ) -> Result<Arc<Self>> {
        let chunks = rows.chunks().len();
        // A share is short enough not to keep its thread from other queries.
        let shares = (chunks / 16).min(256).max(4 * workers.count()).min(chunks);
        let share = move |number: usize| chunks * number / shares..chunks * (number + 1) / shares;
        let (shared, counted_in) = (rows.clone(), partition_of.clone());
        let count = move |number| {
            let mut counts = vec![0_usize; partitions];
            for chunk in share(number) {
                for (row, &word) in (shared.first_of(chunk)..).zip(shared.words(chunk)) {
                    counts[counted_in(row, word)] += 1;
                }
            }
            Ok(counts)
        };
        let mut positions = workers.map(shares, count).await?;
        let (mut starts, mut total) = (vec![0], 0);
        for partition in 0..partitions {
            for counts in &mut positions {
                total += std::mem::replace(&mut counts[partition], total);
            }
            starts.push(total);
        }
        let partitioned =
            Arc::new(Self { pairs: Array::unfilled(memory, total)?, starts, _rows: rows.clone() });
        let (rows, target) = (rows.clone(), partitioned.clone());
        let scatter = move |number: usize| {
            let (mut positions, pairs) = (positions[number].clone(), target.pairs.as_ptr());
            for chunk in share(number) {
                for (row, (word, address)) in (rows.first_of(chunk)..).zip(rows.entries(chunk)) {
                    let position = &mut positions[partition_of(row, word)];
                    // SAFETY: these places were counted out for this share alone.
                    unsafe { pairs.add(*position).write([word, address as u64]) };
                    *position += 1;
                }
            }
            Ok(())
        };
        workers.run(shares, Arc::new(scatter)).await?;
        Ok(partitioned)
    }

    pub fn range(&self, partition: usize) -> std::ops::Range<usize> {
        self.starts[partition]..self.starts[partition + 1]
    }

    pub fn pairs(&self, partition: usize) -> &[[u64; 2]] {
        &self.pairs[self.range(partition)]
    }
}
