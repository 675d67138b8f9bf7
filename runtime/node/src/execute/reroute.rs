//! Leads a pipeline around the operators that have spilled: its source, and the joins it probes.

use std::sync::Arc;

use shardlift_pipeline::{Needed, Pipeline, PipelineId, Sink, Source, Step};
use shardlift_plan::{Limit, Result};

use super::BatchSource;
use super::drive::Job;
use crate::spill::{Resumer, Spill};

/// A pipeline, or as much of it as runs at once.
#[derive(Default)]
pub(super) struct Stretch {
    /// Absent if it is the whole.
    pub part: Option<Arc<Pipeline>>,
    /// In place of the pipeline's own source.
    pub input: Option<Arc<dyn BatchSource>>,
    /// In place of its own sink.
    pub target: Option<Arc<Spill>>,
    /// How many of its counting steps come before.
    pub counted: usize,
}

impl Job {
    /// Runs the pipeline as far as the last join that has spilled. Returns what is left, if any.
    pub(super) async fn reroute(&mut self, needed: &mut Needed) -> Result<Option<Stretch>> {
        let fragment = self.fragment.clone();
        let whole = &fragment.pipelines()[self.id];
        let Some(mut rest) = self.first_stretch(whole, needed) else { return Ok(None) };
        loop {
            let pipeline = rest.part.as_deref().unwrap_or(whole);
            let spilled = pipeline.steps.iter().enumerate().find_map(|(at, step)| match step {
                Step::Probe { build, .. } => Some((at, *build, needed.spilled::<Spill>(*build)?)),
                _ => None,
            });
            let Some((position, build, right)) = spilled else { return Ok(Some(rest)) };
            let (before, layout, after) = pipeline.cut_at_probe(position);
            let left = Spill::of_partitions(layout, right.space().clone());
            let counted = rest.counted
                + before.steps.iter().filter(|it| matches!(it, Step::Count(_))).count();
            let input = self.joined(build, &pipeline.steps[position], left.clone(), right);
            let only_marks = matches!(after.sink, Sink::Nothing) && after.steps.is_empty();
            let (early, target) = (needed.clone(), Some(left.clone()));
            needed.keep_for(&after);
            self.run_stretch(Stretch { part: Some(before.into()), target, ..rest }, early).await?;
            if only_marks {
                // The pipeline that was to read the marks does the join.
                fragment.finish_spilled(self.id, left);
                return Ok(None);
            }
            rest = Stretch { part: Some(after.into()), input: Some(input), target: None, counted };
        }
    }

    fn first_stretch(&self, whole: &Pipeline, needed: &Needed) -> Option<Stretch> {
        let (Source::Kept(earlier) | Source::Marked { build: earlier, .. }) = whole.source else {
            return Some(Stretch::default());
        };
        let Some(spill) = needed.spilled::<Spill>(earlier) else { return Some(Stretch::default()) };
        let pipelines = self.fragment.pipelines();
        let (mut columns, rows, mut limit) = (spill.layout.columns.clone(), spill.rows(), None);
        let input = match &pipelines[earlier].sink {
            Sink::Aggregate(aggregate, _) => self.resumer(earlier, spill).groups(aggregate),
            Sink::Sort { window: Some(window), .. } => {
                columns.extend(window.calls.iter().map(|(column, _)| *column));
                self.resumer(earlier, spill).windows(window)
            }
            Sink::Sort { keys, limit: count, .. } => {
                limit = count.map(|count| Step::Limit(Limit { offset: 0, count: Some(count) }));
                self.resumer(earlier, spill).sorted(keys)
            }
            _ => {
                // An outer join has no such pipeline: its unmatched rows come out with the others.
                let (left, probe, outputs) = whole.needs.iter().find_map(|&id| {
                    match (pipelines[id].steps.last()?, &pipelines[id].sink) {
                        (probe @ Step::Probe { build, used, .. }, Sink::Nothing)
                            if *build == earlier =>
                        {
                            Some((needed.spilled::<Spill>(id)?, probe, &used[1]))
                        }
                        _ => None,
                    }
                })?;
                columns.clone_from(outputs);
                self.joined(earlier, probe, left, spill)
            }
        };
        let mut part = whole.resumed(0, columns, rows as f64);
        // The limit must meet the rows in order, whatever the sink needs.
        part.is_ordered |= limit.is_some();
        part.steps.splice(0..0, limit);
        Some(Stretch { part: Some(part.into()), input: Some(input), ..Stretch::default() })
    }

    fn joined(
        &self,
        build: PipelineId,
        probe: &Step,
        left: Arc<Spill>,
        right: Arc<Spill>,
    ) -> Arc<dyn BatchSource> {
        let Step::Probe { join, used, .. } = probe else { unreachable!("a join has a probe") };
        self.resumer(build, right).joined(left, join, &used[1])
    }

    /// Its memory counts as that of the pipeline that spilled.
    fn resumer(&self, spilled: PipelineId, spill: Arc<Spill>) -> Resumer {
        let mut environment = self.fragment.environment.clone();
        environment.memory = self.fragment.memory(spilled);
        Resumer::new(environment, &self.pool, spill)
    }
}
