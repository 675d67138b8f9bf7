//! Arrow data that only the coordinator's own node has: what the embedding program has registered,
//! or what the coordinator pours into a running query.

mod stats;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, Schema, SchemaRef};
use futures_util::future::BoxFuture;
use shardlift_builtins::arrow::import::is_read_in_place;
use shardlift_builtins::arrow::{Foreign, schema};
use shardlift_builtins::scan::Sift;
use shardlift_plan::{ColumnStats, Error, Result, Scan, Table};
use tokio::sync::{Mutex, mpsc};

use crate::execute::{BatchReader, BatchSource};
use crate::verify::Expectations;

/// Few enough that a column which must be converted is still in the cache when it is read.
const MORSEL_ROWS: usize = 8192;

/// How many poured batches wait to be read.
const WAITING_BATCHES: usize = 4;

pub struct ArrowTable {
    pub layout: Foreign,
    rows: u64,
    batches: Vec<RecordBatch>,
    /// For each morsel, its batch and its first row there.
    morsels: Vec<(usize, usize)>,
    /// Of each column of those.
    stats: Vec<OnceLock<ColumnStats>>,
    /// In place of all three.
    pipe: Option<Mutex<mpsc::Receiver<RecordBatch>>>,
}

/// Where the rows of a [piped](ArrowTable::piped) table go in. Dropping it ends them.
pub struct Inlet {
    pipe: mpsc::Sender<RecordBatch>,
    expected: Expectations,
}

impl ArrowTable {
    pub fn new(layout: Foreign, batches: Vec<RecordBatch>) -> Result<Self> {
        batches.iter().try_for_each(|batch| layout.check(batch.schema_ref()))?;
        let morsels = batches.iter().enumerate().flat_map(|(number, batch)| {
            (0..batch.num_rows()).step_by(MORSEL_ROWS).map(move |first| (number, first))
        });
        let rows = batches.iter().map(|batch| batch.num_rows() as u64).sum();
        let stats = vec![OnceLock::new(); layout.schema().fields().len()];
        Ok(Self { morsels: morsels.collect(), stats, layout, rows, batches, pipe: None })
    }

    /// About so many rows like those of `table`, as the engine holds them, for one scan.
    pub fn piped(table: &Table, rows: u64) -> (Self, Inlet) {
        let types = table.columns.iter().map(|column| column.ty);
        let (layout, (sender, pipe)) =
            (Foreign::new(&table.name, &schema(types.clone())), mpsc::channel(WAITING_BATCHES));
        let this = Self {
            layout,
            rows,
            batches: Vec::new(),
            morsels: Vec::new(),
            stats: Vec::new(),
            pipe: Some(pipe.into()),
        };
        (this, Inlet { pipe: sender, expected: Expectations::new(types.map(|ty| (ty, None))) })
    }

    pub(crate) fn open(self: &Arc<Self>, scan: &Scan, sift: &Sift) -> Result<Arc<dyn BatchSource>> {
        let positions = scan.columns.iter().map(|(_, position)| *position).collect();
        if self.pipe.is_none() {
            scan.columns
                .iter()
                .try_for_each(|&(_, position)| self.layout.ty(position).map(drop))?;
        }
        let schema = schema(scan.columns.iter().map(|(column, _)| column.ty));
        let (table, is_read_in_place) = (self.clone(), sift.is_read_in_place);
        Ok(Arc::new(ArrowScan { table, positions, schema, is_read_in_place, next: 0.into() }))
    }
}

impl Inlet {
    /// Whether the batch has the table's types, and values within them.
    pub fn takes(&self, batch: &RecordBatch) -> bool {
        self.expected.verify(batch).is_ok()
    }

    /// Waits for room, and says whether the table is still there. It must [take](Self::takes) the
    /// batch.
    pub async fn send(&self, batch: RecordBatch) -> bool {
        self.pipe.send(batch).await.is_ok()
    }
}

struct ArrowScan {
    table: Arc<ArrowTable>,
    positions: Vec<usize>,
    /// With the engine's own layouts.
    schema: SchemaRef,
    /// Whether a pipeline reads the batches, which takes other layouts of text too.
    is_read_in_place: bool,
    next: AtomicUsize,
}

impl ArrowScan {
    fn read(&self, (number, first): (usize, usize)) -> Result<RecordBatch> {
        let batch = &self.table.batches[number];
        let rows = MORSEL_ROWS.min(batch.num_rows() - first);
        let (mut arrays, mut fields) = (Vec::new(), Vec::new());
        for (&at, field) in self.positions.iter().zip(self.schema.fields()) {
            let (layout, array) = (&self.table.layout, batch.column(at).slice(first, rows));
            let ty = layout.ty(at)?;
            if self.is_read_in_place && ty.is_text() && is_read_in_place(array.data_type(), ty) {
                fields.push(Field::clone(field).with_data_type(array.data_type().clone()).into());
                arrays.push(array);
            } else {
                fields.push(field.clone());
                arrays.push(layout.normalized(&array, at)?);
            }
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(Schema::new(fields).into(), arrays, &options)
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
        Box::pin(async {
            if let Some(pipe) = &self.table.pipe {
                let batch = pipe.lock().await.recv().await;
                return batch
                    .map(|it| it.project(&self.positions))
                    .transpose()
                    .map_err(Error::internal);
            }
            let morsel = self.table.morsels.get(self.next.fetch_add(1, Relaxed));
            morsel.map(|&morsel| self.read(morsel)).transpose()
        })
    }
}
