//! Authenticated QUIC connections between a fixed set of members, and frames over them.
//!
//! Every pair of members keeps one connection, with one long-lived stream per [`Lane`], so that
//! sending costs no handshake and no new stream. Frames are always read as they arrive: limiting
//! what is in flight is the business of the protocol above.
//!
//! This crate must not know plans, rows or what a frame means.

pub mod codec;
mod frame;
mod handshake;
mod identity;
mod link;
mod network;
mod transport;

#[cfg(test)]
mod tests;

pub use frame::Frame;
pub use identity::Member;
pub use link::{Handler, Lane, Links};
pub use network::{Applicant, Network};
