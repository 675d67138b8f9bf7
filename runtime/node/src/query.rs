//! One seat's part of a query: its ends of the exchanges, and the task that runs its fragments.
//!
//! A query has a seat for the coordinator and one for each shard. Whichever holder of a shard has
//! its seat, the fragments and the exchanges are the same.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::{join, try_join_all};
use futures_util::stream::FuturesUnordered;
use shardlift_builtins::account::LEAST_SPILLED;
use shardlift_builtins::placement::ShardMap;
use shardlift_net::Link;
use shardlift_plan::{
    Destination, Error, Exchange, Fragment, FragmentId, JoinFilterId, Operator, Result, Scan,
};
use shardlift_storage::{Share, Write};

use crate::deal::Deals;
use crate::dictionaries::Dictionaries;
use crate::exchange::{Inbox, Outbox, Post, Signal};
use crate::execute::Allowance;
use crate::filters::Filter;
use crate::instance::Instance;
use crate::message::{COORDINATOR, Cargo, Deployment, News, Note, Purpose, QueryId, Report};
use crate::node::Node;
use crate::pool::Account;
use crate::post::Wires;
use crate::progress::Progress;
use crate::relay::Relay;
use crate::scans::Scans;
use crate::spool::spools;
use crate::tables::{LocalTables, Parts};

pub(crate) struct Query {
    pub id: QueryId,
    pub seat: usize,
    pub node: Node,
    pub wires: Arc<Wires>,
    pub shards: Arc<ShardMap>,
    pub deployment: Arc<Deployment>,
    pub allowance: Allowance,
    /// By sending fragment.
    exchanges: Vec<Ends>,
    pub filters: Vec<Filter>,
    pub dictionaries: Vec<Dictionaries>,
    pub deals: Deals,
    /// Of join filters and dictionaries, to other processes.
    bytes_sent: AtomicU64,
    tables: Result<LocalTables>,
    /// Used on the coordinator only.
    pub progress: Progress,
    pub relay: Relay,
    pub scans: Scans,
    /// What its tasks on this node are charged to.
    pub account: Arc<Account>,
}

/// The ends of one exchange that lie on this node.
struct Ends {
    outbox: Option<Arc<Outbox>>,
    inbox: Option<Arc<Inbox>>,
}

impl Query {
    /// `leader` is the link to the coordinator, unless this is its own node.
    pub fn new(
        node: Node,
        id: QueryId,
        seat: usize,
        deployment: Arc<Deployment>,
        parts: Parts,
        leader: Option<Link>,
    ) -> Arc<Self> {
        let wires = Arc::new(Wires::new(node.clone(), id, seat, leader));
        let (me, buffer) = (seat, deployment.settings.exchange_buffer.max(1));
        let allowance = node.executor().allowance(&deployment.settings);
        let hosts = &deployment.hosts;
        let near: Vec<_> = (0..hosts.len()).filter(|&at| hosts.get(at) == hosts.get(me)).collect();
        let exchanges = (0..).map(FragmentId).zip(&deployment.routes).map(|(exchange, route)| {
            let wires = wires.clone();
            let post: Post =
                Arc::new(move |to, signal| wires.send(to, Note::Signal(exchange, signal)));
            let outbox = (route.senders.contains(&me) && !route.receivers.is_empty()).then(|| {
                Outbox::new(me, near.clone(), route.receivers.clone(), buffer, post.clone())
            });
            let inbox = route.receivers.contains(&me).then(|| {
                let in_flow = (2 * buffer as usize).saturating_mul(route.senders.len());
                let shelf = allowance.shelf(&deployment.settings, in_flow);
                Inbox::new(route.senders.clone(), buffer, post, shelf)
            });
            Ends { outbox: outbox.map(Arc::new), inbox: inbox.map(Arc::new) }
        });
        let exchanges = exchanges.collect();
        let tables = LocalTables::find(node.store(), parts, &deployment.purpose);
        let progress = Progress::new(1 + deployment.remote_seats().len());
        let filters = deployment.filters.iter().map(Filter::new).collect();
        Arc::new(Self {
            id,
            seat,
            node,
            wires,
            shards: Arc::new(ShardMap::even(deployment.data_seats().len())),
            allowance,
            exchanges,
            filters,
            dictionaries: deployment.dictionaries.iter().map(Dictionaries::new).collect(),
            deals: Deals::default(),
            bytes_sent: 0.into(),
            tables,
            progress,
            relay: Relay::default(),
            scans: Scans::new(&deployment.scans),
            account: Account::new(&deployment.settings.allotment, deployment.settings.is_heavy),
            deployment,
        })
    }

