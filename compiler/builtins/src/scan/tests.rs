//! Random blocks and predicates: each SIMD path must select what plain Rust does.

use std::sync::Arc;

use arrow_buffer::Buffer;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use shardlift_plan::{Bounds, Comparison};

use super::*;
use crate::collector::{Collected, Collector};
use crate::key_set::{KeySet, Members};
use crate::memory::{Heap, Memory};
use crate::workers::{Caller, complete};

struct Sample {
    coding: Coding,
    column: CodedColumn,
    values: Vec<Option<i64>>,
}

fn sample(random: &mut SmallRng, rows: usize) -> Sample {
    let width = [1, 2, 4, 8][random.random_range(0..4)];
    let base = [0, -100, 1 << 32, i64::MIN, 7][random.random_range(0..5)];
    let largest = (u64::MAX >> (64 - 8 * width)).min(i64::MAX.abs_diff(base))
        >> random.random_range(0..8 * width);
    let codes: Vec<u64> = (0..rows).map(|_| random.random_range(0..=largest)).collect();
    let bytes: Vec<u8> =
        codes.iter().flat_map(|code| code.to_le_bytes().into_iter().take(width)).collect();
    let validity: Option<Vec<u8>> =
        random.random_bool(0.3).then(|| (0..rows.div_ceil(8)).map(|_| random.random()).collect());
    let is_valid =
        |row: usize| validity.as_ref().is_none_or(|bits| bits[row / 8] >> (row % 8) & 1 == 1);
    Sample {
        coding: Coding::Offset { width: width as u8, base },
        values: (0..rows)
            .map(|row| is_valid(row).then(|| base.wrapping_add_unsigned(codes[row])))
            .collect(),
        column: CodedColumn {
            data: Buffer::from_slice_ref(&bytes),
            validity: validity.map(Buffer::from_vec),
            blocks: vec![*codes.iter().min().unwrap(), *codes.iter().max().unwrap()].into(),
            text: Buffer::default(),
        },
    }
}

fn key_set(keys: &[i64]) -> KeySet {
    let memory: Memory = Arc::new(Heap);
    let mut collector = Collector::new(&memory, 0);
    let (words, _) = collector.reserve(keys.len()).unwrap();
    // SAFETY: the words were just reserved.
    unsafe {
        std::ptr::copy_nonoverlapping(keys.as_ptr(), words as *mut i64, keys.len());
        collector.commit(keys.len());
    }
    complete(KeySet::build(&Arc::new(Collected::new(vec![collector], 0)), 0, &memory, &Caller))
        .unwrap()
}

/// A test of the first sample, and whether each row must pass it.
fn test(random: &mut SmallRng, samples: &[Sample; 2]) -> (Test, Vec<bool>) {
    let values = &samples[0].values;
    let mut near = || {
        values[random.random_range(0..values.len())]
            .unwrap_or(0)
            .saturating_add(random.random_range(-1..=1))
    };
    let some: Vec<i64> = (0..200).map(|_| near()).collect();
    let each = |passes: &dyn Fn(i64) -> bool| {
        values.iter().map(|value| value.is_some_and(passes)).collect()
    };
    let negated = random.random();
    match random.random_range(0..5) {
        0 => (
            Test::Null { wanted: negated },
            values.iter().map(|value| value.is_none() == negated).collect(),
        ),
        1 => {
            let bounds = Bounds::new(some[0].min(some[1]).into(), some[0].max(some[1]).into());
            (
                Test::Within { bounds, negated },
                each(&|value| bounds.contains(value.into()) != negated),
            )
        }
        2 => {
            let few = &some[..random.random_range(1..=Test::HANDFUL)];
            (
                Test::AnyOf { values: few.to_vec(), negated },
                each(&|value| few.contains(&value) != negated),
            )
        }
        3 => {
            use Comparison::*;
            let comparison = [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual]
                [random.random_range(0..6)];
            let pairs = values.iter().zip(&samples[1].values);
            let passes =
                pairs.map(|(a, b)| a.zip(*b).is_some_and(|(a, b)| comparison.holds(a.cmp(&b))));
            (Test::Compare { comparison, other: 1 }, passes.collect())
        }
        _ => (
            Test::Member { set: key_set(&some), optional: false },
            each(&|value| some.contains(&value)),
        ),
    }
}

#[test]
fn every_path_selects_the_rows_that_pass() {
    for seed in 0..400 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let rows = if seed % 4 == 0 { BLOCK_ROWS } else { random.random_range(1..300) };
        let samples = [sample(random, rows), sample(random, rows)];
        let (tests, passes): (Vec<_>, Vec<_>) =
            (0..random.random_range(1..3)).map(|_| test(random, &samples)).unzip();
        let predicates: Vec<_> =
            tests.into_iter().map(|test| Predicate { column: 0, test }).collect();
        let expected: Vec<u16> = (0..rows as u16)
            .filter(|&row| passes.iter().all(|each| each[usize::from(row)]))
            .collect();
        let block = |i: usize| Block {
            coding: samples[i].coding,
            column: &samples[i].column,
            number: 0,
            rows,
        };
        let [portable, best] = [Simd::PORTABLE, Simd::detect()]
            .map(|simd| Scanner::new(&predicates, simd).select(&predicates, rows, block).to_vec());
        assert_eq!(portable, best, "seed {seed}");
        let is_bloom = |predicate: &Predicate| {
            matches!(
                &predicate.test,
                Test::Member { set: KeySet { members: Members::Perhaps(_), .. }, .. }
            )
        };
        if predicates.iter().any(is_bloom) {
            assert!(expected.iter().all(|row| best.contains(row)), "seed {seed}");
            assert!(best.len() <= expected.len() + 3 + rows / 50, "seed {seed}");
        } else {
            assert_eq!(best, expected, "seed {seed}");
        }
    }
}
