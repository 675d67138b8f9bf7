//! Finds where a few kinds of bytes stand in a text, 64 bytes at a time. They are too close together
//! for a search to pay that starts anew for each.

const BLOCK: usize = 64;

/// Gives their positions in order.
pub struct Marks<'a> {
    text: &'a [u8],
    wanted: [u8; 4],
    /// The start of the current block, and a bit for each of its marks that has not been given.
    start: usize,
    bits: u64,
}

impl<'a> Marks<'a> {
    pub fn new(text: &'a [u8], wanted: [u8; 4]) -> Self {
        let mut marks = Self { text, wanted, start: 0, bits: 0 };
        marks.seek(0);
        marks
    }

    /// Goes on from `position`, which is at most the text's length.
    pub fn seek(&mut self, position: usize) {
        let rest = &self.text[position..];
        self.start = position;
        self.bits = match rest.first_chunk() {
            Some(block) => bits(block, self.wanted),
            None => {
                rest.iter().rfold(0, |bits, byte| bits << 1 | u64::from(self.wanted.contains(byte)))
            }
        };
    }
}

impl Iterator for Marks<'_> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.bits == 0 {
            self.seek(Some(self.start + BLOCK).filter(|&next| next < self.text.len())?);
        }
        let position = self.start + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        Some(position)
    }
}

fn bits(block: &[u8; BLOCK], [a, b, c, d]: [u8; 4]) -> u64 {
    /// Multiplying by it gathers the low bits of a word's bytes in its top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut flags = [0; BLOCK];
    for (flag, &byte) in flags.iter_mut().zip(block) {
        *flag = u8::from((byte == a) | (byte == b) | (byte == c) | (byte == d));
    }
    let words = flags.as_chunks().0.iter().map(|&flags| u64::from_le_bytes(flags));
    words.rfold(0, |bits, word| bits << 8 | word.wrapping_mul(GATHER) >> 56)
}
