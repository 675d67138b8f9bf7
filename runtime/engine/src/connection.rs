//! A session, which runs statements.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Instant;

use shardlift_plan::Settings;
use shardlift_storage::Snapshot;

use crate::planner::{Listed, Planner};
use crate::statement::{self, Action};
use crate::transaction::Transaction;
use crate::wait::Deadline;
use crate::{Database, Done, Metrics, Response, Result, Rows};

pub struct Connection {
    database: Database,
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
    pub(crate) fn new(database: Database) -> Self {
        Self { database, settings: Settings::default() }
    }

    /// Runs one statement. An error's position is a byte offset in `sql`.
    pub fn execute(&mut self, sql: &str) -> Result<Response> {
        let deadline = Deadline::after(self.settings.statement_timeout);
        let engine = self.database.engine();
        let mut transaction = Transaction::begin(engine);
        let (action, metrics) =
            self.plan(sql, transaction.snapshot(), deadline, statement::start)?;
        Ok(match action {
            Action::Stream(columns, run) => {
                let database = self.database.clone();
                Response::Rows(Rows::streamed(columns, metrics, run, deadline, database, None))
            }
            Action::Print(texts) => Response::Rows(Rows::of_text(texts, metrics)),
            Action::Change(work) => {
                let done = work.finish(engine, &mut transaction, deadline, metrics)?;
                transaction.commit(engine, &self.settings, deadline)?;
                Response::Done(done)
            }
            Action::Configure(tag, settings) => {
                self.settings = settings;
                Response::Done(Done { tag: tag.to_owned(), notices: Vec::new(), metrics })
            }
        })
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
        let reports =
            match self.plan(sql, &self.database.engine().catalog.snapshot(), deadline, list)?.0 {
                Listed::Here(text) => return Ok(text),
                Listed::OnNodes(run) => deadline.wait(run.finish())?,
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

    fn plan<T: Send + 'static>(
        &self,
        sql: &str,
        snapshot: &Arc<Snapshot>,
        deadline: Deadline,
        work: impl FnOnce(&Planner, &str) -> Result<T> + Send + 'static,
    ) -> Result<(T, Metrics)> {
        let (snapshot, settings, sql) = (snapshot.clone(), self.settings.clone(), sql.to_owned());
        self.database.engine().on_worker(deadline, move |engine| {
            let start = Instant::now();
            let outcome = work(&Planner::new(engine, &settings, snapshot), &sql)?;
            Ok((outcome, Metrics { planning_time: start.elapsed(), ..Metrics::default() }))
        })
    }
}
