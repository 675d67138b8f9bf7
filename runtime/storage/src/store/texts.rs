//! Gathers a segment's texts, and codes them by dictionary or as lengths and bytes.

use std::ops::Range;

use arrow_array::{Array, StringArray};
use arrow_buffer::{Buffer, NullBuffer};
use rustc_hash::FxHashMap;
use shardlift_builtins::column::{BLOCK_ROWS, Coding};
use shardlift_builtins::placement::text_word;

use super::coder::ColumnCoder;
use super::encoded::{Encoded, pack, width_of};
use crate::statistics::Distinct;

/// Texts end to end, with offsets that no amount of them overflows. A NULL is empty.
pub struct Texts {
    bytes: Vec<u8>,
    /// Where each text starts, and then where the last one ends.
    offsets: Vec<usize>,
}

impl Texts {
    pub fn new() -> Self {
        Self { bytes: Vec::new(), offsets: vec![0] }
    }

    pub fn append(&mut self, array: &StringArray) {
        let mut done = 0;
        match array.nulls() {
            None => self.append_run(array, 0..array.len()),
            // Arrow lets a NULL take up bytes.
            Some(nulls) => {
                for (start, end) in nulls.valid_slices().chain([(array.len(), array.len())]) {
                    self.offsets.extend((done..start).map(|_| self.bytes.len()));
                    self.append_run(array, start..end);
                    done = end;
                }
            }
        }
    }

    fn append_run(&mut self, array: &StringArray, rows: Range<usize>) {
        let offsets = &array.value_offsets()[rows.start..=rows.end];
        let (from, to) = (offsets[0] as usize, offsets[rows.len()] as usize);
        let start = self.bytes.len();
        self.offsets.extend(offsets[1..].iter().map(|&end| start + (end as usize - from)));
        self.bytes.extend_from_slice(&array.value_data()[from..to]);
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.offsets.truncate(1);
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(self.offsets.as_slice())
    }

    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[self.offsets[row]..self.offsets[row + 1]]
    }

    fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn encode(&self, nulls: Option<&NullBuffer>, coder: &ColumnCoder) -> Encoded {
        let encoded = self.by_dictionary(nulls, coder).unwrap_or_else(|| {
            coder.dictionary.lock().pass_over(self.rows());
            self.plain(nulls, coder)
        });
        Encoded { text_bytes: self.bytes.len(), ..encoded }
    }

    /// Numbers the texts within the segment first, so that only the different ones are looked up
    /// under the dictionary's lock.
    fn by_dictionary(&self, nulls: Option<&NullBuffer>, coder: &ColumnCoder) -> Option<Encoded> {
        let allowance = coder.dictionary.lock().allowance(self.rows())?;
        let mut numbering = FxHashMap::<&[u8], u16>::default();
        let mut different = Vec::new();
        let mut numbers = vec![0; self.rows()];
        for (row, number) in numbers.iter_mut().enumerate() {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                continue;
            }
            let text = self.get(row);
            *number = match numbering.get(text) {
                Some(&number) => number,
                None if different.len() == allowance => return None,
                None => {
                    let number = different.len() as u16;
                    numbering.insert(text, number);
                    different.push(str::from_utf8(text).ok()?);
                    number
                }
            };
        }
        if different.is_empty() {
            // NULLs need an entry to point at.
            different.push("");
        }
        let (codes, width) = coder.dictionary.lock().admit(&different, self.rows())?;
        let data = pack(numbers.iter().map(|&number| codes[usize::from(number)].into()), width);
        let distinct = Distinct::exactly(different.iter().map(|text| text_word(text.as_bytes())));
        Some(Encoded::new(Coding::Dictionary { width }, data, distinct))
    }

    fn plain(&self, nulls: Option<&NullBuffer>, coder: &ColumnCoder) -> Encoded {
        let lengths = self.offsets.array_windows().map(|[start, end]| (end - start) as u64);
        let needed = width_of(lengths.clone().fold(0, |bits, length| bits | length));
        let width = {
            let mut width = coder.length_width.lock();
            *width = needed.max(*width);
            *width
        };
        let word = |row| text_word(self.get(row));
        let distinct = match nulls {
            None => Distinct::of((0..self.rows()).map(word)),
            Some(nulls) => {
                Distinct::of(nulls.valid_indices().collect::<Vec<_>>().into_iter().map(word))
            }
        };
        let block_edges = (0..self.rows()).step_by(BLOCK_ROWS).chain([self.rows()]);
        Encoded {
            blocks: block_edges.map(|row| self.offsets[row] as u64).collect(),
            text: Buffer::from_slice_ref(&self.bytes),
            ..Encoded::new(Coding::Text { width }, pack(lengths, width), distinct)
        }
    }
}
