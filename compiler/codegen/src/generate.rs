//! Generates a pipeline's program. Operators are fused into one kernel until one of them *cuts*
//! it, to let Rust work on the whole batch or to drop rows without a branch.

use std::sync::Arc;

use shardlift_builtins::column::{Dictionary, TableData};
use shardlift_builtins::join::JoinTable;
use shardlift_builtins::key_set::KeySet;
use shardlift_builtins::scan::Sift;
use shardlift_plan::{ColumnFacts, ColumnId, JoinFilterId, Settings, TableId};

use crate::compiler::{Compiler, Effort};
use crate::emitter::{self, Emitter, Word};
use crate::operators::{self, Stored};
use crate::pipeline::{Pipeline, PipelineId, Sink, Step};
use crate::program::{Frame, Program, SinkProgram, Stage};
use crate::row::{Carried, Columns, Row};
use crate::split::{add_columns, ids};

/// What a pipeline is compiled against.
pub trait Inputs {
    /// The most drivers that will run it.
    fn drivers(&self) -> usize;

    fn settings(&self) -> &Settings;

    /// Bytes that its sink may take.
    fn room(&self) -> usize;

    fn data(&self, table: TableId) -> &TableData;

    /// The program of a pipeline that this one needs.
    fn program(&self, pipeline: PipelineId) -> &Program;

    /// The table that a pipeline built. Without it, the code is general and cannot be run.
    fn join_table(&self, pipeline: PipelineId) -> Option<&JoinTable>;

    /// A filter that the joins of another fragment built, if it has come.
    fn foreign_filter(&self, id: JoinFilterId) -> Option<KeySet>;

    /// What is certain about a column that arrives in Arrow batches.
    fn facts(&self, column: ColumnId) -> Option<ColumnFacts>;

    /// All texts of such a column, if they are known.
    fn dictionary(&self, column: ColumnId) -> Option<Arc<Dictionary>>;

    /// At least as many rows as a pipeline kept, if it has run.
    fn kept_rows(&self, pipeline: PipelineId) -> Option<u64>;
}

/// More rows than any query handles, and few enough that counting them never overflows.
pub(crate) const UNBOUNDED_ROWS: u64 = 1 << 62;

/// The rows that reach a point in a pipeline.
#[derive(Clone, Copy)]
pub(crate) struct Volume {
    /// A fact.
    pub most: u64,
    /// A guess, for choices that only affect speed.
    pub expected: f64,
}

impl Volume {
    pub fn exactly(rows: u64) -> Self {
        Self { most: rows, expected: rows as f64 }
    }

    pub fn expect(&mut self, rows: f64) {
        self.expected = rows.min(self.most as f64);
    }

    fn expect_at_least(&mut self, rows: f64) {
        self.expected = self.expected.max(rows);
    }

    /// Whether the rows would repay the compiling of one more kernel.
    pub fn repays_a_cut(self) -> bool {
        self.expected >= 200_000.0
    }
}

/// What the operators of one pipeline share.
pub(crate) struct Generator<'a> {
    pub inputs: &'a dyn Inputs,
    pub volume: Volume,
    /// The columns that the current operator and those after it use.
    pub live: &'a Columns,
    pub is_fruitless: bool,
    pub sift: Sift,
}

