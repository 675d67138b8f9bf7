//! A data node: the worker pool, drivers, exchanges, and the requests that deploy fragments.
//!
//! This crate runs fragments. It must not know SQL text or how plans are chosen.

mod arrow_table;
mod cluster;
mod deal;
mod dictionaries;
mod exchange;
pub mod execute;
mod filters;
mod instance;
mod launch;
pub mod membership;
mod message;
mod monitor;
mod node;
mod packed;
pub mod pool;
mod post;
mod progress;
mod query;
mod relay;
mod run;
mod scans;
mod spill;
mod spool;
mod tables;
mod verify;
mod write;

#[cfg(test)]
mod tests;

pub use arrow_table::{ArrowTable, Inlet};
pub use cluster::{Cluster, NodeStatus};
pub use exchange::Parcel;
pub use launch::{Launch, Order};
pub use message::{Figures, PROTOCOL_VERSION, Purpose, Report};
pub use monitor::Monitor;
pub use node::Node;
pub use run::{Run, Tap};
pub use scans::Gauge;
pub use spill::{DiskClaim, SpillDisk};
pub use tables::Tables;
pub use verify::verify;
