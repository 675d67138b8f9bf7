//! Connects every pair of members: each calls those before it in the list, and answers the rest.

use std::io::{Error, ErrorKind, Result};
use std::net::UdpSocket;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use quinn::{ClientConfig, Connection, Endpoint, Incoming, RecvStream, SendStream};
use tokio::task::JoinSet;

use crate::identity::{Identity, SERVER_NAME, identify};
use crate::{Frame, Lane, Member, transport};

/// How long the others have to appear.
const PATIENCE: Duration = Duration::from_secs(30);

/// An authenticated connection, with a stream for each lane.
pub(crate) struct Peer {
    pub position: usize,
    pub connection: Connection,
    pub lanes: Vec<(SendStream, RecvStream)>,
}

pub(crate) struct Handshake {
    pub members: Vec<Member>,
    pub me: usize,
    pub version: String,
}

impl Handshake {
    /// Gives a peer for each other member, in no order.
    pub async fn run(self, socket: UdpSocket, identity: Identity) -> Result<(Endpoint, Vec<Peer>)> {
        let this = Arc::new(self);
        let parameters = transport::parameters(&this.members);
        let mut server = identity.server(&this.members)?;
        server.transport_config(parameters.clone());
        let endpoint = transport::endpoint(socket, server)?;

        let mut attempts = JoinSet::new();
        for (position, member) in this.members[..this.me].iter().enumerate() {
            let mut client = identity.client(member)?;
            client.transport_config(parameters.clone());
            attempts.spawn(this.clone().call(endpoint.clone(), client, position));
        }

        let mut peers: Vec<Peer> = Vec::new();
        let mut deadline = std::pin::pin!(tokio::time::sleep(PATIENCE));
        while let Some(missing) = this.first_missing(&peers) {
            tokio::select! {
                Some(incoming) = endpoint.accept() => {
                    attempts.spawn(this.clone().answer(incoming));
                }
                Some(attempt) = attempts.join_next() => peers.extend(attempt??),
                () = &mut deadline => return Err(this.blame(missing, ErrorKind::TimedOut.into())),
            }
        }
        endpoint.set_server_config(None);
        Ok((endpoint, peers))
    }

    fn first_missing(&self, peers: &[Peer]) -> Option<usize> {
        let mut others = (0..self.members.len()).filter(|&position| position != self.me);
        others.find(|&position| peers.iter().all(|peer| peer.position != position))
    }

    async fn call(
        self: Arc<Self>,
        endpoint: Endpoint,
        client: ClientConfig,
        position: usize,
    ) -> Result<Option<Peer>> {
        let call = async {
            let address = self.members[position].address;
            let connecting = endpoint.connect_with(client, address, SERVER_NAME);
            self.open_lanes(position, connecting.map_err(Error::other)?.await?).await
        };
        call.await.map(Some).map_err(|error| self.blame(position, error))
    }

    /// A stranger is turned away, and is no reason to give up on the members.
    async fn answer(self: Arc<Self>, incoming: Incoming) -> Result<Option<Peer>> {
        let Ok(connection) = incoming.await else { return Ok(None) };
        let caller = identify(&connection, &self.members).filter(|&position| position > self.me);
        let Some(position) = caller else { return Ok(None) };
        let peer = self.open_lanes(position, connection).await;
        peer.map(Some).map_err(|error| self.blame(position, error))
    }

    /// The first frame of each stream, in both directions, is the sender's version.
    async fn open_lanes(&self, position: usize, connection: Connection) -> Result<Peer> {
        let mut lanes = Vec::new();
        for _ in 0..Lane::COUNT {
            let (mut send, mut receive) = if position < self.me {
                connection.open_bi().await?
            } else {
                connection.accept_bi().await?
            };
            let greeting = Frame::new(&self.version, Bytes::new())?;
            send.write_all_chunks(&mut greeting.into_chunks()).await?;
            let theirs: String = Frame::read(&mut receive).await?.message()?;
            if theirs != self.version {
                let reason = format!("it has protocol version {theirs}, not {}", self.version);
                return Err(Error::new(ErrorKind::Unsupported, reason));
            }
            lanes.push((send, receive));
        }
        Ok(Peer { position, connection, lanes })
    }

    fn blame(&self, position: usize, error: Error) -> Error {
        let Member { name, address, .. } = &self.members[position];
        let message = format!("could not connect to node \"{name}\" at {address}: {error}");
        Error::new(error.kind(), message)
    }
}
