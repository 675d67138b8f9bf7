//! The cluster as the coordinator sees it: its own node, and the others.

use std::sync::Arc;

use parking_lot::Mutex;
use shardlift_net::Network;
use shardlift_plan::{Error, Result};
use shardlift_storage::{Home, Layout, PieceId, Snapshot, Unpinned};

use crate::execute::Executor;
use crate::membership::{Allegiance, Call, Capacity, Members, Wanted, ask};
use crate::message::{Message, QueryId, Request};
use crate::node::{Duty, Node};

/// Each node acts on requests in the order in which they were made. So a query finds the pieces
/// that were sent before it, although nobody waited for them to arrive.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) node: Node,
    /// That of local nodes, which no snapshot records.
    fixed: Option<Arc<Layout>>,
    /// Held while deploying, so that every node gets queries in the order of their ids.
    pub(crate) last_query: Arc<Mutex<QueryId>>,
}

/// What the coordinator knows of a member.
pub struct NodeStatus {
    pub name: Arc<str>,
    pub address: Option<String>,
    pub is_coordinator: bool,
    /// The one that it is the first choice for.
    pub shard: Option<usize>,
    /// Why it cannot be reached.
    pub failure: Option<Error>,
    pub capacity: Option<Capacity>,
    pub queries: usize,
    /// The bytes that queries hold in memory and in spill files, if it is this process.
    pub usage: Option<(u64, u64)>,
}

impl Cluster {
    /// One node, inside this process.
    pub fn alone(executor: Executor, home: &Home) -> Self {
        Self::new(executor, home, Duty::Alone("coordinator".into()))
    }

    /// Nodes that never change, and that live no longer than their coordinator.
    pub fn fixed(executor: Executor, home: &Home, network: &Network, layout: Layout) -> Self {
        let cluster =
            Self::configured(executor, home, network, Allegiance::new(0, 0, &layout), &layout);
        Self { fixed: Some(Arc::new(layout)), ..cluster }
    }

    /// Nodes whose layout is a part of each snapshot. `layout` is that of the latest.
    pub fn configured(
        executor: Executor,
        home: &Home,
        network: &Network,
        claim: Allegiance,
        layout: &Layout,
    ) -> Self {
        let members =
            Arc::new(Members::new(network.links().clone(), claim.clone(), home.opening()));
        let cluster = Self::new(executor, home, Duty::Leads(members.clone()));
        network.serve(Arc::new(cluster.node.clone()));
        members.proclaim(claim, layout.nodes.clone(), layout.standby.as_ref());
        cluster
    }

    fn new(executor: Executor, home: &Home, duty: Duty) -> Self {
        let last_query = Arc::new(Mutex::new(QueryId { opening: home.opening(), number: 0 }));
        Self { node: Node::new(executor, home.clone(), duty), fixed: None, last_query }
    }

    pub fn executor(&self) -> &Executor {
        self.node.executor()
    }

    /// `None` if the coordinator's own node holds the tables.
    pub fn members(&self) -> Option<&Arc<Members>> {
        if let Duty::Leads(members) = self.node.duty() { Some(members) } else { None }
    }

    pub fn is_embedded(&self) -> bool {
        self.members().is_none()
    }

    /// `None` if the coordinator's own node holds the tables.
    pub fn layout<'a>(&'a self, snapshot: &'a Snapshot) -> Option<&'a Layout> {
        snapshot.layout().or(self.fixed.as_ref()).map(|layout| &**layout)
    }

    /// How many instances a fragment has that runs on all nodes.
    pub fn shards(&self, snapshot: &Snapshot) -> usize {
        self.layout(snapshot).map_or(1, Layout::shards)
    }

    /// The coordinator first, and then the data nodes.
    pub fn nodes(&self, snapshot: &Snapshot) -> Vec<NodeStatus> {
        let (layout, queries) = (self.layout(snapshot), self.node.queries());
        let mut all = vec![NodeStatus {
            name: self.node.name().clone(),
            address: layout.map(|layout| layout.coordinator.address.clone()),
            is_coordinator: true,
            shard: layout.is_none().then_some(0),
            failure: None,
            capacity: Some(self.node.capacity()),
            queries: queries.len(),
            usage: Some(self.executor().usage()),
        }];
        let Some((layout, members)) = layout.zip(self.members()) else { return all };
        all.extend(layout.nodes.iter().enumerate().map(|(position, node)| {
            let found = members.find(&node.name);
            NodeStatus {
                name: node.name.clone(),
                address: Some(node.address.clone()),
                is_coordinator: false,
                shard: (position < layout.shards()).then_some(position),
                capacity: found.as_ref().ok().map(|(_, capacity)| *capacity),
                failure: found.err(),
                queries: queries.iter().filter(|query| query.involves(&node.name)).count(),
                usage: None,
            }
        }));
        all
    }

    /// Fails unless each shard has a holder that is up.
    pub fn check_readable(&self, snapshot: &Snapshot) -> Result<()> {
        let Some((layout, members)) = self.layout(snapshot).zip(self.members()) else {
            return Ok(());
        };
        members.check_current(layout)?;
        let lost = layout.holders.iter().find(|all| !all.iter().any(|node| members.is_up(node)));
        lost.into_iter().flatten().try_for_each(|node| members.link(node).map(drop))
    }

    /// Has every member forget what no snapshot has any more.
    pub fn release(&self, unpinned: Unpinned) {
        let links = self.members().map(|members| members.all_links()).unwrap_or_default();
        // What a node misses here, it drops when it next joins or is swept.
        for link in &links {
            _ = Message::Request(Request::Release(unpinned.clone())).send(link);
        }
        self.node.obey(Request::Release(unpinned), None);
    }

    /// Says whether all writes that have started by now have been kept or dropped.
    pub fn writes_so_far(&self) -> impl Fn() -> bool {
        let (node, last) = (self.node.clone(), *self.last_query.lock());
        move || !node.queries().iter().any(|query| query.is_write() && query.id <= last)
    }

    /// A node that is shutting down still does this, so that its last writes can commit.
    pub async fn fetch(&self, member: &str, wanted: Wanted) -> Result<()> {
        match self.other(member) {
            Some(members) => ask(&members.obeying(member)?.0, &Call::Fetch(wanted)).await,
            None => self.node.clone().fetch(wanted).await,
        }
    }

    /// The files that `member` has.
    pub async fn inventory(&self, member: &str) -> Result<Vec<PieceId>> {
        match self.other(member) {
            Some(members) => ask(&members.link(member)?, &Call::Inventory).await,
            None => self.node.clone().inventory().await,
        }
    }

    pub async fn remove(&self, member: &str, files: Vec<PieceId>) -> Result<()> {
        match self.other(member) {
            Some(members) => ask(&members.link(member)?, &Call::Remove(files)).await,
            None => self.node.clone().remove(files).await,
        }
    }

    fn other(&self, member: &str) -> Option<&Arc<Members>> {
        self.members().filter(|_| member != &**self.node.name())
    }
}
