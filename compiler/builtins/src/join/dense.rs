//! Tables for keys that lie close together: a bitmap says which are present, and a key's rank
//! among them says where its rows are.

use std::iter::once;
use std::sync::Arc;

use shardlift_plan::Result;

use super::Form;
use super::partition::{Grouped, Head, group, partition_bits};
use crate::collector::Collected;
use crate::key_set::Bitmap;
use crate::memory::{Address, Array, Memory, copy_row};
use crate::partitioned::Partitioned;
use crate::simd::Simd;
use crate::workers::Workers;

/// Numbers a table's different keys in their order.
pub trait Ranks: Send + Sync + 'static {
    /// Whether `key` is present, and how many keys are less, or all of them if it is out of range.
    fn find(&self, key: u64) -> (bool, usize);

    /// How many different keys there are.
    fn keys(&self) -> usize;

    /// The first integer of the keys' range, and how many it has. An absent one is ranked rightly if
    /// its distance from the first ends in so many zero bits.
    fn range(&self) -> (u64, u64, u32);
}

pub struct Dense {
    pub bitmap: Arc<Bitmap>,
    /// For each word of the bitmap, the keys before it.
    pub ranks: Array<u32>,
    /// How many different keys there are.
    pub keys: usize,
}

impl Dense {
    pub(super) async fn new(
        bitmap: Arc<Bitmap>,
        memory: &Memory,
        workers: &dyn Workers,
    ) -> Result<Arc<Self>> {
        const PIECE: usize = 16_384;
        let words = bitmap.words.len();
        let piece = move |number: usize| number * PIECE..words.min((number + 1) * PIECE);
        let shared = bitmap.clone();
        let count = move |number| {
            let words = &shared.words[piece(number)];
            Ok(Simd::detect().run(
                #[inline(always)]
                || words.iter().map(|word| word.count_ones()).sum::<u32>(),
            ))
        };
        let mut before = workers.map(words.div_ceil(PIECE), count).await?;
        let keys =
            before.iter_mut().fold(0, |total, count| total + std::mem::replace(count, total));
        let ranks = Array::unfilled(memory, words)?;
        let dense = Arc::new(Self { bitmap, ranks, keys: keys as usize });
        let shared = dense.clone();
        let rank = move |number: usize| {
            // SAFETY: pieces do not overlap.
            let ranks = unsafe { shared.ranks.part(piece(number)) };
            let (first, words) = (before[number], &shared.bitmap.words[piece(number)]);
            Simd::detect().run(
                #[inline(always)]
                move || {
                    // Declared in here, the total stays in a register.
                    let mut total = first;
                    for (rank, word) in ranks.iter_mut().zip(words) {
                        *rank = total;
                        total += word.count_ones();
                    }
                },
            );
            Ok(())
        };
        workers.run(words.div_ceil(PIECE), Arc::new(rank)).await?;
        Ok(dense)
    }

    /// Whether every key of the range is present, so that a key's position is its rank.
    pub fn is_full(&self) -> bool {
        self.keys as u64 == self.bitmap.bits
    }
}

impl Ranks for Dense {
    #[inline(always)]
    fn find(&self, key: u64) -> (bool, usize) {
        let position = self.bitmap.position(key);
        let (index, bit) = (position as usize / 64, 1 << (position % 64));
        let word = self.bitmap.words[index];
        (word & bit != 0, (self.ranks[index] + (word & (bit - 1)).count_ones()) as usize)
    }

    fn keys(&self) -> usize {
        self.keys
    }

    fn range(&self) -> (u64, u64, u32) {
        (self.bitmap.min as u64, self.bitmap.bits, 0)
    }
}

pub async fn build(
    bitmap: Arc<Bitmap>,
    rows: &Arc<Collected>,
    memory: &Memory,
    workers: &dyn Workers,
) -> Result<(Form, Vec<Grouped>)> {
    let dense = Dense::new(bitmap, memory, workers).await?;
    if dense.keys == rows.len() {
        let ordered = in_key_order(&dense, rows, memory, workers).await?;
        return Ok((Form::Unique(dense, ordered), Vec::new()));
    }
    let (heads, groups) = heads(&dense, false, rows, memory, workers).await?;
    Ok((Form::Repeated(dense, heads), groups))
}

