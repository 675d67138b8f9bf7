//! Runs one pipeline's drivers on the pool, and moves batches into and out of them.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use async_task::Task;
use futures_util::future::{Either, select, try_join, try_join_all};
use shardlift_builtins::scan::Sift;
use shardlift_builtins::workers::{Done, Work, Workers};
use shardlift_pipeline::{
    Driver, FragmentRun, Growth, Needed, Part, Partial, Pipeline, PipelineId, PipelineRun,
    Progress, Sink, Source, values_batch,
};
use shardlift_plan::{Error, Operator, Result, Schedule, Settings};
use tokio::sync::SetOnce;

use super::recursion::Rounds;
use super::repeat;
use super::reroute::Stretch;
use super::union::{self, UnionReader, UnionWriter};
use super::watch::{Meter, blocking};
use super::{BatchReader, BatchSource, BatchWriter, Demand, FragmentIo, listed};
use crate::pool::{Pool, yield_now};
use crate::spill::Overflow;
use crate::verify::Expectations;

/// How long work may keep a thread while other work waits for one.
const TIME_SLICE: Duration = Duration::from_millis(2);

/// Starts a task for each pipeline that is due, which waits for those that it needs. The last has
/// the output.
pub(crate) fn start(
    fragment: &Arc<FragmentRun>,
    pool: &Pool,
    io: &Arc<dyn FragmentIo>,
) -> Vec<Task<Result<()>>> {
    let finished: Arc<[SetOnce<()>]> =
        fragment.pipelines().iter().map(|_| SetOnce::new()).collect();
    let ends = union::connect(fragment.pipelines()).into_iter().enumerate();
    let tasks = ends.filter(|(id, _)| fragment.is_due(*id)).map(|(id, (input, output))| {
        let job = Job {
            fragment: fragment.clone(),
            id,
            pool: pool.clone(),
            io: io.clone(),
            input,
            output,
        };
        let (finished, earlier) = (
            finished.clone(),
            phases_before(fragment.pipelines(), id, &fragment.environment.settings),
        );
        pool.spawn(async move {
            for &needed in job.fragment.pipelines()[id].needs.iter().chain(&earlier) {
                if job.fragment.is_due(needed) {
                    finished[needed].wait().await;
                }
            }
            job.run().await?;
            finished[id].set(()).map_err(Error::internal)
        })
    });
    tasks.collect()
}

pub(super) struct Job {
    pub fragment: Arc<FragmentRun>,
    pub id: PipelineId,
    pub pool: Pool,
    pub io: Arc<dyn FragmentIo>,
    pub input: Option<Arc<UnionReader>>,
    pub output: Option<UnionWriter>,
}

impl Job {
    pub async fn run(mut self) -> Result<()> {
        let fragment = self.fragment.clone();
        let pipeline = &fragment.pipelines()[self.id];
        let meter = self.io.watch().meter(self.id);
        meter.iter().for_each(|meter| meter.start());
        if let Some((scan, rows)) = pipeline.source.sieved() {
            for filter in &scan.join_filters {
                let keys =
                    blocking(meter.as_deref(), self.io.filter(filter.id, rows as u64)).await?;
                keys.into_iter().for_each(|keys| fragment.accept_filter(filter.id, keys));
            }
        }
        let mut needed = fragment.take_needed(self.id);
        if let Some(rest) = self.reroute(&mut needed).await? {
            self.run_stretch(rest, needed).await?;
        }
        meter.iter().for_each(|meter| meter.end());
        // Only now may the union's reader see its end: a failure must not look like one.
        self.output.into_iter().for_each(UnionWriter::end);
        Ok(())
    }

