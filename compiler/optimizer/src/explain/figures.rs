//! The figures of EXPLAIN that are not in the plan: memory limits, and what a run measured.

use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;
use shardlift_plan::{Actual, FragmentId, Trace};

use super::{Explanation, Line};

/// The memory that queries may use.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub nodes: usize,
    pub bytes_per_node: u64,
}

/// What a run of a [watched](Explanation::watch) plan took.
#[derive(Clone, Debug)]
pub struct Analysis {
    /// One for each operator on each node that ran it.
    pub actuals: Vec<Actual>,
    /// The bytes that an instance of a fragment sent to other processes.
    pub sent: Vec<(FragmentId, u64)>,
    /// Only a page needs them.
    pub traces: Vec<Trace>,
    pub deployed: SystemTime,
    pub planning_time: Duration,
    pub compile_time: Duration,
    pub execution_time: Duration,
    pub peak_memory: u64,
    pub bytes_sent: u64,
}

/// One operator's figures. A pair is the least and the most over its nodes.
#[derive(Clone, Copy)]
pub(super) struct Measured {
    pub nodes: usize,
    pub total_rows: u64,
    pub rows: [u64; 2],
    pub time: [Duration; 2],
    pub blocked: [Duration; 2],
    pub peak_memory: [u64; 2],
    pub bytes_sent: Option<u64>,
    pub spilled: u64,
}

/// A figure about the whole statement.
pub(super) enum Amount {
    Bytes(f64),
    Time(Duration),
}

impl Measured {
    fn of(actual: &Actual) -> Self {
        Self {
            nodes: 1,
            total_rows: actual.rows,
            rows: [actual.rows; 2],
            time: [actual.time; 2],
            blocked: [actual.blocked; 2],
            peak_memory: [actual.peak_memory; 2],
            spilled: actual.spilled,
            bytes_sent: None,
        }
    }

    fn and(self, other: &Actual) -> Self {
        fn widened<T: Ord + Copy>([least, most]: [T; 2], value: T) -> [T; 2] {
            [least.min(value), most.max(value)]
        }
        Self {
            nodes: self.nodes + 1,
            total_rows: self.total_rows + other.rows,
            rows: widened(self.rows, other.rows),
            time: widened(self.time, other.time),
            blocked: widened(self.blocked, other.blocked),
            peak_memory: widened(self.peak_memory, other.peak_memory),
            spilled: self.spilled + other.spilled,
            bytes_sent: None,
        }
    }
}

impl Explanation {
    /// Adds what a run measured.
    pub fn analyzed(mut self, analysis: Analysis) -> Self {
        for actual in &analysis.actuals {
            if let Some(Line { measured, .. }) = self.line(actual.line) {
                *measured =
                    Some(measured.map_or_else(|| Measured::of(actual), |it| it.and(actual)));
            }
        }
        let mut sent = FxHashMap::<_, u64>::default();
        analysis.sent.iter().for_each(|(from, bytes)| *sent.entry(from).or_default() += bytes);
        for line in self.lines.iter_mut().filter(|line| line.is_exchange) {
            if let Some((measured, from)) = line.measured.as_mut().zip(line.source) {
                measured.bytes_sent = sent.get(&from).copied();
            }
        }
        Self { analysis: Some(analysis), ..self }
    }

    /// The lines of the Query Summary.
    pub(super) fn summary(&self) -> Vec<(&'static str, Amount)> {
        let (nodes, allowed) = (self.allowance.nodes as f64, self.allowance.bytes_per_node as f64);
        // The sum of no floats is -0.
        let estimated = self.lines.iter().filter_map(|line| line.memory).fold(0.0, |a, b| a + b);
        let mut summary = vec![
            ("System available mem", Amount::Bytes(allowed * nodes)),
            ("Query max mem per node", Amount::Bytes(allowed)),
            ("Query estimated mem per node", Amount::Bytes(estimated / nodes)),
        ];
        if let Some(analysis) = &self.analysis {
            let spilled: u64 = analysis.actuals.iter().map(|actual| actual.spilled).sum();
            summary.extend([
                ("Query peak mem per node", Amount::Bytes(analysis.peak_memory as f64)),
                ("Sent between nodes", Amount::Bytes(analysis.bytes_sent as f64)),
                ("Spilled to disk", Amount::Bytes(spilled as f64)),
                ("Planning time", Amount::Time(analysis.planning_time)),
                ("Compile time", Amount::Time(analysis.compile_time)),
                ("Execution time", Amount::Time(analysis.execution_time)),
            ]);
        }
        summary
    }
}

pub(super) fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}
