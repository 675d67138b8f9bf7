//! Finishes an operator whose input has spilled, as much of it at a time as memory allows.
//!
//! Each partition is a small fragment of its own, which the same pipelines and kernels run.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::RecordBatch;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, try_join_all};
use shardlift_builtins::account::{Claim, LEAST_SPILLED};
use shardlift_builtins::column::TableData;
use shardlift_builtins::key_set::KeySet;
use shardlift_builtins::scan::Sift;
use shardlift_pipeline::{Environment, FragmentRun, key_columns};
use shardlift_plan::{
    Aggregate, AggregatePhase, Column, Error, FragmentId, Join, JoinFilterId, JoinKind, Operator,
    Plan, Result, Sort, SortKey, TableId, Window,
};
use tokio::sync::mpsc;

use super::mapped::Mapped;
use super::rows::{Part, RunWriter};
use super::{Space, Spill};
use crate::exchange::Merge;
use crate::execute::{
    BatchReader, BatchSource, BatchWriter, FragmentIo, InTurn, TimeSlice, Watch, start,
};
use crate::pool::{Pool, Task};

/// So many divisions leave a millionth of the keys together.
const MOST_DEPTH: u32 = 4;

/// `None` is not sent. It is there so that a union's writer serves.
type Output = mpsc::Sender<Option<RecordBatch>>;

#[derive(Clone)]
pub(crate) struct Resumer {
    environment: Environment,
    pool: Pool,
    /// The rows of the operator's sink.
    spill: Arc<Spill>,
}

/// Partitions that are done together: a part of each input.
struct Round {
    parts: Vec<Part>,
    /// Whether they are too large for memory, and dividing them again would not help.
    is_mapped: bool,
}

impl Resumer {
    pub fn new(mut environment: Environment, pool: &Pool, spill: Arc<Spill>) -> Self {
        environment.facts.clear();
        // The setting is about other statements' kernels. A partition must find those of the last.
        environment.settings.code_cache = true;
        Self { environment, pool: pool.clone(), spill }
    }

    /// Has the columns of the spill.
    pub fn groups(mut self, aggregate: &Aggregate) -> Arc<dyn BatchSource> {
        if aggregate.keeps_order() {
            self.environment.drivers = 1;
        } else if aggregate.phase == AggregatePhase::Partial {
            return self.spill.source(self.spill.whole());
        }
        let calls = aggregate.calls.iter().map(|(it, call)| (*it, call.merging((*it).into())));
        let merging = Operator::Aggregate(Aggregate {
            keys: aggregate.keys.iter().map(|(it, _)| (*it, (*it).into())).collect(),
            calls: calls.collect(),
            phase: AggregatePhase::Complete,
            leading_keys: aggregate.leading_keys,
        });
        self.each_round(None, vec![merging])
    }

    /// Has the columns of the spill, and then those of the calls.
    pub fn windows(self, window: &Window) -> Arc<dyn BatchSource> {
        self.each_round(None, vec![Operator::Window(window.clone())])
    }

    /// The spill has the right rows.
    pub fn joined(self, left: Arc<Spill>, join: &Join, outputs: &[Column]) -> Arc<dyn BatchSource> {
        let mut join = join.clone();
        for (position, key) in join.keys.iter_mut().enumerate() {
            [key.left, key.right] = key_columns(position, key).map(Into::into);
            key.filter = None;
        }
        let outputs = outputs.iter().map(|&column| (column, column.into())).collect();
        self.each_round(Some(left), vec![Operator::Join(join), Operator::Project(outputs)])
    }

