//! What every coding makes of a column.

use arrow_buffer::{Buffer, NullBuffer};
use shardlift_builtins::column::{CodedColumn, Coding, Summary};
use shardlift_plan::Bounds;

use crate::statistics::{ColumnStatistics, Distinct};

/// One column of a segment as its coding leaves it, before NULLs are accounted for.
pub struct Encoded {
    pub coding: Coding,
    pub data: Buffer,
    pub blocks: Vec<u64>,
    pub text: Buffer,
    pub bounds: Option<Bounds>,
    pub distinct: Distinct,
    /// Of the values, however they are coded.
    pub text_bytes: usize,
}

impl Encoded {
    pub fn new(coding: Coding, data: Buffer, distinct: Distinct) -> Self {
        let (blocks, text) = (Vec::new(), Buffer::default());
        Self { coding, data, blocks, text, bounds: None, distinct, text_bytes: 0 }
    }

    /// The column of a segment of `rows`, and what it adds to the table's statistics.
    pub fn finish(
        self,
        rows: usize,
        nulls: Option<NullBuffer>,
    ) -> ((Summary, CodedColumn), ColumnStatistics) {
        let Self { coding, data, blocks, text, mut bounds, mut distinct, text_bytes } = self;
        let null_count = nulls.as_ref().map_or(0, NullBuffer::null_count);
        if null_count == rows {
            // All that the coding saw were stand-ins.
            (bounds, distinct) = (None, Distinct::default());
        }
        let validity = nulls.map(|nulls| nulls.into_inner().sliced());
        let summary = Summary { coding, has_nulls: validity.is_some(), bounds };
        let coded = CodedColumn { data, validity, blocks: blocks.into(), text };
        let (nulls, text_bytes) = (null_count as u64, text_bytes as u64);
        ((summary, coded), ColumnStatistics { nulls, bounds, distinct, text_bytes })
    }
}

/// The fewest bytes, of 1, 2, 4 and 8, that hold `code`.
pub fn width_of(code: u64) -> u8 {
    (code.max(1).ilog2() as u8 / 8 + 1).next_power_of_two()
}

/// Codes of `width` bytes each, which must hold them.
pub fn pack(codes: impl Iterator<Item = u64>, width: u8) -> Buffer {
    match width {
        1 => Buffer::from_vec(codes.map(|code| code as u8).collect()),
        2 => Buffer::from_vec(codes.map(|code| code as u16).collect()),
        4 => Buffer::from_vec(codes.map(|code| code as u32).collect()),
        _ => Buffer::from_vec(codes.collect()),
    }
}
