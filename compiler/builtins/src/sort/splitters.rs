//! Finds the bucket of each row of a large sort, by the quantiles of a sample.

use super::{Entry, SortSpec};
use crate::collector::Collected;
use crate::hash;

/// How many rows are searched for side by side, so that none waits for its own last step.
const LANES: usize = 8;

/// The first row of each bucket but the first. Equal rows go by where they lie, so that they divide too.
pub struct Splitters {
    spec: SortSpec,
    /// Of the entries, and then the greatest word, up to a power of two.
    words: Vec<u64>,
    entries: Vec<Entry>,
    /// How many entries from each on have its word, and then zero.
    ties: Vec<usize>,
}

impl Splitters {
    pub fn new(spec: &SortSpec, rows: &Collected, buckets: usize) -> Self {
        const SAMPLES: usize = 8;
        // One row from each stretch, at a place that no period in the data follows.
        let stretch = rows.len() / (SAMPLES * buckets);
        let sample = |i: usize| rows.entry(i * stretch + hash::mix(i as u64) as usize % stretch);
        let mut samples: Vec<Entry> =
            (0..SAMPLES * buckets).map(sample).map(|(word, row)| [word, row as u64]).collect();
        samples.sort_unstable_by_key(|entry| entry[1]);
        samples.sort_by(|a, b| spec.compare(a, b));
        let entries: Vec<Entry> = samples.into_iter().step_by(SAMPLES).skip(1).collect();
        let mut words: Vec<u64> = entries.iter().map(|entry| entry[0]).collect();
        let ties =
            words.chunk_by(u64::eq).flat_map(|tied| (1..=tied.len()).rev()).chain([0]).collect();
        words.resize(buckets.next_power_of_two(), u64::MAX);
        Self { spec: spec.clone(), words, entries, ties }
    }

    /// Gives each row of a chunk the number of its bucket.
    pub fn deal(&self, rows: &Collected, chunk: usize, buckets: &mut [u16]) {
        let (words, mask) = (&self.words[..], self.words.len() - 1);
        for (buckets, own) in buckets.chunks_mut(LANES).zip(rows.words(chunk).chunks(LANES)) {
            let own: [u64; LANES] = std::array::from_fn(|lane| own.get(lane).copied().unwrap_or(0));
            let (mut less, mut step) = ([0; LANES], words.len() / 2);
            while step > 0 {
                for (less, word) in less.iter_mut().zip(own) {
                    let is_later = words[(*less + step - 1) & mask] < word;
                    *less = std::hint::select_unpredictable(is_later, *less + step, *less);
                }
                step /= 2;
            }
            buckets.iter_mut().zip(less).for_each(|(bucket, less)| *bucket = less as u16);
        }
        let share = |ties: usize| chunk * (ties + 1) / rows.chunks().len();
        for (bucket, (word, row)) in buckets.iter_mut().zip(rows.entries(chunk)) {
            if words[usize::from(*bucket) & mask] == word {
                let first = usize::from(*bucket);
                *bucket += match self.spec.tie_breakers[..] {
                    [] => share(self.ties[first]),
                    _ => self.among_ties(first, [word, row as u64]),
                } as u16;
            }
        }
    }

    /// How many splitters from `first` on come before a row that has the word of that one.
    fn among_ties(&self, first: usize, entry: Entry) -> usize {
        let is_before = |it: &Entry| self.spec.compare(it, &entry).then(it[1].cmp(&entry[1]));
        self.entries[first..][..self.ties[first]].partition_point(|it| is_before(it).is_le())
    }
}
