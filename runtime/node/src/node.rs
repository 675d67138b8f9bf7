//! A member of a cluster: it keeps its queries, and acts on messages.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use shardlift_net::{Answer, Frame, Handler, Link, Links, Network, Role};
use shardlift_plan::{Error, Fragment, Result, SqlState};
use shardlift_storage::{Home, NodeFolder, Store};

use crate::deal::Deal;
use crate::execute::Executor;
use crate::membership::{Allegiance, Capacity, Decree, Members, Obedience, unreachable};
use crate::message::{Address, Cargo, Deploy, Message, News, Note, QueryId, Request};
use crate::pool::Task;
use crate::query::Query;
use crate::write::Disk;

/// How long a link may take to come up when it is needed. A node that has just joined has none.
const LINK_PATIENCE: Duration = Duration::from_secs(4);

/// How often a node that shuts down looks whether its queries have ended.
const DRAIN_TICK: Duration = Duration::from_millis(100);

/// The coordinator's own node, or a data node. Clones are the same node.
#[derive(Clone)]
pub struct Node(Arc<Shared>);

struct Shared {
    executor: Executor,
    store: Arc<Store>,
    disk: Disk,
    duty: Duty,
    queries: Mutex<Queries>,
}

pub(crate) enum Duty {
    /// A whole cluster, with no socket and no I/O thread. It has a name too.
    Alone(Arc<str>),
    Leads(Arc<Members>),
    Obeys(Arc<Obedience>),
}

/// Dropping the task stops the query.
type Live = (Arc<Query>, Option<Task<()>>);

#[derive(Default)]
struct Queries {
    /// By seat too.
    live: BTreeMap<(QueryId, usize), Live>,
    /// Deploys arrive in order, so an unknown query up to this one has ended here, and a later
    /// one is on its way.
    last_deployed: QueryId,
    /// Signals that came before their query, each with the name of its sender.
    early: BTreeMap<QueryId, Vec<(Arc<str>, Address, Note)>>,
}

impl Node {
    /// A data node that answers on `network`. One that is to outlive its coordinator has a folder,
    /// and perhaps a note there.
    pub fn serving(
        executor: Executor,
        home: Home,
        network: &Network,
        folder: Option<(NodeFolder, Option<Allegiance>)>,
    ) -> Self {
        let (folder, stored) = folder.unzip();
        let obedience = Obedience::new(network.links().clone(), folder, stored.flatten());
        let node = Self::new(executor, home, Duty::Obeys(Arc::new(obedience)));
        network.serve(Arc::new(node.clone()));
        node
    }

    pub(crate) fn new(executor: Executor, home: Home, duty: Duty) -> Self {
        let last_deployed = QueryId { opening: home.opening(), number: 0 };
        let queries = Mutex::new(Queries { last_deployed, ..Queries::default() });
        let (store, disk) = (Arc::new(Store::new(home)), Disk::default());
        Self(Arc::new(Shared { executor, store, disk, duty, queries }))
    }

    pub fn executor(&self) -> &Executor {
        &self.0.executor
    }

    pub fn capacity(&self) -> Capacity {
        let executor = self.executor();
        Capacity { workers: executor.pool().threads(), memory: executor.memory_limit() }
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        &self.0.store
    }

    pub(crate) fn disk(&self) -> &Disk {
        &self.0.disk
    }

    pub(crate) fn duty(&self) -> &Duty {
        &self.0.duty
    }

    fn links(&self) -> Option<&Links> {
        match self.duty() {
            Duty::Alone(_) => None,
            Duty::Leads(members) => Some(members.links()),
            Duty::Obeys(obedience) => Some(&obedience.links),
        }
    }

    pub(crate) fn name(&self) -> &Arc<str> {
        match self.duty() {
            Duty::Alone(name) => name,
            Duty::Leads(members) => members.links().name(),
            Duty::Obeys(obedience) => obedience.links.name(),
        }
    }

    /// The queries that this node knows, one for each of their seats here.
    pub(crate) fn queries(&self) -> Vec<Arc<Query>> {
        self.0.queries.lock().live.values().map(|(query, _)| query.clone()).collect()
    }

    pub fn query_count(&self) -> usize {
        self.0.queries.lock().live.len()
    }

    /// Fails unless this data node has a coordinator.
    pub fn check_led(&self) -> Result<()> {
        let message = "this node has no connection to a coordinator";
        self.leader().map(drop).ok_or_else(|| Error::new(SqlState::CONNECTION_FAILURE, message))
    }

    fn leader(&self) -> Option<Link> {
        let Duty::Obeys(obedience) = self.duty() else { return None };
        let leader = obedience.leader().as_ref().map(|(link, _)| link.clone());
        leader.filter(|link| link.failure().is_none())
    }

