//! A database and its nodes.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use shardlift_node::Cluster;
use shardlift_storage::{Catalog, FileAccess};

use crate::admission::Admission;
use crate::cluster::{self, Configured};
use crate::local_nodes::LocalNodes;
use crate::registry::Registry;
use crate::upkeep::Upkeep;
use crate::wait::Deadline;
use crate::{Connection, Error, Login, Options, Result, SqlState, reshard, upkeep};

/// Clones share one database. It is closed with the last clone, connection or result.
#[derive(Clone)]
pub struct Database(Arc<Open>);

struct Open {
    engine: Arc<Engine>,
    threads: Vec<JoinHandle<()>>,
    held_types: bool,
}

pub(crate) struct Engine {
    pub cluster: Cluster,
    pub catalog: Catalog,
    pub file_access: FileAccess,
    pub upkeep: Arc<Upkeep>,
    pub admission: Arc<Admission>,
    pub registry: Arc<Registry>,
    /// Whether a write was started, and so may have left files.
    pub has_written: AtomicBool,
    others: Others,
}

/// What keeps the members beside the coordinator at work.
pub(crate) enum Others {
    None,
    Local(LocalNodes),
    Configured(Configured),
}

impl Database {
    /// A database in memory, which is gone when it is dropped.
    pub fn temporary(options: &Options) -> Result<Self> {
        Self::start_here(Catalog::temporary(), options, options.file_access(&[])?)
    }

    /// The database in `directory`, which is created if that is missing or empty. Only one process
    /// can have it open.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(directory, &Options::default())
    }

    /// With another number of nodes than last time, this redistributes the database's rows.
    pub fn open_with(directory: impl AsRef<Path>, options: &Options) -> Result<Self> {
        // A new database must not remember a number of nodes that cannot be started.
        options.resources(options.nodes)?;
        let file_access = options.file_access(&[directory.as_ref()])?;
        Self::start_here(Catalog::open(directory.as_ref(), options.nodes)?, options, file_access)
    }

    fn start_here(catalog: Catalog, options: &Options, file_access: FileAccess) -> Result<Self> {
        if catalog.snapshot().layout().is_some() {
            return Err(Error::new(
                SqlState::WRONG_STATE,
                "this database is a configured cluster's",
            )
            .with_hint("Start its coordinator with shardlift serve --config."));
        }
        let (nodes, home) = (options.nodes.or(catalog.created_with()), catalog.home());
        let resources = options.resources(nodes)?;
        let (others, cluster) = match (nodes, &options.node_executable) {
            (None, _) => (Others::None, Cluster::alone(resources.executor(home)?, home)),
            (Some(count), Some(program)) => {
                let (local_nodes, cluster) =
                    LocalNodes::start(count, (program, &options.node_arguments), resources, home)?;
                (Others::Local(local_nodes), cluster)
            }
            (Some(_), None) => {
                let message = "nodes cannot be started without an executable";
                return Err(Error::new(SqlState::INVALID_PARAMETER, message));
            }
        };
        let database = Self::start(catalog, cluster, others, options, file_access)?;
        reshard::all(database.engine()).map(|()| database)
    }

    pub(crate) fn start(
        catalog: Catalog,
        cluster: Cluster,
        others: Others,
        options: &Options,
        file_access: FileAccess,
    ) -> Result<Self> {
        let (memory, workers) =
            (cluster.executor().memory_limit(), cluster.executor().pool().threads());
        let engine = Arc::new(Engine {
            cluster,
            catalog,
            file_access,
            upkeep: Arc::default(),
            admission: Arc::new(Admission::new(memory, workers)),
            registry: Arc::default(),
            has_written: false.into(),
            others,
        });
        let mut open =
            Open { held_types: options.held_types, threads: vec![upkeep::start(&engine)?], engine };
        open.threads.push(open.engine.registry.start_timer()?);
        if open.engine.configured().is_some() {
            open.threads.push(cluster::start_warden(&open.engine)?);
        }
        Ok(Self(Arc::new(open)))
    }

    /// A session with settings and transactions of its own, as the built-in administrator.
    pub fn connect(&self) -> Connection {
        Connection::new(self.clone(), Login::administrator(), false)
    }

    /// A session for a client, with the rights of a user. By default it times out if it leaves
    /// rows unread or a transaction open. Its rows have the [held types](Options::held_types).
    #[doc(hidden)]
    pub fn connect_as(&self, login: Login) -> Connection {
        Connection::new(self.clone(), login, true)
    }

    /// The names and process ids of the nodes that run as child processes.
    pub fn node_processes(&self) -> Vec<(String, u32)> {
        if let Others::Local(nodes) = &self.engine().others {
            nodes.processes()
        } else {
            Vec::new()
        }
    }

    /// Fails for good once another coordinator has taken this one's place.
    #[doc(hidden)]
    pub fn check_leading(&self) -> Result<()> {
        self.engine().cluster.members().map_or(Ok(()), |members| members.check_leading())
    }

    pub(crate) fn has_held_types(&self) -> bool {
        self.0.held_types
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }
}

impl Engine {
    /// Runs `work` on a worker, which has the stack for deeply nested plans whatever the caller's
    /// thread has, and turns a panic into an error.
    pub fn on_worker<T: Send + 'static>(
        self: &Arc<Self>,
        deadline: &Deadline,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let engine = self.clone();
        deadline.wait(self.cluster.executor().pool().spawn(async move { work(&engine) }))
    }

    pub fn configured(&self) -> Option<&Configured> {
        if let Others::Configured(configured) = &self.others { Some(configured) } else { None }
    }

    /// Odd while tables are being redistributed, and higher after each time.
    pub fn rebalances(&self) -> u64 {
        self.configured().map_or(0, |configured| configured.rebalances.load(Ordering::SeqCst))
    }

    pub fn collect_garbage(&self) {
        self.catalog.collect_garbage(|unpinned| self.cluster.release(unpinned));
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if let Some((configured, members)) =
            self.engine.configured().zip(self.engine.cluster.members())
        {
            configured.is_closing.store(true, Ordering::Relaxed);
            members.wake();
        }
        self.engine.upkeep.close();
        self.engine.registry.stop_timer();
        self.threads.drain(..).for_each(|thread| _ = thread.join());
        self.engine.configured().inspect(|configured| configured.network.shut_down());
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // The nodes are ended at once, perhaps before they have cleared away a failed write.
        self.others = Others::None;
        if self.has_written.load(Ordering::Relaxed) {
            _ = self.catalog.sweep_all();
        }
    }
}
