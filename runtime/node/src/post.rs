//! How a query's seats reach each other, and what becomes of the query when one cannot.
//!
//! A query keeps the links that it started with. A new link to the same node is of no use to it,
//! because frames may have been lost in between.

use std::sync::{Arc, OnceLock};

use shardlift_net::{Link, Role};
use shardlift_plan::{Error, FragmentId, Result};

use crate::membership::{Members, unreachable};
use crate::message::{Address, COORDINATOR, Message, News, Note, QueryId, Report, Request};
use crate::node::Node;
use crate::query::Query;

pub(crate) struct Wires {
    node: Node,
    query: QueryId,
    seat: usize,
    /// On a data node: the link that the query came on.
    leader: Option<Link>,
    /// By seat, for those on other data nodes. They are there before any fragment runs.
    peers: OnceLock<Vec<Option<Link>>>,
}

impl Wires {
    pub fn new(node: Node, query: QueryId, seat: usize, leader: Option<Link>) -> Self {
        Self { node, query, seat, leader, peers: OnceLock::new() }
    }

    /// `None` for a seat on this node.
    fn link(&self, seat: usize) -> Option<&Link> {
        match seat {
            COORDINATOR => self.leader.as_ref(),
            _ => self.peers.get()?.get(seat)?.as_ref(),
        }
    }

    /// Never waits. A note for a seat on this node is acted on at once.
    pub fn send(&self, to: usize, note: Note) {
        let address = Address { query: self.query, from: self.seat, to };
        match self.link(to) {
            None => self.node.deliver(self.node.name(), address, note),
            Some(link) => {
                if let Err(error) = Message::Note(address, note).send(link) {
                    self.send(COORDINATOR, Note::Report(Err(error)));
                }
            }
        }
    }
}

impl Query {
    pub fn send(&self, to: usize, note: Note) {
        self.wires.send(to, note);
    }

    pub fn report(&self, outcome: Result<Report>) {
        self.send(COORDINATOR, Note::Report(outcome));
    }

    pub fn link(&self, seat: usize) -> Option<&Link> {
        self.wires.link(seat)
    }

    pub fn uses(&self, link: &Link) -> bool {
        (0..self.deployment.hosts.len()).any(|seat| self.link(seat) == Some(link))
    }

    pub fn involves(&self, node: &str) -> bool {
        self.deployment.remote_seats().any(|seat| *self.deployment.hosts[seat] == *node)
    }

    /// The seats that lie on other data nodes, with the names of these.
    fn elsewhere(&self) -> impl Iterator<Item = (usize, &Arc<str>)> {
        let seats = self.deployment.remote_seats();
        let hosts = self.deployment.hosts.iter().enumerate();
        hosts.filter(move |(seat, host)| seats.contains(seat) && *host != self.node.name())
    }

    /// On a data node. The coordinator hears of it if one of these links closes later.
    pub async fn await_links(&self) -> Result<()> {
        if self.seat != COORDINATOR {
            let mut peers = vec![None; self.deployment.hosts.len()];
            for (seat, host) in self.elsewhere() {
                let link = self.node.link_to(host).await;
                peers[seat] =
                    Some(link.inspect_err(|_| self.node.tell(News::Unlinked(host.clone())))?);
            }
            _ = self.wires.peers.set(peers);
        }
        Ok(())
    }

    /// On the coordinator, once the query is admitted. Fails it and gives `false` if a node is down.
    pub fn take_links(&self, members: Option<&Arc<Members>>) -> bool {
        let Some(members) = members else { return true };
        let mut peers = vec![None; self.deployment.hosts.len()];
        for (seat, host) in self.elsewhere() {
            match members.link(host) {
                Ok(link) => peers[seat] = Some(link),
                Err(error) => {
                    self.interrupt(host, &error);
                    return false;
                }
            }
        }
        // One may have closed before it could be found here.
        let mut links = self.wires.peers.get_or_init(|| peers).iter().flatten();
        let closed = links.find_map(|link| Some((link.name(), link.failure()?)));
        closed
            .inspect(|(node, why)| self.interrupt(node, &unreachable(node, Role::Node, why)))
            .is_none()
    }

    /// On the coordinator: takes in the report of the member `of`. The first error cancels the query.
    pub fn record(&self, of: &Arc<str>, outcome: Result<Report>) {
        if self.progress.record(of, outcome) {
            self.request(|| Request::Cancel(self.id));
        }
    }

    /// On the coordinator: a link to `node` has closed. Reports overtake rows, so the client's may
    /// be lost even if all nodes are done.
    pub fn interrupt(&self, node: &Arc<str>, error: &Error) {
        self.record(node, Err(error.clone()));
        if self.deployment.routes.first().is_some_and(|root| root.senders.start != COORDINATOR) {
            self.inbox(FragmentId(0)).inspect(|inbox| inbox.interrupt(error));
        }
    }

    /// On the coordinator: sends a request to every node of the query, its own included. A node with
    /// several seats gets it several times.
    pub fn request(&self, request: impl Fn() -> Request) {
        for link in self.deployment.remote_seats().filter_map(|seat| self.link(seat)) {
            _ = Message::Request(request()).send(link);
        }
        self.node.obey(request(), None);
    }
}
