//! A segment with one more column, which holds its rows' ids and is NULL where a row is deleted.

use std::sync::{Arc, LazyLock, OnceLock};

use arrow_buffer::Buffer;
use shardlift_builtins::column::{BLOCK_ROWS, CodedColumn, Coding, Segment, Summary};
use shardlift_plan::{Bounds, Result};

use super::segment::StoredSegment;
use crate::row_set::{SEGMENT_ROWS, first_row_id};

/// The codes of every segment's ids. Only the base differs.
static POSITIONS: LazyLock<Buffer> = LazyLock::new(|| (0..SEGMENT_ROWS as u32).collect());

pub struct Numbered {
    segment: Arc<StoredSegment>,
    /// Of the added column.
    position: usize,
    summary: Summary,
    live: Option<Buffer>,
    ids: OnceLock<CodedColumn>,
}

impl Numbered {
    /// `segment` has `columns`, and is the table's segment `number`.
    pub fn new(
        segment: Arc<StoredSegment>,
        columns: usize,
        number: usize,
        live: Option<Buffer>,
    ) -> Self {
        let base = first_row_id(number);
        let bounds = Bounds::new(base.into(), i128::from(base) + segment.rows() as i128 - 1);
        let coding = Coding::Offset { width: 4, base };
        let summary = Summary { coding, has_nulls: live.is_some(), bounds: Some(bounds) };
        Self { segment, position: columns, summary, live, ids: OnceLock::new() }
    }

    fn ids(&self) -> CodedColumn {
        let rows = self.rows();
        let ends = |first: usize| [first as u64, rows.min(first + BLOCK_ROWS) as u64 - 1];
        CodedColumn {
            data: POSITIONS.slice_with_length(0, rows * size_of::<u32>()),
            validity: self.live.clone(),
            blocks: (0..rows).step_by(BLOCK_ROWS).flat_map(ends).collect(),
            text: Buffer::default(),
        }
    }
}

impl Segment for Numbered {
    fn rows(&self) -> usize {
        self.segment.rows()
    }

    fn summary(&self, column: usize) -> &Summary {
        if column == self.position { &self.summary } else { self.segment.summary(column) }
    }

    fn column(&self, column: usize) -> Result<&CodedColumn> {
        if column == self.position {
            return Ok(self.ids.get_or_init(|| self.ids()));
        }
        self.segment.column(column)
    }
}
