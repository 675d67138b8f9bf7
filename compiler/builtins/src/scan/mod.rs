//! The stage before a table scan's first kernel. It tests predicates on a block's coded columns,
//! and lists the rows that pass.
//!
//! Comparisons run first, over the whole block and into a byte per row. Set and text tests run on
//! the rows that are left, in the order that has dropped the most so far.

mod compare;
mod decode;
mod member;
mod needle;
mod predicate;
mod sample;
mod selection;
#[cfg(test)]
mod tests;
mod text;

use shardlift_plan::Bounds;

pub use decode::Decoder;
pub use predicate::{Predicate, Sift, Test};
pub use sample::passing_share;
pub use selection::list as list_set_bits;
pub use text::TextTest;

use crate::column::{BLOCK_ROWS, CodedColumn, Coding};
use crate::simd::Simd;
use selection::Selection;

/// One block of one column.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub coding: Coding,
    pub column: &'a CodedColumn,
    pub number: usize,
    pub rows: usize,
}

/// Calls a generic function with a block's codes as a slice of their own type.
macro_rules! with_codes {
    ($block:expr, |$codes:ident| $body:expr) => {
        match $block.coding.width() {
            1 => with_codes!(@ u8, $block, $codes, $body),
            2 => with_codes!(@ u16, $block, $codes, $body),
            4 => with_codes!(@ u32, $block, $codes, $body),
            _ => with_codes!(@ u64, $block, $codes, $body),
        }
    };
    (@ $ty:ty, $block:expr, $codes:ident, $body:expr) => {{
        let $codes = $block.codes::<$ty>();
        $body
    }};
}
use with_codes;

/// The unsigned integers that codes are.
trait Code: bytemuck::Pod + Ord + Into<u64> {
    fn truncate(value: u64) -> Self;
    fn minus(self, other: Self) -> Self;
}

macro_rules! code {
    ($($ty:ty),*) => {$(
        impl Code for $ty {
            #[inline(always)]
            fn truncate(value: u64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
        }
    )*};
}
code!(u8, u16, u32, u64);

impl<'a> Block<'a> {
    pub fn bytes(&self) -> &'a [u8] {
        let width = self.coding.width();
        &self.column.data[self.number * BLOCK_ROWS * width..][..self.rows * width]
    }

    fn codes<T: Code>(&self) -> &'a [T] {
        bytemuck::cast_slice(self.bytes())
    }

    pub fn base(&self) -> i64 {
        match self.coding {
            Coding::Offset { base, .. } => base,
            _ => 0,
        }
    }

    /// Holds every value, those under NULLs too.
    fn bounds(&self) -> Bounds {
        let Coding::Offset { base, .. } = self.coding else {
            return Bounds::new(0, (1 << (8 * self.coding.width())) - 1);
        };
        let value = |end| i128::from(base) + i128::from(self.column.blocks[2 * self.number + end]);
        Bounds::new(value(0), value(1))
    }

    fn validity(&self) -> Option<&'a [u8]> {
        let bits = self.column.validity.as_ref()?;
        Some(&bits[self.number * BLOCK_ROWS / 8..][..self.rows.div_ceil(8)])
    }
}

/// How a predicate has done in one scanner.
#[derive(Clone, Copy, Default)]
struct Record {
    predicate: usize,
    tested: u64,
    passed: u64,
    /// For LIKE: which of its literals to search for.
    needle: Option<usize>,
}

/// The values of a column that a sort with a limit still wants. Other rows may be left out.
#[derive(Clone, Copy)]
pub struct Cutoff {
    pub column: usize,
    pub bounds: Bounds,
    pub wants_nulls: bool,
}

/// One driver's working space for testing blocks.
pub struct Scanner {
    simd: Simd,
    records: Vec<Record>,
    blocks: u64,
    pub cutoff: Option<Cutoff>,
    keep: Box<[u8; BLOCK_ROWS]>,
    selection: Box<Selection>,
    scratch: Box<member::Scratch>,
    decoder: Decoder,
}

impl Scanner {
    /// How many blocks pass between reviews of the order of the tests.
    const REVIEW: u64 = 16;

    pub fn new(predicates: &[Predicate], simd: Simd) -> Self {
        Self {
            simd,
            records: (0..predicates.len())
                .map(|predicate| Record { predicate, ..Record::default() })
                .collect(),
            blocks: 0,
            cutoff: None,
            keep: Box::new([0; BLOCK_ROWS]),
            selection: Box::default(),
            scratch: Box::default(),
            decoder: Decoder::default(),
        }
    }

