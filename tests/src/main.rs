//! The tests of the whole system, in one binary so that it is linked once.
//!
//! They use the libraries' public APIs and the executable. Only the fuzzers of what nodes send to each
//! other reach behind those.

mod cluster;
mod command_line;
mod distribution;
mod durability;
mod embedding;
mod files;
mod fuzz;
mod generated;
mod governance;
mod harness;
mod hosts;
mod manual;
mod memory;
mod page;
mod plans;
mod server;
mod session;
mod slt;
mod support;
mod tpch;

// For its allocator, with which nodes in this process compile as fast as those in others.
use shardlift_cli as _;
