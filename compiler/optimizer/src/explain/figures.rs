//! The figures of EXPLAIN that are not in the plan: memory limits, and what a run measured.

use std::time::Duration;

use shardlift_plan::Actual;

use super::Explanation;

/// The memory that queries may use.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub nodes: usize,
    pub bytes_per_node: u64,
}

/// What a run of a [watched](Explanation::watch) plan took.
#[derive(Clone, Debug, Default)]
pub struct Analysis {
    /// One for each operator on each node that ran it.
    pub actuals: Vec<Actual>,
    /// The id of an exchange, and the bytes that one of its senders sent to other processes.
    pub sent: Vec<(u32, u64)>,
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
            bytes_sent: None,
        }
    }
}

impl Explanation {
    /// Adds what a run measured.
    pub fn analyzed(mut self, analysis: Analysis) -> Self {
        for actual in &analysis.actuals {
            if let Some(measured) = self.measured(actual.line) {
                *measured =
                    Some(measured.map_or_else(|| Measured::of(actual), |it| it.and(actual)));
            }
        }
        for &(line, bytes) in &analysis.sent {
            if let Some(Some(measured)) = self.measured(line) {
                *measured.bytes_sent.get_or_insert(0) += bytes;
            }
        }
        Self { analysis: Some(analysis), ..self }
    }

    fn measured(&mut self, id: u32) -> Option<&mut Option<Measured>> {
        Some(&mut self.lines.get_mut((id as usize).checked_sub(1)?)?.measured)
    }

    /// The lines of the Query Summary.
    pub(super) fn summary(&self) -> Vec<(&'static str, Amount)> {
        let (nodes, allowed) = (self.allowance.nodes as f64, self.allowance.bytes_per_node as f64);
        let estimated: f64 = self.lines.iter().filter_map(|line| line.memory).sum();
        let mut summary = vec![
            ("System available mem", Amount::Bytes(allowed * nodes)),
            ("Query max mem per node", Amount::Bytes(allowed)),
            ("Query estimated mem per node", Amount::Bytes(estimated / nodes)),
        ];
        if let Some(analysis) = &self.analysis {
            summary.extend([
                ("Query peak mem per node", Amount::Bytes(analysis.peak_memory as f64)),
                ("Sent between nodes", Amount::Bytes(analysis.bytes_sent as f64)),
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
