//! A data node: the worker pool, drivers, exchanges, and the requests that deploy fragments.
//!
//! This crate runs fragments. It must not know SQL text or how plans are chosen.

pub mod execute;
pub mod pool;
