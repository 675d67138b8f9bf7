//! shardlift once more, as `shardlift serve` with a client of PostgreSQL's protocol.

use std::time::Instant;

use anyhow::{Result, bail};
use postgres::Client;
use tempfile::TempDir;

use super::shardlift::load_statements;
use super::{Engine, Setup};
use crate::answer::Answer;
use crate::cache::Cache;
use crate::report::{EngineFacts, Timing};
use crate::servers::Served;
use crate::workload::Workload;

/// The fields are dropped in this order.
pub struct OverProtocol {
    client: Client,
    _server: Served,
    _database: TempDir,
    facts: EngineFacts,
}

impl OverProtocol {
    pub fn start(name: &str, workload: &Workload, setup: &Setup, cache: &Cache) -> Result<Self> {
        let database = TempDir::new_in(cache.path(""))?;
        let mut options = setup.options();
        let folders = workload.tables.iter().filter_map(|table| table.file.parent());
        options.extend(folders.map(|folder| format!("--allow-files={}", folder.display())));
        let options = Vec::from_iter(options.iter().map(String::as_str));
        let server = Served::start(&setup.binary, database.path(), &options)?;
        let mut client = server.access.connect()?;
        for statement in [setup.statements()?, load_statements(workload)].concat() {
            client.batch_execute(&statement)?;
        }
        let facts = EngineFacts::new(name, "");
        Ok(Self { client, _server: server, _database: database, facts })
    }
}

impl Engine for OverProtocol {
    fn facts(&self) -> &EngineFacts {
        &self.facts
    }

    fn fetch(&mut self, _: &str) -> Result<Answer> {
        bail!("{} is not a reference for answers", self.facts.name)
    }

    /// Until the client holds every row as text.
    fn time(&mut self, sql: &str) -> Result<Timing> {
        let start = Instant::now();
        let _rows = self.client.simple_query(sql)?;
        Ok(Timing { time_ms: start.elapsed().as_secs_f64() * 1e3, ..Timing::default() })
    }
}
