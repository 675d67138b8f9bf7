//! Counts different values: exactly while they are few, and then with a HyperLogLog sketch.

use std::f64::consts::LN_2;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardlift_builtins::column::Dictionary;
use shardlift_builtins::placement::mix;

/// Gives a standard error of 1.15%.
const INDEX_BITS: u32 = 13;
const REGISTERS: usize = 1 << INDEX_BITS;

/// The most values, repeats included, that are sorted only to count them.
const FEW: usize = 4096;

/// Values are given as words that are equal when the values are, and otherwise almost never.
/// Contents are shared between versions until one changes them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Distinct {
    /// The words, ascending.
    Exact(Arc<Vec<u64>>),
    /// For each bucket of hashes, one more than the most trailing zeros seen.
    Sketch(Arc<Vec<u8>>),
}

impl Default for Distinct {
    fn default() -> Self {
        Self::Exact(Arc::default())
    }
}

impl Distinct {
    pub fn of(words: impl ExactSizeIterator<Item = u64>) -> Self {
        if words.len() <= FEW { Self::exactly(words) } else { Self::sketch(words) }
    }

    pub fn exactly(words: impl Iterator<Item = u64>) -> Self {
        Self::Exact(Arc::new(sorted_set(words.collect())))
    }

    fn sketch(words: impl Iterator<Item = u64>) -> Self {
        let mut registers = vec![0; REGISTERS];
        record(&mut registers, words);
        Self::Sketch(Arc::new(registers))
    }

    pub fn merge(&mut self, other: Self) {
        match (&mut *self, &other) {
            (Self::Exact(own), Self::Exact(words)) => {
                if words.iter().all(|word| own.binary_search(word).is_ok()) {
                    return;
                } else if let [word] = words[..]
                    && own.len() < Dictionary::MAX_ENTRIES
                {
                    let position = own.partition_point(|&own| own < word);
                    return Arc::make_mut(own).insert(position, word);
                }
                let all = sorted_set([own.as_slice(), words].concat());
                *self = if all.len() <= Dictionary::MAX_ENTRIES {
                    Self::Exact(Arc::new(all))
                } else {
                    Self::sketch(all.into_iter())
                };
            }
            (Self::Sketch(own), Self::Exact(words)) => {
                record(Arc::make_mut(own).as_mut_slice(), words.iter().copied());
            }
            (Self::Sketch(own), Self::Sketch(registers)) => {
                let pairs = Arc::make_mut(own).iter_mut().zip(registers.iter());
                pairs.for_each(|(own, &other)| *own = other.max(*own));
            }
            (Self::Exact(_), Self::Sketch(_)) => {
                let exact = std::mem::replace(self, other);
                self.merge(exact);
            }
        }
    }

    pub fn estimate(&self) -> f64 {
        match self {
            Self::Exact(words) => words.len() as f64,
            Self::Sketch(registers) => estimate(registers).round(),
        }
    }
}

fn sorted_set(mut words: Vec<u64>) -> Vec<u64> {
    // The stable sort merges runs that are already sorted.
    words.sort();
    words.dedup();
    words
}

fn record(registers: &mut [u8], words: impl Iterator<Item = u64>) {
    let registers = &mut registers[..REGISTERS];
    for hash in words.map(mix) {
        let register = &mut registers[(hash >> (64 - INDEX_BITS)) as usize];
        let zeros = (hash | 1 << (64 - INDEX_BITS)).trailing_zeros();
        *register = (*register).max(zeros as u8 + 1);
    }
}

/// Ertl's estimator, which weighs empty registers so that small counts need no separate formula.
fn estimate(registers: &[u8]) -> f64 {
    let size = registers.len() as f64;
    let mut counts = [0_u32; 256];
    registers.iter().for_each(|&register| counts[usize::from(register)] += 1);
    let used = counts[1..].iter().rfold(0.0, |sum, &count| (sum + f64::from(count)) / 2.0);

    // x + x² + 2x⁴ + 4x⁸ + …, where x is the share of empty registers.
    let mut power = f64::from(counts[0]) / size;
    let mut empty = power;
    for term in 0..32 {
        power *= power;
        empty += power * f64::from(1_u32 << term);
    }
    size * size / (2.0 * LN_2) / (used + size * empty)
}
