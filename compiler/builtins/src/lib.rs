//! What kernels touch and call: column codings, hash tables, sorting, SIMD and scalar functions.
//!
//! This crate does no I/O and starts no threads. It must not know plans' shapes or Cranelift.

pub mod account;
pub mod array;
pub mod arrow;
mod bytes;
pub mod call;
pub mod collector;
pub mod column;
pub mod datetime;
pub mod function;
pub mod group;
pub mod hash;
pub mod helpers;
pub mod join;
pub mod key_set;
pub mod like;
pub mod memory;
mod partitioned;
pub mod placement;
pub mod regex;
pub mod row;
pub mod scan;
pub mod simd;
pub mod sort;
pub mod template;
pub mod text_form;
pub mod window;
pub mod workers;
pub mod zone;