    /// Says that of the rows that pass, only their number will be used.
    pub fn only_count(&mut self, predicates: &[Predicate]) {
        let reads_list =
            |it: &Predicate| matches!(it.test, Test::Member { .. } | Test::Text { .. });
        self.selection.only_counts = !predicates.iter().any(reads_list);
    }

    /// The positions of the predicates that it has not dropped.
    pub fn kept(&self) -> impl Iterator<Item = usize> {
        self.records.iter().map(|record| record.predicate)
    }

    /// The rows of a block that pass. `block` gives each column's part of it.
    pub fn select<'a>(
        &mut self,
        predicates: &[Predicate],
        rows: usize,
        block: impl Fn(usize) -> Block<'a>,
    ) -> &[u16] {
        let test_of = |record: &Record| {
            let Predicate { column, test } = &predicates[record.predicate];
            let block = block(*column);
            match (test, block.coding) {
                (Test::Text { by_code: Some(test), .. }, Coding::Dictionary { .. }) => {
                    (&**test, block)
                }
                _ => (test, block),
            }
        };
        let cutoff = self.cutoff.map(|cutoff| (block(cutoff.column), cutoff));
        let cutoff = cutoff.filter(|(own, it)| !it.wants_nulls || own.validity().is_none());
        if cutoff.is_some_and(|(own, it)| own.bounds().intersection(it.bounds).is_none())
            || self.records.iter().map(test_of).any(|(test, block)| block.fails(test))
        {
            return &[];
        }
        let mut keep = compare::Keep::new(&mut self.keep, rows, self.simd);
        cutoff.into_iter().for_each(|(own, cutoff)| keep.within(&own, cutoff.bounds, false));
        for (test, own) in self.records.iter().map(test_of) {
            match test {
                Test::Within { bounds, negated } => keep.within(&own, *bounds, *negated),
                Test::AnyOf { values, negated } => keep.any_of(&own, values, *negated),
                Test::Compare { comparison, other } => {
                    keep.compare(&own, *comparison, &block(*other));
                    keep.nulls(&block(*other), false);
                }
                Test::Text { test, .. }
                    if let Some((length, negated)) = test.length()
                        && matches!(
                            own.coding,
                            Coding::Text { .. } | Coding::Compressed { .. }
                        ) =>
                {
                    keep.within(&own, Bounds::point(length as i128), negated);
                }
                Test::Null { .. } | Test::Member { .. } | Test::Text { .. } => {}
            }
            keep.nulls(&own, matches!(test, Test::Null { wanted: true }));
        }
        keep.select(&mut self.selection);
        for record in &mut self.records {
            let tested = self.selection.len() as u64;
            match test_of(record) {
                _ if tested == 0 => break,
                (Test::Member { set, .. }, block) => {
                    member::test(set, &block, &mut self.selection, &mut self.scratch, self.simd);
                }
                (Test::Text { test, .. }, block) => {
                    test.apply(
                        &block,
                        &mut self.selection,
                        &mut record.needle,
                        &mut self.decoder,
                        self.simd,
                    );
                }
                _ => continue,
            }
            record.tested += tested;
            record.passed += self.selection.len() as u64;
        }
        self.selection.settle(self.simd);
        self.blocks += 1;
        if self.blocks.is_multiple_of(Self::REVIEW) {
            self.review(predicates);
        }
        self.selection.rows()
    }

    fn review(&mut self, predicates: &[Predicate]) {
        let test = |record: &Record| &predicates[record.predicate].test;
        let percent = |record: &Record| (100 * record.passed + 1) / (record.tested + 1);
        self.records.retain(|record| {
            let is_optional = matches!(test(record), Test::Member { optional: true, .. });
            !(is_optional && record.tested > 16_384 && percent(record) >= 90)
        });
        let reads_text = |record: &Record| matches!(test(record), Test::Text { by_code: None, .. });
        self.records.sort_by_key(|record| (reads_text(record), percent(record)));
    }
}

impl Block<'_> {
    /// Whether it is plain without reading the rows that none passes.
    fn fails(&self, test: &Test) -> bool {
        match test {
            Test::Null { wanted } => *wanted && self.column.validity.is_none(),
            Test::Compare { .. } | Test::Text { .. } => false,
            _ => test.excludes(self.bounds()),
        }
    }
}
