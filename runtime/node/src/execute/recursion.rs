//! Runs the rounds of a recursion. A round starts only when its rows are asked for, so a limit or
//! a cancellation ends one that never would.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_select::filter::filter_record_batch;
use futures_util::future::{BoxFuture, try_join_all};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use shardlift_builtins::account::{Account, Claim, LEAST_SPILLED};
use shardlift_builtins::arrow::value_at;
use shardlift_builtins::column::TableData;
use shardlift_builtins::key_set::KeySet;
use shardlift_builtins::memory::Memory;
use shardlift_builtins::scan::Sift;
use shardlift_pipeline::{Environment, FragmentRun};
use shardlift_plan::{DataType, Error, JoinFilterId, Operator, Plan, Result, TableId, Value};

use super::io::InTurn;
use super::{BatchReader, BatchSource, BatchWriter, Demand, FragmentIo, Watch, drive, listed};
use crate::exchange::width;
use crate::pool::Pool;
use crate::spill::{Shelf, ShelvedBatch, Space};

pub(super) struct Rounds {
    shelf: Arc<Shelf>,
    first: Arc<FragmentRun>,
    has_started: bool,
    /// Whether the optimizer found that every round has the same rows.
    is_constant: bool,
    types: Vec<DataType>,
    pool: Pool,
    io: Arc<dyn FragmentIo>,
}

impl Rounds {
    pub fn new(
        round: &Plan,
        environment: &Environment,
        pool: &Pool,
        io: &Arc<dyn FragmentIo>,
    ) -> Result<Self> {
        let (memory, space) = (environment.memory.clone(), io.space().clone());
        Ok(Self {
            shelf: Shelf::new(memory, space, &environment.settings, LEAST_SPILLED).into(),
            first: FragmentRun::new(round, environment.clone(), |table| io.table(table))?,
            has_started: false,
            is_constant: round.working_tables() == 0,
            types: round.columns().iter().map(|column| column.ty).collect(),
            pool: pool.clone(),
            io: io.clone(),
        })
    }

    /// The rows of `start`, and of all the rounds that follow from them.
    pub fn after(self, start: Arc<dyn BatchSource>, distinct: bool) -> Arc<dyn BatchSource> {
        InTurn::source(Recursion {
            start: Some(start.reader()),
            seen: distinct.then(|| Seen::new(&self.first.environment.memory)),
            rounds: self,
            unread: VecDeque::new(),
            working: Vec::new(),
        })
    }

    async fn run(&mut self, working: Vec<ShelvedBatch>) -> Result<Vec<ShelvedBatch>> {
        let round = match mem::replace(&mut self.has_started, true) {
            false => self.first.clone(),
            true if self.is_constant => return Ok(working),
            true => self.first.next_round(),
        };
        let output = Output { batches: Arc::default(), shelf: self.shelf.clone() };
        let io: Arc<dyn FragmentIo> = Arc::new(RoundIo {
            outer: self.io.clone(),
            working,
            output: output.clone(),
            watch: Watch::default(),
        });
        try_join_all(drive::start(&round, &self.pool, &io)).await?;
        Ok(mem::take(&mut output.batches.lock()))
    }
}

struct Recursion {
    start: Option<Box<dyn BatchReader>>,
    rounds: Rounds,
    seen: Option<Seen>,
    /// The rows of the last round that are yet to come out, and those that have.
    unread: VecDeque<ShelvedBatch>,
    working: Vec<ShelvedBatch>,
}

impl Recursion {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(mut shelved) = self.unread.pop_front() {
                let mut batch = shelved.get()?;
                if let Some(seen) = &mut self.seen {
                    batch = seen.only_new(&batch, &self.rounds.types)?;
                    shelved = self.rounds.shelf.put_batch(batch.clone())?;
                }
                self.working.extend((batch.num_rows() > 0).then_some(shelved));
                return Ok(Some(batch));
            } else if let Some(start) = &mut self.start {
                match start.next().await? {
                    Some(batch) => self.unread.push_back(self.rounds.shelf.put_batch(batch)?),
                    None => self.start = None,
                }
            } else if self.working.is_empty() {
                return Ok(None);
            } else {
                self.unread = self.rounds.run(mem::take(&mut self.working)).await?.into();
            }
        }
    }
}

impl BatchReader for Recursion {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<RecordBatch>>> {
        Box::pin(self.next_batch())
    }
}

/// The rows that a recursion with UNION has put out.
struct Seen {
    rows: FxHashSet<Box<[Value]>>,
    claim: Claim,
}

impl Seen {
    fn new(memory: &Memory) -> Self {
        let memory: Memory = Account::new(memory.clone(), Some("Recursive Union"));
        Self { rows: FxHashSet::default(), claim: Claim::empty(&memory) }
    }

    fn only_new(&mut self, batch: &RecordBatch, types: &[DataType]) -> Result<RecordBatch> {
        let is_new = (0..batch.num_rows()).map(|row| {
            let values =
                batch.columns().iter().zip(types).map(|(array, &ty)| value_at(array, row, ty));
            self.rows.insert(values.map(canonical).collect())
        });
        let is_new = BooleanArray::from(is_new.collect::<Vec<_>>());
        let new = filter_record_batch(batch, &is_new).map_err(Error::internal)?;
        let row_bytes = (types.len() + 1) * size_of::<Value>();
        let texts = new.num_rows() * width(&new)? as usize;
        self.claim.grow_to(self.claim.bytes() + texts + new.num_rows() * row_bytes)?;
        Ok(new)
    }
}

/// The same for all values that are not distinct.
fn canonical(value: Value) -> Value {
    match value {
        Value::Float(float) => Value::Float(if float.is_nan() { f64::NAN } else { float + 0.0 }),
        Value::Interval(interval) => Value::Int(interval.length()),
        other => other,
    }
}

struct RoundIo {
    outer: Arc<dyn FragmentIo>,
    working: Vec<ShelvedBatch>,
    output: Output,
    watch: Watch,
}

impl FragmentIo for RoundIo {
    fn table(&self, table: TableId) -> Result<TableData> {
        self.outer.table(table)
    }

    fn batches(&self, source: &Operator, sift: &Sift) -> Result<Arc<dyn BatchSource>> {
        match source {
            Operator::WorkingTable { .. } => Ok(listed(self.working.clone(), ShelvedBatch::get)),
            _ => self.outer.batches(source, sift),
        }
    }

    fn writer(&self) -> Box<dyn BatchWriter> {
        Box::new(self.output.clone())
    }

    fn filter(&self, id: JoinFilterId, probes: u64) -> BoxFuture<'_, Result<Option<KeySet>>> {
        self.outer.filter(id, probes)
    }

    fn publish(&self, id: JoinFilterId, keys: Option<&KeySet>) {
        self.outer.publish(id, keys);
    }

    fn space(&self) -> &Space {
        self.outer.space()
    }

    fn watch(&self) -> &Watch {
        &self.watch
    }
}

#[derive(Clone)]
struct Output {
    batches: Arc<Mutex<Vec<ShelvedBatch>>>,
    shelf: Arc<Shelf>,
}

impl BatchWriter for Output {
    fn write(&mut self, batch: RecordBatch) -> BoxFuture<'_, Result<Demand>> {
        Box::pin(async {
            let shelved = self.shelf.put_batch(batch)?;
            self.batches.lock().push(shelved);
            Ok(Demand::More)
        })
    }

    fn finish(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { Ok(()) })
    }
}
