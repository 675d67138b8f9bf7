//! Listening, a thread for each connection, and the end of the server.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use shardlift::{Database, Error, Result, SqlState};

use crate::Tls;
use crate::clients::{Clients, Place};
use crate::login::{Gate, Greeting};
use crate::session::Session;
use crate::wire::{Fault, Wire};

/// How often time limits are applied, and the request to stop is looked at.
const TICK: Duration = Duration::from_millis(50);

pub struct Config {
    /// `HOST:PORT`. Port 0 stands for any that is free.
    pub listen: String,
    /// Of the built-in administrator.
    pub password: String,
    /// Needed for any address but loopback, and there every client must use it.
    pub tls: Option<Tls>,
    /// Of sessions, and apart from those of connections that have yet to log in.
    pub max_connections: usize,
    pub login_timeout: Duration,
    /// How long statements and transactions may go on once the server is to stop.
    pub drain_timeout: Duration,
}

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    gate: Gate,
    clients: Arc<Clients>,
    drain_timeout: Duration,
}

/// What another thread can learn of a server while it runs.
pub struct Watch(Arc<Clients>);

impl Watch {
    pub fn sessions(&self) -> usize {
        self.0.sessions()
    }

    /// Fails once the server is stopping.
    pub fn check_open(&self) -> Result<()> {
        self.0.check_open()
    }
}

impl Config {
    /// Fails if a server could not start with it. Gives the addresses that it would listen on.
    pub fn check(&self) -> Result<Vec<SocketAddr>> {
        if self.password.is_empty() {
            return Err(Error::new(SqlState::INVALID_PARAMETER, "the password must not be empty"));
        }
        let addresses = self.listen.to_socket_addrs().map_err(|cause| self.cannot_listen(cause))?;
        let addresses: Vec<_> = addresses.collect();
        if needs_tls(&addresses) && self.tls.is_none() {
            let message =
                format!("\"{}\" is not a loopback address, and so needs TLS", self.listen);
            return Err(Error::new(SqlState::INVALID_PARAMETER, message)
                .with_hint("Give --tls-cert and --tls-key."));
        }
        Ok(addresses)
    }

    fn cannot_listen(&self, cause: io::Error) -> Error {
        Error::new(SqlState::IO_ERROR, format!("could not listen on \"{}\": {cause}", self.listen))
    }
}

fn needs_tls(addresses: &[SocketAddr]) -> bool {
    addresses.iter().any(|address| !address.ip().to_canonical().is_loopback())
}

impl Server {
    /// Starts to listen. Clients are answered once the server [runs](Self::run).
    pub fn bind(database: Database, config: Config) -> Result<Self> {
        let (addresses, failed) = (config.check()?, |cause| config.cannot_listen(cause));
        let listener = TcpListener::bind(&*addresses).map_err(failed)?;
        listener.set_nonblocking(true).map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let Config { password, tls, max_connections, login_timeout, drain_timeout, .. } = config;
        Ok(Self {
            address,
            listener,
            gate: Gate::new(database, &password, tls, needs_tls(&addresses)),
            clients: Arc::new(Clients::new(max_connections, login_timeout)),
            drain_timeout,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn watch(&self) -> Watch {
        Watch(self.clients.clone())
    }

    /// Serves until `stop` is set, and returns when the last session has ended. From then on
    /// nobody can log in, and a session ends as soon as it is outside a transaction.
    pub fn run(self, stop: &AtomicBool) {
        thread::scope(|scope| {
            let (mut stopped_at, mut watched_at) = (None, Instant::now());
            while stopped_at.is_none() || !self.clients.is_empty() {
                // Cancel requests are still taken while the server drains.
                if let Some(socket) = self.accept()
                    && let Ok(place) = self.clients.enter(&socket)
                {
                    let (server, builder) = (&self, thread::Builder::new().name("client".into()));
                    // Without a thread the connection is closed.
                    _ = builder.spawn_scoped(scope, move || server.attend(socket, &place));
                }
                if watched_at.elapsed() >= TICK {
                    watched_at = Instant::now();
                    self.clients.watch();
                    if stop.load(Relaxed) {
                        let since = stopped_at.get_or_insert(watched_at).elapsed();
                        self.clients.drain(since >= self.drain_timeout);
                    }
                }
            }
        });
    }

    /// Waits no longer than a tick.
    fn accept(&self) -> Option<TcpStream> {
        let fd = self.listener.as_raw_fd();
        let mut wanted = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointer is to one `pollfd`.
        unsafe { libc::poll(&raw mut wanted, 1, TICK.as_millis() as i32) };
        let accepted = self.listener.accept().inspect_err(|error| {
            // Such as a lack of file descriptors, which another try at once would not cure.
            if error.kind() != io::ErrorKind::WouldBlock {
                thread::sleep(TICK);
            }
        });
        let (socket, _) = accepted.ok()?;
        socket.set_nodelay(true).ok()?;
        socket2::SockRef::from(&socket).set_keepalive(true).ok()?;
        Some(socket)
    }

    fn attend(&self, socket: TcpStream, place: &Place) {
        let peer = socket.peer_addr().map(|peer| peer.to_string()).unwrap_or_default();
        let mut wire = Wire::new(socket);
        let outcome = match self.gate.greet(&mut wire) {
            Ok(Greeting::Cancel(key)) => return self.clients.cancel(key),
            Ok(Greeting::Session(connection)) => {
                let session = connection.handle().id();
                tracing::debug!(session, peer, user = &*connection.user().name, "session began");
                let outcome = Session::run(&mut wire, *connection, place);
                tracing::debug!(session, "session ended");
                outcome
            }
            Err(fault) => Err(fault),
        };
        if let Err(Fault::Failed(error) | Fault::Fatal(error)) = outcome {
            // Not the message, which may quote a password that was typed in another place.
            let code = error.code();
            match code {
                SqlState::SHUTDOWN => {}
                SqlState::INVALID_PASSWORD => {
                    tracing::warn!(peer, "password authentication failed")
                }
                _ => tracing::warn!(peer, %code, "a client was turned away"),
            }
            _ = wire.report("FATAL", &error);
        }
        wire.close();
    }
}
