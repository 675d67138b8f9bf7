//! `shardlift serve` beside PostgreSQL: many rows on their way to psql, and a prepared point query.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::averages::median;
use crate::engines::Setup;
use crate::servers::{Access, Postgres, Served};

const TABLE: &str = "CREATE TABLE sales
    (id bigint PRIMARY KEY, day date, sold_at timestamp, kind text, units integer,
     amount numeric(9, 2), note text)";

const ROWS: &str = "SELECT n, DATE '2024-01-01' + n % 365,
    TIMESTAMP '2024-01-01' + n * INTERVAL '1 second', 'kind ' || n % 7, n % 50, n % 997 * 1.01,
    'note number ' || n";

/// What psql is given. The first makes it hold the whole result before it prints any.
const TRANSFERS: [(&str, &str); 2] =
    [("SELECT", "SELECT * FROM sales"), ("COPY", "COPY sales TO STDOUT")];

const LOOKUPS: usize = 5000;

#[derive(clap::Args)]
pub struct Protocol {
    /// The rows of the table
    #[arg(long, value_name = "N", default_value = "1000000")]
    #[arg(value_parser = clap::value_parser!(i32).range(1..))]
    pub rows: i32,
}

/// In milliseconds, for shardlift and for PostgreSQL.
pub struct Figures(Vec<(String, [f64; 2])>);

impl Protocol {
    pub fn measure(&self, setup: &Setup, repeat: usize) -> Result<Figures> {
        setup.clear_database()?;
        let (options, folder) = (setup.options(), setup.database.as_ref().context("no folder")?);
        let options = Vec::from_iter(options.iter().map(String::as_str));
        let own = Served::start(&setup.binary, folder, &options)?;
        let peer = Postgres::start("-c shared_buffers=1GB")?;
        let servers = [&own.access, &peer.access];
        for access in servers {
            let load = format!("INSERT INTO sales {ROWS} FROM generate_series(1, {}) n", self.rows);
            access.connect()?.batch_execute(&format!("{TABLE}; {load}; ANALYZE sales"))?;
        }
        peer.access.connect()?.batch_execute("VACUUM sales")?;

        let mut figures = Vec::new();
        for (name, sql) in TRANSFERS {
            let [ours, theirs] = servers.map(|access| digest(access, sql));
            ensure!(ours? == theirs?, "psql prints other rows for {sql}");
            let mut best = [f64::INFINITY; 2];
            for _ in 0..repeat {
                for (best, access) in best.iter_mut().zip(servers) {
                    *best = best.min(transfer(access, sql)?);
                }
            }
            figures.push((format!("{} rows to psql by {name}", self.rows), best));
        }
        let [ours, theirs] = servers.map(|access| self.look_up(access));
        figures.push(("A prepared point query (median)".into(), [ours?, theirs?]));
        Ok(Figures(figures))
    }

    /// Each asks for another key.
    fn look_up(&self, access: &Access) -> Result<f64> {
        let mut client = access.connect()?;
        let query = client.prepare("SELECT units, note, day FROM sales WHERE id = $1")?;
        let mut times = Vec::new();
        for step in 0..LOOKUPS as i64 {
            let (id, start) = (step * 7919 % i64::from(self.rows) + 1, Instant::now());
            let row = client.query_one(&query, &[&id])?;
            times.push(start.elapsed().as_secs_f64() * 1e3);
            ensure!(row.get::<_, &str>(1) == format!("note number {id}"), "row {id} is wrong");
        }
        Ok(median(&mut times))
    }
}

/// Of the lines that psql prints, in whatever order.
fn digest(access: &Access, sql: &str) -> Result<u64> {
    let output = access.psql().args(["-c", sql]).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "psql failed");
    let hashes = output.stdout.split(|&byte| byte == b'\n').map(|line| {
        let mut hasher = DefaultHasher::new();
        line.hash(&mut hasher);
        hasher.finish()
    });
    Ok(hashes.fold(0, u64::wrapping_add))
}

/// From psql's start to its end.
fn transfer(access: &Access, sql: &str) -> Result<f64> {
    let start = Instant::now();
    ensure!(
        access.psql().args(["-c", sql]).stdout(Stdio::null()).status()?.success(),
        "psql failed"
    );
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:36}{:>12}{:>12}{:>9}", "ms", "shardlift", "PostgreSQL", "faster")?;
        self.0.iter().try_for_each(|(name, [ours, theirs])| {
            write!(f, "\n{name:36}{ours:12.3}{theirs:12.3}{:8.2}x", theirs / ours)
        })
    }
}
