//! EXPLAIN. With ANALYZE the statement runs as any other does, while a probe watches its query.

use std::sync::Arc;
use std::time::Instant;

use shardlift_node::{Run, Tap};
use shardlift_optimizer::{Allowance, Analysis, Explanation};
use shardlift_plan::{ColumnIds, ExplainMode, Fragment, FragmentId, Operator, Plan};
use shardlift_sql::{Explain, ExplainFormat};

use crate::database::Engine;
use crate::planner::Planner;
use crate::statement::{self, Action};
use crate::wait::Deadline;
use crate::{Response, Result, Rows};

pub(crate) const HEADING: &str = "QUERY PLAN";

/// What EXPLAIN ANALYZE gathers while its statement is planned.
pub(crate) struct Probe {
    format: ExplainFormat,
    mode: ExplainMode,
    allowance: Allowance,
    /// Absent if the statement turns out to have nothing to do.
    explanation: Option<Explanation>,
    /// The line of the exchange that each fragment sends to.
    exchanges: Vec<(FragmentId, u32)>,
    run: Option<(Tap, Instant)>,
}

pub(crate) fn start(
    planner: &Planner,
    Explain { statement, runs, format }: Explain,
) -> Result<Action> {
    let (cluster, mode) = (&planner.engine.cluster, planner.settings.explain_perf_mode);
    let allowance = Allowance {
        nodes: cluster.data_nodes(),
        bytes_per_node: cluster.executor().memory_limit(),
    };
    if runs {
        let probe =
            Probe { format, mode, allowance, explanation: None, exchanges: Vec::new(), run: None };
        planner.probe.replace(Some(probe));
        return statement::start(planner, statement);
    }
    let preview = planner.preview(statement)?;
    let explanation = Explanation::new(&preview.plan, &preview.ids, allowance);
    Ok(Action::Print(vec![(HEADING, print(&explanation, format, mode))]))
}

fn print(explanation: &Explanation, format: ExplainFormat, mode: ExplainMode) -> Vec<String> {
    match format {
        ExplainFormat::Text => explanation.text(mode),
        ExplainFormat::Json => vec![explanation.json()],
    }
}

impl Probe {
    pub fn see_plan(&mut self, plan: &mut Plan, ids: &ColumnIds) {
        Explanation::watch(plan);
        self.explanation = Some(Explanation::new(plan, ids, self.allowance));
    }

    pub fn see_fragments(&mut self, fragments: &[Fragment]) {
        for fragment in fragments {
            fragment.plan.walk(&mut |plan| {
                if let Operator::Receive { from, .. } = plan.operator {
                    self.exchanges.extend(plan.notes.line.map(|line| (from, line)));
                }
            });
        }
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
        let mut lines = Vec::new();
        if let Some((explanation, (tap, started))) = self.explanation.zip(self.run) {
            let figures = std::mem::take(&mut *tap.lock());
            let line =
                |fragment| self.exchanges.iter().find(|(from, _)| *from == fragment).map(|it| it.1);
            let analysis = Analysis {
                actuals: figures.actuals,
                sent: figures
                    .sent_by
                    .iter()
                    .filter_map(|&(from, bytes)| Some((line(from)?, bytes)))
                    .collect(),
                planning_time: metrics.planning_time,
                compile_time: metrics.compile_time,
                execution_time: started.elapsed(),
                peak_memory: metrics.peak_memory,
                bytes_sent: metrics.bytes_exchanged,
            };
            let (explanation, format, mode) =
                (explanation.analyzed(analysis), self.format, self.mode);
            lines = engine.on_worker(deadline, move |_| Ok(print(&explanation, format, mode)))?;
        }
        Ok(Response::Rows(Rows::of_text(vec![(HEADING, lines)], metrics)))
    }
}
