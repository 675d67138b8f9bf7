//! Runs one fragment instance: its pipelines, each when those that it needs have finished.

mod drive;
mod io;
mod memory;
mod recursion;
mod repeat;
mod union;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use shardlift_builtins::memory::Memory;
use shardlift_pipeline::{Compiler, Detail, Environment, FragmentRun};
use shardlift_plan::{Error, Expr, Fragment, Plan, Result, Settings, Value};

pub use io::{BatchReader, BatchSource, BatchWriter, Demand, FragmentIo};
pub(crate) use memory::{QueryMemory, Reservation};
pub use watch::Watch;

use crate::pool::Pool;
use memory::NodeMemory;

/// A node's means of running fragments: its workers, its compiler and its memory.
#[derive(Clone)]
pub struct Executor {
    pool: Pool,
    compiler: Arc<Compiler>,
    memory: Arc<NodeMemory>,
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
    pub fn new(threads: usize, memory: u64) -> Result<Self> {
        Ok(Self {
            pool: Pool::new(threads).map_err(Error::internal)?,
            compiler: Arc::new(Compiler::new()?),
            memory: Arc::new(NodeMemory::new(memory)),
        })
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// The bytes that queries may hold between them.
    pub fn memory_limit(&self) -> u64 {
        self.memory.limit
    }

    /// A new account within the node's limit.
    pub(crate) fn account(&self) -> Arc<QueryMemory> {
        Arc::new(QueryMemory::new(self.memory.clone()))
    }

    pub(crate) fn memory(&self) -> Memory {
        self.account()
    }

    fn environment(&self, settings: &Settings) -> (Environment, Arc<QueryMemory>) {
        let memory = self.account();
        let (compiler, drivers) =
            (self.compiler.clone(), self.pool.threads().min(settings.max_drivers));
        (
            Environment {
                compiler,
                memory: memory.clone(),
                settings: settings.clone(),
                drivers,
                facts: Default::default(),
            },
            memory,
        )
    }

    /// Runs a fragment to its end. Await it on the pool; dropping it cancels it.
    pub async fn run(
        &self,
        Fragment { plan, facts, .. }: &Fragment,
        settings: &Settings,
        io: Arc<dyn FragmentIo>,
    ) -> Result<Usage> {
        let (mut environment, memory) = self.environment(settings);
        environment.facts.extend(facts.iter().copied());
        let fragment = FragmentRun::new(plan, environment, |table| io.table(table))?;
        io.watch().begin(&fragment, memory.clone());
        let mut tasks = drive::start(&fragment, &self.pool, &io);
        // When the output has ended, what is still running has nobody to work for.
        let output = tasks.pop().expect("a fragment has a pipeline");
        let others = async {
            try_join_all(tasks).await?;
            std::future::pending().await
        };
        futures_util::future::select(output, std::pin::pin!(others)).await.factor_first().0?;
        Ok(Usage { compile_time: fragment.compile_time(), peak_memory: memory.peak() })
    }

    /// Prints the pipelines of `plan` without running them. Uses only the tables of `io`.
    pub fn list(&self, plan: &Plan, listing: Listing, io: &dyn FragmentIo) -> Result<String> {
        let fragment = FragmentRun::new(plan, self.environment(&Settings::default()).0, |table| {
            io.table(table)
        })?;
        let detail = match listing {
            Listing::Pipelines => Detail::Stages,
            Listing::Clif => Detail::Clif,
            Listing::Assembly => Detail::Assembly,
        };
        shardlift_pipeline::list(&fragment, detail)
    }

    /// Evaluates expressions without columns in one kernel, on the caller's thread. One that
    /// fails gives `None`.
    pub fn evaluate(&self, constants: &[Expr], settings: &Settings) -> Result<Vec<Option<Value>>> {
        shardlift_pipeline::evaluate(constants, &self.environment(settings).0)
    }
}
