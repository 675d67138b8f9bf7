//! One connection to another member, from its start to its end.

use std::io::{Error, ErrorKind, Result};
use std::pin::Pin;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use quinn::{Connection, RecvStream, SendStream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::handshake::Peer;
use crate::{Frame, Role};

/// After so many intervals without a packet, a member counts as gone.
const SILENT_INTERVALS: u32 = 8;
const INTERVAL: Duration = Duration::from_millis(500);

/// The links that are kept alive, and closed when they fall silent. All members must agree on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watched {
    All,
    /// For members on one machine. Nothing can come between them, and the coordinator notices if one
    /// stops. Watching each pair of 64 would keep a core half busy.
    OfCoordinator,
}

impl Watched {
    pub(crate) fn covers(self, ends: [Role; 2]) -> bool {
        self == Self::All || ends.contains(&Role::Coordinator)
    }
}

/// Frames of one lane arrive in the order sent. Urgent ones overtake bulk ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Bulk,
    Urgent,
}

impl Lane {
    pub(crate) const COUNT: usize = 2;
}

pub type Answer = Pin<Box<dyn Future<Output = Result<Frame>> + Send>>;

/// Called on the I/O threads, so it must not wait or compute for long. An error closes the link.
pub trait Handler: Send + Sync {
    /// Comes before anything else about the link.
    fn linked(&self, _link: &Link) {}

    fn receive(&self, from: &Link, frame: Frame) -> Result<()>;

    /// Replies to a [call](Link::call).
    fn answer(&self, from: &Link, request: Frame) -> Answer;

    /// The link is closed, and no more of its frames will be received.
    fn lost(&self, _link: &Link) {}
}

/// Clones are the same link.
#[derive(Clone)]
pub struct Link(Arc<Shared>);

struct Shared {
    name: Arc<str>,
    role: Role,
    number: u64,
    connection: Connection,
    queues: Vec<UnboundedSender<Frame>>,
    failure: OnceLock<String>,
}

impl PartialEq for Link {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Link {
    /// Also gives the work of moving its frames, which ends when the link is closed.
    pub(crate) fn new(
        Peer { name, role, connection, lanes, is_watched }: Peer,
        number: u64,
        handler: Arc<dyn Handler>,
    ) -> (Self, impl Future<Output = ()>) {
        let (queues, ends): (_, Vec<_>) = lanes.iter().map(|_| unbounded_channel()).unzip();
        let failure = OnceLock::new();
        let link = Self(Arc::new(Shared { name, role, number, connection, queues, failure }));
        (link.clone(), link.serve(lanes.into_iter().zip(ends).collect(), handler, is_watched))
    }

    /// Of the member at the other end, as its certificate has it.
    pub fn name(&self) -> &Arc<str> {
        &self.0.name
    }

    pub fn role(&self) -> Role {
        self.0.role
    }

    /// Tells it from this member's other links, earlier and later ones included. It is never 0.
    pub fn number(&self) -> u64 {
        self.0.number
    }

    /// Queues a frame. It arrives unless the link closes.
    pub fn send(&self, lane: Lane, frame: Frame) {
        let _ = self.0.queues[lane as usize].send(frame);
    }

    /// Sends a request on a stream of its own, and waits for the reply on any thread. After an
    /// error the link is closed, and the request may or may not have been acted on.
    pub async fn call(&self, request: Frame) -> Result<Frame> {
        let call = async {
            let (mut send, mut receive) = self.0.connection.open_bi().await?;
            send.write_all_chunks(&mut request.into_chunks()).await?;
            Frame::read(&mut receive).await
        };
        call.await.map_err(|error| Error::other(self.close(&reason(&error))))
    }

    /// Why it is closed, if it is.
    pub fn failure(&self) -> Option<&str> {
        self.0.failure.get().map(String::as_str)
    }

    /// The first reason given stays, and is returned.
    pub fn close(&self, reason: &str) -> &str {
        let reason = self.0.failure.get_or_init(|| reason.to_owned());
        self.0.connection.close(0_u32.into(), reason.as_bytes());
        reason
    }

    async fn serve(
        self,
        lanes: Vec<((SendStream, RecvStream), UnboundedReceiver<Frame>)>,
        handler: Arc<dyn Handler>,
        is_watched: bool,
    ) {
        let mut tasks = JoinSet::new();
        for (priority, ((send, receive), queue)) in lanes.into_iter().enumerate() {
            tasks.spawn(write(queue, send, priority as i32));
            tasks.spawn(self.clone().read(receive, handler.clone()));
        }
        let mut silence = std::pin::pin!(self.silence());
        let reason = loop {
            tokio::select! {
                Some(ended) = tasks.join_next() => {
                    if let Err(error) = ended.map_err(Error::other).flatten() {
                        break reason(&error);
                    }
                }
                Ok(streams) = self.0.connection.accept_bi() => {
                    tasks.spawn(self.clone().reply(streams, handler.clone()));
                }
                () = &mut silence, if is_watched => break "it does not respond".to_owned(),
            }
        };
        self.close(&reason);
        tasks.shutdown().await;
    }

    /// Counts intervals rather than time, so that being suspended is not held against the peer.
    async fn silence(&self) {
        let (mut heard, mut silent) = (0, 0);
        while silent < SILENT_INTERVALS {
            tokio::time::sleep_until(next_tick()).await;
            let frames = self.0.connection.stats().frame_rx;
            let frames = frames.acks + frames.ping + frames.stream;
            silent = if std::mem::replace(&mut heard, frames) == frames { silent + 1 } else { 0 };
        }
    }

    async fn read(self, mut stream: RecvStream, handler: Arc<dyn Handler>) -> Result<()> {
        loop {
            handler.receive(&self, Frame::read(&mut stream).await?)?;
        }
    }

    /// A caller may give up at any point, which is no fault of the link.
    async fn reply(
        self,
        (mut send, mut receive): (SendStream, RecvStream),
        handler: Arc<dyn Handler>,
    ) -> Result<()> {
        if let Ok(request) = Frame::read(&mut receive).await {
            let reply = handler.answer(&self, request).await?;
            let _ = send.write_all_chunks(&mut reply.into_chunks()).await;
        }
        Ok(())
    }
}

/// All links of a process look at the same instants, so that it wakes once for them. The next is
/// at least half an interval away.
fn next_tick() -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let ticks = (START.elapsed() + INTERVAL / 2).div_duration_f64(INTERVAL).ceil();
    *START + INTERVAL.mul_f64(ticks)
}

fn reason(error: &Error) -> String {
    match error.kind() {
        ErrorKind::InvalidData => error.to_string(),
        _ => "the connection was closed".to_owned(),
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
