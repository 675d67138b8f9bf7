//! The sending end of an exchange on one node: what each receiver holds, and whether to wait.

use std::ops::Range;

use arrow_array::RecordBatch;
use shardlift_plan::Result;

use super::{Parcel, Post, Reply, Signal};
use crate::execute::Demand;
use crate::monitor::Monitor;

pub(crate) struct Outbox {
    me: usize,
    /// The receivers in this process, whose rows are not encoded.
    near: Vec<usize>,
    receivers: Range<usize>,
    /// Bytes that may wait at each receiver.
    buffer: u64,
    post: Post,
    state: Monitor<State>,
}

/// A batch of about so many bytes, for each of these streams.
pub(super) struct Load {
    pub streams: Range<usize>,
    pub batch: RecordBatch,
    pub bytes: u64,
}

#[derive(Default)]
struct State {
    streams: Vec<Stream>,
    has_waited: bool,
    bytes_sent: u64,
}

#[derive(Default)]
struct Stream {
    rows: u64,
    /// Bytes sent for which no credit has come back.
    held: u64,
    last: Option<Parcel>,
    running: bool,
    closed: bool,
}

impl Outbox {
    pub fn new(
        me: usize,
        near: Vec<usize>,
        receivers: Range<usize>,
        buffer: u64,
        post: Post,
    ) -> Self {
        let streams = receivers.clone().map(|_| Stream::default()).collect();
        let state = Monitor::new(State { streams, ..State::default() });
        Self { me, near, receivers, buffer, post, state }
    }

    pub fn streams(&self) -> usize {
        self.receivers.len()
    }

    /// The stream to this node, if it is a receiver.
    pub fn own_stream(&self) -> Option<usize> {
        self.receivers.clone().position(|member| member == self.me)
    }

    pub fn buffer(&self) -> u64 {
        self.buffer
    }

    /// To other processes.
    pub fn bytes_sent(&self) -> u64 {
        self.state.lock().bytes_sent
    }

    pub fn deliver(&self, from: usize, reply: Reply) {
        self.state.update(|state| {
            let stream = state.streams.get_mut(from.wrapping_sub(self.receivers.start));
            match (stream, reply) {
                (Some(stream), Reply::Running) => stream.running = true,
                (Some(stream), Reply::Credit(bytes)) => stream.held -= bytes.min(stream.held),
                (Some(stream), Reply::Enough) => stream.closed = true,
                (None, _) => {}
            }
        });
    }

    /// Sends each batch on its streams, room or not. One that `is_last` may wait for the end.
    pub(super) fn send(
        &self,
        loads: impl Iterator<Item = Result<Load>>,
        is_last: bool,
    ) -> Result<()> {
        // They are posted together, so that the I/O thread wakes only once.
        let mut due = Vec::new();
        for load in loads {
            self.pack(load?, is_last, &mut due)?;
        }
        due.into_iter().for_each(|(to, parcel)| (self.post)(to, Signal::Rows(parcel)));
        Ok(())
    }

    fn pack(
        &self,
        Load { streams, batch, bytes }: Load,
        is_last: bool,
        due: &mut Vec<(usize, Parcel)>,
    ) -> Result<()> {
        let mut encoded = None;
        for index in streams {
            if self.state.lock().streams[index].closed {
                continue;
            }
            let to = self.receivers.start + index;
            let parcel = match &encoded {
                _ if self.near.contains(&to) => Parcel::local(batch.clone(), bytes),
                Some(parcel) => Parcel::clone(parcel),
                None => encoded.insert(Parcel::encode(&batch)?).clone(),
            };
            let mut state = self.state.lock();
            state.streams[index].rows += parcel.rows;
            // No credit can come for a parcel that waits here, so it must hold nobody back.
            state.streams[index].held += if is_last { 0 } else { parcel.bytes };
            state.bytes_sent += if self.near.contains(&to) { 0 } else { parcel.bytes };
            let parcel =
                if is_last { state.streams[index].last.replace(parcel) } else { Some(parcel) };
            due.extend(parcel.map(|parcel| (to, parcel)));
        }
        Ok(())
    }

    /// Waits until more may be sent.
    pub async fn room(&self) -> Demand {
        let first_wait = {
            let mut state = self.state.lock();
            if let Some(demand) = state.demand(self.buffer) {
                return demand;
            }
            !std::mem::replace(&mut state.has_waited, true)
        };
        if first_wait && self.streams() > 1 {
            self.receivers.clone().for_each(|to| (self.post)(to, Signal::Waiting));
        }
        self.state.wait(|state| state.demand(self.buffer)).await
    }

    /// Waits until a receiver has begun to read.
    pub async fn wanted(&self) {
        self.state.lock().has_waited = true;
        self.receivers.clone().for_each(|to| (self.post)(to, Signal::Waiting));
        self.state.wait(|state| state.open().any(|stream| stream.running).then_some(())).await;
    }

    /// Waits until every receiver has had enough.
    pub async fn unwanted(&self) {
        self.state.wait(|state| state.open().next().is_none().then_some(())).await;
    }

    /// The signals which say that all rows have been sent. A sender that fails says nothing, so its
    /// receivers wait to be cancelled and have no error of their own to report.
    pub fn ends(&self) -> Vec<(usize, Signal)> {
        let streams = &mut self.state.lock().streams;
        let open = self.receivers.clone().zip(streams).filter(|(_, stream)| !stream.closed);
        open.map(|(to, it)| (to, Signal::End { rows: it.rows, last: it.last.take() })).collect()
    }
}

impl State {
    fn open(&self) -> impl Iterator<Item = &Stream> {
        self.streams.iter().filter(|stream| !stream.closed)
    }

    /// `None` means "wait".
    fn demand(&self, buffer: u64) -> Option<Demand> {
        if self.open().next().is_none() {
            return Some(Demand::Enough);
        }
        let any_running = self.open().any(|stream| stream.running);
        let mut heeded = self.open().filter(|stream| stream.running || !any_running);
        heeded.all(|stream| stream.held < buffer).then_some(Demand::More)
    }
}