    /// Asks the coordinator for no more queries, and waits up to `patience` for the others to end.
    pub fn drain(&self, patience: Duration) {
        let start = Instant::now();
        self.tell(News::Leaving);
        // A deploy may be on its way.
        std::thread::sleep(DRAIN_TICK);
        while self.query_count() > 0 && start.elapsed() < patience {
            std::thread::sleep(DRAIN_TICK);
        }
    }

    pub(crate) fn tell(&self, news: News) {
        self.leader().inspect(|link| _ = Message::News(news).send(link));
    }

    pub(crate) async fn link_to(&self, peer: &str) -> Result<Link> {
        let links = self.links().ok_or_else(|| Error::internal("there is no other node"))?;
        links.wait_for(peer, LINK_PATIENCE).await.ok_or_else(|| {
            let detail = format!("It was node \"{}\" that tried.", self.name());
            unreachable(peer, Role::Node, &links.failure(peer)).with_detail(detail)
        })
    }

    /// Never ends on a node without a network, which has nothing to give up on.
    pub(crate) async fn sleep(&self, duration: Duration) {
        match self.links() {
            Some(links) => links.sleep(duration).await,
            None => std::future::pending().await,
        }
    }

    /// Gets ready for the requests on a new link of a coordinator.
    pub(crate) fn rejoin(&self, &Decree { opening, link, .. }: &Decree) {
        let mut queries = self.0.queries.lock();
        if queries.last_deployed.opening != opening {
            queries.last_deployed = QueryId { opening, number: 0 };
        }
        queries.early.clear();
        drop(queries);
        drop(self.store().rejoin(opening, link));
    }

    /// Hands a note from the member `sender` to the seat that it is for.
    pub(crate) fn deliver(&self, sender: &Arc<str>, address: Address, note: Note) {
        let (mut queries, id) = (self.0.queries.lock(), address.query);
        let is_due = id.opening == queries.last_deployed.opening && id > queries.last_deployed;
        if is_due && matches!(self.duty(), Duty::Obeys(_)) {
            queries.early.entry(id).or_default().push((sender.clone(), address, note));
        } else if let Some(query) = queries.live.get(&(id, address.to)).map(|it| it.0.clone()) {
            drop(queries);
            query.accept(sender, address.from, note);
        }
    }

    /// `leader` is the link that it came on, unless this is the coordinator's own node.
    pub(crate) fn obey(&self, request: Request, leader: Option<&Link>) {
        match request {
            Request::Hold(id, bytes) => self.store().hold(id, bytes),
            // Sent again. It runs, or has run.
            Request::Deploy(deploy, _) if deploy.id <= self.0.queries.lock().last_deployed => {}
            Request::Deploy(deploy, fragments) => {
                for query in self.admit(deploy, leader) {
                    self.launch(&query, fragments.clone());
                }
            }
            Request::Cancel(id) => {
                let writes = self.forget_all(id).into_iter().filter_map(|it| it.write().cloned());
                writes.for_each(|write| self.dispose(write));
            }
            Request::Keep(id) => self.forget_all(id).iter().for_each(|query| query.keep()),
            Request::Release(unpinned) => {
                self.dispose(self.store().release(&unpinned));
                if leader.is_some() && !unpinned.files.is_empty() {
                    let store = self.store().clone();
                    self.disk().detach(move || store.remove(&unpinned.files));
                }
            }
        }
    }

    /// A data node obeys on an I/O thread, which must not wait for a disk.
    fn dispose(&self, value: impl Send + 'static) {
        if matches!(self.duty(), Duty::Obeys(_)) {
            self.disk().detach(|| drop(value));
        }
    }

    /// Makes a query's seats on this node known, so that signals and reports find them.
    pub(crate) fn admit(&self, deploy: Deploy, leader: Option<&Link>) -> Vec<Arc<Query>> {
        let Deploy { id, deployment, seats } = deploy;
        let new = |(seat, parts)| {
            Query::new(self.clone(), id, seat, deployment.clone(), parts, leader.cloned())
        };
        let seats: Vec<_> = seats.into_iter().map(new).collect();
        let mut queries = self.0.queries.lock();
        queries.last_deployed = id;
        // Under the lock, so that no later signal overtakes these. Nothing runs yet to reply.
        while let Some(early) = queries.early.first_entry().filter(|it| *it.key() <= id) {
            for (sender, Address { query, from, to }, note) in early.remove() {
                let seat = seats.iter().find(|it| (it.id, it.seat) == (query, to));
                seat.inspect(|seat| seat.accept(&sender, from, note));
            }
        }
        queries.live.extend(seats.iter().map(|query| ((id, query.seat), (query.clone(), None))));
        seats
    }

