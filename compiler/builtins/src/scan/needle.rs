//! Finds the places in a block's bytes where a literal of a LIKE pattern may lie.
//!
//! Four of its bytes are compared at every place. A library's search compares two, which in text
//! of a small alphabet agree so often that checking them takes most of the time.

use super::selection::pack;
use crate::column::BLOCK_ROWS;
use crate::simd::Simd;

pub struct Needle {
    offsets: [usize; 4],
    bytes: [u8; 4],
    /// The bit that tells ASCII's cases apart, if it is to be ignored.
    ignored: u8,
}

impl Needle {
    /// `literal` is not empty.
    pub fn new(literal: &[u8], any_case: bool) -> Self {
        let (last, ignored) = (literal.len() - 1, if any_case { 0x20 } else { 0 });
        let offsets = [0, last / 3, 2 * last / 3, last];
        Self { offsets, bytes: offsets.map(|at| literal[at] | ignored), ignored }
    }

    /// Visits in order each place where the literal starts, and a few others.
    #[inline(always)]
    pub fn for_each_place(&self, text: &[u8], simd: Simd, mut visit: impl FnMut(usize)) {
        let Self { offsets, bytes: [w, x, y, z], ignored } = *self;
        let (places, mut agree) = (text.len().saturating_sub(offsets[3]), [0; BLOCK_ROWS]);
        for first in (0..places).step_by(agree.len()) {
            let (used, rest) = agree.split_at_mut(BLOCK_ROWS.min(places - first));
            let [a, b, c, d] = offsets.map(|offset| &text[first + offset..][..used.len()]);
            rest.fill(0);
            simd.run(
                #[inline(always)]
                move || {
                    for ((((agrees, a), b), c), d) in used.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                        let unlike = ((a ^ w) | (b ^ x) | (c ^ y) | (d ^ z)) & !ignored;
                        *agrees = u8::from(unlike == 0).wrapping_neg();
                    }
                },
            );
            for (index, mut word) in pack(&agree, simd).into_iter().enumerate() {
                while word != 0 {
                    visit(first + 64 * index + word.trailing_zeros() as usize);
                    word &= word - 1;
                }
            }
        }
    }

    pub fn count(&self, text: &[u8], simd: Simd) -> usize {
        let mut count = 0;
        self.for_each_place(text, simd, |_| count += 1);
        count
    }
}