    /// Tells the coordinator now and then how far this node's scans are.
    pub fn note_progress(&self, scanned: Option<(&Scan, f64)>) {
        if let Some(share) = self.scans.advance(&self.deployment.scans, scanned) {
            self.send(COORDINATOR, Note::Progress(share));
        }
    }

    pub fn tables(&self) -> Result<&LocalTables> {
        self.tables.as_ref().map_err(Error::clone)
    }

    /// This node's part of the query's write, if it has one.
    pub fn write(&self) -> Option<&Arc<Write>> {
        self.tables.as_ref().ok()?.write.as_ref()
    }

    pub fn is_write(&self) -> bool {
        matches!(self.deployment.purpose, Purpose::Write(_))
    }

    /// From now on the coordinator says when the written segments are to go.
    pub fn keep(&self) {
        self.write().inspect(|write| write.keep());
    }

    pub fn outbox(&self, exchange: FragmentId) -> Option<&Arc<Outbox>> {
        self.exchanges.get(exchange.0 as usize)?.outbox.as_ref()
    }

    pub fn inbox(&self, exchange: FragmentId) -> Option<&Arc<Inbox>> {
        self.exchanges.get(exchange.0 as usize)?.inbox.as_ref()
    }

    /// A join filter that crosses from one fragment to another.
    pub fn filter(&self, id: JoinFilterId) -> Option<&Filter> {
        self.filters.iter().find(|filter| filter.id() == id)
    }

    pub fn count_sent(&self, bytes: u64) {
        self.bytes_sent.fetch_add(bytes, Relaxed);
    }

    /// Tells all who send to `consumer` on this node to stop.
    pub fn close_inboxes(&self, consumer: FragmentId) {
        let exchanges = self.exchanges.iter().zip(&self.deployment.routes);
        let own = exchanges.filter(|(_, route)| route.consumer == Some(consumer));
        own.filter_map(|(ends, _)| ends.inbox.as_ref()).for_each(|inbox| inbox.close());
    }

    /// Takes a note that the member `sender` has sent from the seat `from`.
    pub fn accept(&self, sender: &Arc<str>, from: usize, note: Note) {
        match note {
            _ if self.deployment.hosts.get(from) != Some(sender) => {}
            Note::Report(outcome) => self.record(sender, outcome),
            Note::Progress(share) => {
                self.scans.gauge.get().into_iter().for_each(|it| it.set(from, share))
            }
            Note::Signal(exchange, signal) => self.deliver(from, exchange, signal),
            Note::Bundle(bundle) => self.take_bundle(from, bundle),
            Note::Deal(scan, deal) => self.deal(from, scan, deal),
        }
    }

    pub fn deliver(&self, from: usize, exchange: FragmentId, signal: Signal) {
        match (signal, self.outbox(exchange), self.inbox(exchange)) {
            (Signal::Keys(id, keys), ..) => {
                if let Some(filter) = self.filter(id) {
                    filter.deliver(keys);
                }
            }
            (Signal::Entries(entries), ..) => {
                if let Some(it) = self.dictionaries.iter().find(|it| it.scanner() == exchange) {
                    it.deliver(entries);
                }
            }
            (Signal::Reply(reply), Some(outbox), _) => outbox.deliver(from, reply),
            (signal, _, Some(inbox)) => inbox.deliver(from, signal),
            _ => {}
        }
    }

