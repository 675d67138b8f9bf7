//! Turns one driver's batches into segments, keeping the order of their rows.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::mem::take;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use rustc_hash::FxBuildHasher;
use shardlift_builtins::arrow::{arrow_type, value_at};
use shardlift_builtins::column::{BLOCK_ROWS, compress};
use shardlift_builtins::placement::mix;
use shardlift_builtins::text_form;
use shardlift_plan::{DataType, Error, Result, SqlState, Table, Value};

use super::coder::TableCoder;
use super::format;
use super::pending::PendingColumn;
use super::write::{NewSegment, Origins, Unsaved, Write, WritePlan};
use crate::row_set::{RowSet, SEGMENT_ROWS, locate};
use crate::statistics::Statistics;

/// With this many bytes of wide rows pending, the segment ends with its current block.
pub const SEGMENT_BYTES: usize = 64 << 20;

/// How many characters of each value an error shows of a row.
const SHOWN_CHARACTERS: usize = 64;

pub struct TableWriter {
    write: Arc<Write>,
    /// From the first rows on, while the write counts this writer as unfinished.
    coder: Option<Arc<TableCoder>>,
    pending: Vec<PendingColumn>,
    pending_rows: usize,
    segment_bytes: usize,
    pending_origins: Vec<i64>,
    deleted: BTreeMap<usize, RowSet>,
    statistics: Statistics,
}

impl WritePlan {
    /// For rows that have just the table's columns.
    pub fn of(table: &Arc<Table>) -> Self {
        Self { table: table.clone(), checks: Vec::new(), origins: None, only_measures: false }
    }

    /// Of the columns of the written rows.
    pub fn types(&self) -> impl Iterator<Item = DataType> {
        let checks = (!self.checks.is_empty()).then_some(DataType::Integer);
        let origins = self.origins.map(|_| DataType::BigInt);
        self.table.columns.iter().map(|column| column.ty).chain(checks).chain(origins)
    }

    fn check(&self, batch: &RecordBatch) -> Result<()> {
        let (name, columns) = (&self.table.name, &self.table.columns);
        let types = batch.columns().iter().map(|array| array.data_type().clone());
        if !types.eq(self.types().map(arrow_type)) {
            return Err(Error::internal(format_args!("rows of the wrong types for \"{name}\"")));
        }
        for (column, array) in columns.iter().zip(batch.columns()) {
            if column.not_null && array.null_count() > 0 {
                let message = format!(
                    "null value in column \"{}\" of relation \"{name}\" violates not-null constraint",
                    column.name
                );
                let row = (0..array.len()).position(|row| array.is_null(row)).unwrap_or(0);
                let error = Error::new(SqlState::NOT_NULL_VIOLATION, message);
                return Err(error.with_detail(self.failing(batch, row)));
            }
        }
        if self.checks.is_empty() {
            return Ok(());
        }
        let violated = batch.column(columns.len()).as_primitive::<Int32Type>();
        let Some(row) = violated.iter().position(|check| check.is_some()) else { return Ok(()) };
        let check = &self.checks[violated.value(row) as usize];
        let message =
            format!("new row for relation \"{name}\" violates check constraint \"{check}\"");
        Err(Error::new(SqlState::CHECK_VIOLATION, message).with_detail(self.failing(batch, row)))
    }

    fn failing(&self, batch: &RecordBatch, row: usize) -> String {
        let values = self.table.columns.iter().zip(batch.columns()).map(|(column, array)| {
            let mut text = String::new();
            match value_at(array, row, column.ty) {
                Value::Null => text.push_str("null"),
                value => text_form::write(&value, column.ty, &mut text),
            }
            if let Some((end, _)) = text.char_indices().nth(SHOWN_CHARACTERS) {
                text.replace_range(end.., "...");
            }
            text
        });
        format!("Failing row contains ({}).", values.collect::<Vec<_>>().join(", "))
    }
}

impl TableWriter {
    pub(super) fn new(write: Arc<Write>) -> Self {
        let columns = write.plan.table.columns.iter();
        Self {
            pending: columns.map(|column| PendingColumn::new(column.ty)).collect(),
            write,
            coder: None,
            pending_rows: 0,
            segment_bytes: SEGMENT_BYTES,
            pending_origins: Vec::new(),
            deleted: BTreeMap::new(),
            statistics: Statistics::default(),
        }
    }

