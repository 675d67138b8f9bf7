//! Measures a fragment's pipelines for EXPLAIN ANALYZE. Other queries have no meters.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use shardlift_builtins::account::Account;
use shardlift_pipeline::{
    Compiled, FragmentRun, Pipeline, PipelineId, PipelineRun, Sink, Source, Step,
};
use shardlift_plan::{Actual, FragmentId, Result, Trace};

use super::Executor;
use crate::message::Figures;

/// A meter for each pipeline, if the fragment counts any rows.
#[derive(Default)]
pub struct Watch {
    meters: OnceLock<Vec<Arc<Meter>>>,
    keeps_code: bool,
}

pub(super) struct Meter {
    lines: Vec<Line>,
    started: OnceLock<Instant>,
    prepared: OnceLock<Prepared>,
    ended: OnceLock<Instant>,
    code: Option<OnceLock<Compiled>>,
    blocked_nanos: AtomicU64,
    memory: Arc<Account>,
    pub spilled: Arc<AtomicU64>,
}

#[derive(Clone, Copy)]
struct Prepared {
    ready: Instant,
    /// For join filters, before it was compiled.
    waited: Duration,
    drivers: u32,
}

/// An operator whose rows come out in the pipeline.
struct Line {
    number: u32,
    rows: AtomicU64,
    /// The earlier pipelines that filled its table.
    filled_by: Vec<PipelineId>,
}

fn counts(pipeline: &Pipeline) -> bool {
    pipeline.steps.iter().any(|step| matches!(step, Step::Count(_)))
}

fn lines(pipeline: &Pipeline, all: &[Pipeline]) -> Vec<Line> {
    let mut filled_by = match pipeline.source {
        Source::Kept(earlier) | Source::Marked { build: earlier, .. } => vec![earlier],
        // The rows of an outer join are counted where its matched and unmatched ones meet.
        Source::Union { number, .. } => {
            let table = |other: &Pipeline| match (&other.source, &other.sink) {
                (Source::Marked { build, .. }, Sink::Output { union, .. })
                    if *union == Some(number) && !counts(other) =>
                {
                    Some(*build)
                }
                _ => None,
            };
            all.iter().filter_map(table).collect()
        }
        _ => Vec::new(),
    };
    let mut lines = Vec::new();
    for step in &pipeline.steps {
        match *step {
            Step::Probe { build, .. } => filled_by.push(build),
            Step::Count(number) => {
                lines.push(Line {
                    number,
                    rows: 0.into(),
                    filled_by: std::mem::take(&mut filled_by),
                });
            }
            _ => {}
        }
    }
    lines
}

impl Watch {
    pub fn new(keeps_code: bool) -> Self {
        Self { meters: OnceLock::new(), keeps_code }
    }

    /// Sets the meters up, before any pipeline has started.
    pub(super) fn begin(&self, fragment: &FragmentRun) {
        if !fragment.pipelines().iter().any(counts) {
            return;
        }
        let meter = |(id, pipeline)| Meter {
            lines: lines(pipeline, fragment.pipelines()),
            started: OnceLock::new(),
            prepared: OnceLock::new(),
            ended: OnceLock::new(),
            code: self.keeps_code.then(OnceLock::new),
            blocked_nanos: 0.into(),
            memory: fragment.account(id).clone(),
            spilled: Arc::default(),
        };
        self.meters.get_or_init(|| {
            fragment.pipelines().iter().enumerate().map(meter).map(Arc::new).collect()
        });
    }

    pub(super) fn meter(&self, id: PipelineId) -> Option<Arc<Meter>> {
        self.meters.get().map(|meters| meters[id].clone())
    }

