//! How a coordinator starts: as the standby for as long as it is one, and then with its nodes.

use std::net::UdpSocket;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use shardlift_net::Role;
use shardlift_node::Cluster;
use shardlift_node::membership::{Allegiance, Members};
use shardlift_storage::{Catalog, FileAccess, Layout, Replica};

use super::config::KEY;
use super::mirror::StandbyLink;
use super::promote::survey;
use super::standby::{Standby, listen};
use super::{Config, Configured, invalid, wrong_state};
use crate::database::Others;
use crate::wait::Deadline;
use crate::{Database, Options, Result, SqlState};

/// How long the nodes have to appear.
const PATIENCE: Duration = Duration::from_secs(15);

/// How long to wait for a member without whom the cluster can start.
const GRACE: Duration = Duration::from_secs(2);

/// Gives the database once this member is its coordinator, or `None` if `stop` is set before.
pub fn coordinate(
    config: &Config,
    options: &Options,
    stop: &AtomicBool,
) -> Result<Option<Database>> {
    config.expect(Role::Coordinator)?;
    let (access, socket) = (file_access(config, options)?, config.bind(true)?);
    options.resources(None)?;
    let mut is_superseded = false;
    loop {
        let mut replica = Replica::open(&config.data())?;
        let leads = match replica.position()? {
            Some(position) => position.layout.coordinator.name == *config.name() && !is_superseded,
            None => found(config, &socket, &mut replica)?,
        };
        if !leads && !Standby::new(config, &mut replica).follow(&socket, stop)? {
            return Ok(None);
        }
        drop(replica);
        match lead(config, options, &socket, access.clone(), stop) {
            Err(error) if error.code() == SqlState::SHUTDOWN => is_superseded = true,
            Err(_) if stop.load(Relaxed) => return Ok(None),
            outcome => return outcome.map(Some),
        }
    }
}

fn file_access(config: &Config, options: &Options) -> Result<FileAccess> {
    let access = options.file_access(&[&config.folder, &config.data()])?;
    // `init` leaves the members' folders side by side.
    let folders = config.folder.parent().and_then(|all| all.read_dir().ok()).into_iter().flatten();
    let mut keys = folders.flatten().map(|folder| folder.path().join(KEY));
    match keys.find(|key| options.allow_files.is_some() && key.exists() && access.allows(key)) {
        Some(key) => Err(invalid(format!("--allow-files opens \"{}\" to clients", key.display()))),
        None => Ok(access),
    }
}

/// Makes a new database, unless this member is not the first or the nodes already have one.
fn found(config: &Config, socket: &UdpSocket, replica: &mut Replica) -> Result<bool> {
    let Some(layout) = config.file.first_layout()? else { return Ok(false) };
    let (network, _) = listen(config, socket)?;
    let answers = survey(network.links(), &layout.nodes, PATIENCE);
    let known = answers.iter().flatten().filter_map(|(_, stored)| stored.as_ref());
    match known.max_by_key(|stored| stored.epoch) {
        Some(stored) if stored.coordinator != *config.name() => Ok(false),
        Some(_) => {
            let data = config.data();
            Err(wrong_state(format!(
                "the nodes have a database, but \"{}\" has no catalog",
                data.display()
            ))
            .with_hint("Promote the standby, or put the folder back."))
        }
        None => {
            answers.into_iter().try_for_each(|answer| answer.map(drop))?;
            network.shut_down();
            replica.arrange(layout).map(|()| true)
        }
    }
}

fn lead(
    config: &Config,
    options: &Options,
    socket: &UdpSocket,
    access: FileAccess,
    stop: &AtomicBool,
) -> Result<Database> {
    let (catalog, resources) = (Catalog::open(&config.data(), None)?, options.resources(None)?);
    let (snapshot, home) = (catalog.snapshot(), catalog.home());
    let layout = snapshot.layout().ok_or_else(|| wrong_state("the database is not a cluster's"))?;
    let network = config.network(socket, resources.io_threads())?;
    let claim = Allegiance::new(catalog.database(), snapshot.version(), layout);
    let cluster = Cluster::configured(resources.executor(home)?, home, &network, claim, layout);
    let members = cluster.members().expect("a configured cluster has members");
    gather(members, layout, stop)?;

    catalog.mirror_to(StandbyLink::new(members.clone()));
    if let Some(standby) = layout.attached_standby() {
        Deadline::NEVER.wait(async { Ok(members.links().wait_for(&standby.name, GRACE).await) })?;
        _ = catalog.turn().level_standby();
    }
    members.check_leading()?;
    tracing::info!(
        epoch = layout.epoch,
        version = snapshot.version(),
        "running as the coordinator"
    );
    let (moving, rebalances, is_closing) = Default::default();
    let others = Others::Configured(Configured { network, moving, rebalances, is_closing });
    Database::start(catalog, cluster, others, options, access)
}

/// Waits for all nodes, or after a while for a holder of each shard.
fn gather(members: &Arc<Members>, layout: &Layout, stop: &AtomicBool) -> Result<()> {
    let (start, gather) =
        (Instant::now(), |nodes: &[_]| Deadline::NEVER.wait(members.gather(nodes, GRACE)));
    while let Err(error) = gather(&layout.nodes) {
        members.check_leading()?;
        let up = Vec::from_iter(layout.nodes.iter().filter(|it| members.is_up(&it.name)).cloned());
        let is_whole = layout.holders.iter().all(|all| all.iter().any(|node| members.is_up(node)));
        if is_whole && up.len() < layout.nodes.len() {
            tracing::error!(%error, "starting without a node");
            return gather(&up);
        } else if start.elapsed() > PATIENCE || stop.load(Relaxed) {
            return Err(error);
        }
    }
    Ok(())
}
