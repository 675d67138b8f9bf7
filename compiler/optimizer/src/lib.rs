//! Turns a bound plan into the fragments that a cluster runs.
//!
//! [`optimize`] runs the table of passes in `passes.rs`. The first ones (`rewrite`, `subquery`) apply
//! rules that always pay. Then `physical` goes up the plan once, estimating rows, ordering joins and
//! placing exchanges by cost. [`cut`] splits the result at its exchanges.
//!
//! This crate must not know SQL syntax, storage, machine code or the network.

mod carried_facts;
mod columns;
mod context;
mod cost;
mod estimate;
mod explain;
mod expr;
mod facts;
mod fragments;
mod passes;
mod physical;
mod rewrite;
mod shared;
mod subquery;
mod tree;
mod verify;

pub use context::{Context, Evaluator, Statistics, Target};
pub use explain::{Allowance, Analysis, Explanation, print_fragments, print_plan};
pub use fragments::cut;
pub use passes::optimize;
