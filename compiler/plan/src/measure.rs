//! What nodes measure while they run a query for EXPLAIN ANALYZE. A node goes by its position
//! among the members, where the coordinator is 0.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::FragmentId;

/// What the operator on one line of EXPLAIN ANALYZE did on one node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Actual {
    pub line: u32,
    pub node: usize,
    pub rows: u64,
    pub time: Duration,
    /// Waiting for rows or for room, summed over the drivers of its pipeline.
    pub blocked: Duration,
    pub peak_memory: u64,
    /// Bytes written to disk for lack of memory.
    pub spilled: u64,
}

/// One pipeline's run on one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub fragment: FragmentId,
    pub pipeline: usize,
    pub node: usize,
    /// The operators whose rows come out in it.
    pub lines: Vec<u32>,
    /// By the node's own clock.
    pub start: SystemTime,
    /// How long it waited for join filters, then compiled, and then ran.
    pub phases: [Duration; 3],
    /// How long its drivers waited for rows or for room while it ran, on average.
    pub blocked: Duration,
    pub peak_memory: u64,
    /// One of the fragment's nodes gives it, if the pipeline needed compiling.
    pub code: Option<PipelineCode>,
}

/// What was generated for a pipeline, as text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PipelineCode {
    /// Its source, its steps and its sink.
    pub steps: Vec<String>,
    pub stages: Vec<String>,
    pub kernels: Vec<KernelCode>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelCode {
    pub clif: String,
    pub assembly: String,
}