/// Emits the start of a kernel, given the number of its current row.
pub(crate) type Resume<'a> =
    Box<dyn FnOnce(&mut Generator<'a>, &mut Emitter, Word) -> Flow<'a> + 'a>;

/// What follows an operator's code.
#[expect(clippy::large_enum_variant, reason = "one exists at a time")]
pub(crate) enum Flow<'a> {
    /// The next operator, in the same kernel.
    On(Row),
    /// Perhaps a stage in Rust, and then a new kernel.
    Cut(Option<Stage>, Resume<'a>),
    /// Nothing: this was the sink.
    End(SinkProgram, Stored),
}

impl<'a> Flow<'a> {
    /// Goes on with the same rows in a new kernel.
    pub fn cut(stage: Option<Stage>, carried: Carried) -> Self {
        Self::Cut(stage, Box::new(|_, e, index| Flow::On(carried.row(e, index))))
    }
}

pub fn generate(
    id: PipelineId,
    pipeline: &Pipeline,
    inputs: &dyn Inputs,
    compiler: &Compiler,
) -> Program {
    let live = live_columns(pipeline);
    let mut frame = Frame::default();
    let volume = Volume::exactly(0);
    let mut generator =
        Generator { inputs, volume, live: &live[0], is_fruitless: false, sift: Sift::default() };
    let (feed, mut resume) = operators::source(&mut generator, &mut frame, pipeline);
    let source_rows = generator.volume.expected;
    let least_rows = if inputs.settings().assume_many_rows { 1e6 } else { 0.0 };

    let (mut stages, mut kernels) = (Vec::new(), Vec::new());
    let mut steps = pipeline.steps.iter().zip(&live).peekable();
    // A limit on the source's own rows needs no kernel before it.
    if pipeline.source.sieved().is_none_or(|(scan, _)| scan.filter.is_empty()) {
        while let Some((Step::Limit(limit), _)) = steps.peek() {
            stages.push(Stage::Limit(*limit));
            steps.next();
        }
    }
    loop {
        generator.volume.expect_at_least(least_rows);
        // A wrong guess may only cost so much: many rows at the source always get good code.
        let rows = generator.volume.expected.max(source_rows / 64.0);
        let effort = if rows < 65_536.0 { Effort::Quick } else { Effort::Thorough };
        let name = format!("pipeline {id} kernel {} ({})", kernels.len(), pipeline.source.name());
        let (kernel, flow) = emitter::kernel(name, effort, compiler, &mut frame, |e, index| {
            e.expected_rows = generator.volume.expected;
            let mut flow = resume(&mut generator, e, index);
            while let Flow::On(row) = flow {
                let step = steps.next();
                generator.volume.expect_at_least(least_rows);
                e.expected_rows = generator.volume.expected;
                generator.live = step.map_or(&live[pipeline.steps.len()], |(_, live)| live);
                flow = match step {
                    Some((step, _)) => operators::step(&mut generator, e, row, step),
                    None => operators::sink(&mut generator, e, row, pipeline),
                };
            }
            flow
        });
        stages.push(Stage::Kernel(kernels.len()));
        kernels.push(kernel);
        match flow {
            Flow::Cut(stage, next) => {
                stages.extend(stage);
                resume = next;
            }
            Flow::End(sink, stored) => {
                let is_fruitless = generator.is_fruitless;
                let sift = generator.sift;
                return Program { frame, feed, sift, stages, kernels, sink, is_fruitless, stored };
            }
            Flow::On(_) => unreachable!("a kernel goes on until it is cut or ends"),
        }
    }
}

/// The columns used from each step on, and then those used by the sink.
fn live_columns(pipeline: &Pipeline) -> Vec<Columns> {
    let mut live = Columns::new();
    match &pipeline.sink {
        Sink::Build { join, columns, .. } => {
            live.extend(ids(columns));
            add_columns(&mut live, join.keys.iter().map(|key| &key.right));
        }
        Sink::Aggregate(aggregate, _) => {
            add_columns(&mut live, aggregate.keys.iter().map(|(_, key)| key));
            add_columns(&mut live, aggregate.calls.iter().flat_map(|(_, call)| &call.args));
        }
        Sink::Sort { columns, .. } | Sink::Output { columns, .. } => live.extend(ids(columns)),
        Sink::Nothing => {}
    }
    let mut all = vec![live.clone()];
    for step in pipeline.steps.iter().rev() {
        match step {
            Step::Filter(terms, _) => add_columns(&mut live, terms),
            Step::Project(outputs) => add_columns(&mut live, outputs.iter().map(|(_, expr)| expr)),
            Step::Probe { join, .. } => {
                add_columns(
                    &mut live,
                    join.keys.iter().map(|key| &key.left).chain(&join.condition),
                );
            }
            Step::Limit(_) | Step::Count(_) => {}
        }
        all.push(live.clone());
    }
    all.reverse();
    all
}
