//! Runs a plan's pipelines one after another. One of them takes the caller's batches.

use std::sync::Arc;

use arrow_array::ArrayRef;
use shardlift_builtins::workers::{Caller, complete};
use shardlift_pipeline::{
    Driver, Environment, FragmentRun, Pipeline, PipelineId, PipelineRun, Source, Step, values_batch,
};
use shardlift_plan::{Error, Plan, Result};

/// The columns of some rows, and how many those are.
pub type Rows = (Vec<ArrayRef>, usize);

pub fn unstreamable() -> Error {
    Error::unsupported("a kernel that must keep or repeat the rows of its input").with_hint(
        "A kernel filters, projects and aggregates. ORDER BY, LIMIT and windows may follow an aggregate.",
    )
}

/// A plan that has been run up to the pipeline that takes its input, which is compiled.
#[derive(Clone)]
pub struct Opened {
    fragment: Arc<FragmentRun>,
    id: PipelineId,
    run: Arc<PipelineRun>,
}

/// A driver of that pipeline.
pub struct Runner {
    /// It borrows from `opened`, and so comes first.
    driver: Driver<'static>,
    opened: Opened,
}

pub fn fragment(plan: &Plan, environment: Environment) -> Result<Arc<FragmentRun>> {
    let fragment =
        FragmentRun::new(plan, environment, |_| Err(Error::internal("a kernel has no tables")))?;
    // A union's branches must run beside its reader.
    let has_union = fragment.pipelines().iter().any(|it| matches!(it.source, Source::Union { .. }));
    if has_union { Err(unstreamable()) } else { Ok(fragment) }
}

impl Opened {
    pub fn new(plan: &Plan, environment: Environment) -> Result<Self> {
        let fragment = fragment(plan, environment)?;
        let takes_input = |it: &Pipeline| matches!(it.source, Source::External { .. });
        let id = fragment.pipelines().iter().position(takes_input).ok_or_else(unstreamable)?;
        (0..id).try_for_each(|earlier| run_whole(&fragment, earlier).map(drop))?;
        Ok(Self { run: complete(fragment.prepare(id, &Caller))?, fragment, id })
    }

    /// Fails unless each row goes its own way through all but the last `later` pipelines.
    pub fn streaming(self, later: usize) -> Result<Self> {
        let pipelines = self.fragment.pipelines();
        let has_limit = pipelines[self.id].steps.iter().any(|step| matches!(step, Step::Limit(_)));
        if has_limit || self.id + 1 + later != pipelines.len() {
            Err(unstreamable())
        } else {
            Ok(self)
        }
    }

    pub fn runner(self) -> Result<Runner> {
        // SAFETY: the runner keeps the `Arc` for longer than the driver, which it never hands out.
        let run = unsafe { &*Arc::as_ptr(&self.run) };
        Ok(Runner { driver: Driver::new(run)?, opened: self })
    }
}

impl Runner {
    /// Gives the output for these rows, if this pipeline is the last. It will have about
    /// `expected` rows. After an error the runner is of no use.
    pub fn feed(&mut self, (arrays, rows): Rows, expected: usize) -> Result<Rows> {
        self.driver.feed_columns(arrays, rows)?;
        self.driver.collect(expected)
    }

    /// Runs the later pipelines, and gives the output of the last, if there are any.
    pub fn finish(self) -> Result<Option<Rows>> {
        let parts = vec![self.driver.finish()];
        let Opened { fragment, id, run } = self.opened;
        complete(fragment.finish(run, parts, &Caller))?;
        (id + 1..fragment.pipelines().len())
            .try_fold(None, |_, later| run_whole(&fragment, later).map(Some))
    }
}

/// Runs a pipeline that reads literal rows, or what an earlier one kept.
fn run_whole(fragment: &Arc<FragmentRun>, id: PipelineId) -> Result<Rows> {
    let run = complete(fragment.prepare(id, &Caller))?;
    let mut driver = Driver::new(&run)?;
    if let Source::Values { columns, rows } = &fragment.pipelines()[id].source {
        driver.feed(values_batch(columns, rows)?)?;
    }
    let (output, parts) = (driver.collect(0)?, vec![driver.finish()]);
    complete(fragment.finish(run, parts, &Caller))?;
    Ok(output)
}
