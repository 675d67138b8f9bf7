//! One member's socket, connections and I/O threads.

use std::io::{Error, Result};
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use quinn::Endpoint;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;

use crate::handshake::{Handshake, Peer};
use crate::identity::Identity;
use crate::link::Queues;
use crate::{Handler, Links, Member};

/// Handlers decode and drop deeply nested messages. Untouched stack costs nothing.
const STACK_BYTES: usize = 64 << 20;

/// A member-to-be, with a socket and a throw-away certificate.
pub struct Applicant {
    member: Member,
    socket: UdpSocket,
    identity: Identity,
}

/// A member that is connected to all the others. Dropping it closes its connections.
pub struct Network {
    links: Links,
    endpoint: Endpoint,
    /// The connections that are not served yet.
    idle: Vec<(Peer, Queues)>,
    closers: Mutex<Vec<Option<oneshot::Sender<String>>>>,
    threads: Threads,
}

/// A runtime that can be dropped on any thread, another runtime's included.
struct Threads(Option<Runtime>);

impl Applicant {
    pub fn bind(name: &str, address: SocketAddr) -> Result<Self> {
        let socket = UdpSocket::bind(address)?;
        let identity = Identity::generate(name)?;
        let (address, certificate) = (socket.local_addr()?, identity.certificate.to_vec());
        Ok(Self {
            member: Member { name: name.to_owned(), address, certificate },
            socket,
            identity,
        })
    }

    pub fn member(&self) -> &Member {
        &self.member
    }

    /// Waits until it is connected to all other `members`, who must join with the same list and
    /// the same protocol `version`.
    pub fn join(self, members: Vec<Member>, version: &str, io_threads: usize) -> Result<Network> {
        let me = members.iter().position(|member| *member == self.member);
        let me = me.ok_or_else(|| Error::other("this node is not among the members"))?;
        let threads = Threads::start(io_threads)?;
        let handshake = Handshake { members: members.clone(), me, version: version.to_owned() };
        let (finished, outcome) = mpsc::channel();
        threads.spawn(async move {
            let _ = finished.send(handshake.run(self.socket, self.identity).await);
        });
        let (endpoint, peers) = outcome.recv().map_err(Error::other)??;

        let closers = Mutex::new(members.iter().map(|_| None).collect());
        let (links, mut queues) = Links::new(members, me, threads.handle().clone());
        let idle = peers.into_iter().map(|peer| {
            let queues = std::mem::take(&mut queues[peer.position]);
            (peer, queues)
        });
        Ok(Network { links, endpoint, idle: idle.collect(), closers, threads })
    }
}

impl Network {
    pub fn links(&self) -> Links {
        self.links.clone()
    }

    /// Starts moving frames.
    pub fn serve(&mut self, handler: Arc<dyn Handler>) {
        for (peer, queues) in self.idle.drain(..) {
            let (closer, closed) = oneshot::channel();
            self.closers.get_mut()[peer.position] = Some(closer);
            let closed = async { closed.await.unwrap_or_else(|_| "it has shut down".to_owned()) };
            self.threads.spawn(self.links.clone().serve(peer, queues, closed, handler.clone()));
        }
    }

    /// Closes the link to a member that is known to be gone, without waiting for its silence.
    pub fn close(&self, member: usize, reason: &str) {
        if let Some(closer) = self.closers.lock()[member].take() {
            let _ = closer.send(reason.to_owned());
        }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.endpoint.close(0_u32.into(), b"");
    }
}

impl Threads {
    fn start(count: usize) -> Result<Self> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(count).thread_name("io").thread_stack_size(STACK_BYTES);
        Ok(Self(Some(builder.enable_all().build()?)))
    }

    fn handle(&self) -> &Handle {
        self.0.as_ref().expect("the runtime is taken only when it is dropped").handle()
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.handle().spawn(task);
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
