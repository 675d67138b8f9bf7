//! What a scan can test before its kernel.

use std::sync::Arc;

use shardlift_plan::{Bounds, Comparison};

use super::TextTest;
use crate::key_set::{Bitmap, KeySet};
use crate::memory::{Heap, Memory};
use crate::row::NARROW;

/// A test of one column. Only [`Test::Null`] passes a NULL.
#[derive(Clone)]
pub struct Predicate {
    /// Among the columns that the scanner is given.
    pub column: usize,
    pub test: Test,
}

/// What a source of batches is to deliver. By default that is every row and column, as they are.
#[derive(Clone, Default)]
pub struct Sift {
    /// It leaves out the rows that fail any but an optional one.
    pub predicates: Vec<Predicate>,
    /// The columns that kernels do not read. They come as arrays of Arrow's null type.
    pub unused: Vec<usize>,
    /// Whether a column for which the scan promises a dictionary comes as 16-bit codes.
    pub is_coded: bool,
    /// Whether a column may come in any layout that pipelines read in place.
    pub is_read_in_place: bool,
}

/// The integer tests need offset codes, or take a dictionary's codes as the values.
#[derive(Clone)]
pub enum Test {
    Null {
        wanted: bool,
    },
    Within {
        bounds: Bounds,
        negated: bool,
    },
    /// For a handful of values.
    AnyOf {
        values: Vec<i64>,
        negated: bool,
    },
    Compare {
        comparison: Comparison,
        other: usize,
    },
    /// An `optional` test is dropped once it proves to pass nearly everything.
    Member {
        set: KeySet,
        optional: bool,
    },
    /// `by_code` gives the same answers for the dictionary's codes.
    Text {
        test: TextTest,
        by_code: Option<Box<Test>>,
    },
}

impl Predicate {
    /// The columns that it reads.
    pub fn columns(&self) -> impl Iterator<Item = usize> + use<> {
        let other = if let Test::Compare { other, .. } = self.test { Some(other) } else { None };
        [self.column].into_iter().chain(other)
    }

    /// The same test among columns that `place` numbers anew, if it has them.
    pub fn renumbered(&self, place: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        let test = match self.test {
            Test::Compare { comparison, other } => {
                Test::Compare { comparison, other: place(other)? }
            }
            ref same => same.clone(),
        };
        Some(Self { column: place(self.column)?, test })
    }
}

impl Test {
    /// The most values of [`Self::AnyOf`].
    pub const HANDFUL: usize = 8;

    /// `None` if no fast test suits these values.
    pub fn one_of(values: Vec<i64>, negated: bool) -> Option<Self> {
        match values[..] {
            [] => Some(Self::Within { bounds: NARROW, negated: !negated }),
            [only] => Some(Self::Within { bounds: Bounds::point(only.into()), negated }),
            _ if values.len() <= Self::HANDFUL => Some(Self::AnyOf { values, negated }),
            _ if negated => None,
            _ => {
                let memory: Memory = Arc::new(Heap);
                let bitmap = Bitmap::of(&values, &memory).ok()??;
                Some(Self::Member { set: KeySet::exactly(Arc::new(bitmap)), optional: false })
            }
        }
    }

    /// Whether no integer within `known` passes.
    pub fn excludes(&self, known: Bounds) -> bool {
        match self {
            Self::Within { bounds, negated: false } => known.intersection(*bounds).is_none(),
            Self::Within { bounds, negated: true } => known.within(*bounds),
            Self::AnyOf { values, negated } => {
                !negated && !values.iter().any(|&value| known.contains(value.into()))
            }
            Self::Member { set, .. } => !set.may_meet(known),
            Self::Null { .. } | Self::Compare { .. } | Self::Text { .. } => false,
        }
    }
}
