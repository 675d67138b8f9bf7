//! The other engines, each run by `peers/worker.py` in a virtual environment.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::process::{self, Server};
use super::shardlift::load_statements;
use super::{Engine, Setup, reply};
use crate::answer::Answer;
use crate::cache::Cache;
use crate::report::{EngineFacts, Timing};
use crate::workload::Workload;

const REQUIREMENTS: &str = include_str!("../../peers/requirements.txt");
const WORKER: &str = include_str!("../../peers/worker.py");

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PeerKind {
    pub(super) name: &'static str,
    /// The packages that it needs, out of those pinned in `requirements.txt`.
    packages: &'static [&'static str],
}

const PEERS: [PeerKind; 5] = [
    PeerKind { name: "duckdb", packages: &["duckdb", "pyarrow"] },
    PeerKind { name: "hyper", packages: &["tableauhyperapi"] },
    PeerKind { name: "datafusion", packages: &["datafusion", "pyarrow"] },
    PeerKind::PYTHON,
    PeerKind::PROTOCOL,
];

impl PeerKind {
    /// shardlift itself, through its Python package.
    pub const PYTHON: Self = Self { name: "python", packages: &["pyarrow"] };
    /// shardlift itself, through PostgreSQL's protocol.
    pub const PROTOCOL: Self = Self { name: "protocol", packages: &[] };

    /// Reads names separated by commas, or `none`.
    pub fn parse_list(names: &str) -> Result<Vec<Self>, String> {
        let names: Vec<_> = names.split(',').filter(|name| *name != "none").collect();
        match names.iter().find(|name| PEERS.iter().all(|peer| peer.name != **name)) {
            Some(name) => {
                Err(format!("{name:?} is not duckdb, hyper, datafusion, python, protocol or none"))
            }
            None => Ok(PEERS.into_iter().filter(|peer| names.contains(&peer.name)).collect()),
        }
    }
}

/// Gives a Python that can import these packages. Each peer has its own, because not all of them
/// are published for every platform.
pub fn python_with(name: &str, packages: &[&str], cache: &Cache) -> Result<PathBuf> {
    let is_needed = |pin: &&str| packages.iter().any(|package| pin.starts_with(package));
    let pins: Vec<_> = REQUIREMENTS.lines().filter(is_needed).collect();
    let folder = cache.folder(&format!("peers/{name}"), &pins.join("\n"), |folder| {
        process::output(Command::new("python3").args(["-m", "venv"]).arg(folder))?;
        process::output(pip_install(&folder.join("bin/python")).args(&pins)).map(drop)
    })?;
    Ok(folder.join("bin/python"))
}

fn pip_install(python: &Path) -> Command {
    let mut pip = Command::new(python);
    pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]);
    pip
}

/// Makes a release build of the checkout's Python package, and gives the folder that holds it.
pub fn build_package(checkout: &Path, cache: &Cache) -> Result<PathBuf> {
    let PeerKind { name, packages } = PeerKind::PYTHON;
    let (mut pip, folder) =
        (pip_install(&python_with(name, packages, cache)?), cache.path("package"));
    process::output(
        pip.args(["--upgrade", "--target"]).arg(&folder).arg(checkout.join("runtime/python")),
    )?;
    Ok(folder)
}

pub struct Peer {
    server: Server,
    facts: EngineFacts,
}

impl Peer {
    pub fn start(
        kind: PeerKind,
        workload: &Workload,
        setup: &Setup,
        cache: &Cache,
    ) -> Result<Self> {
        let python = python_with(kind.name, kind.packages, cache)?;
        let tables: BTreeMap<_, _> = workload
            .tables
            .iter()
            .map(|table| (&table.name, (table.file.to_string_lossy(), &table.deleted)))
            .collect();
        let statements = [setup.statements()?, load_statements(workload)].concat();
        let worker = |mode: &str, folder: &Path| {
            let database = folder.join("tables.db");
            let setup = json!({
                "engine": kind.name,
                "threads": setup.nodes * setup.threads,
                "database": database.to_string_lossy(),
                "tables": tables,
                "shardlift": {
                    "package": setup.package,
                    "options": {
                        "nodes": (setup.nodes > 1).then_some(setup.nodes),
                        "threads": setup.threads,
                        "memory": setup.memory,
                    },
                    "statements": statements,
                },
            });
            let mut command = Command::new(&python);
            command.args(["-I", "-c", WORKER, mode, &setup.to_string()]);
            command
        };
        let name = format!("databases/{}-{}", kind.name, workload.name);
        let folder = cache.folder(&name, &inputs(workload)?, |folder| {
            process::output(&mut worker("load", folder)).map(drop)
        })?;
        let mut server = Server::start(&mut worker("serve", &folder))?;
        let greeting =
            server.read_line().with_context(|| format!("{} did not start", kind.name))?;
        let greeting: Value = serde_json::from_str(&greeting)?;
        let facts = EngineFacts::new(kind.name, greeting["version"].as_str().unwrap_or_default());
        Ok(Self { server, facts })
    }

    fn ask(&mut self, verb: &str, sql: &str) -> Result<String> {
        let line = self.server.ask(&format!("{}\n", json!({ verb: sql })))?;
        reply::check(&line)?;
        Ok(line)
    }
}

/// All that a loaded database depends on.
fn inputs(workload: &Workload) -> Result<String> {
    let mut inputs = REQUIREMENTS.to_owned();
    for table in &workload.tables {
        let metadata = fs::metadata(&table.file)?;
        inputs += &format!("{:?} {} {:?}\n", table.file, metadata.len(), metadata.modified()?);
        inputs.extend(table.deleted.as_deref());
    }
    Ok(inputs)
}

impl Engine for Peer {
    fn facts(&self) -> &EngineFacts {
        &self.facts
    }

    fn is_reference(&self) -> bool {
        self.facts.name == "duckdb"
    }

    fn fetch(&mut self, sql: &str) -> Result<Answer> {
        reply::answer(&self.ask("fetch", sql)?)
    }

    /// The worker reads the clock, so the way here and back is not counted.
    fn time(&mut self, sql: &str) -> Result<Timing> {
        let resident = self.server.resident();
        let (line, peak_resident_bytes) = resident.peak_during(|| self.ask("time", sql));
        Ok(Timing { peak_resident_bytes, ..serde_json::from_str(&line?)? })
    }
}
