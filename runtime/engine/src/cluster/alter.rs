//! ALTER CLUSTER.

use std::sync::Arc;
use std::time::Duration;

use shardlift_net::Role;
use shardlift_sql::ClusterCommand;
use shardlift_storage::{Attachment, Layout, Member};

use super::config::check;
use super::copies::with_table;
use super::layout::Steward;
use super::mirror::other_than;
use super::promote::link_to;
use super::wrong_state;
use crate::database::Engine;
use crate::wait::Deadline;
use crate::{Error, Result, SqlState};

/// How long a new member has to answer.
const PATIENCE: Duration = Duration::from_secs(5);

/// How often a statement that waits looks again.
const TICK: Duration = Duration::from_millis(20);

pub(crate) fn alter(
    engine: &Arc<Engine>,
    command: ClusterCommand,
    deadline: &Deadline,
) -> Result<()> {
    let steward = Steward::of(engine, deadline)?;
    let moving = loop {
        // That makes the warden put down what it is copying.
        steward.members.wake();
        match steward.configured.moving.try_lock_for(TICK) {
            Some(moving) => break moving,
            None => deadline.check()?,
        }
    };
    let layout = Layout::clone(&steward.layout());
    let outcome = match &command {
        ClusterCommand::AddNode { name, address } => steward.add_node(layout, name, address),
        ClusterCommand::RetireNode(name) => steward.retire(layout, name),
        ClusterCommand::Rebalance => steward.rebalance(layout.nodes),
        &ClusterCommand::SetCopies(copies) => {
            let wanted = Layout { copies, ..layout };
            let is_up = |node: &str| steward.members.is_up(node);
            check(&wanted).and_then(|()| steward.move_copies(wanted.spread_over(is_up), None))
        }
        ClusterCommand::AttachStandby(address) => steward.attach(layout, address.clone()),
        ClusterCommand::DetachStandby => steward.detach(),
    };
    steward.proclaim();
    drop(moving);
    steward.members.wake();
    outcome.map_err(|error| with_table(error, &engine.catalog.snapshot()))?;
    if let ClusterCommand::RetireNode(name) = command {
        let has_node = |old: &Arc<Layout>| old.nodes.iter().any(|node| *node.name == name);
        while engine.catalog.old_layouts().iter().any(has_node) {
            let detail =
                "The node is retired, but older statements or transactions may read from it.";
            deadline.check().map_err(|error| error.with_detail(detail))?;
            std::thread::sleep(TICK);
        }
    }
    Ok(())
}

impl Steward<'_> {
    fn add_node(&self, mut layout: Layout, name: &str, address: &str) -> Result<()> {
        let mut expected = layout.nodes.clone();
        expected.retain(|node| self.members.is_up(&node.name));
        layout.nodes.push(Member { name: name.into(), address: address.to_owned() });
        expected.extend(layout.nodes.last().cloned());
        check(&layout)?;
        self.announce(&layout);
        self.deadline.wait(self.members.gather(&expected, PATIENCE))?;
        self.publish(&mut self.deadline.turn(&self.engine.catalog)?, layout)
    }

    fn retire(&self, mut layout: Layout, name: &str) -> Result<()> {
        if layout.nodes.extract_if(.., |node| *node.name == *name).count() == 0 {
            let message = format!("node \"{name}\" does not exist");
            return Err(Error::new(SqlState::UNDEFINED_OBJECT, message));
        }
        check(&layout).and_then(|()| self.rebalance(layout.nodes))
    }

    fn attach(&self, mut layout: Layout, address: Option<String>) -> Result<()> {
        let name = other_than(&layout.coordinator.name).into();
        let standby = address.map(|address| Member { name, address }).or(layout.standby.clone());
        let standby = standby.ok_or_else(|| {
            wrong_state("the cluster has no standby")
                .with_hint("Give its address with AT 'HOST:PORT'.")
        })?;
        if layout.attached_standby().is_some_and(|attached| *attached != standby) {
            return Err(wrong_state("a standby at another address is attached")
                .with_hint("Detach it first."));
        }
        (layout.standby, layout.attachment) = (Some(standby.clone()), Attachment::Attached);
        check(&layout)?;
        self.announce(&layout);
        self.deadline.wait(link_to(self.members.links(), &standby, Role::Coordinator, PATIENCE))?;
        self.publish(&mut self.deadline.turn(&self.engine.catalog)?, layout)
    }
}
