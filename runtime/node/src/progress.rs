//! The coordinator's record of which nodes have finished a query, and how.

use std::sync::{Arc, OnceLock};

use shardlift_plan::{Error, Result};

use crate::message::Report;
use crate::monitor::Monitor;

pub(crate) struct Progress(Monitor<State>, OnceLock<Arc<str>>);

enum State {
    /// Has succeeded when no report is missing. Nothing changes that afterwards.
    Reporting {
        missing: usize,
        reports: Vec<Report>,
    },
    Failed(Error),
}

impl Progress {
    pub fn new(nodes: usize) -> Self {
        Self(
            Monitor::new(State::Reporting { missing: nodes, reports: Vec::new() }),
            OnceLock::new(),
        )
    }

    /// Whether this is the outcome that makes the query fail.
    pub fn record(&self, of: &Arc<str>, outcome: Result<Report>) -> bool {
        if outcome.is_err() {
            self.1.get_or_init(|| of.clone());
        }
        self.0.update(|state| match (&mut *state, outcome) {
            (State::Reporting { missing: 0, .. } | State::Failed(_), _) => false,
            (State::Reporting { missing, reports }, Ok(report)) => {
                *missing -= 1;
                reports.push(report);
                false
            }
            (State::Reporting { .. }, Err(error)) => {
                *state = State::Failed(error);
                true
            }
        })
    }

    pub fn has_succeeded(&self) -> bool {
        matches!(*self.0.lock(), State::Reporting { missing: 0, .. })
    }

    /// The member of the first failure, even if that came after the last report.
    pub fn culprit(&self) -> Option<Arc<str>> {
        self.1.get().cloned()
    }

    /// Waits for the end, and leaves the reports.
    pub async fn success(&self) -> Result<()> {
        self.end(|_| ()).await
    }

    /// Never ends for a query that succeeds.
    pub async fn failure(&self) -> Error {
        let failure = |state: &mut State| match state {
            State::Reporting { .. } => None,
            State::Failed(error) => Some(error.clone()),
        };
        self.0.wait(failure).await
    }

    /// Waits for the end. The reports are given out once.
    pub async fn outcome(&self) -> Result<Vec<Report>> {
        self.end(std::mem::take).await
    }

    async fn end<T>(&self, take: fn(&mut Vec<Report>) -> T) -> Result<T> {
        let outcome = |state: &mut State| match state {
            State::Reporting { missing: 0, reports } => Some(Ok(take(reports))),
            State::Reporting { .. } => None,
            State::Failed(error) => Some(Err(error.clone())),
        };
        self.0.wait(outcome).await
    }
}
