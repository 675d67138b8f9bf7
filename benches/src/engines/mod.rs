//! The engines under comparison. Each is a warm child process.

mod peer;
pub(crate) mod process;
mod reply;
mod resident;
mod served;
mod shardlift;

use std::path::PathBuf;

use anyhow::{Context, Result};

pub(crate) use self::peer::python_with;
pub use self::peer::{PeerKind, build_package};
pub use self::resident::{Footprint, Resident};
pub(crate) use self::shardlift::quoted;
pub use self::shardlift::{Shardlift, build_shardlift};
use crate::answer::Answer;
use crate::cache::Cache;
use crate::report::{EngineFacts, Timing};
use crate::workload::Workload;

/// Which engines run, and with what means.
pub struct Setup {
    pub binary: PathBuf,
    pub nodes: usize,
    /// Per node.
    pub threads: usize,
    pub memory: Option<String>,
    /// As `name=value`.
    pub settings: Vec<String>,
    pub peers: Vec<PeerKind>,
    /// The folder that holds shardlift's Python package, if a peer needs that.
    pub package: Option<PathBuf>,
    /// A folder for shardlift's database, which is emptied. Otherwise that is in memory.
    pub database: Option<PathBuf>,
}

impl Setup {
    /// What `shardlift run` and `shardlift serve` are started with.
    pub(crate) fn options(&self) -> Vec<String> {
        let mut options = vec![format!("--threads={}", self.threads)];
        options.extend((self.nodes > 1).then(|| format!("--nodes={}", self.nodes)));
        options.extend(self.memory.as_ref().map(|size| format!("--memory={size}")));
        options
    }

    /// What each of shardlift's sessions begins with.
    pub(crate) fn statements(&self) -> Result<Vec<String>> {
        let settings = self.settings.iter().map(String::as_str);
        let statements = ["code_cache=off"].into_iter().chain(settings).map(|setting| {
            let (name, value) = setting.split_once('=').context("--set takes NAME=VALUE")?;
            Ok(format!("SET {name} = {}", self::shardlift::quoted(value, "'")))
        });
        statements.collect()
    }

    pub(crate) fn clear_database(&self) -> Result<()> {
        let mut existing = self.database.iter().filter(|folder| folder.exists());
        Ok(existing.try_for_each(std::fs::remove_dir_all)?)
    }
}

/// An engine with a workload's tables loaded.
pub trait Engine {
    fn facts(&self) -> &EngineFacts;

    /// Whether other engines' answers are checked against this one's.
    fn is_reference(&self) -> bool {
        false
    }

    fn fetch(&mut self, sql: &str) -> Result<Answer>;

    fn time(&mut self, sql: &str) -> Result<Timing>;
}

/// Starts shardlift, which comes first, and the peers.
pub fn start(workload: &Workload, setup: &Setup, cache: &Cache) -> Result<Vec<Box<dyn Engine>>> {
    let mut engines: Vec<Box<dyn Engine>> = Vec::new();
    // The peers load first, while shardlift's tables take no memory.
    for &kind in &setup.peers {
        engines.push(match kind {
            PeerKind::PROTOCOL => {
                Box::new(served::OverProtocol::start(kind.name, workload, setup, cache)?)
            }
            _ => Box::new(peer::Peer::start(kind, workload, setup, cache)?),
        });
    }
    engines.insert(0, Box::new(Shardlift::start(workload, setup)?));
    Ok(engines)
}