    /// Merges the spill's runs, in several passes if there is no memory for a block of each.
    pub fn sorted(self, keys: &[SortKey]) -> Arc<dyn BatchSource> {
        let keys = keys.to_vec();
        self.clone().stream(async move |output| {
            let (spill, memory) = (&self.spill, &self.environment.memory);
            let (mut runs, mut slice) = (VecDeque::from(spill.parts()), TimeSlice::new());
            // The block, its keys' ranks, and its share of the output.
            let each = 3 * runs.iter().map(|run| run.largest).max().unwrap_or(0).max(1);
            let most = match self.environment.settings.forced_spills {
                0 | 1 => (memory.room().max(LEAST_SPILLED) / 2 / each).clamp(2, 256),
                _ => 2,
            };
            let _claim = Claim::new(memory, most.min(runs.len()) * each)?;
            loop {
                let is_last = runs.len() <= most;
                let taken = runs
                    .drain(..if is_last { runs.len() } else { most.min(runs.len() - most + 1) });
                let readers = taken.map(|run| spill.source(run).reader()).collect();
                let mut merge = Merge::new(readers, &spill.layout.columns, &keys)?;
                let mut longer = RunWriter { spill: spill.clone(), run: Part::default() };
                while let Some(batch) = merge.next().await? {
                    match is_last {
                        true => _ = output.send(Some(batch)).await,
                        false => longer.add(&batch)?,
                    }
                    slice.yield_if_over().await;
                }
                if is_last {
                    return Ok(());
                }
                runs.push_back(longer.run);
            }
        })
    }

    /// Runs `operators`, each above the last, over each partition of `left` and of the spill.
    fn each_round(
        self,
        left: Option<Arc<Spill>>,
        operators: Vec<Operator>,
    ) -> Arc<dyn BatchSource> {
        self.clone().stream(async move |output| {
            let spills: Vec<_> = left.into_iter().chain([self.spill.clone()]).collect();
            let mut parts: Vec<VecDeque<Part>> =
                spills.iter().map(|it| it.parts().into()).collect();
            if let (Operator::Join(join), [left, right]) = (&operators[0], &mut parts[..])
                && !matches!(join.kind, JoinKind::Right | JoinKind::Full | JoinKind::RightAnti)
            {
                let unprobed = right.iter_mut().zip(left).filter(|(_, left)| left.rows == 0);
                unprobed.for_each(|(right, _)| *right = Part::default());
            }
            while let Some(Round { parts, is_mapped }) = self.next_round(&mut parts) {
                let mut plans: Vec<_> = (0..)
                    .zip(&spills)
                    .zip(&parts)
                    .map(|((number, spill), part)| input(number, spill, part.rows))
                    .collect();
                let rows = parts.iter().map(|part| part.rows).max().unwrap_or(0) as f64;
                let mut inputs: Vec<_> =
                    spills.iter().zip(parts).map(|(it, part)| it.source(part)).collect();
                if let (Operator::Window(window), true) = (&operators[0], is_mapped) {
                    inputs = vec![self.presorted(plans[0].clone(), window, inputs)];
                }
                for operator in &operators {
                    plans = vec![Plan::new(operator.clone(), plans)];
                    plans[0].estimate.rows = rows;
                }
                self.run(&plans[0], inputs, is_mapped, output.clone()).await?;
            }
            Ok(())
        })
    }

    /// Takes as many of the partitions that are left as fit together, and at least one.
    fn next_round(&self, inputs: &mut [VecDeque<Part>]) -> Option<Round> {
        let need = |part: &Part| 2 * part.bytes + 64 * part.rows;
        let (all, depth) = (self.spill.whole(), self.spill.space().depth);
        let (room, kept) =
            ((self.environment.memory.room() / 2).max(LEAST_SPILLED), inputs.len() - 1);
        // The need is only a guess. Rows that have spilled together once more have disproved it.
        let budget = if depth > 0 { room.min(need(&all) / 2) } else { room };
        let forced = self.environment.settings.forced_spills;
        let (mut parts, mut count) = (vec![Part::default(); inputs.len()], 0);
        while let Some(next) = inputs[kept].front() {
            let is_empty = parts.iter().all(|part| part.rows == 0);
            if !is_empty && (need(&parts[kept]) + need(next) > budget || forced > 0 && count >= 16)
            {
                break;
            }
            let taken = inputs.iter_mut().filter_map(VecDeque::pop_front);
            parts.iter_mut().zip(taken).for_each(|(all, part)| all.add(&part));
            count += 1;
        }
        let is_stuck = need(&parts[kept]) > budget && parts[kept].bytes > all.bytes / 10 * 9;
        let is_mapped = is_stuck || depth >= MOST_DEPTH || forced > 0 && depth > 0;
        parts.iter().any(|part| part.rows > 0).then_some(Round { parts, is_mapped })
    }

