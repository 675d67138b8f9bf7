//! Turns one driver's batches into segments, keeping the order of their rows.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow_array::RecordBatch;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use shardlift_builtins::arrow::arrow_type;
use shardlift_builtins::column::{BLOCK_ROWS, Segment};
use shardlift_builtins::placement::mix;
use shardlift_plan::{Error, Result, SqlState, Table, Value};

use super::Staged;
use super::coder::TableCoder;
use super::pending::PendingColumn;
use super::segment::MemorySegment;
use crate::Statistics;

pub const SEGMENT_ROWS: usize = 64 * BLOCK_ROWS;

/// With this many bytes of wide rows pending, the segment ends with its current block.
const SEGMENT_BYTES: usize = 64 << 20;

pub struct TableWriter {
    table: Table,
    coder: Arc<TableCoder>,
    staged: Arc<Mutex<Staged>>,
    /// Whether `staged` counts this writer as unfinished.
    started: bool,
    pending: Vec<PendingColumn>,
    pending_rows: usize,
    segments: Vec<Arc<dyn Segment>>,
    statistics: Statistics,
}

impl TableWriter {
    pub(super) fn new(table: &Table, coder: Arc<TableCoder>, staged: Arc<Mutex<Staged>>) -> Self {
        Self {
            table: table.clone(),
            coder,
            staged,
            started: false,
            pending: table.columns.iter().map(|column| PendingColumn::new(column.ty)).collect(),
            pending_rows: 0,
            segments: Vec::new(),
            statistics: Statistics::default(),
        }
    }

    /// Takes rows with all of the table's columns, in order.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.check(batch)?;
        if !std::mem::replace(&mut self.started, true) {
            self.staged.lock().unfinished += 1;
        }
        let mut done = 0;
        while done < batch.num_rows() {
            let rows = (BLOCK_ROWS - self.pending_rows % BLOCK_ROWS).min(batch.num_rows() - done);
            for (pending, array) in self.pending.iter_mut().zip(batch.columns()) {
                pending.append(&array.slice(done, rows))?;
            }
            done += rows;
            self.pending_rows += rows;
            if self.segment_is_full() {
                self.seal();
            }
        }
        Ok(())
    }

    /// Stages the rows taken so far.
    pub fn finish(&mut self) -> Result<()> {
        if self.pending_rows > 0 {
            self.seal();
        }
        let mut staged = self.staged.lock();
        staged.segments.append(&mut self.segments);
        staged.statistics.merge(std::mem::take(&mut self.statistics));
        staged.unfinished -= usize::from(std::mem::take(&mut self.started));
        Ok(())
    }

    fn check(&self, batch: &RecordBatch) -> Result<()> {
        let Table { name, columns, .. } = &self.table;
        let types = batch.columns().iter().map(|array| array.data_type().clone());
        if !types.eq(columns.iter().map(|column| arrow_type(column.ty))) {
            return Err(Error::internal(format_args!("rows of the wrong types for \"{name}\"")));
        }
        for (column, array) in columns.iter().zip(batch.columns()) {
            if column.not_null && array.null_count() > 0 {
                let message = format!(
                    "null value in column \"{}\" of relation \"{name}\" violates not-null constraint",
                    column.name
                );
                return Err(Error::new(SqlState::NOT_NULL_VIOLATION, message));
            }
        }
        Ok(())
    }

    fn segment_is_full(&self) -> bool {
        let bytes = || self.pending.iter().map(PendingColumn::size).sum::<usize>();
        self.pending_rows.is_multiple_of(BLOCK_ROWS)
            && (self.pending_rows == SEGMENT_ROWS || bytes() >= SEGMENT_BYTES)
    }

    fn seal(&mut self) {
        let rows = std::mem::take(&mut self.pending_rows);
        let row_at = |row| -> Arc<[Value]> {
            self.pending.iter().map(|column| column.sample(row)).collect()
        };
        // The same load draws the same sample. The number sets equal segments apart, and the
        // first row those of different nodes.
        let seed = mix(FxBuildHasher.hash_one((self.coder.next_segment_number(), row_at(0))));
        let sample = self.statistics.sample.draw(seed, rows, row_at);

        let mut segment = MemorySegment::new(rows);
        let columns = self.pending.iter_mut().zip(&self.coder.columns).map(|(pending, coder)| {
            let (encoded, nulls) = pending.take(coder);
            segment.push(encoded, nulls)
        });
        self.statistics.merge(Statistics { rows: rows as u64, columns: columns.collect(), sample });
        self.segments.push(Arc::new(segment));
    }
}
