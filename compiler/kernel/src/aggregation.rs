//! A kernel with aggregates, which takes many batches.
//!
//! Its plan is cut above the aggregate that is nearest to the input. That aggregate's output is
//! the *state*. States merge as the partial aggregates of a cluster's nodes do.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use shardlift_builtins::arrow::{Foreign, export};
use shardlift_plan::{
    Aggregate, AggregateFunction, AggregatePhase, Column, DataType, Error, Operator, Plan, Result,
};
use shardlift_sql::Query;

use crate::plan::{Planned, Template, receive};
use crate::runner::{Opened, Rows, Runner, fragment};

pub(crate) struct Grouping {
    template: Arc<Template>,
    /// Of the input's columns that `partial` receives.
    positions: Vec<usize>,
    /// From the input to a state, from states to one, and from that to the result.
    partial: Plan,
    merge: Plan,
    rest: Plan,
    state: Foreign,
    state_types: Vec<DataType>,
    schema: SchemaRef,
}

/// The aggregate that is nearest to the plan's input, if it has one.
fn lowest(plan: &mut Plan) -> Option<&mut Plan> {
    match plan.operator {
        _ if !aggregates_input(plan) => None,
        Operator::Aggregate(_) if !aggregates_input(&plan.inputs[0]) => Some(plan),
        _ => plan.inputs.iter_mut().find_map(lowest),
    }
}

pub(crate) fn aggregates_input(plan: &Plan) -> bool {
    fn reads_input(plan: &Plan) -> bool {
        matches!(plan.operator, Operator::Receive { .. }) || plan.inputs.iter().any(reads_input)
    }
    match plan.operator {
        Operator::Aggregate(_) => reads_input(plan),
        _ => plan.inputs.iter().any(aggregates_input),
    }
}

impl Grouping {
    /// The plan must [aggregate its input](aggregates_input).
    pub fn new(template: Arc<Template>, planned: Planned, schema: SchemaRef) -> Result<Self> {
        let Planned { query: Query { plan: mut rest, mut ids, .. }, positions } = planned;
        let place = lowest(&mut rest).ok_or_else(|| Error::internal("there is no aggregate"))?;
        let columns = place.columns();
        let mut partial = std::mem::replace(place, receive(columns.clone()));
        let Operator::Aggregate(aggregate) = &mut partial.operator else {
            unreachable!("it is one")
        };
        aggregate.phase = AggregatePhase::Complete;

        let received: Vec<Column> =
            columns.iter().map(|column| ids.add("state", column.ty)).collect();
        let (keys, calls) = received.split_at(aggregate.keys.len());
        let keys =
            aggregate.keys.iter().zip(keys).map(|((column, _), &from)| (*column, from.into()));
        let calls = aggregate.calls.iter().zip(calls);
        let calls = calls.map(|((column, call), &from)| (*column, call.merging(from.into())));
        let merged =
            Aggregate { keys: keys.collect(), calls: calls.collect(), ..aggregate.clone() };

        let keys = aggregate.keys.iter().map(|(column, _)| ("key".to_owned(), column.ty));
        let calls = aggregate.calls.iter().map(|(column, call)| {
            // What is gathered need not be an array of the type that it will become.
            let ty =
                if call.function == AggregateFunction::Concat { DataType::Text } else { column.ty };
            (format!("{:?}", call.function).to_lowercase(), ty)
        });
        let (names, state_types): (Vec<_>, Vec<_>) = keys.chain(calls).unzip();
        let fields = names.iter().zip(&state_types).zip(1..);
        let fields =
            fields.map(|((name, &ty), number)| export::field(&format!("{name}_{number}"), ty));
        let state = Foreign::new("state", &Schema::new(fields.collect::<Vec<_>>()));

        fragment(&rest, template.environment())?;
        let merge = receive(received).then(Operator::Aggregate(merged));
        let this = Self { template, positions, partial, merge, rest, state, state_types, schema };
        this.start(&this.partial)?;
        Ok(this)
    }

    pub fn state_schema(&self) -> &SchemaRef {
        self.state.schema()
    }

    pub fn plans(&self) -> [&Plan; 2] {
        [&self.partial, &self.rest]
    }

    /// Starts a plan whose last operator is an aggregate.
    fn start(&self, plan: &Plan) -> Result<Runner> {
        self.template
            .compiling(|| Opened::new(plan, self.template.environment())?.streaming(1)?.runner())
    }
}

/// The groups of the rows that a kernel with aggregates has been given so far.
///
/// To spread the work over threads or machines, give each an aggregation of its own, and
/// [`merge`](Self::merge) their [states](Self::into_state) into one.
pub struct Aggregation {
    rows: Runner,
    states: Option<Runner>,
    /// Once a batch has been taken in part, there is no right result any more.
    failure: Result<()>,
    grouping: Arc<Grouping>,
}

impl Aggregation {
    pub(crate) fn new(grouping: Arc<Grouping>) -> Result<Self> {
        Ok(Self {
            rows: grouping.start(&grouping.partial)?,
            states: None,
            failure: Ok(()),
            grouping,
        })
    }

    /// Adds a batch of the kernel's input. If one of its rows fails, so does every later call.
    pub fn update(&mut self, batch: &RecordBatch) -> Result<()> {
        let Grouping { template, positions, .. } = &*self.grouping;
        self.failure.clone()?;
        template.input.check(batch.schema_ref())?;
        let arrays = template.input.read(batch, positions.iter().copied())?;
        self.failure = self.rows.feed((arrays, batch.num_rows()), 0).map(drop);
        self.failure.clone()
    }

    /// Adds the rows of states that the same SQL has made, in this version of shardlift.
    pub fn merge(&mut self, state: &RecordBatch) -> Result<()> {
        let grouping = &*self.grouping;
        self.failure.clone()?;
        grouping.state.check(state.schema_ref())?;
        let arrays =
            state.columns().iter().zip(0..).map(|(array, at)| grouping.state.normalized(array, at));
        let arrays = arrays.collect::<Result<_>>()?;
        let states = self.states.take().map_or_else(|| grouping.start(&grouping.merge), Ok)?;
        self.failure = self.states.insert(states).feed((arrays, state.num_rows()), 0).map(drop);
        self.failure.clone()
    }

    /// A row for each group, of the kernel's [`state_schema`](crate::Kernel::state_schema). The
    /// keys come first.
    pub fn into_state(self) -> Result<RecordBatch> {
        let grouping = self.grouping.clone();
        let (arrays, rows) = grouping.template.compiling(|| self.groups())?;
        export::batch(grouping.state_schema(), arrays, rows, grouping.state_types.iter().copied())
    }

    /// The query's result over all the rows.
    pub fn finish(self) -> Result<RecordBatch> {
        let grouping = self.grouping.clone();
        let Grouping { template, rest, schema, .. } = &*grouping;
        let (arrays, rows) = template.compiling(|| {
            let state = self.groups()?;
            let mut runner = Opened::new(rest, template.environment())?.runner()?;
            let at_once = runner.feed(state, 0)?;
            Ok(runner.finish()?.unwrap_or(at_once))
        })?;
        export::batch(schema, arrays, rows, rest.columns().iter().map(|column| column.ty))
    }

    fn groups(self) -> Result<Rows> {
        let groups =
            |runner: Runner| runner.finish()?.ok_or_else(|| Error::internal("no groups were read"));
        self.failure?;
        let own = groups(self.rows)?;
        let Some(mut states) = self.states else { return Ok(own) };
        states.feed(own, 0)?;
        groups(states)
    }
}
