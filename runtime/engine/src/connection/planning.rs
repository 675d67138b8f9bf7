//! Has a worker plan a session's statement, to run it or only to look at it.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Instant;

use shardlift_builtins::account::Claim;
use shardlift_plan::Settings;
use shardlift_storage::Snapshot;

use super::Connection;
use crate::caller::Caller;
use crate::database::Engine;
use crate::planner::{Listed, Planner};
use crate::wait::Deadline;
use crate::{Error, Metrics, Result};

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
    /// Prints one statement at `stage`, without running it.
    pub fn compile(&mut self, sql: &str, stage: Stage) -> Result<String> {
        let list = move |planner: &Planner, sql: &str| planner.list(planner.bind(sql)?, stage);
        let reports = match self.inspect(sql, list)? {
            Listed::Here(text) => return Ok(text),
            Listed::OnNodes(mut run) => {
                self.watched(sql, true, |_, deadline| deadline.wait(run.finish()))?
            }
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

    /// Lets `work` look at a statement that is not to run.
    pub(super) fn inspect<T: Send + 'static>(
        &mut self,
        sql: &str,
        work: impl FnOnce(&Planner, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.watched(sql, true, |this, deadline| {
            let engine = this.database.engine();
            let own = this.block.as_mut().map(|block| block.transaction(engine).snapshot().clone());
            let snapshot = own.unwrap_or_else(|| engine.catalog.snapshot());
            Ok(plan(engine, &this.settings, &this.caller, &snapshot, sql, deadline, work)?.0)
        })
    }
}

pub(super) fn plan<T: Send + 'static>(
    engine: &Arc<Engine>,
    settings: &Settings,
    caller: &Arc<Caller>,
    snapshot: &Arc<Snapshot>,
    sql: &str,
    deadline: &Deadline,
    work: impl FnOnce(&Planner, &str) -> Result<T> + Send + 'static,
) -> Result<(T, Metrics)> {
    let (snapshot, settings, sql) = (snapshot.clone(), settings.clone(), sql.to_owned());
    let (caller, activity) = (caller.clone(), deadline.activity().cloned());
    engine.on_worker(deadline, move |engine| {
        let start = Instant::now();
        let _claim = claim_for_parsing(engine, &settings, &sql)?;
        let planner = Planner::for_caller(engine, &settings, snapshot, caller);
        let outcome = work(&planner.on_behalf_of(activity), &sql)?;
        Ok((outcome, Metrics { planning_time: start.elapsed(), ..Metrics::default() }))
    })
}

fn claim_for_parsing(engine: &Engine, settings: &Settings, sql: &str) -> Result<Option<Claim>> {
    let bytes = Some(shardlift_sql::counted_parsing_bytes(sql)).filter(|&bytes| bytes > 0);
    let claim = bytes.map(|bytes| Claim::new(&engine.cluster.executor().memory(settings), bytes));
    claim.transpose().map_err(|error| {
        Error::new(error.code(), "statement is too long to be parsed within the memory limit")
            .with_hint("Divide it, load its rows with COPY, or raise --memory.")
    })
}