    pub(super) async fn run_stretch(&mut self, mut stretch: Stretch, needed: Needed) -> Result<()> {
        let (fragment, part) = (self.fragment.clone(), stretch.part.clone());
        let pipeline = part.as_deref().unwrap_or(&fragment.pipelines()[self.id]);
        if let Some(columns) = pipeline.forwarded() {
            let is_small = matches!(pipeline.source, Source::Values { .. });
            let drivers =
                if pipeline.is_ordered || is_small { 1 } else { fragment.environment.drivers };
            let ends = self.ends(&mut stretch, drivers, true, &Sift::default())?;
            let forward = |ends| forward(ends, columns.clone());
            return together(&self.pool, ends.into_iter().map(forward)).await.map(drop);
        }
        let extent = match part.clone() {
            None => Part::Whole,
            Some(part) if stretch.target.is_some() => Part::Early(part),
            Some(part) => Part::Last(part),
        };
        let run = fragment.prepare_part(self.id, extent, needed, &self.pool).await?;
        let meter = self.io.watch().meter(self.id);
        meter.iter().for_each(|meter| meter.prepared(&run));
        let overflow = (fragment.environment.can_spill && pipeline.sink.can_spill()).then(|| {
            let space = self.io.space().counting(meter.map(|meter| meter.spilled.clone()));
            Overflow::new(&fragment, self.id, &self.pool, space)
        });
        let ends = self.ends(&mut stretch, run.drivers(), !run.is_satisfied(), run.sift())?;
        let drivers = ends.into_iter().map(|ends| drive(run.clone(), ends, overflow.clone()));
        let parts = together(&self.pool, drivers).await?;
        match overflow {
            _ if stretch.target.is_some() => return Ok(()),
            Some(overflow) => overflow.finish(run, parts).await?,
            None => _ = fragment.finish(run, parts, &self.pool).await?,
        }
        for (id, keys) in fragment.built_filters(self.id) {
            self.io.publish(id, keys.as_ref());
        }
        Ok(())
    }

    fn ends(
        &mut self,
        stretch: &mut Stretch,
        drivers: usize,
        wants_input: bool,
        sift: &Sift,
    ) -> Result<Vec<Ends>> {
        let pipeline = &self.fragment.pipelines()[self.id];
        let union = self.input.take().map(|reader| reader as Arc<dyn BatchSource>);
        let resumed = stretch.input.take();
        let expected = (self.io.has_peers() && resumed.is_none())
            .then(|| Expectations::of(&pipeline.source, &self.fragment.environment.facts));
        let expected = expected.flatten().map(Arc::new);
        let source = match &pipeline.source {
            _ if !wants_input => None,
            _ if resumed.is_some() => resumed,
            Source::External { operator, .. } => Some(self.io.batches(operator, sift)?),
            Source::Values { columns, rows } => {
                Some(listed(vec![values_batch(columns, rows)?], |batch| Ok(batch.clone())))
            }
            Source::Union { growth: Some(Growth::Repeat(elements)), columns, .. } => {
                union.map(|rows| repeat::source(rows, elements, columns))
            }
            Source::Union { growth: Some(Growth::Recursion { round, distinct }), .. } => {
                let rounds = Rounds::new(round, &self.fragment.environment, &self.pool, &self.io)?;
                union.map(|first| rounds.after(first, *distinct))
            }
            _ => union,
        };
        let writer = || match (&self.output, &pipeline.sink) {
            _ if let Some(spill) = &stretch.target => {
                Some(spill.writer(&self.fragment.memory(self.id)))
            }
            (Some(union), _) => Some(union.writer()),
            (None, Sink::Output { .. }) => Some(self.io.writer()),
            _ => None,
        };
        let enough = Arc::new(SetOnce::new());
        let ends = |_| Ends {
            reader: source.clone().map(BatchSource::reader),
            expected: expected.clone(),
            writer: writer(),
            enough: enough.clone(),
            meter: self.io.watch().meter(self.id),
            io: self.io.clone(),
            counted: stretch.counted,
        };
        Ok((0..drivers).map(ends).collect())
    }
}

/// Runs the first of `works` in this task, and the others in their own.
pub(crate) async fn together<T: Send + 'static>(
    pool: &Pool,
    mut works: impl Iterator<Item = impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    let Some(own) = works.next() else { return Ok(Vec::new()) };
    let (mut results, own) =
        try_join(try_join_all(works.map(|work| pool.spawn(work))), own).await?;
    results.push(own);
    Ok(results)
}

/// Where one driver's batches come from and go to.
struct Ends {
    reader: Option<Box<dyn BatchReader>>,
    expected: Option<Arc<Expectations>>,
    writer: Option<Box<dyn BatchWriter>>,
    /// Set when the pipeline's drivers need no more input, to wake those that wait for some.
    enough: Arc<SetOnce<()>>,
    meter: Option<Arc<Meter>>,
    io: Arc<dyn FragmentIo>,
    /// The meter's lines that belong to earlier stretches.
    counted: usize,
}