    /// Makes smaller segments, for a node that is short of memory.
    pub fn limit_segments(&mut self, bytes: usize) {
        self.segment_bytes = self.segment_bytes.min(bytes);
    }

    /// Roughly the bytes of the rows that are in no segment yet.
    pub fn pending_bytes(&self) -> usize {
        self.pending.iter().map(PendingColumn::size).sum()
    }

    /// Takes rows with the columns that the [`WritePlan`] says. The caller must save what it gets.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<Vec<Unsaved>> {
        self.write.plan.check(batch)?;
        if self.coder.is_none() {
            self.coder = Some(self.write.ready_coder()?);
            self.write.staged.lock().unfinished += 1;
        }
        let origins = || batch.column(batch.num_columns() - 1).as_primitive::<Int64Type>().values();
        if self.write.plan.origins == Some(Origins::Deleted) {
            for run in origins().chunk_by(|a, b| locate(*a).0 == locate(*b).0) {
                let deleted = self.deleted.entry(locate(run[0]).0).or_default();
                run.iter().for_each(|&id| deleted.insert(locate(id).1));
            }
        }
        let (mut done, mut unsaved) = (0, Vec::new());
        while done < batch.num_rows() && !self.pending.is_empty() {
            let rows = (BLOCK_ROWS - self.pending_rows % BLOCK_ROWS).min(batch.num_rows() - done);
            for (pending, array) in self.pending.iter_mut().zip(batch.columns()) {
                pending.append(&array.slice(done, rows))?;
            }
            if self.write.plan.origins == Some(Origins::Moved) {
                self.pending_origins.extend_from_slice(&origins()[done..][..rows]);
            }
            done += rows;
            self.pending_rows += rows;
            if self.segment_is_full() {
                unsaved.extend(self.seal());
            }
        }
        Ok(unsaved)
    }

    /// Stages the rows taken so far.
    pub fn finish(&mut self) -> Option<Unsaved> {
        let unsaved = if self.pending_rows > 0 { self.seal() } else { None };
        let mut staged = self.write.staged.lock();
        staged.written.statistics.merge(take(&mut self.statistics));
        for (segment, rows) in take(&mut self.deleted) {
            staged.written.deleted.entry(segment).or_default().add(&rows);
        }
        staged.unfinished -= usize::from(self.coder.take().is_some());
        unsaved
    }

    fn segment_is_full(&self) -> bool {
        self.pending_rows.is_multiple_of(BLOCK_ROWS)
            && (self.pending_rows == SEGMENT_ROWS || self.pending_bytes() >= self.segment_bytes)
    }

    fn seal(&mut self) -> Option<Unsaved> {
        let (rows, coder) = (take(&mut self.pending_rows), self.coder.as_ref()?);
        let row_at = |row| -> Arc<[Value]> {
            self.pending.iter().map(|column| column.sample(row)).collect()
        };
        // The same load draws the same sample. The number sets equal segments apart, and the
        // first row those of different nodes.
        let seed = mix(FxBuildHasher.hash_one((coder.next_segment_number(), row_at(0))));
        let sample = self.statistics.sample.draw(seed, rows, row_at);

        let columns = self.pending.iter_mut().zip(&coder.columns).map(|(pending, coder)| {
            let (encoded, nulls) = pending.take(coder);
            encoded.finish(rows, nulls)
        });
        let (mut coded, columns): (Vec<_>, _) = columns.unzip();
        self.statistics.merge(Statistics { rows: rows as u64, columns, sample });
        if self.write.plan.only_measures {
            return None;
        }

        if self.write.is_durable() {
            coded.iter_mut().for_each(|(summary, column)| compress(rows, summary, column));
        }
        let (id, origins) = (self.write.next_id(), take(&mut self.pending_origins));
        let bytes = format::encode(id, rows, &coded);
        let (rows, length) = (rows as u32, bytes.len() as u64);
        self.write.add(NewSegment { id, rows, length, bytes: None, origins }, bytes)
    }
}
