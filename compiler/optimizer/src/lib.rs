//! Turns a bound plan into the fragments that a cluster runs.
//!
//! This crate must not know SQL syntax, storage, machine code or the network.

mod context;

use shardlift_plan::{ColumnIds, Error, Fragment, Plan, Result};

pub use context::{Context, Evaluator, Statistics, Target};

/// The cheapest plan found that gives `target` the same rows, with the same output columns.
pub fn optimize(_: Plan, _: &mut ColumnIds, _: Target, _: &Context) -> Result<Plan> {
    Err(Error::unsupported("optimizing"))
}

/// Cuts the result of [`optimize`] at its exchanges. The root fragment is the first.
pub fn cut(_: Plan, _: Target, _: &Context) -> Result<Vec<Fragment>> {
    Err(Error::unsupported("cutting a plan"))
}

/// The lines of EXPLAIN for the result of [`optimize`].
pub fn explain(_: &Plan, _: &ColumnIds) -> Vec<String> {
    Vec::new()
}

/// A plan as an indented tree.
pub fn print_plan(_: &Plan, _: &ColumnIds) -> String {
    String::new()
}

/// Each fragment's site, destination and plan.
pub fn print_fragments(_: &[Fragment], _: &ColumnIds) -> String {
    String::new()
}