    /// A window reads its rows in order, so in a mapped file they should lie in that order.
    fn presorted(
        &self,
        input: Plan,
        window: &Window,
        inputs: Vec<Arc<dyn BatchSource>>,
    ) -> Arc<dyn BatchSource> {
        let (this, sort) = (self.clone(), Sort { keys: window.sort_keys(), limit: None });
        let plan = input.then(Operator::Sort(sort));
        self.clone().stream(async move |output| this.run(&plan, inputs, false, output).await)
    }

    /// Boxed, because a fragment may come back here.
    fn run(
        &self,
        plan: &Plan,
        inputs: Vec<Arc<dyn BatchSource>>,
        is_mapped: bool,
        output: Output,
    ) -> BoxFuture<'static, Result<()>> {
        let (mut environment, mut space) = (self.environment.clone(), self.spill.space().clone());
        space.depth += 1;
        environment.settings.forced_spills = environment.settings.forced_spills.saturating_sub(1);
        if is_mapped {
            environment.memory = Arc::new(Mapped::new(environment.memory, space.clone()));
            environment.can_spill = false;
        }
        let io: Arc<dyn FragmentIo> =
            Arc::new(RoundIo { inputs, output, space, watch: Watch::default() });
        let fragment = FragmentRun::new(plan, environment, |table| io.table(table));
        let tasks = fragment.map(|fragment| start(&fragment, &self.pool, &io));
        async { try_join_all(tasks?).await.map(drop) }.boxed()
    }

    /// The batches that `work` sends. It starts with the first read, and ends with the source.
    fn stream<F>(self, work: impl FnOnce(Output) -> F) -> Arc<dyn BatchSource>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (output, batches) = mpsc::channel(2);
        InTurn::source(Stream {
            unstarted: Some((self.pool, work(output).boxed())),
            task: None,
            batches,
        })
    }
}

fn input(number: u32, spill: &Spill, rows: usize) -> Plan {
    let (from, columns) = (FragmentId(number), spill.layout.columns.clone());
    let mut plan = Plan::new(Operator::Receive { from, columns, order: Vec::new() }, Vec::new());
    plan.estimate.rows = rows as f64;
    plan
}

struct Stream {
    unstarted: Option<(Pool, BoxFuture<'static, Result<()>>)>,
    task: Option<Task<()>>,
    batches: mpsc::Receiver<Option<RecordBatch>>,
}

impl BatchReader for Stream {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<RecordBatch>>> {
        Box::pin(async {
            if let Some((pool, work)) = self.unstarted.take() {
                self.task = Some(pool.spawn(work));
            }
            if let Some(batch) = self.batches.recv().await {
                return Ok(batch);
            }
            // The task is left in place until it has ended, so that no reader misses its error.
            if let Some(task) = &mut self.task {
                let outcome = task.await;
                self.task = None;
                outcome?;
            }
            Ok(None)
        })
    }
}

struct RoundIo {
    inputs: Vec<Arc<dyn BatchSource>>,
    output: Output,
    space: Space,
    watch: Watch,
}

impl FragmentIo for RoundIo {
    fn table(&self, _: TableId) -> Result<TableData> {
        Err(Error::internal("spilled rows are joined with a table"))
    }

    fn batches(&self, source: &Operator, _: &Sift) -> Result<Arc<dyn BatchSource>> {
        match source {
            Operator::Receive { from, .. } => Ok(self.inputs[from.0 as usize].clone()),
            _ => Err(Error::internal("spilled rows are joined with others")),
        }
    }

    fn writer(&self) -> Box<dyn BatchWriter> {
        Box::new(self.output.clone())
    }

    fn filter(&self, _: JoinFilterId, _: u64) -> BoxFuture<'_, Result<Option<KeySet>>> {
        Box::pin(async { Ok(None) })
    }

    fn publish(&self, _: JoinFilterId, _: Option<&KeySet>) {}

    fn space(&self) -> &Space {
        &self.space
    }

    fn watch(&self) -> &Watch {
        &self.watch
    }
}