impl Ends {
    async fn read(&mut self) -> Result<Option<RecordBatch>> {
        let Some(reader) = &mut self.reader else { return Ok(None) };
        let next = blocking(self.meter.as_deref(), reader.next());
        match select(pin!(self.enough.wait()), pin!(next)).await {
            Either::Left(_) => Ok(None),
            Either::Right((Ok(Some(batch)), _)) if let Some(expected) = &self.expected => {
                expected.verify(&batch).map(|()| Some(batch))
            }
            Either::Right((batch, _)) => batch,
        }
    }

    async fn write(&mut self, batch: RecordBatch) -> Result<Demand> {
        let writer =
            self.writer.as_mut().ok_or_else(|| Error::internal("rows have nowhere to go"))?;
        blocking(self.meter.as_deref(), writer.write(batch)).await
    }

    async fn finish(self) -> Result<()> {
        drop(self.reader);
        let Some(mut writer) = self.writer else { return Ok(()) };
        writer.finish().await
    }
}

pub(crate) struct TimeSlice(Instant);

impl TimeSlice {
    pub fn new() -> Self {
        Self(Instant::now())
    }

    pub async fn yield_if_over(&mut self) {
        if self.0.elapsed() > TIME_SLICE {
            yield_now().await;
            *self = Self::new();
        }
    }
}

async fn drive(
    run: Arc<PipelineRun>,
    mut ends: Ends,
    overflow: Option<Arc<Overflow>>,
) -> Result<Partial> {
    let (mut driver, mut slice) = (Driver::new(&run)?, TimeSlice::new());
    loop {
        let progress = driver.run()?;
        ends.meter.iter().for_each(|meter| meter.add_rows(ends.counted, driver.take_counts()));
        ends.io.note_progress(run.scanned());
        match progress {
            Progress::Paused => {}
            Progress::Crowded => {
                let overflow = overflow.as_ref().expect("only a sink that can spill is crowded");
                Box::pin(overflow.write(driver.take_kept())).await?;
                driver.restart()?;
            }
            Progress::Output(batch) => {
                if ends.write(batch).await? == Demand::Enough {
                    break;
                }
            }
            Progress::Drained if run.is_satisfied() => {
                _ = ends.enough.set(());
                break;
            }
            Progress::Drained => match ends.read().await? {
                Some(batch) => driver.feed(batch)?,
                None => break,
            },
        }
        slice.yield_if_over().await;
    }
    if let Some(batch) = driver.flush()? {
        ends.write(batch).await?;
    }
    ends.finish().await?;
    Ok(driver.finish())
}

/// A pipeline that only picks columns needs no kernel.
async fn forward(mut ends: Ends, columns: Vec<usize>) -> Result<()> {
    let mut slice = TimeSlice::new();
    while let Some(batch) = ends.read().await? {
        if batch.num_rows() > 0
            && ends.write(batch.project(&columns).map_err(Error::internal)?).await?
                == Demand::Enough
        {
            break;
        }
        slice.yield_if_over().await;
    }
    ends.finish().await
}

impl Workers for Pool {
    fn count(&self) -> usize {
        self.threads()
    }

    fn run(&self, items: usize, work: Work) -> Done<'_> {
        let next = Arc::new(AtomicUsize::new(0));
        let share = move |_| {
            let (next, work) = (next.clone(), work.clone());
            async move {
                let mut slice = TimeSlice::new();
                loop {
                    match next.fetch_add(1, Relaxed) {
                        item if item < items => work(item)?,
                        _ => return Ok(()),
                    }
                    slice.yield_if_over().await;
                }
            }
        };
        Box::pin(async move {
            together(self, (0..items.min(self.threads())).map(share)).await.map(drop)
        })
    }
}

/// The pipelines that the schedule puts before this one. Under the phased schedule a fragment
/// receives from one other at a time, after its builds, so that few fragments are in flight.
fn phases_before(pipelines: &[Pipeline], id: usize, settings: &Settings) -> Vec<usize> {
    let receives = |id: usize| {
        matches!(pipelines[id].source, Source::External { operator: Operator::Receive { .. }, .. })
    };
    if settings.schedule == Schedule::AllAtOnce || !receives(id) {
        return Vec::new();
    }
    (0..id).filter(|&it| receives(it) || matches!(pipelines[it].sink, Sink::Build { .. })).collect()
}
