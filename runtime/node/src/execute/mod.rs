//! Runs one fragment instance: its pipelines, each when those that it needs have finished.

mod io;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shardlift_plan::{Error, Expr, Plan, Result, Settings, Value};

pub use io::{BatchReader, BatchSource, BatchWriter, Demand, FragmentIo};

use crate::pool::Pool;

/// A node's means of running fragments: its workers, its compiler and its memory.
#[derive(Clone)]
pub struct Executor {
    pool: Pool,
}

/// What running a fragment instance took.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// Summed over the threads that compiled.
    pub compile_time: Duration,
    pub peak_memory: u64,
}

/// The forms in which a fragment's pipelines can be printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Listing {
    Pipelines,
    Clif,
    Assembly,
}

impl Executor {
    /// Queries may hold `memory` bytes between them.
    pub fn new(threads: usize, _memory: u64) -> Result<Self> {
        Ok(Self { pool: Pool::new(threads).map_err(Error::internal)? })
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// Runs `plan` to its end. Await it on the pool; dropping it cancels it.
    pub async fn run(
        &self,
        _plan: &Plan,
        _settings: &Settings,
        _io: Arc<dyn FragmentIo>,
    ) -> Result<Usage> {
        Err(Error::unsupported("running a fragment"))
    }

    /// Prints the pipelines of `plan` without running them. Uses only the tables of `io`.
    pub fn list(&self, _plan: &Plan, _listing: Listing, _io: &dyn FragmentIo) -> Result<String> {
        Err(Error::unsupported("listing a fragment"))
    }

    /// Evaluates expressions without columns in one kernel, on the caller's thread. One that
    /// fails gives `None`.
    pub fn evaluate(
        &self,
        _constants: &[Expr],
        _settings: &Settings,
    ) -> Result<Vec<Option<Value>>> {
        Err(Error::unsupported("evaluating constants"))
    }
}