    /// All that this seat does for the query.
    pub async fn run(self: Arc<Self>, fragments: Cargo<Vec<Fragment>>) -> Result<()> {
        join(self.run_and_report(fragments), self.pass_filters_on()).await;
        Ok(())
    }

    async fn run_and_report(self: &Arc<Self>, fragments: Cargo<Vec<Fragment>>) {
        let outcome = self.run_fragments(fragments).await;
        if let (Err(error), true) = (&outcome, self.seat != COORDINATOR) {
            let (query_id, code) = (self.deployment.statement, error.code());
            tracing::info!(query_id, %code, "a query has failed here");
            self.node.store().has_damage().then(|| self.node.tell(News::Damage));
        }
        self.report(outcome);
        // The coordinator has yet to hear from the others, and a write to hear of its fate.
        if self.seat != COORDINATOR && self.write().is_none() {
            self.node.forget(self);
        }
    }

    /// The coordinator's report does not wait for this: its fragments may end before a join is built.
    async fn pass_filters_on(&self) {
        let filters = self.filters.iter().filter(|_| self.seat == COORDINATOR);
        if let Err(error) = try_join_all(filters.map(|filter| filter.pass_on(self))).await {
            self.report(Err(error));
        }
    }

    async fn run_fragments(self: &Arc<Self>, fragments: Cargo<Vec<Fragment>>) -> Result<Report> {
        self.await_links().await?;
        self.tables()?;
        let started = (self.seat != COORDINATOR).then(cpu_time);
        let mut fragments = fragments.open(&self.deployment.settings)?;
        self.divide_estimates(&mut fragments);
        self.dictionaries.iter().try_for_each(|dictionaries| dictionaries.tell(self))?;
        let own = fragments.iter().filter(|fragment| self.share(fragment.id).is_some());
        let spools = Arc::new(spools(own, || {
            self.allowance.shelf(&self.deployment.settings, LEAST_SPILLED)
        }));
        let instances = fragments.into_iter().filter_map(|fragment| {
            let work =
                Instance::run(self.clone(), self.share(fragment.id)?, spools.clone(), fragment);
            Some(self.node.executor().pool().spawn(work))
        });
        let instances: FuturesUnordered<_> = instances.collect();
        let mut report =
            instances.try_fold(Report::default(), |all, one| async { Ok(all.and(one)) }).await?;
        report.bytes_sent += self.bytes_sent.load(Relaxed);
        if let Some(started) = started {
            report.rows_received =
                self.exchanges.iter().flat_map(|ends| &ends.inbox).map(|inbox| inbox.rows()).sum();
            report.cpu_time = cpu_time().saturating_sub(started);
        }
        self.node.executor().print_code(&mut report.figures)?;
        Ok(report)
    }

    /// The optimizer counts the rows of the whole cluster, and kernels are chosen for one node's.
    fn divide_estimates(&self, fragments: &mut [Fragment]) {
        let is_broadcast = |fragment: &&Fragment| {
            matches!(
                fragment.destination,
                Destination::Exchange { exchange: Exchange::Broadcast, .. }
            )
        };
        let broadcast: Vec<_> = fragments.iter().filter(is_broadcast).map(|it| it.id).collect();
        let is_whole = |leaf: &Operator| matches!(leaf, Operator::Receive { from, .. } if broadcast.contains(from));
        for fragment in fragments {
            if let Some(share) = self.share(fragment.id).filter(|share| share.nodes > 1) {
                fragment.plan.divide_estimates(share.nodes, &is_whole);
            }
        }
    }

    /// Which of the fragment's instances runs on this node, if any.
    fn share(&self, fragment: FragmentId) -> Option<Share> {
        let senders = self.deployment.seats(fragment);
        let node = senders.clone().position(|seat| seat == self.seat)?;
        Some(Share { node, nodes: senders.len() })
    }
}

/// What all threads of this process have used.
fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `time`, and leaves it alone if it fails.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