/// A [`Head`] for each key, by rank. With `first_only` it leads to just one of the key's rows.
pub async fn heads(
    ranks: &Arc<impl Ranks>,
    first_only: bool,
    rows: &Arc<Collected>,
    memory: &Memory,
    workers: &dyn Workers,
) -> Result<(Arc<Array<u64>>, Vec<Grouped>)> {
    // One more, which keys that are not present may read.
    let heads = Arc::new(Array::<u64>::unfilled(memory, ranks.keys() + 1)?);
    let (shared, target) = (ranks.clone(), heads.clone());
    if ranks.keys() == rows.len() {
        let (rows, chunks) = (rows.clone(), rows.chunks().len());
        let point = move |chunk| {
            Simd::detect().run(
                #[inline(always)]
                || {
                    for (word, row) in rows.entries(chunk) {
                        // SAFETY: keys are unique, so each row has a head of its own.
                        unsafe { target.as_ptr().add(shared.find(word).1).write(row as u64) };
                    }
                },
            );
            Ok(())
        };
        workers.run(chunks, Arc::new(point)).await?;
        return Ok((heads, Vec::new()));
    }
    let (min, width, least_shift) = ranks.range();
    let key_bits = width.next_power_of_two().ilog2();
    let shift =
        key_bits.saturating_sub(partition_bits(rows.len(), workers.count())).max(least_shift);
    let partitions = ((width - 1) >> shift) as usize + 1;
    let partition_of = move |_, word: u64| (word.wrapping_sub(min) >> shift) as usize;
    let partitioned = Partitioned::new(rows, partitions, partition_of, memory, workers).await?;
    let memory = memory.clone();
    let groups = workers.map(partitions, move |partition| {
        let first_rank = |partition| shared.find(min.wrapping_add((partition as u64) << shift)).1;
        // SAFETY: a partition's keys have these ranks, and no other partition's do.
        unsafe {
            target.part(first_rank(partition)..first_rank(partition + 1)).fill(Head::NONE);
            Simd::detect().run(
                #[inline(always)]
                || {
                    group(
                        once(partitioned.pairs(partition).iter().copied()),
                        #[inline(always)]
                        |word| target.as_ptr().add(shared.find(word).1),
                        first_only,
                        &[],
                        &memory,
                    )
                },
            )
        }
    });
    Ok((heads, groups.await?))
}

async fn in_key_order(
    dense: &Arc<Dense>,
    rows: &Arc<Collected>,
    memory: &Memory,
    workers: &dyn Workers,
) -> Result<Arc<Array<u8>>> {
    let stride = rows.stride();
    let ordered = Arc::new(Array::unfilled(memory, rows.len() * stride)?);
    let chunks = if stride == 0 { 0 } else { rows.chunks().len() };
    let (dense, rows, target) = (dense.clone(), rows.clone(), ordered.clone());
    let copy = move |chunk| {
        let (dense, first) = (&*dense, target.as_ptr() as Address);
        let place = move |word| first + dense.find(word).1 * stride;
        let (words, from) = (rows.words(chunk), rows.chunks()[chunk].rows);
        let (start, bytes) = (place(words[0]), words.len() * stride);
        // A table that is stored in the order of its key gives runs that lie as they should.
        let is_run = place(words[words.len() - 1]) + stride == start + bytes
            && words.is_sorted_by_key(|&word| word as i64);
        Simd::detect().run(
            #[inline(always)]
            // SAFETY: keys are unique, so each row has a place of its own.
            move || unsafe {
                if is_run {
                    return copy_row(from, start, bytes);
                }
                for (index, &word) in words.iter().enumerate() {
                    copy_row(from + index * stride, place(word), stride);
                }
            },
        );
        Ok(())
    };
    workers.run(chunks, Arc::new(copy)).await?;
    Ok(ordered)
}
