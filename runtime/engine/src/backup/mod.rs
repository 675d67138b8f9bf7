//! BACKUP and RESTORE.
//!
//! A backup is a manifest with the catalog's definitions, and each table's rows in parts of Arrow.
//! The rows leave through a query and come back through a write, both by way of the coordinator. So
//! it need not see any node's disk, and a backup fits a cluster of any size.

mod manifest;
mod part;
mod restore;
mod save;

use std::sync::Arc;

use shardlift_builtins::memory::Memory;
use shardlift_plan::Settings;
use shardlift_storage::{Objects, Snapshot};

use crate::caller::Caller;
use crate::database::Engine;
use crate::planner::Planner;
use crate::wait::Deadline;
use crate::{Login, Result};

/// One statement's work on a backup. It runs on the connection's thread.
pub(crate) struct Backup<'a> {
    engine: &'a Arc<Engine>,
    settings: &'a Settings,
    deadline: &'a Deadline,
    memory: Memory,
    objects: Objects,
    /// For messages.
    place: String,
}

impl<'a> Backup<'a> {
    pub fn at(
        path: &str,
        engine: &'a Arc<Engine>,
        settings: &'a Settings,
        deadline: &'a Deadline,
    ) -> Result<Self> {
        let objects = Objects::at(path, &engine.file_access.clone().with_manifests())?;
        let (memory, place) =
            (engine.cluster.executor().memory(settings), shardlift_plan::shown_path(path));
        Ok(Self { engine, settings, deadline, memory, objects, place })
    }

    /// Lets `start` plan a part of the statement on a worker.
    fn plan<T: Send + 'static>(
        &self,
        snapshot: &Arc<Snapshot>,
        arrow: Vec<Arc<shardlift_node::ArrowTable>>,
        start: impl FnOnce(&Planner) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (snapshot, settings) = (snapshot.clone(), self.settings.clone());
        let caller = Arc::new(Caller { arrow, ..Caller::new(Login::administrator()) });
        let activity = self.deadline.activity().cloned();
        self.engine.on_worker(self.deadline, move |engine| {
            start(&Planner::for_caller(engine, &settings, snapshot, caller).on_behalf_of(activity))
        })
    }
}
