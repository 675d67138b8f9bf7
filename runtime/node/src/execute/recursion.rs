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
use shardlift_builtins::arrow::value_at;
use shardlift_builtins::column::TableData;
use shardlift_builtins::key_set::KeySet;
use shardlift_builtins::memory::{Array, Memory};
use shardlift_builtins::scan::Predicate;
use shardlift_pipeline::{Environment, FragmentRun};
use shardlift_plan::{DataType, Error, JoinFilterId, Operator, Plan, Result, TableId, Value};

use super::io::InTurn;
use super::{BatchReader, BatchSource, BatchWriter, Demand, FragmentIo, Watch, drive, union};
use crate::pool::Pool;

/// Stands in the query's account for memory that comes from the global allocator. Its pages are
/// never touched.
type Claim = Array<u8>;

pub struct Rounds {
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
        Ok(Self {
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
            seen: distinct.then(Seen::default),
            rounds: self,
            unread: VecDeque::new(),
            working: Vec::new(),
        })
    }

    fn memory(&self) -> &Memory {
        &self.first.environment.memory
    }

    async fn run(&mut self, working: Vec<Held>) -> Result<Vec<Held>> {
        let round = match mem::replace(&mut self.has_started, true) {
            false => self.first.clone(),
            true if self.is_constant => return Ok(working),
            true => self.first.next_round(),
        };
        let output = Output { batches: Arc::default(), memory: self.memory().clone() };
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

struct Held {
    batch: RecordBatch,
    _claim: Claim,
}

impl Held {
    fn new(batch: RecordBatch, memory: &Memory) -> Result<Self> {
        Ok(Self { _claim: Claim::unfilled(memory, batch.get_array_memory_size())?, batch })
    }
}

struct Recursion {
    start: Option<Box<dyn BatchReader>>,
    rounds: Rounds,
    seen: Option<Seen>,
    /// The rows of the last round that are yet to come out, and those that have.
    unread: VecDeque<Held>,
    working: Vec<Held>,
}

impl Recursion {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(mut held) = self.unread.pop_front() {
                if let Some(seen) = &mut self.seen {
                    held.batch =
                        seen.only_new(&held.batch, &self.rounds.types, self.rounds.memory())?;
                }
                let batch = held.batch.clone();
                self.working.extend((batch.num_rows() > 0).then_some(held));
                return Ok(Some(batch));
            } else if let Some(start) = &mut self.start {
                match start.next().await? {
                    Some(batch) => self.unread.push_back(Held::new(batch, self.rounds.memory())?),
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
#[derive(Default)]
struct Seen {
    rows: FxHashSet<Box<[Value]>>,
    claims: Vec<Claim>,
}

impl Seen {
    fn only_new(
        &mut self,
        batch: &RecordBatch,
        types: &[DataType],
        memory: &Memory,
    ) -> Result<RecordBatch> {
        let is_new = (0..batch.num_rows()).map(|row| {
            let values =
                batch.columns().iter().zip(types).map(|(array, &ty)| value_at(array, row, ty));
            self.rows.insert(values.map(canonical).collect())
        });
        let is_new = BooleanArray::from(is_new.collect::<Vec<_>>());
        let new = filter_record_batch(batch, &is_new).map_err(Error::internal)?;
        let row_bytes = (types.len() + 1) * size_of::<Value>();
        self.claims.push(Claim::unfilled(
            memory,
            new.get_array_memory_size() + new.num_rows() * row_bytes,
        )?);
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
    working: Vec<Held>,
    output: Output,
    watch: Watch,
}

impl FragmentIo for RoundIo {
    fn table(&self, table: TableId) -> Result<TableData> {
        self.outer.table(table)
    }

    fn batches(&self, source: &Operator, predicates: &[Predicate]) -> Result<Arc<dyn BatchSource>> {
        match source {
            Operator::WorkingTable { .. } => {
                Ok(union::of(self.working.iter().map(|held| held.batch.clone()).collect()))
            }
            _ => self.outer.batches(source, predicates),
        }
    }

    fn writer(&self) -> Box<dyn BatchWriter> {
        Box::new(self.output.clone())
    }

    fn filter(&self, id: JoinFilterId, probes: u64) -> BoxFuture<'_, Result<Option<KeySet>>> {
        self.outer.filter(id, probes)
    }

    fn publish(&self, id: JoinFilterId, keys: &KeySet) {
        self.outer.publish(id, keys);
    }

    fn watch(&self) -> &Watch {
        &self.watch
    }
}

#[derive(Clone)]
struct Output {
    batches: Arc<Mutex<Vec<Held>>>,
    memory: Memory,
}

impl BatchWriter for Output {
    fn write(&mut self, batch: RecordBatch) -> BoxFuture<'_, Result<Demand>> {
        Box::pin(async {
            self.batches.lock().push(Held::new(batch, &self.memory)?);
            Ok(Demand::More)
        })
    }

    fn finish(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { Ok(()) })
    }
}
