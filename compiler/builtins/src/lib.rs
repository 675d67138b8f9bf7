//! What kernels touch and call: column codings, hash tables, sorting, SIMD and scalar functions.
//!
//! This crate does no I/O and starts no threads. It must not know plans' shapes or Cranelift.

pub mod arrow;
pub mod call;
pub mod column;
pub mod function;
pub mod like;
pub mod placement;
pub mod text_form;
