//! Arrow data that the embedding program has registered. Only the coordinator's own node has it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;
use futures_util::future::BoxFuture;
use shardlift_builtins::arrow::{Foreign, schema};
use shardlift_plan::{Error, Result, Scan};

use crate::execute::{BatchReader, BatchSource};

/// Few enough that a column which must be converted is still in the cache when it is read.
const MORSEL_ROWS: usize = 8192;

pub struct ArrowTable {
    pub layout: Foreign,
    batches: Vec<RecordBatch>,
    /// For each morsel, its batch and its first row there.
    morsels: Vec<(usize, usize)>,
}

impl ArrowTable {
    pub fn new(layout: Foreign, batches: Vec<RecordBatch>) -> Result<Self> {
        batches.iter().try_for_each(|batch| layout.check(batch.schema_ref()))?;
        let morsels = batches.iter().enumerate().flat_map(|(number, batch)| {
            (0..batch.num_rows()).step_by(MORSEL_ROWS).map(move |first| (number, first))
        });
        Ok(Self { morsels: morsels.collect(), layout, batches })
    }

    pub fn rows(&self) -> u64 {
        self.batches.iter().map(|batch| batch.num_rows() as u64).sum()
    }

    pub(crate) fn open(self: &Arc<Self>, scan: &Scan) -> Result<Arc<dyn BatchSource>> {
        let positions: Vec<usize> = scan.columns.iter().map(|(_, position)| *position).collect();
        let types = positions.iter().map(|&position| self.layout.ty(position));
        let schema = schema(types.collect::<Result<Vec<_>>>()?);
        Ok(Arc::new(ArrowScan { table: self.clone(), positions, schema, next: 0.into() }))
    }
}

struct ArrowScan {
    table: Arc<ArrowTable>,
    positions: Vec<usize>,
    schema: SchemaRef,
    next: AtomicUsize,
}

impl ArrowScan {
    fn read(&self, (number, first): (usize, usize)) -> Result<RecordBatch> {
        let batch = &self.table.batches[number];
        let rows = MORSEL_ROWS.min(batch.num_rows() - first);
        let column =
            |&at: &usize| self.table.layout.normalized(&batch.column(at).slice(first, rows), at);
        let arrays = self.positions.iter().map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)
            .map_err(Error::internal)
    }
}

impl BatchSource for ArrowScan {
    fn reader(self: Arc<Self>) -> Box<dyn BatchReader> {
        Box::new(self)
    }
}

impl BatchReader for Arc<ArrowScan> {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<RecordBatch>>> {
        let morsel = self.table.morsels.get(self.next.fetch_add(1, Relaxed));
        Box::pin(std::future::ready(morsel.map(|&morsel| self.read(morsel)).transpose()))
    }
}
