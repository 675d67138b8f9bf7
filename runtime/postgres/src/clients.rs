//! The open connections, as other threads bound, cancel and end them.

use std::collections::BTreeMap;
use std::io;
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use shardlift::{Error, Result, SessionHandle, SqlState};

/// However few sessions are allowed, so many clients may be logging in or cancelling.
const MIN_GREETINGS: usize = 64;

pub struct Clients {
    max_sessions: usize,
    login_timeout: Duration,
    /// In the order of their arrival.
    all: Mutex<BTreeMap<u64, Arc<Client>>>,
    arrivals: AtomicU64,
    is_draining: AtomicBool,
}

/// What a client shows to cancel a session's statement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CancelKey {
    pub process: i32,
    pub secret: i32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Greeting,
    /// Between transactions.
    Idle,
    Busy,
    Dismissed,
}

struct Client {
    socket: TcpStream,
    arrived: Instant,
    phase: Mutex<Phase>,
    session: std::sync::OnceLock<(CancelKey, SessionHandle)>,
}

/// A connection's entry, which goes when this is dropped.
pub struct Place<'a> {
    clients: &'a Clients,
    number: u64,
    client: Arc<Client>,
}

impl Clients {
    pub fn new(max_sessions: usize, login_timeout: Duration) -> Self {
        let (all, arrivals, is_draining) = Default::default();
        Self { max_sessions, login_timeout, all, arrivals, is_draining }
    }

    pub fn is_empty(&self) -> bool {
        self.all.lock().is_empty()
    }

    pub fn sessions(&self) -> usize {
        count_sessions(&self.all.lock())
    }

    pub fn check_open(&self) -> Result<()> {
        match self.is_draining.load(Relaxed) {
            true => Err(Error::new(SqlState::SHUTDOWN, "the server is shutting down")),
            false => Ok(()),
        }
    }

    /// If too many have yet to log in, the one that has had longest makes room. Turning the new
    /// one away would let silent connections shut everybody out.
    pub fn enter(&self, socket: &TcpStream) -> io::Result<Place<'_>> {
        let (socket, arrived) = (socket.try_clone()?, Instant::now());
        let phase = Phase::Greeting.into();
        let client = Arc::new(Client { socket, arrived, phase, session: Default::default() });
        let mut all = self.all.lock();
        let greeting = || all.values().filter(|it| *it.phase.lock() == Phase::Greeting);
        if greeting().count() >= self.max_sessions.max(MIN_GREETINGS) {
            greeting().take(1).for_each(|oldest| oldest.dismiss());
        }
        let number = self.arrivals.fetch_add(1, Relaxed);
        all.insert(number, client.clone());
        Ok(Place { clients: self, number, client })
    }

    pub fn cancel(&self, key: CancelKey) {
        let all = self.all.lock();
        let sessions = all.values().filter_map(|client| client.session.get());
        sessions.filter(|(own, _)| *own == key).for_each(|(_, session)| session.cancel());
    }

    /// Ends the log-ins that take too long, and the statements whose clients have gone.
    pub fn watch(&self) {
        for client in self.all.lock().values() {
            let phase = *client.phase.lock();
            match phase {
                Phase::Greeting if client.arrived.elapsed() >= self.login_timeout => {
                    client.dismiss();
                }
                Phase::Busy if client.has_gone() => client.cancel(),
                _ => {}
            }
        }
    }

    /// Ends the idle sessions, or all.
    pub fn drain(&self, is_overdue: bool) {
        if !self.is_draining.swap(true, Relaxed) {
            tracing::info!(sessions = self.sessions(), "draining");
        }
        for client in self.all.lock().values() {
            if is_overdue {
                client.dismiss();
            } else if *client.phase.lock() == Phase::Idle {
                // Its thread wakes up, and can still say why the session ends.
                _ = client.socket.shutdown(Shutdown::Read);
            }
        }
    }
}

fn count_sessions(all: &BTreeMap<u64, Arc<Client>>) -> usize {
    all.values().filter(|client| client.session.get().is_some()).count()
}

impl Client {
    fn cancel(&self) {
        self.session.get().inspect(|(_, session)| session.cancel());
    }

    fn dismiss(&self) {
        *self.phase.lock() = Phase::Dismissed;
        _ = self.socket.shutdown(Shutdown::Both);
        self.cancel();
    }

    fn has_gone(&self) -> bool {
        let fd = self.socket.as_raw_fd();
        let mut wanted = libc::pollfd { fd, events: libc::POLLRDHUP, revents: 0 };
        // SAFETY: the pointer is to one `pollfd`.
        unsafe { libc::poll(&raw mut wanted, 1, 0) > 0 }
    }
}

impl Place<'_> {
    /// Makes it a session's, if there is room for one more.
    pub fn admit(&self, session: SessionHandle) -> Result<CancelKey> {
        self.check_open()?;
        let (all, most) = (self.clients.all.lock(), self.clients.max_sessions);
        if count_sessions(&all) >= most {
            return Err(Error::new(SqlState::TOO_MANY_CONNECTIONS, "too many clients already")
                .with_detail(format!("The server allows {most} connections.")));
        }
        let key = CancelKey { process: session.id() as i32, secret: rand::random() };
        self.client.session.get_or_init(|| (key, session));
        self.enter(Phase::Busy);
        Ok(key)
    }

    pub fn enter(&self, phase: Phase) {
        *self.client.phase.lock() = phase;
    }

    /// Fails once the server is stopping.
    pub fn check_open(&self) -> Result<()> {
        self.clients.check_open()
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.clients.all.lock().remove(&self.number);
    }
}