    /// Runs an admitted query's fragments, unless it has been cancelled meanwhile. A node that has
    /// too many refuses it, and the coordinator then cancels it on the others.
    pub(crate) fn launch(&self, query: &Arc<Query>, fragments: Cargo<Vec<Fragment>>) {
        let most = (self.executor().memory_limit() >> 20).clamp(256, 4096) as usize;
        if self.query_count() > most {
            let message = format!("node \"{}\" already has {most} queries", self.name());
            let error = Error::new(SqlState::INSUFFICIENT_RESOURCES, message);
            return query.report(Err(error.with_hint("Try again later.")));
        }
        let work = query.clone().run(fragments);
        let task = self.executor().pool().spawn_for(query.account.clone(), work);
        if let Some((_, place)) = self.0.queries.lock().live.get_mut(&(query.id, query.seat)) {
            *place = Some(task);
        }
    }

    /// Stops a query on one seat if it still runs. What it holds goes with its last driver.
    pub(crate) fn forget(&self, query: &Query) {
        let _task = self.0.queries.lock().live.remove(&(query.id, query.seat));
        query.allowance.stop.raise();
        query.account.hurry();
    }

    fn forget_all(&self, id: QueryId) -> Vec<Arc<Query>> {
        let queries = self.0.queries.lock();
        let seats = queries.live.range((id, 0)..(id, usize::MAX));
        let seats: Vec<_> = seats.map(|(_, (query, _))| query.clone()).collect();
        drop(queries);
        seats.iter().for_each(|query| self.forget(query));
        seats
    }

    /// On the coordinator: acts on what a node says of itself.
    fn hear(&self, members: &Arc<Members>, from: &Link, news: News) {
        match news {
            News::Unlinked(peer) => members.investigate(from.name(), &peer),
            News::Leaving => members.note_leaving(from),
            News::Damage => members.note_damage(from.name()),
            // The node may be done with a query whose rows are lost on their way to the peer.
            News::Lost { peer, reason, last } => {
                members.investigate(from.name(), &peer);
                let error = unreachable(&peer, Role::Node, &reason);
                let both = |query: &&Arc<Query>| {
                    query.id <= last && query.uses(from) && query.involves(&peer)
                };
                self.queries().iter().filter(both).for_each(|it| it.interrupt(&peer, &error));
            }
        }
    }

    /// Everything that belongs to a query holds one of these, but for early signals.
    #[cfg(test)]
    pub(crate) fn handles(&self) -> usize {
        Arc::strong_count(&self.0) + self.0.queries.lock().early.len()
    }
}

impl Handler for Node {
    fn linked(&self, link: &Link) {
        if let Duty::Leads(members) = self.duty() {
            members.linked(link);
        }
    }

    fn receive(&self, from: &Link, frame: Frame) -> std::io::Result<()> {
        match (Message::from_frame(frame)?, self.duty()) {
            (Message::Note(address, note), Duty::Leads(_))
            | (
                Message::Note(
                    address,
                    note @ (Note::Signal(..) | Note::Bundle(_) | Note::Deal(_, Deal::Answer(_))),
                ),
                _,
            ) => {
                self.deliver(from.name(), address, note);
            }
            (Message::News(news), Duty::Leads(members)) if members.lists(from) => {
                self.hear(members, from, news);
            }
            (Message::Request(request), Duty::Obeys(obedience))
                if from.role() == Role::Coordinator =>
            {
                if let Some((leader, _)) = obedience.leader().as_ref().filter(|it| it.0 == *from) {
                    self.obey(request, Some(leader));
                }
            }
            _ => return Err(std::io::Error::new(ErrorKind::InvalidData, "it oversteps its role")),
        }
        Ok(())
    }

    fn answer(&self, from: &Link, request: Frame) -> Answer {
        Box::pin(self.clone().answer_call(from.clone(), request))
    }

    fn lost(&self, link: &Link) {
        let (peer, reason) = (link.name().clone(), link.failure().unwrap_or_default().to_owned());
        let mut queries = self.queries();
        queries.retain(|query| query.uses(link));
        match self.duty() {
            Duty::Leads(members) => {
                let error = unreachable(&peer, link.role(), &reason);
                queries.iter().for_each(|query| query.interrupt(&peer, &error));
                members.lost(link);
            }
            _ if link.role() == Role::Node => {
                let last = self.0.queries.lock().last_deployed;
                self.tell(News::Lost { peer, reason, last });
            }
            // A write may be about to be committed, so its files stay until a coordinator decides.
            _ => queries.iter().for_each(|orphan| {
                orphan.keep();
                self.forget(orphan);
            }),
        }
    }
}

pub(crate) fn too_large(error: std::io::Error) -> Error {
    Error::new(SqlState::LIMIT_EXCEEDED, format!("could not send to another node: {error}"))
}
