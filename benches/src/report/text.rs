//! The report as a person reads it in a terminal.

use super::{EngineFacts, Measurement, OURS, Report, Run, Timing, counted, figure};
use crate::averages::geometric_mean;

type Detail = fn(&Timing) -> Option<f64>;

/// shardlift's own figures, by their headings.
const DETAILS: [(&str, Detail); 7] = [
    ("plan ms", |timing| timing.planning_ms),
    ("compile ms", |timing| timing.compile_ms),
    ("peak MB", |timing| timing.peak_memory_bytes.map(megabytes)),
    ("sent MB", |timing| timing.exchanged_bytes.map(megabytes)),
    ("top rows %", |it| percent(it.busiest_received_rows? as f64, it.received_rows? as f64)),
    ("top cpu %", |timing| percent(timing.busiest_cpu_ms?, timing.cpu_ms?)),
    ("top cpu ms", |timing| timing.busiest_cpu_ms.filter(|&ms| ms > 0.0)),
];

/// A line for each query, laid out before any is measured.
pub struct Table<'a> {
    engines: &'a [EngineFacts],
    name_width: usize,
}

impl<'a> Table<'a> {
    pub fn new<'n>(engines: &'a [EngineFacts], queries: impl Iterator<Item = &'n str>) -> Self {
        Self { engines, name_width: queries.map(str::len).fold("query".len(), usize::max) }
    }

    pub fn heading(&self) -> String {
        let times = self.engines.iter().map(|engine| engine.name.clone());
        let details = DETAILS.iter().map(|(heading, _)| heading.to_string());
        self.layout("query", times, "speedup".into(), details, "checked against")
    }

    /// Times are in milliseconds, and the speedup is over the fastest peer.
    pub fn line(&self, query: &Measurement) -> String {
        let times = self.engines.iter().map(|engine| cell(query.ms(&engine.name)));
        let speedups = self.engines[1..].iter().filter_map(|peer| query.speedup(&peer.name));
        let speedup = speedups.reduce(f64::min).map_or("-".into(), |ratio| format!("{ratio:.2}x"));
        let details =
            DETAILS.iter().map(|(_, detail)| cell(query.timings.get(OURS).and_then(detail)));
        let checked = match &query.checked_against[..] {
            [] => "nothing".to_owned(),
            references => references.join(", "),
        };
        let mut line = self.layout(&query.name, times, speedup, details, &checked);
        for (engine, problem) in &query.problems {
            let problem = problem.lines().next().unwrap_or_default().replace(char::is_control, " ");
            line += &format!("\n  {engine} failed: {problem}");
        }
        line
    }

    fn layout(
        &self,
        name: &str,
        times: impl Iterator<Item = String>,
        speedup: String,
        details: impl Iterator<Item = String>,
        checked: &str,
    ) -> String {
        let cells = times.chain([speedup]).chain(details);
        let cells: String = cells.map(|cell| format!(" {cell:>10}")).collect();
        format!("{name:0$}{cells}  {checked}", self.name_width)
    }
}

