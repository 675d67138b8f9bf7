//! What members say to each other. Within one process the same values are handed over as they are.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shardlift_net::{Frame, Lane, Link};
use shardlift_pipeline::Compiled;
use shardlift_plan::{Actual, Fragment, FragmentId, Result, Settings, Trace};
use shardlift_storage::{self as storage, PieceId, Unpinned, WritePlan, Written};

use crate::deal::{Deal, ScanId};
use crate::dictionaries::DictionaryRoute;
use crate::exchange::Signal;
use crate::execute::{Listing, Usage};
use crate::filters::FilterRoute;
use crate::node::too_large;
use crate::relay::Bundle;
use crate::scans::ScanSize;
use crate::tables::Parts;

/// Members of one cluster must agree on this. The number after the `+` rises whenever a message,
/// or a type inside one, changes between releases.
pub const PROTOCOL_VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+4");

/// The coordinator's seat in a query. One for each shard follows, unless it is the only node.
pub(crate) const COORDINATOR: usize = 0;

/// Rises in the order in which the coordinator deploys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct QueryId {
    /// Tells one run of a coordinator from the others.
    pub opening: u64,
    pub number: u64,
}

#[derive(Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "notes are nearly all of them")]
pub(crate) enum Message {
    /// From the coordinator.
    Request(Request),
    Note(Address, Note),
    /// To the coordinator.
    News(News),
}

/// From one seat of a query to another.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Address {
    pub query: QueryId,
    pub from: usize,
    pub to: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Note {
    /// To the coordinator: a seat's part of the query has ended, or cannot end.
    Report(Result<Report>),
    /// To the coordinator: the share of the query's scanning that this seat has done.
    Progress(f64),
    /// Between the two ends of the exchange that a fragment writes to.
    Signal(FragmentId, Signal),
    /// Signals on their way through the coordinator.
    Bundle(Bundle),
    /// Between a seat that scans files and the coordinator.
    Deal(ScanId, Deal),
}

/// What a node says of itself.
#[derive(Serialize, Deserialize)]
pub(crate) enum News {
    /// Its link to another node has closed. No query after `last` can have used it.
    Lost { peer: Arc<str>, reason: String, last: QueryId },
    /// A query has waited in vain for a link to this node.
    Unlinked(Arc<str>),
    /// A scan has found one of its files missing or wrong.
    Damage,
    /// It is about to shut down.
    Leaving,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Keep a piece that the catalog carries, which the next query is the first here to need.
    Hold(PieceId, storage::Bytes),
    Deploy(Deploy, #[serde(skip)] Cargo<Vec<Fragment>>),
    /// Stop the query, and forget it and whatever it has written.
    Cancel(QueryId),
    /// Forget the query, but not the segments that it has written.
    Keep(QueryId),
    /// No snapshot has these any more.
    Release(Unpinned),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Deploy {
    pub id: QueryId,
    pub deployment: Arc<Deployment>,
    /// Those that the node has. It has several when it stands in for another.
    pub seats: Vec<(usize, Parts)>,
}

/// The bulk of a message. It travels as a frame's body, so that workers encode and decode it and
/// the I/O threads do not.
#[derive(Clone)]
pub(crate) enum Cargo<T> {
    Local(T),
    Encoded(Bytes),
}

/// What all nodes of a query know about it, whichever fragments they run.
#[derive(Serialize, Deserialize)]
pub(crate) struct Deployment {
    /// By fragment.
    pub routes: Vec<Route>,
    /// The name of the member that has each seat.
    pub hosts: Vec<Arc<str>>,
    pub filters: Vec<FilterRoute>,
    pub dictionaries: Vec<DictionaryRoute>,
    pub scans: Vec<ScanSize>,
    pub settings: Settings,
    pub purpose: Purpose,
    pub statement: Option<u64>,
}

/// Why fragments are deployed.
#[derive(Clone, Serialize, Deserialize)]
pub enum Purpose {
    /// For the rows of the root fragment.
    Read,
    /// To add the rows of the root fragment to a table, or to delete them from it.
    Write(Arc<WritePlan>),
    /// To print each fragment, on one of the nodes that would run it.
    List(Listing),
}

/// Where a fragment runs, and who receives its rows. Both are ranges of seats.
#[derive(Serialize, Deserialize)]
pub(crate) struct Route {
    pub senders: Range<usize>,
    pub receivers: Range<usize>,
    /// The fragment that receives, unless the client does or nobody.
    pub consumer: Option<FragmentId>,
}

/// What one node did for a query.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// Summed over the node's fragments.
    pub usage: Usage,
    /// Of rows and join filters, to other processes.
    pub bytes_sent: u64,
    /// From exchanges, the node's own rows included.
    pub rows_received: u64,
    /// Of a data node's whole process, while it had the query. Zero for the coordinator.
    pub cpu_time: Duration,
    pub figures: Figures,
    pub written: Option<Written>,
    pub listings: Vec<(FragmentId, String)>,
}

/// Empty but for EXPLAIN ANALYZE.
#[derive(Default, Serialize, Deserialize)]
pub struct Figures {
    pub actuals: Vec<Actual>,
    /// The bytes of rows that an instance of a fragment sent to other processes.
    pub sent_by: Vec<(FragmentId, u64)>,
    pub traces: Vec<Trace>,
    /// These join the traces before the node reports.
    #[serde(skip)]
    pub(crate) unprinted: Vec<(Trace, Compiled)>,
}

impl Deployment {
    /// The seats that have a shard.
    pub fn seats_of(hosts: &[Arc<str>]) -> Range<usize> {
        if hosts.len() > 1 { COORDINATOR + 1..hosts.len() } else { COORDINATOR..COORDINATOR + 1 }
    }

