//! shardlift, through `run --format json --timing`.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Instant;
use std::{env, thread};

use anyhow::{Context, Result};
use serde_json::Value;

use super::process::{self, Server};
use super::{Engine, Footprint, Setup, reply};
use crate::answer::Answer;
use crate::report::{Anonymous, EngineFacts, Stored, Timing};
use crate::workload::{Distribution, Table, Workload};

/// Brings the checkout's release build up to date, and gives its executable.
pub fn build_shardlift(checkout: &Path) -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["build", "--release", "--message-format=json-render-diagnostics"]);
    // `cargo run` describes this package in these, and they would make build scripts run again.
    for (name, _) in env::vars_os() {
        let describes_package =
            |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
        if name.to_str().is_some_and(describes_package) {
            cargo.env_remove(name);
        }
    }
    let messages = process::output(cargo.current_dir(checkout))?;
    (messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()))
        .filter(|message| message["target"]["name"] == "shardlift")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("Cargo built no shardlift executable")
}

pub struct Shardlift {
    server: Server,
    /// One for each statement.
    timings: Receiver<Timing>,
    facts: EngineFacts,
    watches_memory: bool,
}

impl Shardlift {
    pub(super) fn start(workload: &Workload, setup: &Setup) -> Result<Self> {
        setup.clear_database()?;
        let mut engine = Self::open(setup)?;
        engine.load(workload).context("shardlift could not load the tables")?;
        let Some(folder) = &setup.database else { return Ok(engine) };
        let mut facts = engine.facts.clone();
        drop(engine);
        facts.stored =
            Some(Stored { bytes: size(folder)?, open_ms: open_and_count(workload, setup)? });
        Ok(Self { facts, ..Self::open(setup)? })
    }

    /// Without loading anything.
    pub fn open(setup: &Setup) -> Result<Self> {
        let version = process::output(Command::new(&setup.binary).arg("--version"))?;
        let mut command = command(setup);
        command.args(["-", "--format=json", "--timing", "--keep-going"]);
        let mut server = Server::start(command.stderr(Stdio::piped()))?;

        let stderr = BufReader::new(server.take_stderr().context("no pipe")?);
        let (sender, timings) = mpsc::channel();
        thread::spawn(move || {
            for line in stderr.lines().map_while(Result::ok) {
                match serde_json::from_str(&line) {
                    Ok(timing) => drop(sender.send(timing)),
                    Err(_) => eprintln!("{line}"),
                }
            }
        });
        let version = version.split_whitespace().last().unwrap_or_default();
        let facts = EngineFacts::new("shardlift", version);
        let mut engine = Self { server, timings, facts, watches_memory: setup.memory.is_some() };
        setup.statements()?.iter().try_for_each(|statement| engine.run(statement).map(drop))?;
        Ok(engine)
    }

    /// Of the coordinator's process, and of each data node's.
    pub fn footprints(&self) -> Vec<Footprint> {
        self.server.resident().footprints()
    }

    /// Runs a statement, and raises each process's peak of anonymous memory.
    fn run_watched(&mut self, sql: &str) -> Result<(String, Timing)> {
        let resident = self.server.resident();
        let mut known = std::mem::take(&mut self.facts.anonymous);
        if known.is_empty() {
            known.extend(
                resident.anonymous().map(|idle| Anonymous { idle_bytes: idle, peak_bytes: idle }),
            );
        }
        let outcome = resident.sample_during(|| self.run(sql), &mut known);
        self.facts.anonymous = known;
        outcome
    }

    fn load(&mut self, workload: &Workload) -> Result<()> {
        let start = Instant::now();
        for statement in load_statements(workload) {
            self.run(&statement)?;
        }
        self.facts.load_seconds = Some(start.elapsed().as_secs_f64());
        self.facts.loaded_resident_bytes = self.server.resident().now();
        Ok(())
    }

    /// The time runs from sending the statement to holding its last row as JSON.
    fn run(&mut self, sql: &str) -> Result<(String, Timing)> {
        // The text may end in a comment.
        let request = format!("{sql}\n;");
        let start = Instant::now();
        let line = self.server.ask(&request)?;
        let time_ms = start.elapsed().as_secs_f64() * 1e3;
        let figures = self.timings.recv().context("it printed no timing")?;
        reply::check(&line)?;
        Ok((line, Timing { time_ms, ..figures }))
    }
}

impl Engine for Shardlift {
    fn facts(&self) -> &EngineFacts {
        &self.facts
    }

    fn fetch(&mut self, sql: &str) -> Result<Answer> {
        // Sampling takes time, so it is done in the runs that are not timed.
        let (line, _) = if self.watches_memory { self.run_watched(sql) } else { self.run(sql) }?;
        reply::answer(&line)
    }

    fn time(&mut self, sql: &str) -> Result<Timing> {
        let (outcome, peak_resident_bytes) = self.server.resident().peak_during(|| self.run(sql));
        Ok(Timing { peak_resident_bytes, ..outcome?.1 })
    }
}

fn command(setup: &Setup) -> Command {
    let mut command = Command::new(&setup.binary);
    command.arg("run").args(setup.options());
    command.args(setup.database.iter().flat_map(|folder| [Path::new("--db"), folder]));
    command
}

/// The whole life of a process that counts the rows of the largest table, in milliseconds.
fn open_and_count(workload: &Workload, setup: &Setup) -> Result<f64> {
    let table = workload.tables.iter().max_by_key(|table| size(&table.file).ok());
    let table = quoted(&table.context("there is no table")?.name, "\"");
    let start = Instant::now();
    process::output(command(setup).args(["-c", &format!("SELECT count(*) FROM {table}")]))?;
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

fn size(path: &Path) -> Result<u64> {
    if !path.is_dir() {
        return Ok(path.metadata()?.len());
    }
    path.read_dir()?.map(|entry| size(&entry?.path())).sum()
}

pub(super) fn load_statements(workload: &Workload) -> Vec<String> {
    let delete = |table: &Table| {
        Some(format!("DELETE FROM {} WHERE {}", quoted(&table.name, "\""), table.deleted.as_ref()?))
    };
    let tables = workload.tables.iter();
    tables.clone().map(create_table).chain(tables.filter_map(delete)).collect()
}

fn create_table(table: &Table) -> String {
    let distribution = match &table.distribution {
        Distribution::Hashed(columns) => &format!("BY ({columns})"),
        Distribution::Replicated => "REPLICATED",
        Distribution::Random => "RANDOMLY",
    };
    let (name, file) = (quoted(&table.name, "\""), quoted(&table.file.to_string_lossy(), "'"));
    format!("CREATE TABLE {name} AS SELECT * FROM {file} DISTRIBUTED {distribution}")
}

pub fn quoted(text: &str, quote: &str) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &quote.repeat(2)))
}
