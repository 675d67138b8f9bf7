//! Hashed groups under the conditions that small SQL tests never reach.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use shardlift_plan::Bounds;

use super::*;
use crate::memory::{Heap, Memory};
use crate::row::{Domain, Packing, read, write};

/// Counts `rows` random keys below `keys` in two tables, whose words `word_of` gives.
fn check_counts(rows: usize, keys: u64, word_of: fn(u64) -> u64) {
    let count = Field {
        packing: Packing::plain(Domain::Int(Bounds::new(0, 1 << 40)), 8),
        offset: 16,
        null: None,
    };
    let accumulators = vec![Accumulator { fold: Fold::Add, field: count }];
    let spec = GroupSpec {
        initial: vec![0; 24],
        key_bytes: 16,
        plain_key_bytes: 16,
        accumulators,
        ..GroupSpec::default()
    };
    let (memory, mut random): (Memory, _) = (Arc::new(Heap), SmallRng::seed_from_u64(keys));
    let mut tables = [(); 2].map(|()| HashedGroups::new(8, &memory).unwrap());
    let (mut expected, mut found, mut groups) =
        (BTreeMap::new(), BTreeMap::new(), Groups::default());
    for batch in 0..rows / 1000 {
        let batch_keys =
            [(); 1000].map(|()| random.random_range(0..keys)).map(|key| [word_of(key), key]);
        batch_keys.iter().for_each(|[_, key]| *expected.entry(*key).or_insert(0) += 1);
        let mut rows = [0; 1000];
        // SAFETY: the keys and the rows are as the spec says.
        unsafe {
            tables[batch % 2]
                .find(&spec, batch_keys.as_ptr() as Address, &mut rows, &mut groups.texts)
                .unwrap();
            rows.iter().for_each(|row| write(row + 16, read::<u64>(row + 16) + 1));
        }
    }
    for partition in 0..8 {
        // SAFETY: as above.
        unsafe {
            HashedGroups::merge(&tables, &spec, partition, &mut groups).unwrap();
            for [_, key, count] in groups.rows.iter().map(|&row| read::<[u64; 3]>(row)) {
                assert_eq!(found.insert(key, count), None, "group {key} came out twice");
            }
        }
    }
    assert_eq!(found, expected);
}

#[test]
fn groups_that_outgrow_the_directory_are_merged() {
    check_counts(100_000, 10_000_000, |key| key);
}

#[test]
fn runs_of_one_word_reach_one_group() {
    let spec =
        GroupSpec { initial: vec![0; 8], key_bytes: 8, plain_key_bytes: 8, ..GroupSpec::default() };
    let words: Vec<u64> = (0..1000).map(|i| i / 4 % 100).collect();
    let (mut table, mut rows) =
        (HashedGroups::new(1, &(Arc::new(Heap) as Memory)).unwrap(), [0; 1000]);
    // SAFETY: the keys and the rows are as the spec says.
    unsafe {
        table.find(&spec, words.as_ptr() as Address, &mut rows, &mut Default::default()).unwrap();
        assert_eq!(rows.map(|row| read::<u64>(row)), words[..]);
    }
    assert_eq!(table.rows(), 100);
}

#[test]
fn groups_that_keep_coming_back_are_merged() {
    check_counts(300_000, 25_000, |key| key);
}

/// One chain of these groups would take hours to search.
#[test]
fn groups_that_share_a_word_are_told_apart() {
    check_counts(200_000, 150_000, |key| key % 2);
}
