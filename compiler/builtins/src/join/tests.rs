//! Random keys at every spacing: each form of table must find what a map does, and its filter must
//! pass every key.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;

use arrow_buffer::Buffer;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::column::{BLOCK_ROWS, CodedColumn, Coding};
use crate::memory::Heap;
use crate::row::read;
use crate::scan::{Block, Predicate, Scanner, Test};
use crate::simd::Simd;
use crate::workers::{Caller, Done, Work, complete};

/// Mostly ascending, in clusters, and perhaps with repeats.
fn keys(random: &mut SmallRng) -> Vec<i64> {
    let count = [50, 3000, 40_000][random.random_range(0..3)];
    let (least_step, gap) = (random.random_range(0..2), 1_i64 << random.random_range(1..16));
    let first = [0, -100_000, 1 << 40, i64::MIN, i64::MAX - count * gap][random.random_range(0..5)];
    let step = |key: &mut i64, _| {
        let most = if random.random() { 2 } else { gap };
        Some(std::mem::replace(key, *key + random.random_range(least_step..=most)))
    };
    let mut keys: Vec<_> = (0..count).scan(first, step).collect();
    keys.rotate_left(count as usize / 3);
    keys
}

/// Has work divided as if for so many threads.
struct Pretended(usize);

impl Workers for Pretended {
    fn count(&self) -> usize {
        self.0
    }

    fn run(&self, items: usize, work: Work) -> Done<'_> {
        Caller.run(items, work)
    }
}

/// Each row holds its key.
fn table(keys: &[i64], existence_only: bool, workers: usize) -> JoinTable {
    let memory: Memory = Arc::new(Heap);
    let mut collector = Collector::new(&memory, 8);
    for &key in keys {
        let (word, row) = collector.reserve(1).unwrap();
        // SAFETY: both were just reserved.
        unsafe {
            [word, row].into_iter().for_each(|place| write(place, key));
            collector.commit(1);
        }
    }
    let spec = JoinSpec { stride: 8, existence_only, filters: vec![None], ..JoinSpec::default() };
    complete(JoinTable::build(spec, Arc::new(collector.into()), &memory, &Pretended(workers)))
        .unwrap()
}

/// How many rows each probe finds.
fn matches(table: &JoinTable, probes: &[i64]) -> Vec<usize> {
    let (mut lookup, mut counts) = (Lookup::new(LookupMode::Matches), vec![0; probes.len()]);
    lookup.start(table, bytemuck::cast_slice(probes), None);
    let (probe_rows, table_rows) = (&mut [0; 100], &mut [0; 100]);
    while let found @ 1.. = lookup.next(table, Pairs { probe_rows, table_rows }) {
        for (&probe, &row) in probe_rows.iter().zip(&table_rows[..found]) {
            // SAFETY: it is a row of the table.
            assert_eq!(unsafe { read::<i64>(row) }, probes[usize::from(probe)]);
            counts[usize::from(probe)] += 1;
        }
    }
    counts
}

fn passing(set: &KeySet, probes: &[i64]) -> Vec<u16> {
    let base = *probes.iter().min().unwrap();
    let codes: Vec<u64> = probes.iter().map(|probe| probe.abs_diff(base)).collect();
    let column = CodedColumn {
        blocks: vec![0, *codes.iter().max().unwrap()].into(),
        data: Buffer::from_vec(codes),
        validity: None,
        text: Buffer::default(),
    };
    let (coding, rows) = (Coding::Offset { width: 8, base }, probes.len());
    let test = Test::Member { set: set.clone(), optional: false };
    let predicates = [Predicate { column: 0, test }];
    let block = |_| Block { coding, column: &column, number: 0, rows };
    Scanner::new(&predicates, Simd::detect()).select(&predicates, rows, block).to_vec()
}

#[test]
fn every_form_finds_the_rows_of_a_key() {
    let mut forms = HashSet::new();
    for seed in 0..120 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let (keys, existence_only) = (keys(random), seed % 4 == 0);
        let mut counts = HashMap::new();
        keys.iter().for_each(|&key| *counts.entry(key).or_insert(0) += 1);
        let reach = 1_i64 << [0, 3, 12, 33][random.random_range(0..4)];
        let near = |_| {
            let key = keys[random.random_range(0..keys.len())];
            key.saturating_add(random.random_range(-reach..=reach) * random.random_range(0..2))
        };
        let probes: Vec<_> = (0..BLOCK_ROWS).map(near).collect();
        let most = if existence_only { 1 } else { usize::MAX };
        let expected = probes.iter().map(|key| counts.get(key).map_or(0, |&it| most.min(it)));
        let expected: Vec<_> = expected.collect();

        let table = table(&keys, existence_only, random.random_range(1..=2));
        forms.insert(discriminant(&table.form));
        // Kernels look up the others themselves.
        if !matches!(table.form, Form::Present(_) | Form::Unique(..)) {
            assert_eq!(matches(&table, &probes), expected, "seed {seed}");
        }
        let passed = passing(&table.filters[0], &probes);
        let mut present = (0..).zip(&expected).filter(|(_, count)| **count > 0);
        assert!(present.all(|(row, _)| passed.binary_search(&row).is_ok()), "seed {seed}");
        let absent = passed.iter().filter(|&&row| expected[usize::from(row)] == 0);
        assert!(reach < 1 << 33 || absent.count() < BLOCK_ROWS / 20, "seed {seed}");
        let listed = table.filters[0].keys(usize::MAX).unwrap();
        assert_eq!(HashSet::<_>::from_iter(listed), counts.into_keys().collect(), "seed {seed}");
    }
    assert_eq!(forms.len(), 5);
}

#[test]
fn an_outlier_does_not_spoil_the_filter() {
    let keys: Vec<i64> = (0..10_000).map(|n| 16 * n).chain([10_000_000]).collect();
    let between: Vec<i64> = (0..1000).map(|n| 16 * n + 1).collect();
    assert!(passing(&table(&keys, false, 1).filters[0], &between).len() < 50);
}
