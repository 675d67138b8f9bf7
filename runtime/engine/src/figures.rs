//! What a database tells its operator: figures for a monitoring system, and a log of statements.

use std::time::Duration;

use crate::activity::{Activity, Status};
use crate::cluster::Standing;
use crate::{Database, Result, SqlState};

/// A statement that succeeds is worth a line in the usual log if it takes so long.
const SLOW: Duration = Duration::from_secs(1);

/// The upper ends of the classes in which statements' times are counted.
const SECONDS: [f64; 8] = [0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0, f64::INFINITY];

const ENDINGS: [&str; 3] = ["finished", "failed", "canceled"];

/// A family of numbers, as Prometheus has them.
pub struct Figure {
    /// Without the program's prefix. That of a counter ends in `_total`.
    pub name: &'static str,
    pub help: &'static str,
    pub kind: &'static str,
    pub samples: Vec<Sample>,
}

pub struct Sample {
    /// What follows the figure's name, for the parts of a histogram.
    pub suffix: &'static str,
    pub label: Option<(&'static str, String)>,
    pub value: f64,
}

/// Of the statements that have ended.
#[derive(Clone, Default)]
pub(crate) struct Totals {
    endings: [u64; ENDINGS.len()],
    classes: [u64; SECONDS.len()],
    time: Duration,
    rows: u64,
}

impl Figure {
    pub fn new(name: &'static str, help: &'static str, value: f64) -> Self {
        Self::of(name, help, vec![Sample { suffix: "", label: None, value }])
    }

    /// One number for each value of `label`.
    pub fn by<T: ToString>(
        name: &'static str,
        help: &'static str,
        label: &'static str,
        values: impl IntoIterator<Item = (T, f64)>,
    ) -> Self {
        let sample = |(key, value): (T, _)| Sample {
            suffix: "",
            label: Some((label, key.to_string())),
            value,
        };
        Self::of(name, help, values.into_iter().map(sample).collect())
    }

    fn of(name: &'static str, help: &'static str, samples: Vec<Sample>) -> Self {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        Self { name, help, kind, samples }
    }
}

impl Totals {
    pub fn add(&mut self, status: &Status) {
        let seconds = status.elapsed.as_secs_f64();
        self.classes[SECONDS.partition_point(|&most| most < seconds)] += 1;
        for (count, ending) in self.endings.iter_mut().zip(ENDINGS) {
            *count += u64::from(ending == status.state);
        }
        self.time += status.elapsed;
        self.rows += status.rows;
    }

    fn figures(&self) -> [Figure; 3] {
        let endings = ENDINGS.into_iter().zip(self.endings.map(|count| count as f64));
        [
            Figure::by("statements_total", "Statements that have ended.", "state", endings),
            Figure::new("result_rows_total", "Rows that those gave.", self.rows as f64),
            self.histogram(),
        ]
    }

    fn histogram(&self) -> Figure {
        let (mut samples, mut count) = (Vec::new(), 0.0);
        for (most, class) in SECONDS.into_iter().zip(self.classes) {
            count += class as f64;
            let most = if most.is_finite() { most.to_string() } else { "+Inf".into() };
            samples.push(Sample { suffix: "_bucket", label: Some(("le", most)), value: count });
        }
        let sums = [("_sum", self.time.as_secs_f64()), ("_count", count)];
        samples.extend(sums.map(|(suffix, value)| Sample { suffix, label: None, value }));
        let help = "Their times, from arrival to the last row.";
        Figure { name: "statement_seconds", help, kind: "histogram", samples }
    }
}

#[doc(hidden)]
impl Database {
    /// Fails if a shard cannot be read.
    pub fn health(&self) -> Result<()> {
        self.engine().cluster.check_readable(&self.engine().catalog.snapshot())
    }

    pub fn figures(&self) -> Vec<Figure> {
        let engine = self.engine();
        let (executor, snapshot) = (engine.cluster.executor(), engine.catalog.snapshot());
        let nodes = engine.cluster.nodes(&snapshot);
        let is_up = nodes.iter().map(|node| (&node.name, f64::from(node.failure.is_none())));
        let groups = snapshot.groups().all();
        let queued =
            groups.map(|it| (it.name().clone(), engine.admission.load(it.name()).1 as f64));
        let running = engine.registry.running().len() as f64;
        let mut figures = vec![
            Figure::by("node_up", "Whether a node can be reached.", "node", is_up),
            Figure::new("statements_running", "Statements that have not ended.", running),
            Figure::by("statements_queued", "Those that wait for admission.", "group", queued),
        ];
        figures.extend(Standing::of(engine).into_iter().flat_map(|it| {
            [
                Figure::new(
                    "cluster_writable",
                    "Whether writes can commit.",
                    it.is_writable.into(),
                ),
                Figure::new(
                    "cluster_settled",
                    "Whether no copies are to be moved.",
                    it.is_settled.into(),
                ),
                Figure::new(
                    "standby_following",
                    "Whether a standby has every commit.",
                    it.is_followed.into(),
                ),
            ]
        }));
        figures.extend(engine.registry.totals().figures());
        figures.extend(memory_figures(executor.memory_limit(), executor.usage()));
        figures
    }
}

/// Of the node in this process.
pub(crate) fn memory_figures(limit: u64, (memory, spilled): (u64, u64)) -> [Figure; 3] {
    [
        Figure::new("memory_limit_bytes", "What queries may hold in this process.", limit as f64),
        Figure::new("memory_used_bytes", "What they hold.", memory as f64),
        Figure::new("spilled_bytes", "What they have in spill files.", spilled as f64),
    ]
}

/// The text and the error are those of the system views, which hold no secret.
pub(crate) fn log(activity: &Activity, status: &Status) {
    // An event's level is a constant.
    macro_rules! log_at {
        ($level:ident) => {
            tracing::$level!(
                query_id = activity.id,
                session = activity.session.id,
                user = &*activity.session.user,
                seconds = status.elapsed.as_micros() as f64 / 1e6,
                rows = status.rows,
                code = status.error.as_ref().map(|error| error.code().as_str().to_owned()),
                error = status.error.as_ref().map(|error| error.message()),
                query = activity.text,
                "statement {}",
                status.state
            )
        };
    }
    match &status.error {
        Some(error) if error.code() == SqlState::INTERNAL => log_at!(error),
        None if status.elapsed < SLOW => log_at!(debug),
        _ => log_at!(info),
    }
}
