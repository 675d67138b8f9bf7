//! What members say to each other. Within one process the same values are handed over as they are.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shardlift_net::{Frame, Lane};
use shardlift_pipeline::Compiled;
use shardlift_plan::{Actual, Fragment, FragmentId, Result, Settings, Trace};
use shardlift_storage::{self as storage, PieceId, Unpinned, WritePlan, Written};

use crate::deal::{Deal, ScanId};
use crate::exchange::Signal;
use crate::execute::{Listing, Usage};
use crate::filters::FilterRoute;
use crate::scans::ScanSize;
use crate::tables::Parts;

/// Members of one cluster must agree on this. The number after the `+` rises whenever a message,
/// or a type inside one, changes between releases.
pub const PROTOCOL_VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+1");

/// The coordinator's position among the members. The data nodes follow.
pub(crate) const COORDINATOR: usize = 0;

/// Rises in the order in which the coordinator deploys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct QueryId(pub u64);

#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    /// From the coordinator.
    Request(Request),
    /// To the coordinator: a node's part of a query has ended, or cannot end.
    Report(QueryId, Result<Report>),
    /// To the coordinator: the share of a query's scanning that this node has done.
    Progress(QueryId, f64),
    /// Between the two ends of the exchange that a fragment writes to.
    Signal(QueryId, FragmentId, Signal),
    /// Between a node that scans files and the coordinator.
    Deal(QueryId, ScanId, Deal),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Keep a piece that the catalog carries, which this query is the first here to need.
    Hold(QueryId, PieceId, storage::Bytes),
    Deploy(QueryId, Arc<Deployment>, Parts, #[serde(skip)] Cargo<Vec<Fragment>>),
    /// Stop the query, and forget it and whatever it has written.
    Cancel(QueryId),
    /// Forget the query, but not the segments that it has written.
    Keep(QueryId),
    /// No snapshot has these any more.
    Release(Unpinned),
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
    pub filters: Vec<FilterRoute>,
    pub scans: Vec<ScanSize>,
    pub settings: Settings,
    pub purpose: Purpose,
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

/// Where a fragment runs, and who receives its rows. Members go by their positions.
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
    /// An end must not overtake its rows. Nothing else needs to wait behind them.
    pub fn lane(&self) -> Lane {
        match self {
            Self::Signal(_, _, Signal::Rows(_) | Signal::End { .. }) => Lane::Bulk,
            _ => Lane::Urgent,
        }
    }

    pub fn query(&self) -> Option<QueryId> {
        match self {
            Self::Report(query, _) | Self::Signal(query, ..) | Self::Deal(query, ..) => {
                Some(*query)
            }
            Self::Request(Request::Hold(query, ..) | Request::Deploy(query, ..)) => Some(*query),
            Self::Request(_) | Self::Progress(..) => None,
        }
    }

    pub fn into_frame(mut self) -> std::io::Result<Frame> {
        let body = self.body().map(std::mem::take).unwrap_or_default();
        Frame::new(&self, body)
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
            Self::Request(Request::Deploy(_, _, _, Cargo::Encoded(body))) => Some(body),
            Self::Signal(_, _, Signal::Rows(parcel) | Signal::End { last: Some(parcel), .. }) => {
                parcel.body()
            }
            Self::Signal(_, _, Signal::Keys(_, Cargo::Encoded(body))) => Some(body),
            _ => None,
        }
    }
}
