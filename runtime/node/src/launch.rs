//! Gives each seat of a query to a node, and sends the nodes their fragments.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use shardlift_builtins::placement::ShardMap;
use shardlift_net::codec;
use shardlift_plan::{
    Column, Destination, Error, Fragment, Result, Settings, Site, Source, SqlState,
};
use shardlift_storage::{Layout, Piece};

use crate::cluster::Cluster;
use crate::message::{COORDINATOR, Cargo, Deploy, Deployment, Message, Purpose, Request, Route};
use crate::node::too_large;
use crate::pool::Task;
use crate::run::{Deployed, Run};
use crate::scans::{self, Gauge};
use crate::tables::{Parts, Tables};
use crate::{dictionaries, filters};

/// How often a read is run again. Each node that fails under it can use up one.
const RETRIES: usize = 4;

/// A query as the planner hands it over.
#[derive(Clone)]
pub struct Order {
    /// The root first.
    pub fragments: Vec<Fragment>,
    pub purpose: Purpose,
    pub tables: Tables,
    pub settings: Settings,
    /// The id of the client's statement, for the nodes' logs.
    pub statement: Option<u64>,
}

/// A query that is ready to be sent to its nodes.
pub struct Launch {
    cluster: Cluster,
    deployment: Arc<Deployment>,
    /// Those of the root fragment.
    columns: Vec<Column>,
    own: Shipment,
    own_fragments: Vec<Fragment>,
    /// By node.
    theirs: BTreeMap<Arc<str>, Shipment>,
    their_fragments: Cargo<Vec<Fragment>>,
    tables: Tables,
    gauge: Arc<Gauge>,
    retry: Option<Box<Retry>>,
}

/// A node's seats, and the pieces that it must have first.
#[derive(Default)]
struct Shipment {
    seats: Vec<(usize, Parts)>,
    pieces: Vec<Arc<Piece>>,
}

/// What it takes to run a read again on other copies.
pub(crate) struct Retry {
    cluster: Cluster,
    /// Without its fragments.
    order: Order,
    fragments: Arc<Vec<Fragment>>,
    gauge: Arc<Gauge>,
    /// Those under whom it has failed, the latest last.
    culprits: Vec<Arc<str>>,
}

impl Cluster {
    /// Walks the plans, so it needs a worker's stack. `rows_of` weighs the scans for the query's
    /// progress.
    pub fn prepare(&self, order: Order, rows_of: impl Fn(&Source) -> u64) -> Result<Launch> {
        // Registered data may be a stream, which can be read only once.
        let may_retry = matches!(order.purpose, Purpose::Read)
            && !self.is_embedded()
            && order.tables.arrow.is_empty();
        let again = may_retry.then(|| order.clone());
        let launch = self.prepare_avoiding(&[], order, rows_of)?;
        let (gauge, culprits) = (launch.gauge.clone(), Vec::new());
        let retry = again.map(|mut order| {
            let fragments = Arc::new(std::mem::take(&mut order.fragments));
            Box::new(Retry { cluster: self.clone(), order, fragments, gauge, culprits })
        });
        Ok(Launch { retry, ..launch })
    }

    fn prepare_avoiding(
        &self,
        culprits: &[Arc<str>],
        Order { fragments, purpose, tables, settings, statement }: Order,
        rows_of: impl Fn(&Source) -> u64,
    ) -> Result<Launch> {
        let layout = self.layout(&tables.read);
        let hosts = self.hosts(layout, culprits);
        let routes = self.routes(&fragments, &purpose, &hosts);
        let root = fragments.first().ok_or_else(|| Error::internal("there is no fragment"))?;
        let (columns, senders) = (root.plan.columns(), self.shards(&tables.read) as u64);
        // A few exchanges must not fill a node's memory.
        let room = (self.executor().memory_limit() / 32 / senders).max(64 << 10);
        let deployment = Arc::new(Deployment {
            filters: filters::routes(&fragments, &routes),
            dictionaries: dictionaries::routes(&fragments, &settings),
            scans: scans::sizes(&fragments, &routes, rows_of),
            routes,
            hosts,
            settings: Settings { exchange_buffer: settings.exchange_buffer.min(room), ..settings },
            purpose,
            statement,
        });
        self.check(&deployment, &tables)?;

        let (mut own, mut theirs) = (Shipment::default(), BTreeMap::<_, Shipment>::new());
        for seat in [COORDINATOR].into_iter().chain(deployment.remote_seats()) {
            let shipment = match seat {
                COORDINATOR => &mut own,
                _ => theirs.entry(deployment.hosts[seat].clone()).or_default(),
            };
            let (parts, pieces) =
                tables.parts(&fragments, &deployment.routes, seat, deployment.data_seats())?;
            shipment.seats.push((seat, parts));
            shipment.pieces.extend(pieces);
        }
        let is_sent =
            |fragment: &Fragment| !theirs.is_empty() && fragment.site != Site::Coordinator;
        let (sent, own_fragments): (Vec<_>, _) = fragments.into_iter().partition(is_sent);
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
            retry: None,
        })
    }

    /// By seat. Each shard is read on exactly one of its holders.
    fn hosts(&self, layout: Option<&Layout>, culprits: &[Arc<str>]) -> Vec<Arc<str>> {
        let mut hosts = vec![self.node.name().clone()];
        if let Some((layout, members)) = layout.zip(self.members()) {
            let flaws = |node: &&Arc<str>| {
                let blame = culprits.iter().rposition(|culprit| culprit == *node);
                (!members.is_up(node), blame, members.is_suspect(node))
            };
            hosts.extend(
                layout.holders.iter().filter_map(|it| it.iter().min_by_key(flaws)).cloned(),
            );
        }
        hosts
    }

    /// Fails if a node that the query needs is down.
    fn check(&self, deployment: &Deployment, tables: &Tables) -> Result<()> {
        let Some(members) = self.members() else { return Ok(()) };
        if let Some(layout) = tables.read.layout() {
            if !deployment.remote_seats().is_empty() {
                members.check_current(layout)?;
            }
            if matches!(&deployment.purpose, Purpose::Write(plan) if !plan.only_measures) {
                members.check_writable(layout)?;
            }
        }
        deployment
            .remote_seats()
            .try_for_each(|seat| members.link(&deployment.hosts[seat]).map(drop))
    }

    fn routes(&self, fragments: &[Fragment], purpose: &Purpose, hosts: &[Arc<str>]) -> Vec<Route> {
        let (all, listing) = (Deployment::seats_of(hosts), matches!(purpose, Purpose::List(_)));
        let is_up = |&seat: &usize| self.members().is_none_or(|it| it.is_up(&hosts[seat]));
        let any = all.clone().find(is_up).unwrap_or(all.start);
        let seats = |site| -> Range<usize> {
            match site {
                Site::Coordinator => COORDINATOR..COORDINATOR + 1,
                Site::AllNodes if !listing => all.clone(),
                Site::AllNodes | Site::AnyNode => any..any + 1,
                Site::Owner(hash) => {
                    let owner = all.start + ShardMap::even(all.len()).node_of(hash);
                    owner..owner + 1
                }
            }
        };
        let route = |fragment: &Fragment| {
            let (receivers, consumer) = match fragment.destination {
                _ if listing => (0..0, None),
                Destination::Table(_) | Destination::Shared(_) => (0..0, None),
                Destination::Client => (seats(Site::Coordinator), None),
                Destination::Exchange { to, .. } => {
                    (seats(fragments[to.0 as usize].site), Some(to))
                }
            };
            Route { senders: seats(fragment.site), receivers, consumer }
        };
        fragments.iter().map(route).collect()
    }
}

