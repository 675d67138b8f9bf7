//! A query as its client holds it: waiting to start, or deployed.

use std::pin::pin;
use std::sync::Arc;

use arrow_array::RecordBatch;
use futures_util::future::{Either, select};
use parking_lot::Mutex;
use shardlift_plan::{Column, FragmentId, Result};

use crate::exchange::Receiver;
use crate::execute::BatchReader;
use crate::launch::Retry;
use crate::message::{Figures, Report, Request};
use crate::pool::Task;
use crate::query::Query;
use crate::tables::Tables;

/// Dropping it cancels the query everywhere, and discards what it has written.
pub struct Run {
    state: State,
    tap: Option<Tap>,
    /// Until the first row has been given out.
    retry: Option<Box<Retry>>,
}

/// Gets the figures of all nodes when a run finishes.
pub type Tap = Arc<Mutex<Figures>>;

enum State {
    Waiting(Task<Deployed>),
    Started(Result<Deployed>),
}

pub(crate) struct Deployed {
    query: Arc<Query>,
    result: Option<Box<dyn BatchReader>>,
    is_kept: bool,
    _tables: Tables,
}

impl Run {
    pub(crate) fn waiting(start: Task<Deployed>, retry: Option<Box<Retry>>) -> Self {
        Self { state: State::Waiting(start), tap: None, retry }
    }

    pub(crate) fn started(deployed: Deployed, retry: Option<Box<Retry>>) -> Self {
        Self { state: State::Started(Ok(deployed)), tap: None, retry }
    }

    async fn deployed(&mut self) -> Result<&mut Deployed> {
        if let State::Waiting(start) = &mut self.state {
            self.state = State::Started(start.await);
        }
        let State::Started(outcome) = &mut self.state else { unreachable!("it has just started") };
        outcome.as_mut().map_err(|error| error.clone())
    }

    /// The next rows for the client. After `None` the query may still fail, until it has finished.
    pub async fn fetch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            let outcome = self.next().await;
            let (Err(error), State::Started(Ok(deployed))) = (&outcome, &self.state) else {
                self.retry
                    .take_if(|_| !matches!(&outcome, Ok(Some(batch)) if batch.num_rows() == 0));
                return outcome;
            };
            let blamed = self.retry.as_mut().zip(deployed.query.progress.culprit());
            match blamed.and_then(|(retry, culprit)| retry.after(error, culprit)) {
                Some(start) => self.state = State::Waiting(start),
                None => return outcome,
            }
        }
    }

    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let may_retry = self.retry.is_some();
        let Deployed { query, result: Some(result), .. } = self.deployed().await? else {
            return Ok(None);
        };
        match select(pin!(query.progress.failure()), result.next()).await {
            Either::Left((error, _)) => Err(error),
            Either::Right((Ok(None), _)) if may_retry => {
                query.progress.success().await.map(|()| None)
            }
            Either::Right((batch, _)) => batch,
        }
    }

    /// Waits until every node has done its part, and gives their reports.
    pub async fn finish(&mut self) -> Result<Vec<Report>> {
        let query = &self.deployed().await?.query;
        let mut reports = query.progress.outcome().await?;
        if let Some(tap) = &self.tap {
            reports.iter_mut().for_each(|it| tap.lock().add(std::mem::take(&mut it.figures)));
        }
        Ok(reports)
    }

    /// Whether the nodes are known to be done. Rows may still be waiting to be fetched.
    pub fn has_succeeded(&self) -> bool {
        matches!(&self.state, State::Started(Ok(it)) if it.query.progress.has_succeeded())
    }

    /// For those who will not be the ones to finish the run.
    pub fn tap(&mut self) -> Tap {
        self.tap.get_or_insert_default().clone()
    }

    /// Leaves the segments of a finished write where they are, for the catalog to take over.
    pub fn keep(self) {
        if let State::Started(Ok(mut deployed)) = self.state {
            deployed.query.request(|| Request::Keep(deployed.query.id));
            deployed.is_kept = true;
        }
    }
}

impl Deployed {
    /// `columns` are those of the root fragment.
    pub fn new(query: Arc<Query>, columns: &[Column], tables: Tables) -> Result<Self> {
        let mut deployed = Self { query, result: None, is_kept: false, _tables: tables };
        if let Some(inbox) = deployed.query.inbox(FragmentId(0)) {
            deployed.result = Some(Receiver::start(inbox.clone(), columns, &[], false)?.reader());
        }
        Ok(deployed)
    }
}

impl Drop for Deployed {
    fn drop(&mut self) {
        let query = &self.query;
        if self.is_kept || (!query.is_write() && query.progress.has_succeeded()) {
            query.node.forget(query);
        } else {
            query.request(|| Request::Cancel(query.id));
        }
    }
}
