//! One run of a pipeline: its start, what its drivers share, and its end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use shardlift_builtins::join::JoinTable;
use shardlift_builtins::scan::Sift;
use shardlift_builtins::workers::{Holding, Workers};
use shardlift_codegen::{Code, Pipeline, PipelineId, Program, Source};
use shardlift_plan::Result;

use crate::fragment::FragmentRun;
use crate::needed::{Needed, Texts};
use crate::sink::{Made, Partial, SinkState};
use crate::source::Morsels;

/// A compiled pipeline, and what its drivers share.
pub struct PipelineRun {
    pub(crate) fragment: Arc<FragmentRun>,
    pub(crate) id: PipelineId,
    /// What runs in place of the fragment's own pipeline, because an operator has spilled.
    pub(crate) part: Option<Arc<Pipeline>>,
    pub(crate) program: Arc<Program>,
    pub(crate) code: Vec<Arc<Code>>,
    pub(crate) needed: Needed,
    pub(crate) morsels: Morsels,
    /// For each stage that is a limit, the rows that have reached it.
    pub(crate) limits: Vec<AtomicU64>,
    pub(crate) is_satisfied: AtomicBool,
    pub(crate) drivers: usize,
}

impl FragmentRun {
    /// Compiles a pipeline against the tables that it needs, which must have been finished.
    pub async fn prepare(
        self: &Arc<Self>,
        id: PipelineId,
        workers: &dyn Workers,
    ) -> Result<Arc<PipelineRun>> {
        self.prepare_part(id, Part::Whole, self.take_needed(id), workers).await
    }

    pub async fn prepare_part(
        self: &Arc<Self>,
        id: PipelineId,
        part: Part,
        needed: Needed,
        workers: &dyn Workers,
    ) -> Result<Arc<PipelineRun>> {
        let (program, part) = match part {
            Part::Whole => (self.generate(id, &self.pipelines()[id], &needed).clone(), None),
            Part::Early(part) => (self.generate_part(id, &part, &needed), Some(part)),
            Part::Last(part) => (self.generate(id, &part, &needed).clone(), Some(part)),
        };
        let pipeline = part.as_deref().unwrap_or(&self.pipelines()[id]);
        let morsels = Morsels::new(self, &pipeline.source, &program.feed, &needed);
        let is_idle = program.is_fruitless || morsels.count() == Some(0);
        let (this, shared) = (self.clone(), program.clone());
        let compile = move |kernel: usize| this.compile(&shared, kernel);
        let code = workers.map(if is_idle { 0 } else { program.kernels.len() }, compile).await?;
        let most = if pipeline.is_ordered || is_idle { 1 } else { self.environment.drivers };
        Ok(Arc::new(PipelineRun {
            fragment: self.clone(),
            id,
            part,
            code,
            needed,
            drivers: morsels.useful_drivers().clamp(1, most),
            morsels,
            limits: program.stages.iter().map(|_| AtomicU64::new(0)).collect(),
            program,
            is_satisfied: AtomicBool::new(is_idle),
        }))
    }

    /// Makes what later pipelines need out of the drivers' parts, of which there is at least one.
    /// If the host can spill and that would take too much memory, gives the rows back.
    pub async fn finish(
        self: &Arc<Self>,
        run: Arc<PipelineRun>,
        parts: Vec<Partial>,
        workers: &dyn Workers,
    ) -> Result<Option<Partial>> {
        let id = run.id;
        drop(run);
        let (states, texts): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|part| (part.state, part.texts)).unzip();
        let read = Arc::new(texts.into_iter().fold(Texts::default(), Texts::join));
        let workers = Holding(workers, (self.clone(), read.clone()));
        let mut texts = Texts { own: Vec::new(), earlier: vec![read] };
        let (sink, account) = (&self.program(id).sink, self.account(id));
        let reads = |it: &&Pipeline| matches!(it.source, Source::Kept(earlier) if earlier == id);
        let order_shows = self.pipelines().iter().filter(reads).any(Pipeline::shows_order);
        let (own, environment) = (&mut texts.own, &self.environment);
        match Made::of(sink, order_shows, states, own, account, environment, &workers).await? {
            Made::Product(product) => self.leave(id, product, texts),
            Made::Refused(rows) => {
                return Ok(Some(Partial { state: SinkState::Collected(rows), texts }));
            }
            Made::Nothing => {}
        }
        Ok(None)
    }
}

/// How much of a pipeline one run covers. See [`shardlift_codegen::spilling`].
pub enum Part {
    Whole,
    /// Up to a join that has spilled.
    Early(Arc<Pipeline>),
    /// From an operator that has spilled to the sink.
    Last(Arc<Pipeline>),
}

impl PipelineRun {
    /// How many drivers are worth starting.
    pub fn drivers(&self) -> usize {
        self.drivers
    }

    /// What it must be fed, if it scans files.
    pub fn sift(&self) -> &Sift {
        &self.program().sift
    }

    /// The scan of a table that it starts with, and the share of it that is done.
    pub fn scanned(&self) -> Option<(&shardlift_plan::Scan, f64)> {
        Some((self.pipeline().source.sieved()?.0, self.morsels.taken()?))
    }

    /// Whether more rows from the source would change nothing.
    pub fn is_satisfied(&self) -> bool {
        self.is_satisfied.load(Relaxed)
    }

    pub(crate) fn program(&self) -> &Program {
        &self.program
    }

    pub(crate) fn pipeline(&self) -> &Pipeline {
        self.part.as_deref().unwrap_or(&self.fragment.pipelines()[self.id])
    }

    pub(crate) fn join_table(&self, build: PipelineId) -> &JoinTable {
        self.needed.join_table(build).expect("a pipeline needs the tables that it probes")
    }
}
