//! What members settle apart from queries: whom a node obeys, who is up, and who has which files.
//!
//! The coordinator dials every node and sends it a [`Decree`]. From then on the node takes requests
//! on that link and no other, and dials the peers that the decree lists.

mod allegiance;
mod answer;
mod call;
mod members;
mod splits;
mod transfer;

pub(crate) use allegiance::Obedience;
pub use allegiance::{Allegiance, Decree, superseded, target};
pub use call::{Call, Wanted, ask, reply, unreachable};
pub use members::{Capacity, Members, Votes};
