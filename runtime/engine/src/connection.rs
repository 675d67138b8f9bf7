//! A session, which runs statements.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Instant;

use shardlift_plan::Settings;

use crate::database::Engine;
use crate::planner::{Listed, Planner};
use crate::statement::{self, Action};
use crate::wait::Deadline;
use crate::{Done, Metrics, Response, Result, Rows};

pub struct Connection {
    engine: Arc<Engine>,
    settings: Settings,
}

/// How far [`Connection::compile`] takes a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Plan,
    Fragments,
    Pipelines,
    Clif,
    Assembly,
}

impl Connection {
    pub(crate) fn new(engine: Arc<Engine>) -> Self {
        Self { engine, settings: Settings::default() }
    }

    /// Runs one statement. An error's position is a byte offset in `sql`.
    pub fn execute(&mut self, sql: &str) -> Result<Response> {
        let deadline = Deadline::after(self.settings.statement_timeout);
        let (action, mut metrics) = self.plan(sql, deadline, statement::start)?;
        let (tag, notices) = match action {
            Action::Stream(columns, run, snapshot) => {
                let rows = Rows::streamed(columns, metrics, run, deadline, snapshot, &self.engine);
                return Ok(Response::Rows(rows));
            }
            Action::Print(texts) => return Ok(Response::Rows(Rows::of_text(texts, metrics))),
            Action::Commit(transaction) => {
                transaction.finish(&self.engine, deadline, &mut metrics)?
            }
            Action::Configure(tag, settings) => {
                self.settings = settings;
                (tag.to_owned(), Vec::new())
            }
        };
        Ok(Response::Done(Done { tag, notices, metrics }))
    }

    /// Runs one statement for its rows. One that returns none gives a result without columns.
    pub fn query(&mut self, sql: &str) -> Result<Rows> {
        Ok(match self.execute(sql)? {
            Response::Rows(rows) => rows,
            Response::Done(done) => Rows::of_text(Vec::new(), done.metrics),
        })
    }

    /// Prints one statement at `stage`, without running it.
    pub fn compile(&mut self, sql: &str, stage: Stage) -> Result<String> {
        let deadline = Deadline::after(self.settings.statement_timeout);
        let list = move |planner: &Planner, sql: &str| planner.list(planner.bind(sql)?, stage);
        let reports = match self.plan(sql, deadline, list)?.0 {
            Listed::Here(text) => return Ok(text),
            Listed::OnNodes(run, _snapshot) => deadline.wait(run.finish())?,
        };
        let mut listings: Vec<_> = reports.into_iter().flat_map(|report| report.listings).collect();
        listings.sort();
        let mut text = String::new();
        for (fragment, listing) in listings {
            let gap = if text.is_empty() { "" } else { "\n" };
            let _ = writeln!(text, "{gap}fragment {}\n{}", fragment.0, listing.trim_end());
        }
        Ok(text)
    }

    /// Plans on a worker, which has the stack for deeply nested statements whatever the caller's
    /// thread has, and turns a panic into an error.
    fn plan<T: Send + 'static>(
        &self,
        sql: &str,
        deadline: Deadline,
        work: impl FnOnce(&Planner, &str) -> Result<T> + Send + 'static,
    ) -> Result<(T, Metrics)> {
        let (engine, settings, sql) = (self.engine.clone(), self.settings.clone(), sql.to_owned());
        deadline.wait(self.engine.cluster.executor().pool().spawn(async move {
            let start = Instant::now();
            let outcome = work(&Planner::new(&engine, &settings), &sql)?;
            Ok((outcome, Metrics { planning_time: start.elapsed(), ..Metrics::default() }))
        }))
    }
}
