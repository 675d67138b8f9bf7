//! Runs one fragment instance: its pipelines, each when those that it needs have finished.

mod drive;
mod io;
mod memory;
mod recursion;
mod repeat;
mod reroute;
mod union;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use shardlift_builtins::account::Account;
use shardlift_builtins::memory::Memory;
use shardlift_builtins::workers::Stop;
use shardlift_pipeline::{Compiler, Detail, Environment, FragmentRun};
use shardlift_plan::{Error, Expr, Fragment, Plan, Result, Settings, Value};

pub(crate) use drive::{TimeSlice, start, together};
pub use io::{BatchReader, BatchSource, BatchWriter, Demand};
pub(crate) use io::{FragmentIo, InTurn, listed};
pub use watch::Watch;

use crate::pool::Pool;
use crate::spill::{DiskClaim, Shelf, Space, SpillDisk};
use crate::verify::verify_table;
use memory::{NodeMemory, QueryMemory};

/// A node's means of running fragments: its workers, its compiler and its memory.
#[derive(Clone)]
pub struct Executor {
    pool: Pool,
    compiler: Arc<Compiler>,
    memory: Arc<NodeMemory>,
    disk: Arc<SpillDisk>,
    temporary_disk: Arc<SpillDisk>,
}

/// What one query draws on, on one node.
pub(crate) struct Allowance {
    pub memory: Arc<QueryMemory>,
    pub space: Space,
    /// Raised when the query ends, to reach the loops that keep their worker for long.
    pub stop: Stop,
}

impl Allowance {
    /// See [`Shelf::new`].
    pub fn shelf(&self, settings: &Settings, least: usize) -> Shelf {
        Shelf::new(self.memory.clone(), self.space.clone(), settings, least)
    }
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
    pub fn new(threads: usize, memory: u64, disk: SpillDisk) -> Result<Self> {
        Ok(Self {
            pool: Pool::new(threads).map_err(Error::internal)?,
            compiler: Arc::new(Compiler::new()?),
            memory: Arc::new(NodeMemory::new(memory)),
            temporary_disk: Arc::new(disk.temporary()),
            disk: Arc::new(disk),
        })
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// The bytes that queries may hold between them.
    pub fn memory_limit(&self) -> u64 {
        self.memory.budget.limit
    }

    /// The bytes that queries hold in memory, and in spill files.
    pub fn usage(&self) -> (u64, u64) {
        (self.memory.budget.used(), self.disk.used())
    }

    /// An account for a statement's work outside its fragments.
    pub fn memory(&self, settings: &Settings) -> Memory {
        self.allowance(settings).memory
    }

    /// For what a statement keeps in the folder for temporary files.
    pub fn claim_temporary_disk(&self) -> DiskClaim {
        DiskClaim::new(self.temporary_disk.clone())
    }

    pub(crate) fn allowance(&self, settings: &Settings) -> Allowance {
        let memory = Arc::new(QueryMemory::new(self.memory.clone(), settings));
        Allowance { memory, space: Space::new(self.disk.clone()), stop: Stop::new() }
    }

    fn environment(&self, settings: &Settings, memory: Memory, stop: Stop) -> Environment {
        Environment {
            compiler: self.compiler.clone(),
            memory,
            can_spill: true,
            stop,
            settings: settings.clone(),
            drivers: self.pool.threads().min(settings.max_drivers),
            facts: Default::default(),
            dictionaries: Default::default(),
        }
    }

    /// For work outside of any query.
    fn passing_environment(&self, settings: &Settings) -> Environment {
        self.environment(settings, self.allowance(&Settings::default()).memory, Stop::default())
    }

    /// Runs a fragment to its end. Await it on the pool; dropping it cancels it.
    pub(crate) async fn run(
        &self,
        Fragment { plan, facts, .. }: &Fragment,
        settings: &Settings,
        allowance: &Allowance,
        io: Arc<dyn FragmentIo>,
    ) -> Result<Usage> {
        let memory = Account::new(allowance.memory.clone(), None);
        let mut environment = self.environment(settings, memory.clone(), allowance.stop.clone());
        environment.facts.extend(facts.iter().copied());
        environment.dictionaries = io.dictionaries().await?;
        let fragment = FragmentRun::with_output(plan, io.takes_codes(), environment, |table| {
            match io.table(table)? {
                data if io.has_peers() => verify_table(plan, table, &data).map(|()| data),
                data => Ok(data),
            }
        })?;
        io.watch().begin(&fragment);
        let mut tasks = drive::start(&fragment, &self.pool, &io);
        // When the output has ended, what is still running has nobody to work for.
        let output = tasks.pop().expect("a fragment has a pipeline");
        let others = async {
            try_join_all(tasks).await?;
            std::future::pending().await
        };
        futures_util::future::select(output, std::pin::pin!(others)).await.factor_first().0?;
        Ok(Usage { compile_time: fragment.compile_time(), peak_memory: memory.peak() as u64 })
    }

    /// Prints the pipelines of `plan` without running them. Uses only the tables of `io`.
    pub(crate) fn list(
        &self,
        plan: &Plan,
        listing: Listing,
        io: &dyn FragmentIo,
    ) -> Result<String> {
        let fragment =
            FragmentRun::new(plan, self.passing_environment(&Settings::default()), |table| {
                io.table(table)
            })?;
        let detail = match listing {
            Listing::Pipelines => Detail::Stages,
            Listing::Clif => Detail::Clif,
            Listing::Assembly => Detail::Assembly,
        };
        shardlift_pipeline::list(&fragment, detail)
    }

    /// As [`evaluate`](Self::evaluate), for one expression whose error is wanted.
    pub fn value_of(&self, constant: &Expr) -> Result<Value> {
        let environment = self.passing_environment(&Settings::default());
        Ok(shardlift_pipeline::evaluate_all(std::slice::from_ref(constant), &environment)?
            .remove(0))
    }

    /// Evaluates expressions without columns in one kernel, on the caller's thread. One that
    /// fails gives `None`.
    pub fn evaluate(&self, constants: &[Expr], settings: &Settings) -> Result<Vec<Option<Value>>> {
        shardlift_pipeline::evaluate(constants, &self.passing_environment(settings))
    }
}
