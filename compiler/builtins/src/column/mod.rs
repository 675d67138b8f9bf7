//! Columns as segments hold them, and the view of a table that a scan is given.

mod compressed;
mod dictionary;

use std::sync::Arc;

use arrow_buffer::{Buffer, ScalarBuffer};
use shardlift_plan::{Bounds, Result};

pub use compressed::compress;
pub(crate) use compressed::decompress;
pub use dictionary::Dictionary;

/// Rows per block: the unit that scans skip, and the most that they read at once.
pub const BLOCK_ROWS: usize = 2048;

/// One node's part of a table, at one version. Holding it keeps the data alive.
#[derive(Clone, Default)]
pub struct TableData {
    pub segments: Vec<Arc<dyn Segment>>,
    /// For each column, the dictionary that all its [`Coding::Dictionary`] segments share.
    pub dictionaries: Vec<Option<Arc<Dictionary>>>,
    /// Set if the segments hold deleted rows, which scans must leave out: the position of a column
    /// that is NULL in just those rows.
    pub null_if_deleted: Option<usize>,
}

/// An immutable run of one table's rows.
pub trait Segment: Send + Sync {
    fn rows(&self) -> usize;

    /// Cheap: asked of every segment before a kernel is compiled.
    fn summary(&self, column: usize) -> &Summary;

    /// The data, which stays where it is for as long as the segment lives. Asked by the worker
    /// that is about to read it.
    fn column(&self, column: usize) -> Result<&CodedColumn>;
}

/// Facts about one column of one segment. Kernels drop checks on their word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    pub coding: Coding,
    pub has_nulls: bool,
    /// Holds every value that is not NULL. `None` if there is none, or the type has no bounds.
    /// Without NULLs, some rows have its ends.
    pub bounds: Option<Bounds>,
}

/// How the bytes of [`CodedColumn::data`] stand for values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    /// `base` plus an unsigned code of `width` bytes: 1, 2, 4 or 8. Values that fit 64 bits only.
    Offset { width: u8, base: i64 },
    /// The values themselves: an `f32`, an `f64`, an `i128` or an
    /// [`Interval`](shardlift_plan::Interval).
    Plain { width: u8 },
    /// An unsigned code of `width` bytes, 1 or 2, into the column's dictionary.
    Dictionary { width: u8 },
    /// A length of `width` bytes, 1, 2 or 4. The texts follow each other in
    /// [`CodedColumn::text`].
    Text { width: u8 },
    /// As `Text`, but each block's texts are [compressed](compress).
    Compressed { width: u8 },
}

impl Coding {
    pub fn width(self) -> usize {
        let (Self::Offset { width, .. }
        | Self::Plain { width }
        | Self::Dictionary { width }
        | Self::Text { width }
        | Self::Compressed { width }) = self;
        width.into()
    }
}

/// One column of one segment. A NULL row holds a valid code: that of some value within the
/// segment's bounds or the dictionary if there is any, else zero.
#[derive(Clone, Debug)]
pub struct CodedColumn {
    /// One item per row, aligned to its width.
    pub data: Buffer,
    /// A set bit, counted from the lowest of each byte, for each row that is not NULL. Present
    /// if the summary says that there are NULLs.
    pub validity: Option<Buffer>,
    /// For [`Coding::Offset`]: the least and the greatest code of each block.
    /// For text: where each block starts in `text`, and then where the last one ends.
    pub blocks: ScalarBuffer<u64>,
    /// For [`Coding::Text`] UTF-8, and for [`Coding::Compressed`] its compressed form.
    pub text: Buffer,
}
