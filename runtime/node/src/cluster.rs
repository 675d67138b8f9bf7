//! The cluster as the coordinator sees it: it deploys fragments, and fetches rows.

use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;

use arrow_array::RecordBatch;
use futures_util::future::{Either, select};
use parking_lot::Mutex;
use shardlift_net::codec;
use shardlift_plan::{Destination, Error, Fragment, FragmentId, Result, Settings, Site};
use shardlift_storage::{Piece, Unpinned};

use crate::exchange::Receiver;
use crate::execute::{BatchReader, BatchSource, Executor};
use crate::filters;
use crate::message::{
    COORDINATOR, Cargo, Deployment, Figures, Message, Purpose, QueryId, Report, Request, Route,
};
use crate::node::{Node, too_large};
use crate::query::{Query, remote_nodes};
use crate::tables::Tables;

/// Each node acts on requests in the order in which they were made. So a query finds the pieces
/// that were sent before it, although nobody waited for them to arrive.
pub struct Cluster {
    node: Node,
    /// Held while deploying, so that every node gets queries in the order of their ids.
    last_query: Mutex<QueryId>,
}

/// A deployed query. Dropping it cancels it everywhere, and discards what it has written.
pub struct Run {
    query: Arc<Query>,
    result: Option<Box<dyn BatchReader>>,
    is_kept: bool,
    tap: Option<Tap>,
    _tables: Tables,
}

/// Gets the figures of all nodes when a run finishes.
pub type Tap = Arc<Mutex<Figures>>;

impl Cluster {
    /// `node` is the coordinator's own.
    pub fn new(node: Node) -> Self {
        Self { node, last_query: Mutex::default() }
    }

    pub fn executor(&self) -> &Executor {
        self.node.executor()
    }

    pub fn data_nodes(&self) -> usize {
        self.node.data_nodes().len()
    }

    /// Whether the coordinator's own node holds the tables.
    pub fn is_embedded(&self) -> bool {
        self.node.data_nodes().contains(&COORDINATOR)
    }

    /// Starts `fragments`, the root first. Walks their plans, so it needs a worker's stack.
    pub fn deploy(
        &self,
        fragments: Vec<Fragment>,
        purpose: Purpose,
        tables: Tables,
        settings: &Settings,
    ) -> Result<Run> {
        let routes = self.routes(&fragments, &purpose);
        let root = fragments.first().ok_or_else(|| Error::internal("there is no fragment"))?;
        let columns = root.plan.columns();
        let deployment = Deployment {
            filters: filters::routes(&fragments, &routes),
            routes,
            settings: settings.clone(),
            purpose,
        };
        let (deployment, remote) = (Arc::new(deployment), |site| site != Site::Coordinator);
        let nodes = remote_nodes(&deployment);
        nodes.clone().try_for_each(|member| self.node.check_reachable(member))?;
        let parts =
            |member| tables.parts(&fragments, &deployment.routes, member, self.node.data_nodes());
        let (own_parts, own_pieces) = parts(COORDINATOR)?;
        let their_parts = nodes.clone().map(parts).collect::<Result<Vec<_>>>()?;
        let (theirs, ours): (Vec<_>, _) =
            fragments.into_iter().partition(|fragment| !nodes.is_empty() && remote(fragment.site));
        let theirs = Cargo::Encoded(codec::encode(&theirs).map_err(too_large)?.into());

        let mut last_query = self.last_query.lock();
        last_query.0 += 1;
        let id = *last_query;
        self.hand_over(id, &own_pieces, COORDINATOR);
        let query = self.node.admit(id, deployment.clone(), own_parts);
        for (member, (parts, pieces)) in nodes.zip(their_parts) {
            self.hand_over(id, &pieces, member);
            let request = Request::Deploy(id, deployment.clone(), parts, theirs.clone());
            self.node.send(member, Message::Request(request));
        }
        drop(last_query);
        self.node.launch(&query, Cargo::Local(ours));

        let mut run = Run { query, result: None, is_kept: false, tap: None, _tables: tables };
        if let Some(inbox) = run.query.inbox(FragmentId(0)) {
            run.result = Some(Receiver::start(inbox.clone(), &columns, &[])?.reader());
        }
        Ok(run)
    }

    fn hand_over(&self, query: QueryId, pieces: &[Arc<Piece>], member: usize) {
        for (id, bytes) in pieces.iter().filter_map(|piece| piece.take_for(member)) {
            self.node.send(member, Message::Request(Request::Hold(query, id, bytes)));
        }
    }

    /// Has every member forget what no snapshot has any more.
    pub fn release(&self, unpinned: Unpinned) {
        for member in COORDINATOR..self.node.data_nodes().end {
            self.node.send(member, Message::Request(Request::Release(unpinned.clone())));
        }
    }

    fn routes(&self, fragments: &[Fragment], purpose: &Purpose) -> Vec<Route> {
        let (all, listing) = (self.node.data_nodes(), matches!(purpose, Purpose::List(_)));
        let reachable = |&member: &usize| self.node.check_reachable(member).is_ok();
        let any = all.clone().find(reachable).unwrap_or(all.start);
        let members = |site| -> Range<usize> {
            match site {
                Site::Coordinator => COORDINATOR..COORDINATOR + 1,
                Site::AllNodes if !listing => all.clone(),
                Site::AllNodes | Site::AnyNode => any..any + 1,
                Site::Owner(hash) => {
                    let owner = all.start + self.node.shards().node_of(hash);
                    owner..owner + 1
                }
            }
        };
        let route = |fragment: &Fragment| {
            let (receivers, consumer) = match fragment.destination {
                _ if listing => (0..0, None),
                Destination::Table(_) | Destination::Shared(_) => (0..0, None),
                Destination::Client => (members(Site::Coordinator), None),
                Destination::Exchange { to, .. } => {
                    (members(fragments[to.0 as usize].site), Some(to))
                }
            };
            Route { senders: members(fragment.site), receivers, consumer }
        };
        fragments.iter().map(route).collect()
    }
}

impl Run {
    /// The next rows for the client. After `None` the query may still fail, until it has finished.
    pub async fn fetch(&mut self) -> Result<Option<RecordBatch>> {
        let Some(result) = &mut self.result else { return Ok(None) };
        match select(pin!(self.query.progress.failure()), result.next()).await {
            Either::Left((error, _)) => Err(error),
            Either::Right((batch, _)) => batch,
        }
    }

    /// Waits until every node has done its part, and gives their reports.
    pub async fn finish(&self) -> Result<Vec<Report>> {
        let mut reports = self.query.progress.outcome().await?;
        if let Some(tap) = &self.tap {
            reports.iter_mut().for_each(|it| tap.lock().add(std::mem::take(&mut it.figures)));
        }
        Ok(reports)
    }

    /// For those who will not be the ones to finish the run.
    pub fn tap(&mut self) -> Tap {
        self.tap.get_or_insert_default().clone()
    }

    /// Fails the query, unless it has finished.
    pub fn cancel(&self, reason: Error) {
        self.query.record(Err(reason));
    }

    /// Leaves the segments of a finished write where they are, for the catalog to take over.
    pub fn keep(mut self) {
        self.query.request(|| Request::Keep(self.query.id));
        self.is_kept = true;
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let query = &self.query;
        if self.is_kept || (!query.is_write() && query.progress.has_succeeded()) {
            query.node.forget(query.id);
        } else {
            query.request(|| Request::Cancel(query.id));
        }
    }
}
