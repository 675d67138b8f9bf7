//! Authenticated QUIC connections between the members of a cluster, and frames over them.
//!
//! Two members keep one connection, a [`Link`], with one long-lived stream per [`Lane`], so that
//! sending costs no handshake and no new stream. Frames are always read as they arrive: limiting
//! what is in flight is the business of the protocol above. A link that breaks is gone for good,
//! and the member that dialed it makes a new one.
//!
//! This crate must not know plans, rows or what a frame means.

pub mod codec;
mod frame;
mod handshake;
mod identity;
mod link;
mod links;
mod network;
mod transport;

#[cfg(test)]
mod tests;

pub use frame::Frame;
pub use identity::{Authority, Identity, Role};
pub use link::{Answer, Handler, Lane, Link, Watched};
pub use links::{Links, Target};
pub use network::Network;
