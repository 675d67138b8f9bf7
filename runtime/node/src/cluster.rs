//! The cluster as the coordinator sees it: it deploys fragments.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use shardlift_net::codec;
use shardlift_plan::{Column, Destination, Error, Fragment, Result, Settings, Site, Source};
use shardlift_storage::{Piece, Unpinned};

use crate::execute::Executor;
use crate::filters;
use crate::message::{COORDINATOR, Cargo, Deployment, Message, Purpose, QueryId, Request, Route};
use crate::node::{Node, too_large};
use crate::query::remote_nodes;
use crate::run::{Deployed, Run};
use crate::scans::{self, Gauge};
use crate::tables::{Parts, Tables};

/// Each node acts on requests in the order in which they were made. So a query finds the pieces
/// that were sent before it, although nobody waited for them to arrive.
#[derive(Clone)]
pub struct Cluster {
    node: Node,
    /// Held while deploying, so that every node gets queries in the order of their ids.
    last_query: Arc<Mutex<QueryId>>,
}

/// A query that is ready to be sent to its nodes.
pub struct Launch {
    cluster: Cluster,
    deployment: Arc<Deployment>,
    /// Those of the root fragment.
    columns: Vec<Column>,
    own: (Parts, Vec<Arc<Piece>>),
    own_fragments: Vec<Fragment>,
    /// For each of the other nodes.
    theirs: Vec<(Parts, Vec<Arc<Piece>>)>,
    their_fragments: Cargo<Vec<Fragment>>,
    tables: Tables,
    gauge: Arc<Gauge>,
}

/// What the coordinator knows of a member.
pub struct NodeStatus {
    pub name: String,
    pub is_coordinator: bool,
    /// Its position among those that hold tables.
    pub shard: Option<usize>,
    /// Why it cannot be reached.
    pub failure: Option<Error>,
    pub queries: usize,
    /// The bytes that queries hold in memory and in spill files, if it is this process.
    pub usage: Option<(u64, u64)>,
}

impl Cluster {
    /// `node` is the coordinator's own.
    pub fn new(node: Node) -> Self {
        Self { node, last_query: Arc::default() }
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

    /// The setting, unless a few exchanges would then fill a node's memory.
    fn exchange_buffer(&self, settings: &Settings) -> u64 {
        let senders = self.node.data_nodes().len() as u64;
        settings.exchange_buffer.min((self.executor().memory_limit() / 32 / senders).max(64 << 10))
    }

    /// The coordinator first.
    pub fn nodes(&self) -> Vec<NodeStatus> {
        let status = |member| NodeStatus {
            name: self.node.name(member).to_owned(),
            is_coordinator: member == COORDINATOR,
            shard: self.node.data_nodes().position(|it| it == member),
            failure: self.node.check_reachable(member).err(),
            queries: self.node.queries_on(member),
            usage: (member == COORDINATOR).then(|| self.executor().usage()),
        };
        (COORDINATOR..self.node.data_nodes().end).map(status).collect()
    }

    /// Gets `fragments` ready, the root first. Walks their plans, so it needs a worker's stack.
    /// `rows_of` weighs the scans for the query's progress.
    pub fn prepare(
        &self,
        fragments: Vec<Fragment>,
        purpose: Purpose,
        tables: Tables,
        settings: Settings,
        rows_of: impl Fn(&Source) -> u64,
    ) -> Result<Launch> {
        let routes = self.routes(&fragments, &purpose);
        let root = fragments.first().ok_or_else(|| Error::internal("there is no fragment"))?;
        let columns = root.plan.columns();
        let deployment = Deployment {
            filters: filters::routes(&fragments, &routes),
            scans: scans::sizes(&fragments, &routes, rows_of),
            routes,
            settings: Settings { exchange_buffer: self.exchange_buffer(&settings), ..settings },
            purpose,
        };
        let (deployment, remote) = (Arc::new(deployment), |site| site != Site::Coordinator);
        let nodes = remote_nodes(&deployment);
        nodes.clone().try_for_each(|member| self.node.check_reachable(member))?;
        let parts =
            |member| tables.parts(&fragments, &deployment.routes, member, self.node.data_nodes());
        let (own, theirs) = (parts(COORDINATOR)?, nodes.clone().map(parts).collect::<Result<_>>()?);
        let (sent, own_fragments): (Vec<_>, _) =
            fragments.into_iter().partition(|fragment| !nodes.is_empty() && remote(fragment.site));
        Ok(Launch {
            cluster: self.clone(),
            deployment,
            columns,
            own,
            own_fragments,
            theirs,
            their_fragments: Cargo::Encoded(codec::encode(&sent).map_err(too_large)?.into()),
            tables,
            gauge: Arc::default(),
        })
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

impl Launch {
    pub fn gauge(&self) -> &Arc<Gauge> {
        &self.gauge
    }

    pub fn start(self) -> Result<Run> {
        self.deploy().map(Run::started)
    }

    /// No node hears of the query until `turn` has come.
    pub fn start_after(self, turn: impl Future<Output = ()> + Send + 'static) -> Run {
        let pool = self.cluster.executor().pool().clone();
        Run::waiting(pool.spawn(async move {
            turn.await;
            self.deploy()
        }))
    }

    fn deploy(self) -> Result<Deployed> {
        let Self { cluster, deployment, own: (parts, pieces), their_fragments, .. } = self;
        let mut last_query = cluster.last_query.lock();
        last_query.0 += 1;
        let id = *last_query;
        cluster.hand_over(id, &pieces, COORDINATOR);
        let query = cluster.node.admit(id, deployment.clone(), parts);
        _ = query.scans.gauge.set(self.gauge);
        for (member, (parts, pieces)) in remote_nodes(&deployment).zip(self.theirs) {
            cluster.hand_over(id, &pieces, member);
            let request = Request::Deploy(id, deployment.clone(), parts, their_fragments.clone());
            cluster.node.send(member, Message::Request(request));
        }
        drop(last_query);
        cluster.node.launch(&query, Cargo::Local(self.own_fragments));
        Deployed::new(query, &self.columns, self.tables)
    }
}
