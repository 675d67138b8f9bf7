//! Splits a fragment into pipelines, at the operators that must see all of their input first.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use shardlift_plan::{
    Column, ColumnId, Error, Expr, Join, JoinFilterId, JoinKind, Operator, Plan, Repeat, Result,
    Scan, SortKey, Value, Window,
};

use crate::pipeline::{Growth, Pipeline, PipelineId, Sink, Source, Step};
use crate::row::Columns;

/// The pipelines of `plan`, each after those that it needs. The last has the fragment's output.
pub fn split(plan: &Plan, keeps_codes: bool) -> Result<Vec<Pipeline>> {
    let mut splitter = Splitter::default();
    let columns = plan.columns();
    let open = splitter.open(plan, &ids(&columns).collect())?;
    splitter.close(open, Sink::Output { columns, union: None, keeps_codes });
    Ok(splitter.pipelines)
}

/// Adds the columns that `exprs` mention.
pub(crate) fn add_columns<'a>(columns: &mut Columns, exprs: impl IntoIterator<Item = &'a Expr>) {
    exprs
        .into_iter()
        .for_each(|expr| expr.for_each_column(&mut |column| _ = columns.insert(column.id)));
}

/// Those of a plan's output columns that are `wanted`.
fn outputs_among(plan: &Plan, wanted: &Columns) -> Vec<Column> {
    plan.columns().into_iter().filter(|column| wanted.contains(&column.id)).collect()
}

pub(crate) fn ids(columns: &[Column]) -> impl Iterator<Item = ColumnId> {
    columns.iter().map(|column| column.id)
}

#[derive(Default)]
struct Splitter {
    pipelines: Vec<Pipeline>,
    filters: FxHashMap<JoinFilterId, (PipelineId, usize)>,
    unions: usize,
}

impl Splitter {
    fn close(&mut self, pipeline: Pipeline, sink: Sink) -> PipelineId {
        let mut pipeline = Pipeline { sink, ..pipeline };
        pipeline.is_ordered &= pipeline.shows_order();
        pipeline.needs.sort_unstable();
        pipeline.needs.dedup();
        self.delay_branches(pipeline.source_union(), &pipeline.needs);
        self.pipelines.push(pipeline);
        self.pipelines.len() - 1
    }

    /// Holds a union's branches back until its reader can run, so that they never wait for it
    /// while their own senders wait for them.
    fn delay_branches(&mut self, read: Option<usize>, needs: &[PipelineId]) {
        for id in 0..read.map_or(0, |_| self.pipelines.len()) {
            let branch = &mut self.pipelines[id];
            if matches!(branch.sink, Sink::Output { union, .. } if union == read) {
                branch.needs.extend(needs);
                let nested = branch.source_union();
                self.delay_branches(nested, needs);
            }
        }
    }

