//! Orders rows that have the same word. Each gets a new word, from the first bits in which the rows
//! differ, and so on for those that still tie. So a row is read a few times, not in each comparison.

use std::ops::Range;

use super::{Entry, compare_rows, words};
use crate::bytes;
use crate::memory::Address;
use crate::row::{Comparable, OrderedField};

/// So many rows are compared sooner than they get new words.
const FEW: usize = 6;

/// The bytes of a text that fit a word. The last byte says how many there are, or that more follow.
const TEXT_BYTES: usize = 7;

/// Rows that agree in the keys before `key`, and in so many bytes of that.
struct Tie {
    rows: Range<usize>,
    key: usize,
    bytes: usize,
}

/// How one key's values become words.
#[derive(Clone, Copy)]
enum Reading {
    Number { min: i128, shift: u32 },
    Text { start: usize },
}

/// The entries have one word, and get it back.
pub fn sort(keys: &[OrderedField], entries: &mut [Entry], spare: &mut Vec<Entry>) {
    let (word, mut open) = (entries[0][0], Vec::new());
    let settle = |tie: Tie, rows: &mut [Entry], open: &mut Vec<Tie>| match rows.len() {
        _ if tie.key == keys.len() => {}
        ..=FEW => rows.sort_unstable_by(|a, b| compare_rows(&keys[tie.key..], a, b)),
        _ => open.push(tie),
    };
    settle(Tie { rows: 0..entries.len(), key: 0, bytes: 0 }, entries, &mut open);
    while let Some(tie) = open.pop() {
        let (key, mut first, rows) = (&keys[tie.key], tie.rows.start, &mut entries[tie.rows]);
        let reading = Reading::of(key, rows, tie.bytes);
        rows.iter_mut().for_each(|entry| entry[0] = reading.word(key, entry));
        words::sort(rows, spare);
        for tied in rows.chunk_by_mut(|a, b| a[0] == b[0]) {
            let rows = first..first + tied.len();
            first = rows.end;
            if tied.len() > 1 {
                let rest = reading.rest(key, &tied[0]);
                let (key, bytes) = (tie.key + usize::from(rest.is_none()), rest.unwrap_or(0));
                settle(Tie { rows, key, bytes }, tied, &mut open);
            }
        }
    }
    entries.iter_mut().for_each(|entry| entry[0] = word);
}

#[inline(always)]
fn value<'a>(key: &'a OrderedField, entry: &Entry) -> Comparable<'a> {
    // SAFETY: entries are only made from rows that a kernel wrote with these keys.
    unsafe { key.field.get(entry[1] as Address) }
}

impl Reading {
    /// Any texts are known to agree in their first `known` bytes.
    fn of(key: &OrderedField, rows: &[Entry], known: usize) -> Self {
        let (mut min, mut max, mut shared) = (i128::MAX, i128::MIN, None::<&[u8]>);
        for entry in rows {
            match value(key, entry) {
                Comparable::Number(number) => (min, max) = (min.min(number), max.max(number)),
                Comparable::Text(text) => {
                    let text = &text.as_bytes()[known..];
                    let common = shared.map_or(text.len(), |shared| bytes::common(shared, text));
                    shared = Some(&text[..common]);
                    if common == 0 {
                        break;
                    }
                }
                Comparable::Null => {}
            }
        }
        // Two bits stay free, so that no value gets the word of a NULL.
        let shift = (i128::BITS - max.abs_diff(min).leading_zeros()).saturating_sub(u64::BITS - 2);
        shared.map_or(Self::Number { min, shift }, |it| Self::Text { start: known + it.len() })
    }

    #[inline(always)]
    fn word(self, key: &OrderedField, entry: &Entry) -> u64 {
        let ascending = match (self, value(key, entry)) {
            (Self::Number { min, shift }, Comparable::Number(number)) => {
                1 + (number.abs_diff(min) >> shift) as u64
            }
            (Self::Text { start }, Comparable::Text(text)) => {
                let rest = &text.as_bytes()[start..];
                bytes::prefix(rest) & !0xff | (1 + rest.len().min(TEXT_BYTES + 1) as u64)
            }
            _ => return if key.nulls_first { 0 } else { u64::MAX },
        };
        if key.descending { !ascending } else { ascending }
    }

    /// If rows with this one's word may still differ in the key: the bytes in which they agree.
    fn rest(self, key: &OrderedField, entry: &Entry) -> Option<usize> {
        match (self, value(key, entry)) {
            (Self::Number { shift: 1.., .. }, Comparable::Number(_)) => Some(0),
            (Self::Text { start }, Comparable::Text(text)) => {
                Some(start + TEXT_BYTES).filter(|&read| read < text.len())
            }
            _ => None,
        }
    }
}
