//! Reads back what a sink has kept, for a host that puts it on disk.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use shardlift_builtins::collector::Collected;
use shardlift_builtins::sort::Sorted;
use shardlift_builtins::workers::{Holding, Workers};
use shardlift_codegen::{Code, Pipeline, PipelineId, Program, SinkProgram};
use shardlift_plan::Result;

use crate::fragment::FragmentRun;
use crate::needed::{Finished, Needed};
use crate::run::PipelineRun;
use crate::sink::{Partial, Product, SinkState};
use crate::source::Morsels;

pub struct Unloader {
    fragment: Arc<FragmentRun>,
    id: PipelineId,
    compiled: Mutex<Option<Compiled>>,
}

type Compiled = (Arc<Pipeline>, Arc<Program>, Vec<Arc<Code>>);

impl Unloader {
    /// For the sink of pipeline `id`.
    pub fn new(fragment: Arc<FragmentRun>, id: PipelineId) -> Self {
        Self { fragment, id, compiled: Mutex::new(None) }
    }

    /// A run for one driver, whose output is `kept`. A sort's rows come out in order.
    pub async fn open(&self, kept: Partial, workers: &dyn Workers) -> Result<PipelineRun> {
        let (fragment, id) = (&self.fragment, self.id);
        let (state, texts) = (kept.state, Arc::new(kept.texts));
        let workers = &Holding(workers, (fragment.clone(), texts.clone()));
        let rows = |state| match state {
            SinkState::Rows { collector, .. } => Arc::new(collector.into()),
            SinkState::Collected(rows) => rows,
            _ => Arc::new(Collected::new(Vec::new(), 0)),
        };
        let product = match (&fragment.program(id).sink, state) {
            (SinkProgram::Groups { spec, .. }, SinkState::Direct(groups)) => {
                Product::Direct(spec.clone().into(), [groups].into())
            }
            (SinkProgram::Groups { spec, .. }, SinkState::Hashed(groups)) => {
                Product::Hashed(spec.clone().into(), [groups].into())
            }
            (SinkProgram::Sort { spec, window: None, .. }, state) => {
                let memory = fragment.memory(id);
                Product::Sorted(
                    Sorted::of(spec.clone(), rows(state), &memory, workers).await?.into(),
                )
            }
            (_, state) => Product::Rows(rows(state)),
        };
        let needed = Needed(vec![Finished { id, product, texts }]);
        let (pipeline, program, code) = self.compiled()?;
        Ok(PipelineRun {
            fragment: fragment.clone(),
            id,
            morsels: Morsels::new(fragment, &pipeline.source, &program.feed, &needed),
            part: Some(pipeline),
            program,
            code,
            needed,
            limits: Vec::new(),
            is_satisfied: AtomicBool::new(false),
            drivers: 1,
        })
    }

    fn compiled(&self) -> Result<Compiled> {
        let (fragment, mut compiled) = (&self.fragment, self.compiled.lock());
        if let Some(compiled) = &*compiled {
            return Ok(compiled.clone());
        }
        let pipeline = fragment.pipelines()[self.id].unloading(self.id);
        let program = fragment.generate_part(self.id, &pipeline, &Needed::default());
        let code = (0..program.kernels.len()).map(|kernel| fragment.compile(&program, kernel));
        let code = code.collect::<Result<_>>()?;
        Ok(compiled.insert((pipeline.into(), program, code)).clone())
    }
}