    /// The pipeline that streams the output of `plan`, of which the `wanted` columns are used.
    fn open(&mut self, plan: &Plan, wanted: &Columns) -> Result<Pipeline> {
        let mut used = wanted.clone();
        plan.operator.for_each_expr(|expr| add_columns(&mut used, [expr]));
        let rows = plan.estimate.rows;
        let pipeline = match &plan.operator {
            Operator::Scan(scan) => self.scan(plan, scan),
            Operator::Values { columns, rows } => {
                Pipeline::from(Source::Values { columns: columns.clone(), rows: rows.clone() })
            }
            Operator::Receive { columns, order, .. } => Pipeline {
                is_ordered: !order.is_empty(),
                ..Pipeline::from(Source::External {
                    operator: plan.operator.clone(),
                    columns: columns.clone(),
                    rows,
                })
            },
            Operator::Filter(terms) => {
                let input = self.open(&plan.inputs[0], &used)?;
                if let (Operator::Window(window), Source::Kept(id)) =
                    (&plan.inputs[0].operator, &input.source)
                    && let Sink::Sort { limit, .. } = &mut self.pipelines[*id].sink
                {
                    *limit = window.greatest_rank(terms);
                }
                input.then(Step::Filter(terms.clone(), rows))
            }
            Operator::Project(outputs) => {
                self.open(&plan.inputs[0], &used)?.then(Step::Project(outputs.clone()))
            }
            Operator::Limit(limit) => self.open(&plan.inputs[0], wanted)?.then(Step::Limit(*limit)),
            Operator::Join(join) => self.join(plan, join, wanted, &used)?,
            Operator::Aggregate(aggregate) => {
                let input = self.open(&plan.inputs[0], &used)?;
                Pipeline::from(Source::Kept(
                    self.close(input, Sink::Aggregate(aggregate.clone(), rows)),
                ))
            }
            Operator::Sort(sort) => Pipeline {
                is_ordered: true,
                ..self.sort(&plan.inputs[0], sort.keys.clone(), sort.limit, None, wanted)?
            },
            Operator::Window(window) => {
                self.sort(&plan.inputs[0], window.sort_keys(), None, Some(window.clone()), &used)?
            }
            Operator::UnionAll { columns, inputs } => {
                let branch = |(input, sources): (&Plan, &Vec<ColumnId>)| {
                    self.branch(input, sources, columns)
                };
                let branches =
                    plan.inputs.iter().zip(inputs).map(branch).collect::<Result<Vec<_>>>()?;
                self.union(branches, columns.clone(), rows, None)
            }
            Operator::Repeat(Repeat { count, elements, index }) => {
                let mut columns = outputs_among(&plan.inputs[0], wanted);
                let arrays = elements.iter().map(|(_, array)| *array);
                let read: Vec<Column> =
                    columns.iter().copied().chain(arrays).chain([*count]).collect();
                columns.extend(elements.iter().map(|(element, _)| *element).chain([*index]));
                let growth =
                    Some(Growth::Repeat(elements.iter().map(|(element, _)| element.ty).collect()));
                let input = self.open(&plan.inputs[0], &ids(&read).collect())?;
                let is_ordered = input.is_ordered || matches!(input.source, Source::Values { .. });
                Pipeline { is_ordered, ..self.union(vec![(input, read)], columns, rows, growth) }
            }
            Operator::Recursion { columns, inputs, distinct } => {
                let outputs =
                    columns.iter().zip(&inputs[1]).map(|(&c, &id)| (c, Column { id, ..c }.into()));
                let round =
                    Arc::new(plan.inputs[1].clone().then(Operator::Project(outputs.collect())));
                let growth = Some(Growth::Recursion { round, distinct: *distinct });
                let branches = vec![self.branch(&plan.inputs[0], &inputs[0], columns)?];
                Pipeline { is_ordered: true, ..self.union(branches, columns.clone(), rows, growth) }
            }
            Operator::WorkingTable { columns } => Pipeline::from(Source::External {
                operator: plan.operator.clone(),
                columns: columns.clone(),
                rows,
            }),
            Operator::Exchange(_) => return Err(Error::internal("a fragment holds an exchange")),
            Operator::Cte(_) => return Err(Error::internal("a fragment holds a WITH query")),
        };
        Ok(plan.notes.line.map(Step::Count).into_iter().fold(pipeline, Pipeline::then))
    }

    fn scan(&self, plan: &Plan, scan: &Scan) -> Pipeline {
        let rows = plan.estimate.rows;
        let filters = scan.join_filters.iter().filter_map(|filter| {
            self.filters.get(&filter.id).map(|&(build, set)| (filter.column, build, set))
        });
        let mut pipeline = Pipeline::from(match scan.source {
            shardlift_plan::Source::Table(table) => {
                Source::Table { table, scan: scan.clone(), rows }
            }
            _ => {
                Source::External { operator: plan.operator.clone(), columns: plan.columns(), rows }
            }
        });
        if pipeline.source.sieved().is_some() {
            pipeline.filters = filters.collect();
            pipeline.needs.extend(pipeline.filters.iter().map(|filter| filter.1));
        }
        // A step filters the rows of a scan that is not sieved, so all of them come from the source.
        if let (None, Some(promise)) = (pipeline.source.sieved(), &scan.promise)
            && let Source::External { rows, .. } = &mut pipeline.source
        {
            *rows = promise.rows as f64;
        }
        let is_unfiltered = !scan.filter.is_empty() && pipeline.source.sieved().is_none();
        is_unfiltered
            .then(|| Step::Filter(scan.filter.clone(), rows))
            .into_iter()
            .fold(pipeline, Pipeline::then)
    }

