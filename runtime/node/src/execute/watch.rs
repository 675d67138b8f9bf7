//! Measures a fragment's pipelines for EXPLAIN ANALYZE. Other queries have no meters.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use shardlift_builtins::account::Account;
use shardlift_pipeline::{FragmentRun, Pipeline, PipelineId, Source, Step};
use shardlift_plan::Actual;

/// A meter for each pipeline, if the fragment counts any rows.
#[derive(Default)]
pub struct Watch(OnceLock<Vec<Arc<Meter>>>);

pub(super) struct Meter {
    lines: Vec<Line>,
    started: OnceLock<Instant>,
    ended: OnceLock<Instant>,
    blocked_nanos: AtomicU64,
    memory: Arc<Account>,
    pub spilled: Arc<AtomicU64>,
}

/// An operator whose rows come out in the pipeline.
struct Line {
    number: u32,
    rows: AtomicU64,
    /// The earlier pipelines that filled its table.
    filled_by: Vec<PipelineId>,
}

fn lines(pipeline: &Pipeline) -> Vec<Line> {
    let mut filled_by = match pipeline.source {
        Source::Kept(earlier) | Source::Marked { build: earlier, .. } => vec![earlier],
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
    /// Sets the meters up, before any pipeline has started.
    pub(super) fn begin(&self, fragment: &FragmentRun) {
        let mut steps = fragment.pipelines().iter().flat_map(|pipeline| &pipeline.steps);
        if !steps.any(|step| matches!(step, Step::Count(_))) {
            return;
        }
        let meter = |(id, pipeline)| Meter {
            lines: lines(pipeline),
            started: OnceLock::new(),
            ended: OnceLock::new(),
            blocked_nanos: 0.into(),
            memory: fragment.account(id).clone(),
            spilled: Arc::default(),
        };
        self.0.get_or_init(|| {
            fragment.pipelines().iter().enumerate().map(meter).map(Arc::new).collect()
        });
    }

    pub(super) fn meter(&self, id: PipelineId) -> Option<Arc<Meter>> {
        self.0.get().map(|meters| meters[id].clone())
    }

    /// The figures so far. An operator has the time of its pipeline, and the time and the memory
    /// of those that filled its table.
    pub fn read(&self) -> Vec<Actual> {
        let (meters, mut actuals) = (self.0.get().map_or(&[][..], Vec::as_slice), Vec::new());
        for meter in meters {
            actuals.extend(meter.lines.iter().map(|line| {
                let earlier = line.filled_by.iter().map(|&id| &meters[id]);
                Actual {
                    line: line.number,
                    rows: line.rows.load(Relaxed),
                    time: earlier.clone().chain([meter]).map(|meter| meter.time()).sum(),
                    blocked: Duration::from_nanos(meter.blocked_nanos.load(Relaxed)),
                    peak_memory: earlier.map(|meter| meter.memory.peak() as u64).sum(),
                }
            }));
        }
        actuals
    }
}

impl Meter {
    pub fn start(&self) {
        _ = self.started.set(Instant::now());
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
