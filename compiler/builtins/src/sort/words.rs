//! Sorts entries by their words, mostly without comparing them.

use super::Entry;

/// Fewer entries are compared, and more are halved first, so that the copy stays in the cache.
const COUNTED: std::ops::RangeInclusive<usize> = 96..=1 << 15;
const MOST_DIGIT_BITS: u32 = 11;

/// Two stable passes order the entries by the highest bits in which they differ. Those that agree
/// in all of these are sorted in the same way.
pub fn sort(entries: &mut [Entry], spare: &mut Vec<Entry>) {
    let (len, word) = (entries.len(), |entry: &Entry| entry[0]);
    if len < *COUNTED.start() {
        return entries.sort_unstable_by_key(word);
    } else if entries.is_sorted_by_key(word) {
        return;
    } else if len > *COUNTED.end() {
        let (lower, _, upper) = entries.select_nth_unstable_by_key(len / 2, word);
        return [lower, upper].into_iter().for_each(|half| sort(half, spare));
    }
    let widen = |(min, max): (u64, u64), word: u64| (min.min(word), max.max(word));
    let (min, max) = entries.iter().map(word).fold((u64::MAX, 0), widen);
    let bits = (len.ilog2() - 2).clamp(6, MOST_DIGIT_BITS);
    let shift = (u64::BITS - (max - min).leading_zeros()).saturating_sub(2 * bits);
    let digits = |entry: &Entry| ((entry[0] - min) >> shift) as usize;
    let low = |entry: &Entry| digits(entry) % (1 << bits) % (1 << MOST_DIGIT_BITS);
    let high = |entry: &Entry| (digits(entry) >> bits) % (1 << MOST_DIGIT_BITS);

    let mut places = [[0_u16; 1 << MOST_DIGIT_BITS]; 2];
    for entry in &*entries {
        places[0][low(entry)] += 1;
        places[1][high(entry)] += 1;
    }
    for counts in &mut places {
        counts[..1 << bits].iter_mut().fold(0, |sum, count| sum + std::mem::replace(count, sum));
    }
    spare.resize(spare.len().max(len), [0; 2]);
    deal(entries, &mut spare[..len], &mut places[0], low);
    deal(&spare[..len], entries, &mut places[1], high);
    if shift > 0 {
        let alike = entries.chunk_by_mut(|a, b| digits(a) == digits(b));
        alike.filter(|alike| alike.len() > 1).for_each(|alike| sort(alike, spare));
    }
}

#[inline(always)]
fn deal(from: &[Entry], to: &mut [Entry], places: &mut [u16], digit: impl Fn(&Entry) -> usize) {
    for entry in from {
        let place = &mut places[digit(entry)];
        to[usize::from(*place)] = *entry;
        *place += 1;
    }
}
