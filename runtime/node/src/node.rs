//! A member of a cluster: it keeps its queries, and acts on messages.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use shardlift_builtins::placement::ShardMap;
use shardlift_net::{Frame, Handler, Links, Network};
use shardlift_plan::{Error, Fragment, FragmentId, Result, SqlState};
use shardlift_storage::{Home, Store};

use crate::exchange::Signal;
use crate::execute::Executor;
use crate::message::{COORDINATOR, Cargo, Deployment, Message, QueryId, Report, Request};
use crate::pool::Task;
use crate::query::Query;
use crate::tables::Parts;
use crate::write::Disk;

/// The coordinator's own node, or a data node. Clones are the same node.
#[derive(Clone)]
pub struct Node(Arc<Shared>);

struct Shared {
    executor: Executor,
    store: Arc<Store>,
    disk: Disk,
    shards: Arc<ShardMap>,
    /// `None` when this is the only node.
    links: Option<Links>,
    queries: Mutex<Queries>,
}

#[derive(Default)]
struct Queries {
    /// Dropping a query's task stops it.
    live: BTreeMap<QueryId, (Arc<Query>, Option<Task<()>>)>,
    /// Deploys arrive in order, so an unknown query up to this one has ended here, and a later
    /// one is on its way.
    last_deployed: QueryId,
    /// Signals that came before their query, each with its sender.
    early: BTreeMap<QueryId, Vec<(usize, FragmentId, Signal)>>,
}

impl Node {
    /// A node that is a whole cluster, with no socket and no I/O thread.
    pub fn alone(executor: Executor, home: Home) -> Self {
        Self::new(executor, home, None)
    }

    /// A node that answers on `network`, whose first member is the coordinator.
    pub fn serving(executor: Executor, home: Home, network: &mut Network) -> Self {
        let node = Self::new(executor, home, Some(network.links()));
        network.serve(Arc::new(node.clone()));
        node
    }

    fn new(executor: Executor, home: Home, links: Option<Links>) -> Self {
        let shards = Arc::new(ShardMap::even(data_nodes(links.as_ref()).len()));
        Self(Arc::new(Shared {
            executor,
            store: Arc::new(Store::new(home, links.as_ref().map_or(COORDINATOR, Links::me))),
            disk: Disk::default(),
            shards,
            links,
            queries: Mutex::default(),
        }))
    }

    pub fn executor(&self) -> &Executor {
        &self.0.executor
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        &self.0.store
    }

    pub(crate) fn disk(&self) -> &Disk {
        &self.0.disk
    }

    pub(crate) fn shards(&self) -> &Arc<ShardMap> {
        &self.0.shards
    }

    pub(crate) fn me(&self) -> usize {
        self.0.links.as_ref().map_or(COORDINATOR, Links::me)
    }

    /// The members that hold tables.
    pub(crate) fn data_nodes(&self) -> Range<usize> {
        data_nodes(self.0.links.as_ref())
    }

    pub(crate) fn name(&self, member: usize) -> &str {
        self.0.links.as_ref().map_or("coordinator", |links| links.name(member))
    }

    /// How many of the queries that this node knows have a part on `member`.
    pub(crate) fn queries_on(&self, member: usize) -> usize {
        self.0.queries.lock().live.values().filter(|(query, _)| query.involves(member)).count()
    }

    pub(crate) fn check_reachable(&self, member: usize) -> Result<()> {
        let Some(links) = &self.0.links else { return Ok(()) };
        let Some(reason) = links.failure(member) else { return Ok(()) };
        let message = format!("could not reach node \"{}\": {reason}", links.name(member));
        Err(Error::new(SqlState::CONNECTION_FAILURE, message))
    }

    /// Never waits. A message to this node is acted on at once.
    pub(crate) fn send(&self, to: usize, message: Message) {
        let Some(links) = self.0.links.as_ref().filter(|links| links.me() != to) else {
            return self.act(to, message);
        };
        let (lane, query) = (message.lane(), message.query());
        match (message.into_frame(), query) {
            (Ok(frame), _) => links.send(to, lane, frame),
            (Err(error), Some(query)) => self.report(query, Err(too_large(error))),
            (Err(error), None) => unreachable!("a message of a few numbers: {error}"),
        }
    }

    /// Never ends on a node without a network, which has nothing to give up on.
    pub(crate) async fn sleep(&self, duration: std::time::Duration) {
        match &self.0.links {
            Some(links) => links.sleep(duration).await,
            None => std::future::pending().await,
        }
    }

    pub(crate) fn report(&self, query: QueryId, outcome: Result<Report>) {
        self.send(COORDINATOR, Message::Report(query, outcome));
    }