    pub fn data_seats(&self) -> Range<usize> {
        Self::seats_of(&self.hosts)
    }

    /// The seats that run a fragment.
    pub fn seats(&self, fragment: FragmentId) -> Range<usize> {
        self.routes.get(fragment.0 as usize).map_or(0..0, |route| route.senders.clone())
    }

    /// The seats besides the coordinator's from the first that runs a fragment to the last.
    pub fn remote_seats(&self) -> Range<usize> {
        let senders = self.routes.iter().map(|route| route.senders.clone());
        let remote = senders.filter(|senders| !senders.contains(&COORDINATOR));
        remote.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
    }
}

impl Figures {
    pub(crate) fn add(&mut self, other: Self) {
        self.actuals.extend(other.actuals);
        self.sent_by.extend(other.sent_by);
        self.traces.extend(other.traces);
        self.unprinted.extend(other.unprinted);
    }
}

impl Report {
    pub(crate) fn and(mut self, other: Self) -> Self {
        self.usage.compile_time += other.usage.compile_time;
        self.usage.peak_memory += other.usage.peak_memory;
        self.bytes_sent += other.bytes_sent;
        self.written = self.written.or(other.written);
        self.figures.add(other.figures);
        self.listings.extend(other.listings);
        self
    }
}

impl<T> Default for Cargo<T> {
    fn default() -> Self {
        Self::Encoded(Bytes::new())
    }
}

impl Message {
    /// Never waits, and fails only if it is too large.
    pub fn send(mut self, link: &Link) -> Result<()> {
        // An end must not overtake its rows. Nothing else needs to wait behind them.
        let lane = match self {
            Self::Note(_, Note::Signal(_, Signal::Rows(_) | Signal::End { .. })) => Lane::Bulk,
            _ => Lane::Urgent,
        };
        let body = self.body().map(std::mem::take).unwrap_or_default();
        link.send(lane, Frame::new(&self, body).map_err(too_large)?);
        Ok(())
    }

    pub fn from_frame(frame: Frame) -> std::io::Result<Self> {
        let mut message: Self = frame.message()?;
        if let Some(body) = message.body() {
            *body = frame.into_body();
        }
        Ok(message)
    }

    fn body(&mut self) -> Option<&mut Bytes> {
        match self {
            Self::Request(Request::Deploy(_, Cargo::Encoded(body))) => Some(body),
            Self::Note(_, Note::Signal(_, signal)) => signal.body(),
            Self::Note(_, Note::Bundle(bundle)) => Some(&mut bundle.bodies),
            _ => None,
        }
    }
}