/// Each engine's geometric mean and memory, and shardlift's speedup over each peer.
pub fn summary(run: &Run) -> String {
    let mut text = format!(
        "\n{:24} {:>17} {:>16}  shardlift's speedup\n",
        "engine", "geometric mean ms", "peak resident MB"
    );
    for engine in &run.engines {
        let timings = run.queries.iter().filter_map(|query| query.timings.get(&engine.name));
        let peak = timings.filter_map(|timing| timing.peak_resident_bytes).max().map(megabytes);
        let line = format!(
            "{:24} {:>17} {:>16}  {}",
            format!("{} {}", engine.name, engine.version),
            cell(run.mean_ms(&engine.name)),
            cell(peak),
            speedup_over(&engine.name, run).unwrap_or_default(),
        );
        text += &format!("{}\n", line.trim_end());
    }
    let ours = &run.engines[0];
    let timings = run.queries.iter().filter_map(|query| query.timings.get(OURS));
    let total = |detail: Detail| timings.clone().filter_map(detail).sum::<f64>();
    if let Some(share) = percent(total(|it| it.busiest_cpu_ms), total(|it| it.cpu_ms)) {
        text += &format!(
            "Over all queries {} MB were sent, and the busiest nodes had {}% of the rows received \
             and {}% of the CPU time, {} ms.\n",
            figure(total(|it| it.exchanged_bytes.map(megabytes))),
            cell(percent(
                total(|it| Some(it.busiest_received_rows? as f64)),
                total(|it| Some(it.received_rows? as f64)),
            )),
            figure(share),
            figure(total(|it| it.busiest_cpu_ms)),
        );
    }
    if let Some(stored) = ours.stored {
        let (size, time) = (figure(megabytes(stored.bytes)), figure(stored.open_ms));
        text +=
            &format!("Its database takes {size} MB, and {time} ms to open and count a table.\n");
    }
    for (member, memory) in ours.anonymous.iter().enumerate() {
        let name = if member == 0 { "The coordinator".into() } else { format!("Node {member}") };
        let [peak, idle] = [memory.peak_bytes, memory.idle_bytes].map(|it| figure(megabytes(it)));
        text += &format!(
            "{name} had at most {peak} MB of anonymous memory, and {idle} MB when idle.\n"
        );
    }
    let (seconds, resident) =
        (cell(ours.load_seconds), cell(ours.loaded_resident_bytes.map(megabytes)));
    text + &format!("shardlift loaded the tables in {seconds} s, and then held {resident} MB.\n")
}

fn speedup_over(peer: &str, run: &Run) -> Option<String> {
    let queries = run.queries.iter().filter(|_| peer != OURS);
    let speedups = Vec::from_iter(queries.filter_map(|q| Some((q.speedup(peer)?, &q.name))));
    let mean = geometric_mean(speedups.iter().map(|(speedup, _)| *speedup))?;
    let (least, name) = speedups.iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
    let (count, all) = (speedups.len(), run.queries.len());
    Some(format!("{mean:.2}x on {count} of {all} queries, least {least:.2}x on {name}"))
}

/// What more threads gained over the first count.
pub fn scaling(report: &Report) -> String {
    let lines = report.runs.iter().skip(1).filter_map(|run| {
        let first = &report.runs[0];
        let speedup = geometric_mean(run.paired_with(first).map(|(_, now, then)| then / now))?;
        let threads = counted(run.threads, "thread");
        let base = first.threads;
        Some(format!("\nWith {threads}, shardlift is {speedup:.2}x as fast as with {base}.\n"))
    });
    lines.collect()
}

/// shardlift's times beside those of an earlier report, at each thread count that both have.
pub fn comparison(report: &Report, earlier: &Report) -> String {
    let mut text = String::new();
    for run in &report.runs {
        let Some(before) = earlier.runs.iter().find(|before| before.threads == run.threads) else {
            text += &format!(
                "\nThe earlier report has no run with {}.\n",
                counted(run.threads, "thread")
            );
            continue;
        };
        text += &format!("\nNow:     {}\n", report.title(run.threads));
        text += &format!("Earlier: {}\n", earlier.title(run.threads));
        if report.machine != earlier.machine {
            text += "The earlier run was on another kind of machine.\n";
        }
        let mut rows = Vec::from_iter(run.paired_with(before));
        let now = geometric_mean(rows.iter().map(|row| row.1));
        let then = geometric_mean(rows.iter().map(|row| row.2));
        rows.extend(now.zip(then).map(|(now, then)| ("geometric mean", now, then)));
        let width = rows.iter().map(|row| row.0.len()).max().unwrap_or_default();
        text += &format!(
            "{:width$} {:>10} {:>10} {:>10}\n",
            "query", "earlier ms", "now ms", "speedup"
        );
        for (name, now, then) in rows {
            let (speedup, now, then) = (then / now, figure(now), figure(then));
            text += &format!("{name:width$} {then:>10} {now:>10} {speedup:>9.2}x\n");
        }
    }
    text
}

fn cell(value: Option<f64>) -> String {
    value.map_or("-".to_owned(), figure)
}

fn percent(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| 100.0 * part / whole)
}

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}
