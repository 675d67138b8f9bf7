//! Comparisons over a whole block, which narrow a byte per row. LLVM vectorizes the loops.

use shardlift_plan::{Bounds, Comparison};

use super::selection::{Bits, Selection};
use super::{Block, Code, with_codes};
use crate::column::BLOCK_ROWS;
use crate::simd::Simd;

/// All ones for each row that has passed so far. The bytes mean nothing until a test narrows them.
pub struct Keep<'a> {
    bytes: &'a mut [u8; BLOCK_ROWS],
    rows: usize,
    narrowed: bool,
    /// The rows that have passed the tests for NULL, if there were any.
    bits: Option<Bits>,
    simd: Simd,
}

impl<'a> Keep<'a> {
    pub fn new(bytes: &'a mut [u8; BLOCK_ROWS], rows: usize, simd: Simd) -> Self {
        Self { bytes, rows, narrowed: false, bits: None, simd }
    }

    /// Starts a selection with the rows that have passed.
    pub fn select(self, selection: &mut Selection) {
        selection.start(self.rows, self.narrowed.then_some(self.bytes), self.bits, self.simd);
    }

    fn bytes(&mut self) -> &mut [u8] {
        if !std::mem::replace(&mut self.narrowed, true) {
            self.bytes.fill(u8::MAX);
        }
        &mut self.bytes[..self.rows]
    }

    #[inline(always)]
    fn narrow(&mut self, passes: impl Iterator<Item = bool>, negated: bool) {
        let (simd, flip) = (self.simd, u8::from(negated).wrapping_neg());
        let bytes = self.bytes();
        simd.run(
            #[inline(always)]
            move || {
                for (keep, passes) in bytes.iter_mut().zip(passes) {
                    *keep &= u8::from(passes).wrapping_neg() ^ flip;
                }
            },
        );
    }

    fn settle(&mut self, all_pass: bool) {
        if !all_pass {
            self.bytes().fill(0);
        }
    }

    pub fn within(&mut self, block: &Block, bounds: Bounds, negated: bool) {
        let both = match block.bounds().intersection(bounds) {
            None => return self.settle(negated),
            Some(both) if both == block.bounds() => return self.settle(!negated),
            Some(both) => both,
        };
        let (least, span) = ((both.min - i128::from(block.base())) as u64, both.span() as u64);
        with_codes!(block, |codes| {
            let (least, span) = (Code::truncate(least), Code::truncate(span));
            self.narrow(codes.iter().map(move |code| code.minus(least) <= span), negated);
        });
    }

    pub fn any_of(&mut self, block: &Block, values: &[i64], negated: bool) {
        let present = values.iter().filter(|&&value| block.bounds().contains(value.into()));
        let mut wanted = present.map(|value| value.wrapping_sub(block.base()) as u64);
        let Some(first) = wanted.next() else { return self.settle(negated) };
        // Padding to a fixed number lets the loop over them unroll.
        let mut padded = [first; super::Test::HANDFUL];
        padded[1..].iter_mut().zip(wanted).for_each(|(place, code)| *place = code);
        with_codes!(block, |codes| {
            let wanted = padded.map(|code| truncated_like(codes, code));
            let is_wanted =
                move |code| wanted.iter().fold(false, |found, one| found | (one == code));
            self.narrow(codes.iter().map(is_wanted), negated);
        });
    }

    pub fn compare(&mut self, left: &Block, comparison: Comparison, right: &Block) {
        // Each comparison asks whether the difference of the codes is, or is not, within bounds.
        let level = i128::from(right.base()) - i128::from(left.base());
        let (bounds, negated) = match comparison {
            Comparison::Equal => (Bounds::point(level), false),
            Comparison::NotEqual => (Bounds::point(level), true),
            Comparison::Less => (Bounds::new(level, i128::MAX), true),
            Comparison::GreaterOrEqual => (Bounds::new(level, i128::MAX), false),
            Comparison::LessOrEqual => (Bounds::new(i128::MIN, level), false),
            Comparison::Greater => (Bounds::new(i128::MIN, level), true),
        };
        macro_rules! by_difference {
            ($code:ty, $signed:ty) => {{
                let limit = i128::from(<$code>::MAX);
                let Some(bounds) = bounds.intersection(Bounds::new(-limit, limit)) else {
                    return self.settle(negated);
                };
                let (least, span) = (bounds.min as $signed, bounds.span() as $signed);
                let pairs = left.codes::<$code>().iter().zip(right.codes::<$code>());
                let passes = pairs.map(move |(&a, &b)| {
                    (<$signed>::from(a) - <$signed>::from(b) - least).cast_unsigned()
                        <= span.cast_unsigned()
                });
                self.narrow(passes, negated);
            }};
        }
        match (left.coding.width(), right.coding.width()) {
            (1, 1) => by_difference!(u8, i16),
            (2, 2) => by_difference!(u16, i32),
            (4, 4) => by_difference!(u32, i64),
            _ => with_codes!(left, |a| with_codes!(right, |b| {
                let differences = a.iter().zip(b).map(|(&a, &b)| i128::from(a) - i128::from(b));
                self.narrow(differences.map(|difference| bounds.contains(difference)), negated);
            })),
        }
    }

    /// Keeps the rows that are NULL, or those that are not.
    pub fn nulls(&mut self, block: &Block, wanted: bool) {
        let Some(validity) = block.validity() else { return self.settle(!wanted) };
        let (bits, flip) =
            (self.bits.get_or_insert([u64::MAX; _]), u8::from(wanted).wrapping_neg());
        let bits = bytemuck::cast_slice_mut::<u64, u8>(bits).iter_mut();
        bits.zip(validity).for_each(|(bits, valid)| *bits &= valid ^ flip);
    }
}

fn truncated_like<T: Code>(_: &[T], value: u64) -> T {
    T::truncate(value)
}