    fn act(&self, from: usize, message: Message) {
        match message {
            Message::Request(request) => self.obey(request),
            Message::Report(id, outcome) => {
                if let Some(query) = self.query(id) {
                    query.record(outcome);
                }
            }
            Message::Deal(id, scan, deal) => {
                if let Some(query) = self.query(id) {
                    query.deal(from, scan, deal);
                }
            }
            Message::Progress(id, share) => {
                if let Some(gauge) = self.query(id).and_then(|it| it.scans.gauge.get().cloned()) {
                    gauge.set(from, share);
                }
            }
            Message::Signal(id, exchange, signal) => {
                let mut queries = self.0.queries.lock();
                if id > queries.last_deployed {
                    queries.early.entry(id).or_default().push((from, exchange, signal));
                } else if let Some(query) = queries.live.get(&id).map(|(query, _)| query.clone()) {
                    drop(queries);
                    query.deliver(from, exchange, signal);
                }
            }
        }
    }

    fn obey(&self, request: Request) {
        match request {
            Request::Hold(_, id, bytes) => self.store().hold(id, bytes),
            // Sent again. It runs, or has run.
            Request::Deploy(id, ..) if id <= self.0.queries.lock().last_deployed => {}
            Request::Deploy(id, deployment, parts, fragments) => {
                self.launch(&self.admit(id, deployment, parts), fragments);
            }
            Request::Cancel(id) => self.dispose(self.forget(id).and_then(|it| it.write().cloned())),
            Request::Keep(id) => {
                self.forget(id)
                    .inspect(|query| query.write().iter().for_each(|write| write.keep()));
            }
            Request::Release(unpinned) => self.dispose(Some(self.store().release(&unpinned))),
        }
    }

    /// A data node obeys on an I/O thread, which must not wait for a disk.
    fn dispose(&self, value: Option<impl Send + 'static>) {
        if let Some(value) = value.filter(|_| self.me() != COORDINATOR) {
            self.disk().dispose(value);
        }
    }

    /// Makes a query known, so that signals and reports find it.
    pub(crate) fn admit(
        &self,
        id: QueryId,
        deployment: Arc<Deployment>,
        parts: Parts,
    ) -> Arc<Query> {
        let query = Arc::new(Query::new(self.clone(), id, deployment, parts));
        let mut queries = self.0.queries.lock();
        queries.last_deployed = id;
        // Under the lock, so that no later signal overtakes these. Nothing runs yet to reply.
        for (from, exchange, signal) in queries.early.remove(&id).unwrap_or_default() {
            query.deliver(from, exchange, signal);
        }
        queries.live.insert(id, (query.clone(), None));
        query
    }

    /// Runs an admitted query's fragments, unless it has been cancelled meanwhile. A node that has
    /// too many refuses it, and the coordinator then cancels it on the others.
    pub(crate) fn launch(&self, query: &Arc<Query>, fragments: Cargo<Vec<Fragment>>) {
        let most = (self.executor().memory_limit() >> 20).clamp(256, 4096) as usize;
        if self.0.queries.lock().live.len() > most {
            let message = format!("node \"{}\" already has {most} queries", self.name(self.me()));
            let error = Error::new(SqlState::INSUFFICIENT_RESOURCES, message);
            return self.report(query.id, Err(error.with_hint("Try again later.")));
        }
        let work = query.clone().run(fragments);
        let task = self.executor().pool().spawn_for(query.account.clone(), work);
        if let Some((_, place)) = self.0.queries.lock().live.get_mut(&query.id) {
            *place = Some(task);
        }
    }

    /// Stops a query if it still runs. What it holds goes with its last driver.
    pub(crate) fn forget(&self, id: QueryId) -> Option<Arc<Query>> {
        let removed = self.0.queries.lock().live.remove(&id);
        let (query, _task) = removed?;
        query.allowance.stop.raise();
        query.account.hurry();
        Some(query)
    }

    fn query(&self, id: QueryId) -> Option<Arc<Query>> {
        self.0.queries.lock().live.get(&id).map(|(query, _)| query.clone())
    }

    /// Everything that belongs to a query holds one of these, but for early signals.
    #[cfg(test)]
    pub(crate) fn handles(&self) -> usize {
        Arc::strong_count(&self.0) + self.0.queries.lock().early.len()
    }
}

impl Handler for Node {
    fn receive(&self, from: usize, frame: Frame) -> std::io::Result<()> {
        let message = Message::from_frame(frame)?;
        if matches!(message, Message::Request(_)) && from != COORDINATOR {
            return Err(std::io::Error::new(ErrorKind::InvalidData, "it acts as the coordinator"));
        }
        self.act(from, message);
        Ok(())
    }

    /// Only reports. The coordinator alone ends a query, or a node could discard a write that is
    /// about to be committed.
    fn unreachable(&self, member: usize) {
        let live: Vec<_> = self.0.queries.lock().live.values().map(|live| live.0.clone()).collect();
        if let Err(error) = self.check_reachable(member) {
            for query in live.iter().filter(|query| query.involves(member)) {
                self.report(query.id, Err(error.clone()));
            }
        }
    }
}

fn data_nodes(links: Option<&Links>) -> Range<usize> {
    links.map_or(COORDINATOR..COORDINATOR + 1, |links| COORDINATOR + 1..links.members())
}

pub(crate) fn too_large(error: std::io::Error) -> Error {
    Error::new(SqlState::LIMIT_EXCEEDED, format!("could not send to another node: {error}"))
}
