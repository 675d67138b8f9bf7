//! The socket and QUIC's parameters.

use std::io::{Error, Result};
use std::net::UdpSocket;
use std::sync::Arc;
use std::time::Duration;

use quinn::congestion::CubicConfig;
use quinn::udp::UdpSocketState;
use quinn::{
    AckFrequencyConfig, Endpoint, EndpointConfig, ServerConfig, TokioRuntime, TransportConfig,
};

use crate::{Lane, Member};

/// How often a member with nothing to say shows that it is alive.
pub(crate) const KEEP_ALIVE: Duration = Duration::from_millis(500);

/// Large packets halve the cost per byte. quinn sends ten in one system call, which drops them
/// silently if together they exceed a UDP datagram.
const LOOPBACK_PACKET: u16 = 6500;

/// The default socket buffers overflow, and lose packets even on loopback.
const SOCKET_BUFFER: usize = 8 << 20;

/// Call inside the runtime that is to drive it.
pub(crate) fn endpoint(socket: UdpSocket, server: ServerConfig) -> Result<Endpoint> {
    let state = UdpSocketState::new((&socket).into())?;
    // Linux grants as much as it allows. Other systems refuse instead, and keep their default.
    let _ = state.set_recv_buffer_size((&socket).into(), SOCKET_BUFFER);
    let _ = state.set_send_buffer_size((&socket).into(), SOCKET_BUFFER);
    let mut config = EndpointConfig::default();
    config.max_udp_payload_size(LOOPBACK_PACKET).map_err(Error::other)?;
    Endpoint::new(config, Some(server), socket, Arc::new(TokioRuntime))
}

pub(crate) fn parameters(members: &[Member]) -> Arc<TransportConfig> {
    let mut config = TransportConfig::default();
    config
        .max_concurrent_bidi_streams((Lane::COUNT as u32).into())
        .max_concurrent_uni_streams(0_u32.into())
        .datagram_receive_buffer_size(None)
        .keep_alive_interval(Some(KEEP_ALIVE))
        // A suspended process would find all its connections closed. Links watch for silence.
        .max_idle_timeout(None)
        .initial_rtt(Duration::from_millis(10));
    if members.iter().all(|member| member.address.ip().is_loopback()) {
        let mut congestion = CubicConfig::default();
        congestion.initial_window(1 << 20);
        // Nothing is lost here, and each acknowledgement wakes two processes.
        let mut acknowledgements = AckFrequencyConfig::default();
        acknowledgements.ack_eliciting_threshold(8_u32.into());
        config
            .ack_frequency_config(Some(acknowledgements))
            .initial_mtu(LOOPBACK_PACKET)
            .min_mtu(LOOPBACK_PACKET)
            .mtu_discovery_config(None)
            .congestion_controller_factory(Arc::new(congestion));
    }
    Arc::new(config)
}
