//! Many commits of one row each: whether they slow down, and what they leave for a scan.

use std::fmt;

use anyhow::{Result, ensure};

use crate::averages::median;
use crate::engines::{Engine, Setup, Shardlift};

const COLUMNS: &str = "(id BIGINT, day DATE, kind TEXT, amount DECIMAL(9, 2), note TEXT)";

/// A scan's best time counts, of so many.
const SCANS: usize = 50;

#[derive(clap::Args)]
pub struct Commits {
    /// How many
    #[arg(long, value_name = "N", default_value = "10000")]
    #[arg(value_parser = clap::value_parser!(u32).range(10..))]
    pub count: u32,
}

/// In milliseconds.
pub struct Figures {
    /// The median commit of the first tenth, and of the last.
    pub commits: [f64; 2],
    /// Of the rows as the commits left them, and of the same rows loaded at once.
    pub scans: [f64; 2],
}

fn row(id: u32) -> String {
    let (day, kind, cents) = (id % 365, id % 7, id % 997 * 101);
    format!("({id}, DATE '2024-01-01' + {day}, 'kind {kind}', {cents} * 0.01, 'note {id}')")
}

impl Commits {
    pub fn measure(&self, setup: &Setup) -> Result<Figures> {
        setup.clear_database()?;
        let mut engine = Shardlift::open(setup)?;
        // With kernels cached, the scan itself is most of what is timed.
        engine.time("SET code_cache = on")?;
        engine.time(&format!("CREATE TABLE by_row {COLUMNS}"))?;
        let insert =
            |id| Ok(engine.time(&format!("INSERT INTO by_row VALUES {}", row(id)))?.time_ms);
        let mut times = (0..self.count).map(insert).collect::<Result<Vec<_>>>()?;
        let tenth = times.len() / 10;
        let commits = [0, times.len() - tenth].map(|first| median(&mut times[first..][..tenth]));

        engine.time("CREATE TABLE at_once AS SELECT * FROM by_row ORDER BY id")?;
        let queries = ["by_row", "at_once"].map(|table| {
            format!(
                "SELECT kind, count(*), sum(amount), max(day), sum(length(note))
                FROM {table} GROUP BY kind ORDER BY kind"
            )
        });
        let [first, second] = [engine.fetch(&queries[0])?, engine.fetch(&queries[1])?];
        ensure!(first.difference(&second, &queries[0]).is_none(), "the tables' answers differ");
        let mut scans = [f64::INFINITY; 2];
        for _ in 0..SCANS {
            for (best, query) in scans.iter_mut().zip(&queries) {
                *best = best.min(engine.time(query)?.time_ms);
            }
        }
        Ok(Figures { commits, scans })
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { commits: [first, last], scans: [by_row, at_once] } = self;
        let (slower, longer) = (last / first, by_row / at_once);
        writeln!(
            f,
            "A commit took {first:.3} ms at first and {last:.3} ms at last: {slower:.2}x."
        )?;
        write!(f, "A scan took {by_row:.3} ms, and {at_once:.3} ms after one load: {longer:.2}x.")
    }
}
