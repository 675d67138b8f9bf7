//! What was measured. These types are the JSON file's format.

mod chart;
pub mod text;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::averages::geometric_mean;

/// The name of the engine that the others are compared with.
const OURS: &str = "shardlift";

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub workload: String,
    /// The harness's arguments.
    pub command: Vec<String>,
    pub machine: Machine,
    pub nodes: usize,
    pub repeat: usize,
    pub runs: Vec<Run>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub processor: String,
    pub cores: usize,
}

/// The workload at one thread count.
#[derive(Serialize, Deserialize)]
pub struct Run {
    pub threads: usize,
    /// shardlift first.
    pub engines: Vec<EngineFacts>,
    pub queries: Vec<Measurement>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct EngineFacts {
    pub name: String,
    pub version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loaded_resident_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored: Option<Stored>,
    /// Under a memory limit: for the coordinator's process, and then each data node's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub anonymous: Vec<Anonymous>,
}

/// The resident memory of one process that no file backs.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Anonymous {
    /// Before the first query.
    pub idle_bytes: u64,
    pub peak_bytes: u64,
}

/// A database on disk.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stored {
    pub bytes: u64,
    /// To start, open it, count the largest table and exit.
    pub open_ms: f64,
}

/// One query. Each engine has either a timing or a problem.
#[derive(Default, Serialize, Deserialize)]
pub struct Measurement {
    pub name: String,
    /// What shardlift's answer agreed with. Empty if nothing could check it.
    pub checked_against: Vec<String>,
    pub timings: BTreeMap<String, Timing>,
    pub problems: BTreeMap<String, String>,
}

/// One execution. Only shardlift reports the figures between the first and the last.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Timing {
    /// Planning and compiling included.
    pub time_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planning_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compile_ms: Option<f64>,
    /// What the query held, on the node that held most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_memory_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exchanged_bytes: Option<u64>,
    /// The rows that came out of exchanges on the data nodes, and on the one with most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub received_rows: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busiest_received_rows: Option<u64>,
    /// Of the data nodes' processes, and of the one with most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busiest_cpu_ms: Option<f64>,
    /// All of the engine's processes, with their tables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_resident_bytes: Option<u64>,
}

impl Report {
    pub fn read(file: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_str(&fs::read_to_string(file)?)?);
        read().with_context(|| format!("could not read the results in {file:?}"))
    }

    /// Writes the JSON to `file`, and gives the path of the chart beside it.
    pub fn write(&self, file: &Path) -> Result<PathBuf> {
        let chart = file.with_extension("svg");
        ensure!(chart != file, "--out names the JSON file, not the chart");
        let write = || {
            file.parent().map(fs::create_dir_all).transpose()?;
            fs::write(file, serde_json::to_string_pretty(self)? + "\n")?;
            fs::write(&chart, chart::svg(self))
        };
        write().with_context(|| format!("could not write {file:?}"))?;
        Ok(chart)
    }

    /// Whether shardlift failed a query or answered wrongly.
    pub fn has_problems(&self) -> bool {
        self.runs.iter().flat_map(|run| &run.queries).any(|query| query.problems.contains_key(OURS))
    }

    pub fn title(&self, threads: usize) -> String {
        let (nodes, threads) = (counted(self.nodes, "node"), counted(threads, "thread"));
        format!("{} on {nodes} of {threads}, best of {}", self.workload, self.repeat)
    }
}

impl Machine {
    pub fn this() -> Self {
        let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        Self {
            processor: model.map_or(std::env::consts::ARCH, |(_, model)| model).to_owned(),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
        }
    }
}

impl EngineFacts {
    pub fn new(name: &str, version: &str) -> Self {
        let (name, version) = (name.to_owned(), version.to_owned());
        Self {
            name,
            version,
            load_seconds: None,
            loaded_resident_bytes: None,
            stored: None,
            anonymous: Vec::new(),
        }
    }
}

impl Run {
    /// The geometric mean of an engine's times.
    fn mean_ms(&self, engine: &str) -> Option<f64> {
        geometric_mean(self.queries.iter().filter_map(|query| query.ms(engine)))
    }

    /// shardlift's time for each query that both runs have: name, in `self`, in `other`.
    fn paired_with<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a str, f64, f64)> {
        self.queries.iter().filter_map(|query| {
            let same = other.queries.iter().find(|candidate| candidate.name == query.name)?;
            Some((query.name.as_str(), query.ms(OURS)?, same.ms(OURS)?))
        })
    }
}

impl Measurement {
    fn ms(&self, engine: &str) -> Option<f64> {
        Some(self.timings.get(engine)?.time_ms)
    }

    /// How many times as fast as `peer` shardlift was.
    fn speedup(&self, peer: &str) -> Option<f64> {
        Some(self.ms(peer)? / self.ms(OURS)?)
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// At least three significant digits, down to a hundredth.
fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}