    /// The figures so far. An operator has the time of its pipeline, and the time and the memory
    /// of those that filled its table.
    pub fn read(&self, node: usize) -> Vec<Actual> {
        let (meters, mut actuals) = (self.meters.get().map_or(&[][..], Vec::as_slice), Vec::new());
        for meter in meters {
            actuals.extend(meter.lines.iter().map(|line| {
                let earlier = line.filled_by.iter().map(|&id| &meters[id]);
                Actual {
                    line: line.number,
                    node,
                    rows: line.rows.load(Relaxed),
                    time: earlier.clone().chain([meter]).map(|meter| meter.time()).sum(),
                    blocked: meter.blocked(),
                    spilled: earlier.clone().map(|meter| meter.spilled.load(Relaxed)).sum(),
                    peak_memory: earlier.map(|meter| meter.memory.peak() as u64).sum(),
                }
            }));
        }
        actuals
    }

    /// Adds the pipelines that have started. Their code is yet to be printed.
    pub(crate) fn trace(&self, fragment: FragmentId, node: usize, figures: &mut Figures) {
        for (pipeline, meter) in self.meters.get().into_iter().flatten().enumerate() {
            let Some(&started) = meter.started.get() else { continue };
            let unprepared = Prepared { ready: started, waited: Duration::ZERO, drivers: 1 };
            let Prepared { ready, waited, drivers } = *meter.prepared.get().unwrap_or(&unprepared);
            let setup = ready - started;
            let trace = Trace {
                fragment,
                pipeline,
                node,
                lines: meter.lines.iter().map(|line| line.number).collect(),
                start: SystemTime::now() - started.elapsed(),
                phases: [waited, setup.saturating_sub(waited), meter.time().saturating_sub(setup)],
                blocked: (meter.blocked() - waited) / drivers,
                peak_memory: meter.memory.peak() as u64,
                code: None,
            };
            match meter.code.as_ref().and_then(OnceLock::get) {
                Some(code) => figures.unprinted.push((trace, code.clone())),
                None => figures.traces.push(trace),
            }
        }
    }
}

impl Executor {
    /// This takes longer than compiling did, so it is left until the node has done its part.
    pub(crate) fn print_code(&self, figures: &mut Figures) -> Result<()> {
        for (trace, code) in figures.unprinted.drain(..) {
            figures.traces.push(Trace { code: Some(code.print(&self.compiler)?), ..trace });
        }
        Ok(())
    }
}

impl Meter {
    pub fn start(&self) {
        _ = self.started.set(Instant::now());
    }

    pub fn prepared(&self, run: &PipelineRun) {
        let (waited, drivers) = (self.blocked(), run.drivers() as u32);
        _ = self.prepared.set(Prepared { ready: Instant::now(), waited, drivers });
        self.code.iter().for_each(|code| _ = code.set(Compiled::of(run)));
    }

    fn blocked(&self) -> Duration {
        Duration::from_nanos(self.blocked_nanos.load(Relaxed))
    }

    pub fn end(&self) {
        _ = self.ended.set(Instant::now());
    }

    fn time(&self) -> Duration {
        let end = self.ended.get().copied().unwrap_or_else(Instant::now);
        self.started.get().map_or(Duration::ZERO, |&start| end - start)
    }

    /// `counts` are in the order of the pipeline's steps, from line `first` on.
    pub fn add_rows(&self, first: usize, counts: impl Iterator<Item = u64>) {
        self.lines
            .iter()
            .skip(first)
            .zip(counts)
            .for_each(|(line, rows)| _ = line.rows.fetch_add(rows, Relaxed));
    }
}

/// Awaits `work`, and tells the meter how long it was parked.
pub(super) async fn blocking<T>(meter: Option<&Meter>, work: impl Future<Output = T>) -> T {
    let (mut work, mut parked) = (pin!(work), None::<Instant>);
    std::future::poll_fn(|context| {
        if let Some((meter, since)) = meter.zip(parked) {
            meter.blocked_nanos.fetch_add(since.elapsed().as_nanos() as u64, Relaxed);
        }
        let poll = work.as_mut().poll(context);
        parked = (meter.is_some() && poll.is_pending()).then(Instant::now);
        poll
    })
    .await
}