impl Launch {
    pub fn gauge(&self) -> &Arc<Gauge> {
        &self.gauge
    }

    pub fn start(mut self) -> Result<Run> {
        let retry = self.retry.take();
        self.deploy().map(|deployed| Run::started(deployed, retry))
    }

    /// No node hears of the query until `turn` has come.
    pub fn start_after(mut self, turn: impl Future<Output = ()> + Send + 'static) -> Run {
        let (pool, retry) = (self.cluster.executor().pool().clone(), self.retry.take());
        let start = pool.spawn(async move {
            turn.await;
            self.deploy()
        });
        Run::waiting(start, retry)
    }

    fn deploy(self) -> Result<Deployed> {
        let Self { cluster, deployment, own, their_fragments, .. } = self;
        let (node, mut last_query) = (&cluster.node, cluster.last_query.lock());
        last_query.number += 1;
        let deploy = |seats| Deploy { id: *last_query, deployment: deployment.clone(), seats };
        let holds = |pieces: Vec<Arc<Piece>>, link| {
            let new = pieces.into_iter().filter_map(move |piece| piece.take_for(link));
            new.map(|(id, bytes)| Request::Hold(id, bytes))
        };
        holds(own.pieces, 0).for_each(|request| node.obey(request, None));
        let query = node.admit(deploy(own.seats), None).remove(0);
        _ = query.scans.gauge.set(self.gauge);
        if query.take_links(cluster.members()) {
            for Shipment { seats, pieces } in self.theirs.into_values() {
                let Some(link) = query.link(seats[0].0) else { continue };
                let deploy = Request::Deploy(deploy(seats), their_fragments.clone());
                let mut requests = holds(pieces, link.number()).chain([deploy]);
                if let Err(error) = requests.try_for_each(|it| Message::Request(it).send(link)) {
                    query.report(Err(error));
                    break;
                }
            }
        }
        drop(last_query);
        node.launch(&query, Cargo::Local(self.own_fragments));
        Deployed::new(query, &self.columns, self.tables)
    }
}

impl Retry {
    /// Starts the query again if a new link or another copy may do better than `culprit`'s.
    pub fn after(&mut self, error: &Error, culprit: Arc<str>) -> Option<Task<Deployed>> {
        let damage = [SqlState::DATA_CORRUPTED, SqlState::UNDEFINED_FILE, SqlState::IO_ERROR];
        let has_copies = self.order.tables.read.layout().is_some_and(|layout| layout.copies > 1);
        let is_curable = error.code() == SqlState::CONNECTION_FAILURE
            || has_copies && damage.contains(&error.code());
        if !is_curable || culprit == *self.cluster.node.name() || self.culprits.len() == RETRIES {
            return None;
        }
        tracing::warn!(query_id = self.order.statement, node = &*culprit, "a read is run again");
        self.culprits.push(culprit);
        let (cluster, order) = (self.cluster.clone(), self.order.clone());
        let fragments = self.fragments.clone();
        let (gauge, culprits) = (self.gauge.clone(), self.culprits.clone());
        Some(self.cluster.executor().pool().spawn(async move {
            let order = Order { fragments: fragments.to_vec(), ..order };
            let launch = cluster.prepare_avoiding(&culprits, order, |_| 1)?;
            Launch { gauge, ..launch }.deploy()
        }))
    }
}

impl Drop for Retry {
    /// Dropping a deep plan takes a worker's stack.
    fn drop(&mut self) {
        let fragments = std::mem::take(&mut self.fragments);
        let work = async move {
            drop(fragments);
            Ok(())
        };
        self.cluster.executor().pool().spawn(work).detach();
    }
}
