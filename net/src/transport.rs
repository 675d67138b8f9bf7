//! The socket and QUIC's parameters.

use std::io::{Error, Result};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use quinn::congestion::CubicConfig;
use quinn::udp::UdpSocketState;
use quinn::{
    AckFrequencyConfig, Endpoint, EndpointConfig, MtuDiscoveryConfig, ServerConfig, TokioRuntime,
    TransportConfig,
};
use quinn_proto::RandomConnectionIdGenerator;
use ring::hmac;

use crate::Lane;

/// How often the ends of an idle link show that they are alive. Each time wakes both twice.
const KEEP_ALIVE: Duration = Duration::from_secs(1);

/// Large packets halve the cost per byte. quinn sends ten in one system call, which drops them
/// silently if together they exceed a UDP datagram.
const LARGEST_PACKET: u16 = 6500;

/// The default socket buffers overflow, and lose packets even on loopback.
const SOCKET_BUFFER: usize = 8 << 20;

/// How many calls a member may have under way on one link. Further ones wait.
const CALLS: u32 = 64;

/// As quinn has it by default.
const CONNECTION_ID_BYTES: usize = 8;

/// Call inside the runtime that is to drive it.
///
/// With the same `secret` and address after a restart, it can prove to its peers that their old
/// connections are gone, and they need not wait for silence.
pub(crate) fn endpoint(socket: UdpSocket, server: ServerConfig, secret: &str) -> Result<Endpoint> {
    let state = UdpSocketState::new((&socket).into())?;
    // Linux grants as much as it allows. Other systems refuse instead, and keep their default.
    let _ = state.set_recv_buffer_size((&socket).into(), SOCKET_BUFFER);
    let _ = state.set_send_buffer_size((&socket).into(), SOCKET_BUFFER);
    let material = format!("reset {} {secret}", socket.local_addr()?);
    let mut config =
        EndpointConfig::new(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, material.as_bytes())));
    // The default one would take an earlier process's ids for noise.
    config.cid_generator(|| Box::new(RandomConnectionIdGenerator::new(CONNECTION_ID_BYTES)));
    config.max_udp_payload_size(LARGEST_PACKET).map_err(Error::other)?;
    Endpoint::new(config, Some(server), socket, Arc::new(TokioRuntime))
}

pub(crate) fn parameters(peer: SocketAddr, keeps_alive: bool) -> Arc<TransportConfig> {
    let mut config = TransportConfig::default();
    config
        .max_concurrent_bidi_streams((Lane::COUNT as u32 + CALLS).into())
        .max_concurrent_uni_streams(0_u32.into())
        .datagram_receive_buffer_size(None)
        .keep_alive_interval(keeps_alive.then_some(KEEP_ALIVE))
        // A suspended process would find all its connections closed. Links watch for silence.
        .max_idle_timeout(None)
        .initial_rtt(Duration::from_millis(10));
    if peer.ip().is_loopback() && send_largest_packet(peer.ip()).is_ok() {
        let mut congestion = CubicConfig::default();
        congestion.initial_window(1 << 20);
        // Nothing is lost here, and each acknowledgement wakes two processes.
        let mut acknowledgements = AckFrequencyConfig::default();
        acknowledgements.ack_eliciting_threshold(8_u32.into());
        config
            .ack_frequency_config(Some(acknowledgements))
            .initial_mtu(LARGEST_PACKET)
            .min_mtu(LARGEST_PACKET)
            .mtu_discovery_config(None)
            .congestion_controller_factory(Arc::new(congestion));
    } else {
        let mut discovery = MtuDiscoveryConfig::default();
        discovery.upper_bound(LARGEST_PACKET);
        config.mtu_discovery_config(Some(discovery));
    }
    Arc::new(config)
}

/// Some sandboxes limit loopback's packets as a network does. quinn would drop every larger one
/// without an error, those of the handshake included.
fn send_largest_packet(loopback: IpAddr) -> Result<usize> {
    let socket = UdpSocket::bind((loopback, 0))?;
    // That forbids fragments.
    UdpSocketState::new((&socket).into())?;
    socket.send_to(&[0; LARGEST_PACKET as usize], socket.local_addr()?)
}
