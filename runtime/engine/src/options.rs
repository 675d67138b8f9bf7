//! How a database is opened, and each node's share of the machine.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use serde::{Deserialize, Serialize};
use shardlift_node::SpillDisk;
use shardlift_node::execute::Executor;
use shardlift_storage::{FileAccess, Home};

use crate::{Error, Result, SqlState};

/// Every pair of nodes keeps a connection.
pub(crate) const MAX_NODES: usize = 64;
const MAX_THREADS: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// How many data nodes to start as child processes. By default as many as the database was
    /// created with, and in a new one a single node inside this process, with no socket.
    pub nodes: Option<usize>,
    /// Workers per node. By default the cores, shared among the nodes.
    pub threads: Option<usize>,
    /// Bytes that each node's queries may hold. By default 80% of the machine's or container's
    /// memory, shared among the nodes.
    pub memory: Option<u64>,
    /// Bytes that each node's spill files may take. By default 80% of the disk's free space.
    pub spill_limit: Option<u64>,
    /// The program that child processes run, needed with `nodes`. Its `main` must begin with
    /// [`serve_if_local_node`](crate::serve_if_local_node).
    pub node_executable: Option<PathBuf>,
    /// Its first arguments, if it is an interpreter.
    pub node_arguments: Vec<OsString>,
    /// Results keep the Arrow types in which the engine holds them, which the command line and the
    /// server print as they are.
    #[doc(hidden)]
    pub held_types: bool,
    /// The folders and URLs below which statements may read and write files, though never in the
    /// database's own folder. By default they may use all that the process can.
    pub allow_files: Option<Vec<String>>,
}

/// What one node may use.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Resources {
    pub threads: usize,
    memory: u64,
    spill_limit: Option<u64>,
    /// Rounded up.
    pub nodes_per_core: usize,
}

impl Options {
    pub(crate) fn file_access(&self, database: &[&Path]) -> Result<FileAccess> {
        let only = |prefixes: &Vec<String>| FileAccess::only(prefixes, database);
        self.allow_files.as_ref().map_or_else(|| Ok(FileAccess::default()), only)
    }

    pub(crate) fn resources(&self, nodes: Option<usize>) -> Result<Resources> {
        let nodes = within("nodes", nodes.unwrap_or(1), MAX_NODES)?;
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let threads = self.threads.unwrap_or((cores / nodes).clamp(1, MAX_THREADS));
        let threads = within("threads", threads, MAX_THREADS)?;
        let memory = self.memory.unwrap_or_else(|| machine_memory() / 5 * 4 / nodes as u64);
        let nodes_per_core = nodes.div_ceil(cores);
        Ok(Resources { threads, memory, spill_limit: self.spill_limit, nodes_per_core })
    }
}

impl Resources {
    pub fn executor(self, home: &Home) -> Result<Executor> {
        Executor::new(
            self.threads,
            self.memory,
            SpillDisk::new(home.spill_folder(), self.spill_limit),
        )
    }

    /// One thread moves about as many rows as four workers can make and use.
    pub fn io_threads(self) -> usize {
        self.threads.div_ceil(4)
    }
}

fn within(what: &str, count: usize, most: usize) -> Result<usize> {
    if (1..=most).contains(&count) {
        return Ok(count);
    }
    let message = format!("the number of {what} must be between 1 and {most}");
    Err(Error::new(SqlState::INVALID_PARAMETER, message))
}

/// The physical memory, or the tightest limit of this process's control groups.
fn machine_memory() -> u64 {
    // SAFETY: `sysconf` only reads system constants.
    let sizes = unsafe { [libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)] };
    let physical = (sizes[0] as u64).saturating_mul(sizes[1] as u64);

    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let root = Path::new("/sys/fs/cgroup");
    let files = Path::new(group).ancestors().map(|group| root.join(group).join("memory.max"));
    let files = files.chain([root.join("memory/memory.limit_in_bytes")]);
    let limits = files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    limits.fold(physical, u64::min)
}
