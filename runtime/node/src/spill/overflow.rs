//! Takes the rows off a pipeline's drivers when they hold too much.

use std::sync::{Arc, OnceLock};

use shardlift_pipeline::{
    Driver, FragmentRun, Partial, PipelineId, PipelineRun, Progress, Sink, Unloader,
};
use shardlift_plan::Result;

use super::{Space, Spill};
use crate::execute::{TimeSlice, together};
use crate::pool::Pool;

pub(crate) struct Overflow {
    fragment: Arc<FragmentRun>,
    id: PipelineId,
    unloader: Unloader,
    pool: Pool,
    space: Space,
    spill: OnceLock<Arc<Spill>>,
}

impl Overflow {
    pub fn new(
        fragment: &Arc<FragmentRun>,
        id: PipelineId,
        pool: &Pool,
        space: Space,
    ) -> Arc<Self> {
        let (unloader, fragment) = (Unloader::new(fragment.clone(), id), fragment.clone());
        Arc::new(Self { fragment, id, unloader, pool: pool.clone(), space, spill: OnceLock::new() })
    }

    fn spill(&self) -> &Arc<Spill> {
        self.spill.get_or_init(|| match &self.fragment.pipelines()[self.id].sink {
            sink @ Sink::Sort { window: None, .. } => {
                Spill::of_runs(sink.layout(), self.space.clone())
            }
            sink => Spill::of_partitions(sink.layout(), self.space.clone()),
        })
    }

    /// Writes what a driver has kept, and frees it.
    pub async fn write(&self, kept: Partial) -> Result<()> {
        let run = self.unloader.open(kept, &self.pool).await?;
        let mut writer = self.spill().writer(&self.fragment.memory(self.id));
        let (mut driver, mut slice) = (Driver::new(&run)?, TimeSlice::new());
        loop {
            match driver.run()? {
                Progress::Output(batch) => _ = writer.write(batch).await?,
                Progress::Drained => break,
                Progress::Paused | Progress::Crowded => {}
            }
            slice.yield_if_over().await;
        }
        if let Some(batch) = driver.flush()? {
            writer.write(batch).await?;
        }
        writer.finish().await
    }

    /// Ends the pipeline in memory if it can. Once any rows are on disk, all go there.
    pub async fn finish(self: Arc<Self>, run: Arc<PipelineRun>, parts: Vec<Partial>) -> Result<()> {
        if self.spill.get().is_some() || self.fragment.environment.settings.forced_spills > 0 {
            let write = |part| {
                let this = self.clone();
                async move { this.write(part).await }
            };
            drop(run);
            together(&self.pool, parts.into_iter().map(write)).await?;
        } else if let Some(refused) = self.fragment.finish(run, parts, &self.pool).await? {
            self.write(refused).await?;
        } else {
            return Ok(());
        }
        self.fragment.finish_spilled(self.id, self.spill().clone());
        Ok(())
    }
}
