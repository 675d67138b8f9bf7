//! Sorts and their intakes at sizes, and with ties, that small SQL tests never reach.

use std::cmp::Reverse;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use shardlift_plan::DataType;

use super::*;
use crate::call::TextView;
use crate::collector::Collector;
use crate::memory::Heap;
use crate::row::{Domain, Packing, read, write};
use crate::workers::{Caller, complete};

/// A word, a text that sorts downwards with NULLs last, and a number that sorts upwards.
type Row = (u64, Reverse<Option<String>>, i128);

const STRIDE: usize = 40;

fn spec() -> SortSpec {
    let key = |ty, offset, null, descending| OrderedField {
        field: Field { packing: Packing::plain(Domain::of(ty), 16), offset, null },
        descending,
        nulls_first: false,
    };
    let wide = DataType::Decimal { precision: 38, scale: 0 };
    let tie_breakers = vec![key(DataType::Text, 0, Some(32), true), key(wide, 16, None, false)];
    SortSpec { stride: STRIDE, tie_breakers, ..SortSpec::default() }
}

fn rows(count: usize, word: fn(&mut SmallRng) -> u64) -> Vec<Row> {
    let random = &mut SmallRng::seed_from_u64(count as u64);
    let row = |_| {
        let pieces = (0..random.random_range(0..5))
            .map(|_| ["\0", "é", "the same long start"][random.random_range(0..3)]);
        let text = Some(pieces.collect::<String>()).filter(|_| random.random_bool(0.9));
        let number = (random.random_range(-1..2) << 100) + random.random_range(0..50_i128);
        (word(random), Reverse(text), number)
    };
    (0..count).map(row).collect()
}

fn sorted(spec: &SortSpec, rows: &[Row]) -> Vec<Row> {
    let memory: Memory = Arc::new(Heap);
    let (mut collector, mut intake) = (Collector::new(&memory, STRIDE), Intake::default());
    for batch in rows.chunks(500) {
        let (words, first) = collector.reserve(batch.len()).unwrap();
        // SAFETY: the rows are reserved, and written as the spec says.
        unsafe {
            for (i, (word, Reverse(text), number)) in batch.iter().enumerate() {
                write(words + 8 * i, *word);
                write(first + i * STRIDE, TextView::new(text.as_deref().unwrap_or("")));
                write(first + i * STRIDE + 16, *number);
                write(first + i * STRIDE + 32, text.is_none());
            }
            intake.commit(spec, &mut collector, batch.len()).unwrap();
        }
    }
    let sorted = complete(Sorted::of(spec.clone(), Arc::new(collector.into()), &memory, &Caller));
    // SAFETY: as above.
    let row = |&[word, row]: &Entry| unsafe {
        let text = (!read::<bool>(row as Address + 32))
            .then(|| read::<TextView>(row as Address).as_str().into());
        (word, Reverse(text), read(row as Address + 16))
    };
    sorted.unwrap().entries().iter().map(row).collect()
}

#[test]
fn rows_come_out_in_order_however_their_words_tie() {
    let words: [fn(&mut SmallRng) -> u64; 3] = [
        |_| u64::MAX,
        |it| it.random_range(0..7),
        |it| it.random::<u64>() >> it.random_range(0..64),
    ];
    for (count, word) in [5, 3000, 30_000].into_iter().flat_map(|it| words.map(|word| (it, word))) {
        let mut rows = rows(count, word);
        let (all, first) =
            (sorted(&spec(), &rows), sorted(&SortSpec { limit: Some(4), ..spec() }, &rows));
        rows.sort();
        assert!(all == rows && first == rows[..4], "{count} rows");
    }
}

#[test]
fn a_bucket_may_outgrow_the_cache() {
    let mut entries = Vec::from_iter((0..80_000).map(|i| [crate::hash::mix(i % 50_000), 0]));
    let mut expected = entries.clone();
    words::sort(&mut entries, &mut Vec::new());
    expected.sort_unstable();
    assert!(entries == expected);
}

#[test]
fn the_first_ranks_of_each_partition_survive() {
    let first_three = |rows: Vec<Row>| {
        let partitions = rows.chunk_by(|a, b| a.0 >> 60 == b.0 >> 60);
        Vec::from_iter(
            partitions.map(|it| it.chunk_by(Row::eq).take(3).collect::<Vec<_>>().concat()),
        )
    };
    let mut rows = rows(20_000, |it| it.random::<u64>() & (15 << 60 | 3));
    let partition = Agreement { bits: 15 << 60, fields: Vec::new() };
    let kept = sorted(&SortSpec { ranks: Some(Ranks { most: 3, partition }), ..spec() }, &rows);
    rows.sort();
    assert!(kept.len() < rows.len() / 10);
    assert_eq!(first_three(kept), first_three(rows));
}
