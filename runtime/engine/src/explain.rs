//! EXPLAIN. With ANALYZE the statement runs as any other does, while a probe watches its query.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use shardlift_node::{Run, Tap};
use shardlift_optimizer::{Allowance, Analysis, Explanation};
use shardlift_plan::{ColumnIds, ExplainMode, Fragment, Plan};
use shardlift_sql::{CreateTable, Explain, ExplainFormat, Statement};

use crate::database::Engine;
use crate::planner::{Optimized, Planner};
use crate::statement::{self, Action};
use crate::wait::Deadline;
use crate::{Metrics, Response, Result, Rows};

pub(crate) const HEADING: &str = "QUERY PLAN";

/// What EXPLAIN gathers while its statement is planned.
pub(crate) struct Probe {
    format: ExplainFormat,
    mode: ExplainMode,
    allowance: Allowance,
    statement: String,
    /// Whether the statement gives its own result, and this becomes a [`Profile`].
    pub is_profile: bool,
    /// Absent if the statement turns out to have nothing to do.
    explanation: Option<Explanation>,
    run: Option<(Tap, Instant)>,
}

/// What was measured of one statement. See [`Connection::profile`](crate::Connection::profile).
pub struct Profile(pub(crate) Probe);

impl Profile {
    /// The page of `EXPLAIN (ANALYZE, FORMAT HTML)`, once the statement has ended with `metrics`.
    /// `None` if it had nothing to do.
    pub fn into_page(self, metrics: Metrics) -> Option<String> {
        self.0.analyzed(metrics).print().pop()
    }
}

pub(crate) fn start(
    planner: &Planner,
    Explain { statement, runs, format, text }: Explain,
) -> Result<Action> {
    let mut probe = Probe::new(planner, format, text);
    if runs {
        planner.probe.replace(Some(probe));
        return statement::start(planner, statement);
    }
    let Optimized { mut plan, ids, table } = planner.preview(statement)?;
    probe.see_plan(&mut plan, &ids);
    if format == ExplainFormat::Html {
        probe.see_fragments(&planner.cut(plan, table.as_deref())?);
    }
    Ok(Action::Print("EXPLAIN", vec![(HEADING, probe.print())]))
}

/// Has `statement` watched for a [`Profile`], if it has a query.
pub(crate) fn profile(planner: &Planner, statement: &Statement, sql: &str) {
    if let Statement::Query(_)
    | Statement::Write(_)
    | Statement::Import(_)
    | Statement::Export { .. }
    | Statement::CreateTable(CreateTable { query: Some(_), .. }) = statement
    {
        let probe = Probe::new(planner, ExplainFormat::Html, sql.to_owned());
        planner.probe.replace(Some(Probe { is_profile: true, ..probe }));
    }
}

impl Probe {
    fn new(planner: &Planner, format: ExplainFormat, statement: String) -> Self {
        let (cluster, mode) = (&planner.engine.cluster, planner.settings.explain_perf_mode);
        let allowance = Allowance {
            nodes: planner.shards(),
            bytes_per_node: cluster.executor().memory_limit(),
        };
        // A page gets passed around.
        let statement = crate::activity::shown(&statement, usize::MAX).0;
        Self { format, mode, allowance, statement, is_profile: false, explanation: None, run: None }
    }

    pub fn see_plan(&mut self, plan: &mut Plan, ids: &ColumnIds) {
        Explanation::watch(plan);
        self.explanation = Some(Explanation::new(plan, ids, self.allowance));
    }

    pub fn see_fragments(&mut self, fragments: &[Fragment]) {
        self.explanation.iter_mut().for_each(|explanation| explanation.see_fragments(fragments));
    }

    pub fn wants_traces(&self) -> bool {
        self.format == ExplainFormat::Html
    }

    pub fn see_run(&mut self, run: &mut Run, started: Instant) {
        self.run = Some((run.tap(), started));
    }

    /// Discards the statement's rows, and answers with what they took.
    pub fn finish(
        self,
        response: Response,
        engine: &Arc<Engine>,
        deadline: &Deadline,
    ) -> Result<Response> {
        let metrics = match response {
            Response::Rows(mut rows) => {
                rows.by_ref().try_for_each(|batch| batch.map(drop)).map(|()| rows.metrics())?
            }
            Response::Done(done) => done.metrics,
        };
        let probe = self.analyzed(metrics);
        let lines = engine.on_worker(deadline, move |_| Ok(probe.print()))?;
        Ok(Response::Rows(Rows::of_text("EXPLAIN", vec![(HEADING, lines)], metrics)))
    }

    fn analyzed(mut self, metrics: Metrics) -> Self {
        let run = self.explanation.take().zip(self.run.take());
        self.explanation = run.map(|(explanation, (tap, started))| {
            let (figures, elapsed) = (std::mem::take(&mut *tap.lock()), started.elapsed());
            let deployed = SystemTime::now() - elapsed;
            // Nodes print their code before they report, which is no part of the query's time.
            let ends =
                figures.traces.iter().map(|it| it.start + it.phases.iter().sum::<Duration>());
            let traced = ends.max().and_then(|end| end.duration_since(deployed).ok());
            explanation.analyzed(Analysis {
                actuals: figures.actuals,
                sent: figures.sent_by,
                traces: figures.traces,
                deployed,
                planning_time: metrics.planning_time,
                compile_time: metrics.compile_time,
                execution_time: traced.map_or(elapsed, |traced| traced.min(elapsed)),
                peak_memory: metrics.peak_memory,
                bytes_sent: metrics.bytes_exchanged,
            })
        });
        self
    }

    fn print(&self) -> Vec<String> {
        let Some(explanation) = &self.explanation else { return Vec::new() };
        match self.format {
            ExplainFormat::Text => explanation.text(self.mode),
            ExplainFormat::Json => vec![explanation.json()],
            ExplainFormat::Html => vec![explanation.html(&self.statement)],
        }
    }
}
