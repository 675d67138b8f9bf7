//! Makes a connection, on either side of it: TLS, and then names and protocol versions.

use std::io::{Error, ErrorKind, Result};
use std::net::UdpSocket;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use quinn::{
    ClientConfig, Connection, ConnectionError, Endpoint, Incoming, RecvStream, SendStream,
    ServerConfig,
};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::identity::{confirms, host_name};
use crate::{Frame, Identity, Lane, Role, Target, Watched, transport};

/// For one attempt. QUIC repeats its first packet ever more rarely, so a new attempt finds a
/// member that has just started sooner than a longer one would.
const PATIENCE: Duration = Duration::from_secs(3);

/// An authenticated connection, with a stream for each lane.
pub(crate) struct Peer {
    pub name: Arc<str>,
    pub role: Role,
    pub connection: Connection,
    pub lanes: Vec<(SendStream, RecvStream)>,
    pub is_watched: bool,
}

pub(crate) struct Handshake {
    pub endpoint: Endpoint,
    pub own: Greeting,
    server: ServerConfig,
    client: ClientConfig,
    watched: Watched,
}

/// The first frame of each lane, in both directions. Its form must never change.
#[derive(Serialize, Deserialize)]
pub(crate) struct Greeting {
    version: String,
    pub name: Arc<str>,
    role: Role,
}

impl Handshake {
    /// Call inside the runtime that is to drive the socket.
    pub fn new(
        socket: UdpSocket,
        identity: &Identity,
        version: &str,
        watched: Watched,
    ) -> Result<Self> {
        let (server, client) = identity.tls()?;
        let (version, name) = (version.to_owned(), identity.name.clone());
        let endpoint = transport::endpoint(socket, server.clone(), &identity.key)?;
        Ok(Self {
            endpoint,
            own: Greeting { version, name, role: identity.role },
            server,
            client,
            watched,
        })
    }

    /// The error says why, and names the address.
    pub async fn call(&self, Target { name, role, address }: &Target) -> Result<Peer> {
        let call = async {
            let is_v4 = self.endpoint.local_addr()?.is_ipv4();
            let mut found = tokio::net::lookup_host(address.as_str()).await?;
            let found = found.find(|found| found.is_ipv4() == is_v4);
            let found = found.ok_or_else(|| Error::other("it is of another IP version"))?;
            let mut client = self.client.clone();
            // The caller's keep-alives and their acknowledgements serve both ends.
            let keeps_alive = self.watched.covers([self.own.role, *role]);
            client.transport_config(transport::parameters(found, keeps_alive));
            let connecting = self.endpoint.connect_with(client, found, &host_name(name, *role));
            let connection = connecting.map_err(Error::other)?.await.map_err(Error::other)?;
            let greeted = self.open_lanes(connection.clone(), true).await;
            greeted.map_err(|error| match connection.close_reason() {
                None | Some(ConnectionError::LocallyClosed) => error,
                Some(reason) => Error::other(reason),
            })
        };
        match timeout(PATIENCE, call).await {
            Ok(outcome) => outcome.map_err(|error| Error::other(format!("at {address}: {error}"))),
            Err(_) => Err(Error::new(ErrorKind::TimedOut, format!("no answer from {address}"))),
        }
    }

    pub async fn answer(&self, incoming: Incoming) -> Result<Peer> {
        let mut server = self.server.clone();
        server.transport_config(transport::parameters(incoming.remote_address(), false));
        let answer =
            async { self.open_lanes(incoming.accept_with(Arc::new(server))?.await?, false).await };
        timeout(PATIENCE, answer).await?
    }

    async fn open_lanes(&self, connection: Connection, is_caller: bool) -> Result<Peer> {
        let mut lanes = Vec::new();
        for _ in 0..Lane::COUNT {
            let (mut send, receive) =
                if is_caller { connection.open_bi().await } else { connection.accept_bi().await }?;
            send.write_all_chunks(&mut Frame::new(&self.own, Bytes::new())?.into_chunks()).await?;
            lanes.push((send, receive));
        }
        let mut greeting = None;
        for (_, receive) in &mut lanes {
            greeting = Some(Frame::read(receive).await?.message()?);
        }
        let Greeting { version, name, role } = greeting.expect("there are lanes");
        let own = &self.own;
        let refusal = if !confirms(&connection, &name, role) {
            "the certificate is another member's".to_owned()
        } else if version != own.version {
            format!(
                "\"{name}\" has protocol version {version}, and \"{}\" {}",
                own.name, own.version
            )
        } else {
            let is_watched = self.watched.covers([own.role, role]);
            return Ok(Peer { name, role, connection, lanes, is_watched });
        };
        connection.close(0_u32.into(), refusal.as_bytes());
        Err(Error::other(refusal))
    }
}
