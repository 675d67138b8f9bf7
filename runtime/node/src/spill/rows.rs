//! One input of an operator on disk, in parts: partitions by key, or sorted runs.

use std::sync::Arc;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_schema::SchemaRef;
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use shardlift_builtins::account::Claim;
use shardlift_builtins::arrow::schema;
use shardlift_builtins::memory::Memory;
use shardlift_builtins::placement::{hash_rows, mix};
use shardlift_pipeline::Layout;
use shardlift_plan::{Error, Result};

use super::file::{Block, Space, SpillFile};
use crate::exchange::{Parcel, width};
use crate::execute::{BatchSource, BatchWriter, Demand, listed};

const PARTITIONS: usize = 32;
/// A merge holds a block of each run.
const RUN_BLOCK_BYTES: usize = 64 << 10;

pub(crate) struct Spill {
    pub layout: Layout,
    schema: SchemaRef,
    file: SpillFile,
    /// Whether each writer makes a part of its own, and keeps the order of its rows.
    is_of_runs: bool,
    parts: Mutex<Vec<Part>>,
}

#[derive(Clone, Default)]
pub(super) struct Part {
    blocks: Vec<Block>,
    pub rows: usize,
    /// In Arrow's form: of all blocks, and of the largest.
    pub bytes: usize,
    pub largest: usize,
}

impl Part {
    pub fn add(&mut self, other: &Self) {
        self.blocks.extend(&other.blocks);
        self.rows += other.rows;
        self.bytes += other.bytes;
        self.largest = self.largest.max(other.largest);
    }
}

impl Spill {
    pub fn of_partitions(layout: Layout, space: Space) -> Arc<Self> {
        let parts = vec![Part::default(); if layout.keys.is_empty() { 1 } else { PARTITIONS }];
        Arc::new(Self { parts: parts.into(), is_of_runs: false, ..Self::empty(layout, space) })
    }

    pub fn of_runs(layout: Layout, space: Space) -> Arc<Self> {
        Arc::new(Self::empty(layout, space))
    }

    fn empty(layout: Layout, space: Space) -> Self {
        let schema = schema(layout.columns.iter().map(|column| column.ty));
        Self {
            layout,
            schema,
            file: SpillFile::new(space),
            is_of_runs: true,
            parts: Mutex::default(),
        }
    }

    pub fn space(&self) -> &Space {
        &self.file.space
    }

    pub(super) fn parts(&self) -> Vec<Part> {
        self.parts.lock().clone()
    }

    pub(super) fn whole(&self) -> Part {
        let mut all = Part::default();
        self.parts.lock().iter().for_each(|part| all.add(part));
        all
    }

    pub fn rows(&self) -> usize {
        self.parts.lock().iter().map(|part| part.rows).sum()
    }

    /// Its buffers count against `memory`.
    pub fn writer(self: &Arc<Self>, memory: &Memory) -> Box<dyn BatchWriter> {
        let spill = self.clone();
        if self.is_of_runs {
            return Box::new(RunWriter { spill, run: Part::default() });
        }
        let full_bytes = (memory.room() / 64).clamp(512 << 10, 8 << 20);
        Box::new(Scatter {
            spill,
            pending: Vec::new(),
            bytes: 0,
            full_bytes,
            claim: Claim::empty(memory),
        })
    }

    pub(super) fn source(self: &Arc<Self>, part: Part) -> Arc<dyn BatchSource> {
        let spill = self.clone();
        listed(part.blocks, move |&block| spill.file.read(block)?.open(&spill.schema))
    }

    fn write(&self, batch: &RecordBatch) -> Result<Part> {
        let (rows, blocks) = (batch.num_rows(), vec![self.file.write(Parcel::encode(batch)?)?]);
        let bytes = rows * width(batch)? as usize;
        Ok(Part { blocks, rows, bytes, largest: bytes })
    }

    /// For each partition, the positions of its rows.
    fn divide(&self, batch: &RecordBatch) -> Vec<Vec<u32>> {
        let Layout { columns, keys } = &self.layout;
        let arrays = columns.iter().zip(batch.columns());
        let key =
            |key| arrays.clone().find(|(it, _)| *it == key).map(|(it, array)| (&**array, it.ty));
        let (mut hashes, mut rows) = (Vec::new(), vec![Vec::new(); PARTITIONS]);
        hash_rows(&keys.iter().filter_map(key).collect::<Vec<_>>(), batch.num_rows(), &mut hashes);
        // The rows on this node, and those of one partition, have agreed in an earlier hash.
        let seed = mix(1 + u64::from(self.space().depth));
        for (row, hash) in (0..).zip(hashes) {
            rows[mix(hash ^ seed) as usize % PARTITIONS].push(row);
        }
        rows
    }
}

/// Gathers enough rows for each partition's share to be worth a block.
struct Scatter {
    spill: Arc<Spill>,
    pending: Vec<RecordBatch>,
    bytes: usize,
    full_bytes: usize,
    claim: Claim,
}

impl Scatter {
    fn add(&mut self, batch: RecordBatch) -> Result<()> {
        let bytes = batch.num_rows() * width(&batch)? as usize;
        if self.bytes + bytes > self.full_bytes {
            self.flush()?;
        }
        self.bytes += bytes;
        self.pending.push(batch);
        // They are copied once more, joined or encoded.
        self.claim.grow_to(self.bytes + self.bytes.min(self.full_bytes))?;
        if self.bytes >= self.full_bytes { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let (spill, pending) = (&self.spill, std::mem::take(&mut self.pending));
        let batch = match &pending[..] {
            [] => return Ok(()),
            [only] => only.clone(),
            all => concat_batches(&spill.schema, all).map_err(Error::internal)?,
        };
        drop(pending);
        let mut written = Vec::new();
        if spill.layout.keys.is_empty() {
            written.push((0, spill.write(&batch)?));
        } else {
            for (partition, rows) in spill.divide(&batch).into_iter().enumerate() {
                let share = match rows.len() {
                    0 => continue,
                    all if all == batch.num_rows() => batch.clone(),
                    _ => take_record_batch(&batch, &UInt32Array::from(rows))
                        .map_err(Error::internal)?,
                };
                written.push((partition, spill.write(&share)?));
            }
        }
        let mut parts = spill.parts.lock();
        written.iter().for_each(|(partition, part)| parts[*partition].add(part));
        self.bytes = 0;
        self.claim.shrink_to(0);
        Ok(())
    }
}

impl BatchWriter for Scatter {
    fn write(&mut self, batch: RecordBatch) -> BoxFuture<'_, Result<Demand>> {
        Box::pin(async { self.add(batch).map(|()| Demand::More) })
    }

    fn finish(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { self.flush() })
    }
}

pub(super) struct RunWriter {
    pub spill: Arc<Spill>,
    pub run: Part,
}

impl RunWriter {
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let (rows, step) = (batch.num_rows(), RUN_BLOCK_BYTES.div_ceil(width(batch)? as usize));
        for start in (0..rows).step_by(step) {
            self.run.add(&self.spill.write(&batch.slice(start, step.min(rows - start)))?);
        }
        Ok(())
    }
}

impl BatchWriter for RunWriter {
    fn write(&mut self, batch: RecordBatch) -> BoxFuture<'_, Result<Demand>> {
        Box::pin(async move { self.add(&batch).map(|()| Demand::More) })
    }

    fn finish(&mut self) -> BoxFuture<'_, Result<()>> {
        self.spill.parts.lock().push(std::mem::take(&mut self.run));
        Box::pin(async { Ok(()) })
    }
}
