//! The link to one other member: its queues of frames, and whether it can be reached.

use std::convert::Infallible;
use std::io::{ErrorKind, Result};
use std::sync::Arc;

use parking_lot::Mutex;
use quinn::{Connection, RecvStream, SendStream};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use crate::handshake::Peer;
use crate::transport::KEEP_ALIVE;
use crate::{Frame, Member};

/// After so many keep-alive intervals without a packet, a member counts as unreachable.
const SILENT_INTERVALS: u32 = 8;

/// Frames of one lane arrive in the order sent. Urgent ones overtake bulk ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Bulk,
    Urgent,
}

impl Lane {
    pub(crate) const COUNT: usize = 2;
}

/// Called on the I/O threads, so it must not wait or compute for long.
pub trait Handler: Send + Sync {
    /// An error closes the link for good.
    fn receive(&self, from: usize, frame: Frame) -> Result<()>;

    /// [`Links::failure`] has just begun to report `member`.
    fn unreachable(&self, member: usize);
}

/// The sending side of a [`Network`](crate::Network). Members go by their positions.
#[derive(Clone)]
pub struct Links {
    me: usize,
    links: Arc<[Link]>,
    io_threads: Handle,
}

struct Link {
    member: Member,
    queues: Vec<UnboundedSender<Frame>>,
    failure: Mutex<Option<String>>,
}

/// The ends of a link's queues that the I/O threads empty.
pub(crate) type Queues = Vec<UnboundedReceiver<Frame>>;

impl Links {
    pub(crate) fn new(members: Vec<Member>, me: usize, io_threads: Handle) -> (Self, Vec<Queues>) {
        let link = |member| {
            let (queues, ends): (_, Queues) = (0..Lane::COUNT).map(|_| unbounded_channel()).unzip();
            (Link { member, queues, failure: Mutex::default() }, ends)
        };
        let (links, ends): (Vec<_>, _) = members.into_iter().map(link).unzip();
        (Self { me, links: links.into(), io_threads }, ends)
    }

    pub fn me(&self) -> usize {
        self.me
    }

    /// How many members there are, this one included.
    pub fn members(&self) -> usize {
        self.links.len()
    }

    pub fn name(&self, member: usize) -> &str {
        &self.links[member].member.name
    }

    /// Queues a frame for another member. It arrives unless the link closes for good.
    pub fn send(&self, to: usize, lane: Lane, frame: Frame) {
        let _ = self.links[to].queues[lane as usize].send(frame);
    }

    /// Ends after `duration`, by the clock of the I/O threads. It may be awaited on any thread.
    pub async fn sleep(&self, duration: std::time::Duration) {
        let sleep = {
            let _clock = self.io_threads.enter();
            tokio::time::sleep(duration)
        };
        sleep.await;
    }

    /// Why `member` cannot be reached, if so. One that was merely silent may come back, and then
    /// has lost no frame.
    pub fn failure(&self, member: usize) -> Option<String> {
        self.links[member].failure.lock().clone()
    }

    /// Moves frames in both directions, until the connection fails or `closed` gives a reason.
    pub(crate) async fn serve(
        self,
        Peer { position, connection, lanes }: Peer,
        queues: Queues,
        closed: impl Future<Output = String>,
        handler: Arc<dyn Handler>,
    ) {
        let mut tasks = JoinSet::new();
        for (priority, ((send, receive), queue)) in lanes.into_iter().zip(queues).enumerate() {
            tasks.spawn(write(queue, send, priority as i32));
            tasks.spawn(read(receive, position, handler.clone()));
        }
        let reason = tokio::select! {
            Some(ended) = tasks.join_next() => match ended {
                Ok(Err(error)) if error.kind() == ErrorKind::InvalidData => error.to_string(),
                _ => "the connection was closed".to_owned(),
            },
            reason = closed => reason,
            never = self.watch(position, &connection, &*handler) => match never {},
        };
        connection.close(0_u32.into(), reason.as_bytes());
        *self.links[position].failure.lock() = Some(reason);
        handler.unreachable(position);
    }

    /// Counts intervals rather than time, so that being suspended is not held against the peer.
    async fn watch(&self, peer: usize, connection: &Connection, to: &dyn Handler) -> Infallible {
        let failure = &self.links[peer].failure;
        let (mut heard, mut silent) = (0, 0_u32);
        loop {
            tokio::time::sleep(KEEP_ALIVE).await;
            let packets = connection.stats().udp_rx.datagrams;
            if std::mem::replace(&mut heard, packets) != packets {
                silent = 0;
                *failure.lock() = None;
                continue;
            }
            silent = silent.saturating_add(1);
            if silent == SILENT_INTERVALS {
                *failure.lock() = Some("it does not respond".to_owned());
                to.unreachable(peer);
            }
        }
    }
}

async fn write(
    mut queue: UnboundedReceiver<Frame>,
    mut stream: SendStream,
    priority: i32,
) -> Result<()> {
    stream.set_priority(priority)?;
    while let Some(frame) = queue.recv().await {
        stream.write_all_chunks(&mut frame.into_chunks()).await?;
    }
    Ok(())
}

async fn read(mut stream: RecvStream, from: usize, handler: Arc<dyn Handler>) -> Result<()> {
    loop {
        handler.receive(from, Frame::read(&mut stream).await?)?;
    }
}
