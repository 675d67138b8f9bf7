//! The receiving end of an exchange on one node: a queue for each sender.

use std::collections::VecDeque;
use std::ops::Range;

use shardlift_plan::{Error, Result, SqlState};

use super::{Parcel, Post, Reply, Signal};
use crate::monitor::Monitor;
use crate::spill::{Shelf, Shelved};

pub(crate) struct Inbox {
    senders: Range<usize>,
    /// Bytes that may wait here for each sender.
    buffer: u64,
    post: Post,
    shelf: Shelf,
    state: Monitor<State>,
}

#[derive(Default)]
struct State {
    streams: Vec<Stream>,
    running: bool,
    closed: bool,
    /// Rotates, so that every sender gets credit.
    turn: usize,
    error: Option<Error>,
}

#[derive(Default)]
struct Stream {
    /// Each parcel with its bytes.
    queue: VecDeque<(Shelved, u64)>,
    rows: u64,
    /// Bytes taken from the queue that the sender has not been told of.
    owed: u64,
    waiting: bool,
    ended: bool,
}

impl Inbox {
    pub fn new(senders: Range<usize>, buffer: u64, post: Post, shelf: Shelf) -> Self {
        let streams = senders.clone().map(|_| Stream::default()).collect();
        Self {
            senders,
            buffer,
            post,
            shelf,
            state: Monitor::new(State { streams, ..State::default() }),
        }
    }

    pub fn streams(&self) -> usize {
        self.senders.len()
    }

    /// How many rows have come.
    pub fn rows(&self) -> u64 {
        self.state.lock().streams.iter().map(|stream| stream.rows).sum()
    }

    /// Posts nothing unless the consumer is running.
    pub fn deliver(&self, from: usize, mut signal: Signal) {
        if let Signal::End { last, .. } = &mut signal {
            last.take().into_iter().for_each(|parcel| self.deliver(from, Signal::Rows(parcel)));
        }
        let stream = from.wrapping_sub(self.senders.start);
        if matches!(&signal, Signal::Rows(parcel) if !parcel.is_plausible()) {
            self.state.update(|state| state.fail(mismatch()));
        } else if let Signal::Rows(parcel) = signal {
            // Outside the lock, because it may write to disk.
            let (rows, bytes, shelved) = (parcel.rows, parcel.bytes, self.shelf.put(parcel));
            self.state.update(|state| state.accept_rows(stream, shelved, rows, bytes));
        } else if let Some(reply) = self.state.update(|state| state.accept(stream, signal)) {
            self.reply(stream, reply);
        }
    }

    /// Fails the consumer, unless all rows have come.
    pub fn interrupt(&self, error: &Error) {
        self.state.update(|state| {
            if !state.streams.iter().all(|stream| stream.ended) {
                state.fail(error.clone());
            }
        });
    }

    /// The consumer has begun to read.
    pub fn start(&self) {
        self.announce(Reply::Running, |stream| stream.waiting, |state| state.running = true);
    }

    /// The consumer wants no more rows.
    pub fn close(&self) {
        self.announce(
            Reply::Enough,
            |_| true,
            |state| {
                state.closed = true;
                state.streams.iter_mut().for_each(|stream| stream.queue.clear());
            },
        );
    }

    /// The next parcel of any of these streams, or `None` when all have ended.
    pub async fn take(&self, streams: Range<usize>) -> Result<Option<Parcel>> {
        let taken = self.state.wait(|state| state.take(streams.clone(), self.buffer)).await?;
        let opened = taken.map(|Taken { stream, parcel, credit }| {
            if let Some(bytes) = credit {
                self.reply(stream, Reply::Credit(bytes));
            }
            parcel.take()
        });
        opened.transpose()
    }

    /// Makes a change, and tells of it those unfinished senders that `need` to know.
    fn announce(&self, reply: Reply, need: fn(&Stream) -> bool, change: fn(&mut State)) {
        let mut state = self.state.lock();
        if state.closed {
            return;
        }
        change(&mut state);
        let streams = state.streams.iter().enumerate();
        let told = streams.filter(|(_, stream)| !stream.ended && need(stream));
        let told: Vec<usize> = told.map(|(index, _)| index).collect();
        drop(state);
        told.into_iter().for_each(|stream| self.reply(stream, reply));
    }

    fn reply(&self, stream: usize, reply: Reply) {
        (self.post)(self.senders.start + stream, Signal::Reply(reply));
    }
}

struct Taken {
    stream: usize,
    parcel: Shelved,
    credit: Option<u64>,
}

fn mismatch() -> Error {
    let message = "the rows received from another node are not those that it sent";
    Error::new(SqlState::PROTOCOL_VIOLATION, message)
}

impl State {
    fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    fn accept_rows(&mut self, stream: usize, parcel: Result<Shelved>, rows: u64, bytes: u64) {
        match (self.streams.get_mut(stream).filter(|stream| !stream.ended), parcel) {
            _ if self.closed => {}
            (Some(stream), Ok(parcel)) => {
                stream.rows += rows;
                stream.queue.push_back((parcel, bytes));
            }
            (_, parcel) => self.fail(parcel.err().unwrap_or_else(mismatch)),
        }
    }

    fn accept(&mut self, stream: usize, signal: Signal) -> Option<Reply> {
        if self.closed {
            return None;
        }
        match (self.streams.get_mut(stream), signal) {
            (Some(stream), Signal::End { rows, .. }) if rows == stream.rows => stream.ended = true,
            (Some(stream), Signal::Waiting) => {
                stream.waiting = true;
                return self.running.then_some(Reply::Running);
            }
            _ => self.fail(mismatch()),
        }
        None
    }

    /// `None` means "not yet".
    fn take(&mut self, streams: Range<usize>, buffer: u64) -> Option<Result<Option<Taken>>> {
        if let Some(error) = &self.error {
            return Some(Err(error.clone()));
        }
        self.turn += 1;
        for step in 0..streams.len() {
            let index = streams.start + (self.turn + step) % streams.len();
            let stream = &mut self.streams[index];
            let Some((parcel, bytes)) = stream.queue.pop_front() else { continue };
            stream.owed += bytes;
            // A waiting sender is owed a whole buffer, so its credit goes before the queue is dry.
            let due = !stream.ended && stream.owed >= buffer / 2;
            let credit = due.then(|| std::mem::take(&mut stream.owed));
            return Some(Ok(Some(Taken { stream: index, parcel, credit })));
        }
        self.streams[streams].iter().all(|stream| stream.ended).then_some(Ok(None))
    }
}
