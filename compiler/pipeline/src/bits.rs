//! Between Arrow's bitmaps and the byte for each row that kernels use, eight rows at a time.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, Buffer};
use shardlift_builtins::column::BLOCK_ROWS;
use shardlift_builtins::scan::list_set_bits;
use shardlift_builtins::simd::Simd;

const LOW_BITS: u64 = 0x0101_0101_0101_0101;

/// Fills `bytes` with 1 for each of these bits that is `wanted`, and 0 for each other.
pub fn spread(bits: &BooleanBuffer, rows: Range<usize>, wanted: bool, bytes: &mut Vec<u64>) {
    static SPREAD: [u64; 256] = {
        let (mut table, mut byte) = ([0; 256], 0);
        while byte < 256 {
            let own_bits = (byte as u64 * LOW_BITS) & 0x8040_2010_0804_0201;
            table[byte] = ((own_bits + 0x7f * LOW_BITS) >> 7 & LOW_BITS).to_le();
            byte += 1;
        }
        table
    };
    bytes.clear();
    for word in bits.inner().bit_chunks(bits.offset() + rows.start, rows.len()).iter_padded() {
        let word = if wanted { word } else { !word };
        bytes.extend(word.to_le_bytes().map(|byte| SPREAD[usize::from(byte)]));
    }
}

/// A bitmap that grows.
#[derive(Default)]
pub struct Bits {
    /// The bits past the end are clear.
    words: Vec<u64>,
    len: usize,
}

impl Bits {
    /// Adds a bit for each byte, which is set if the byte's lowest is `wanted`.
    pub fn append(&mut self, bytes: &[u8], wanted: bool) {
        self.words.reserve(bytes.len() / 64 + 1);
        let flip = if wanted { 0 } else { u64::MAX };
        each_word(bytes, |word, bits| self.push((word ^ flip) & u64::MAX >> (64 - bits), bits));
    }

    #[inline]
    fn push(&mut self, word: u64, bits: usize) {
        let used = self.len % 64;
        if used == 0 {
            self.words.push(word);
        } else {
            self.words[self.len / 64] |= word << used;
            self.words.extend((used + bits > 64).then(|| word >> (64 - used)));
        }
        self.len += bits;
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn finish(mut self) -> BooleanBuffer {
        self.words.iter_mut().for_each(|word| *word = word.to_le());
        BooleanBuffer::new(Buffer::from_vec(self.words), 0, self.len)
    }
}

/// Lists the rows whose byte is 1, numbered from `first`, and says how many they are.
pub fn select(flags: &[u8], first: usize, rows: &mut [u16; BLOCK_ROWS + 8]) -> usize {
    Simd::detect().run(
        #[inline(always)]
        || {
            let (mut words, mut len, mut count) = ([0; BLOCK_ROWS / 64], 0, 0);
            each_word(flags, |word, _| {
                words[len] = word;
                (len, count) = (len + 1, count + word.count_ones() as usize);
            });
            list_set_bits(&words[..len], count, rows);
            if first > 0 {
                rows[..count].iter_mut().for_each(|row| *row += first as u16);
            }
            count
        },
    )
}

/// Visits the lowest bits of up to 64 bytes at a time, with their number.
#[inline(always)]
fn each_word(bytes: &[u8], mut visit: impl FnMut(u64, usize)) {
    let (whole, rest) = bytes.as_chunks();
    whole.iter().for_each(|chunk| visit(gather(chunk), 64));
    if !rest.is_empty() {
        let mut chunk = [0; 64];
        chunk[..rest.len()].copy_from_slice(rest);
        visit(gather(&chunk), rest.len());
    }
}

#[inline]
fn gather(bytes: &[u8; 64]) -> u64 {
    let eight = |bytes: &[u8; 8]| {
        (u64::from_le_bytes(*bytes) & LOW_BITS).wrapping_mul(0x0102_0408_1020_4080) >> 56
    };
    bytes.as_chunks().0.iter().rfold(0, |word, bytes| word << 8 | eight(bytes))
}