    fn sort(
        &mut self,
        input: &Plan,
        keys: Vec<SortKey>,
        limit: Option<u64>,
        window: Option<Window>,
        wanted: &Columns,
    ) -> Result<Pipeline> {
        let mut used = wanted.clone();
        used.extend(keys.iter().map(|key| key.column.id));
        let columns = outputs_among(input, &used);
        let input = self.open(input, &ids(&columns).collect())?;
        Ok(Pipeline::from(Source::Kept(
            self.close(input, Sink::Sort { keys, limit, columns, window }),
        )))
    }

    /// The pipeline of `plan`, and its `sources` of the `columns` of a union.
    fn branch(
        &mut self,
        plan: &Plan,
        sources: &[ColumnId],
        columns: &[Column],
    ) -> Result<(Pipeline, Vec<Column>)> {
        let typed = sources.iter().zip(columns).map(|(&id, &column)| Column { id, ..column });
        Ok((self.open(plan, &sources.iter().copied().collect())?, typed.collect()))
    }

    fn union(
        &mut self,
        branches: Vec<(Pipeline, Vec<Column>)>,
        columns: Vec<Column>,
        rows: f64,
        growth: Option<Growth>,
    ) -> Pipeline {
        let number = self.unions;
        self.unions += 1;
        for (branch, columns) in branches {
            self.close(branch, Sink::Output { columns, union: Some(number), keeps_codes: false });
        }
        Pipeline::from(Source::Union { number, columns, rows, growth })
    }

    fn join(
        &mut self,
        plan: &Plan,
        join: &Join,
        wanted: &Columns,
        used: &Columns,
    ) -> Result<Pipeline> {
        let (left, right) = (&plan.inputs[0], &plan.inputs[1]);
        let mut kept = wanted.clone();
        add_columns(&mut kept, &join.condition);
        let mut probed = Vec::new();
        left.walk(&mut |below| {
            if let Operator::Scan(Scan { source: shardlift_plan::Source::Table(table), .. }) =
                below.operator
            {
                probed.push(table);
            }
        });
        let columns = outputs_among(right, &kept);
        let building = self.open(right, used)?;
        let build = self.close(
            building,
            Sink::Build { join: join.clone(), columns, probed, probes: left.estimate.rows },
        );
        let filters = join.keys.iter().filter_map(|key| key.filter).enumerate();
        self.filters.extend(filters.map(|(set, id)| (id, (build, set))));

        let rows = plan.estimate.rows;
        let sides = Arc::new([outputs_among(left, &kept), outputs_among(plan, wanted)]);
        let probe = Step::Probe { build, join: join.clone(), rows, used: sides };
        let mut probing = self.open(left, used)?.then(probe);
        probing.needs.push(build);
        let marked = |matched, after: PipelineId| {
            let mut pipeline = Pipeline::from(Source::Marked { build, matched });
            pipeline.needs.push(after);
            pipeline
        };
        Ok(match join.kind {
            JoinKind::RightSemi | JoinKind::RightAnti => {
                marked(join.kind == JoinKind::RightSemi, self.close(probing, Sink::Nothing))
            }
            JoinKind::Right | JoinKind::Full => {
                let null = |column: Column| (column, Expr::literal(Value::Null, column.ty));
                let padding = outputs_among(left, wanted).into_iter().map(null).collect();
                // The probing branch is the next pipeline to be closed.
                let unmatched = marked(false, self.pipelines.len()).then(Step::Project(padding));
                let columns = outputs_among(plan, wanted);
                let branches = [probing, unmatched].map(|branch| (branch, columns.clone()));
                self.union(branches.into(), columns, rows, None)
            }
            JoinKind::Any(_) => return Err(Error::internal("a fragment holds an IN subquery")),
            _ => probing,
        })
    }
}
