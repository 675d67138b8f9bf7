//! Changes of the layout. Each copies the files first, and then commits.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use shardlift_node::membership::{Allegiance, Members, Votes};
use shardlift_plan::Settings;
use shardlift_storage::{Attachment, Change, Layout, Member, Placed, Turn};

use super::copies::spread;
use super::warden::unless_changed;
use super::{Configured, wrong_state};
use crate::database::Engine;
use crate::transaction::Transaction;
use crate::wait::Deadline;
use crate::{Error, Result, SqlState, reshard};

/// Whoever uses one must hold [`Configured::moving`].
pub(super) struct Steward<'a> {
    pub engine: &'a Arc<Engine>,
    pub configured: &'a Configured,
    pub members: &'a Arc<Members>,
    pub deadline: &'a Deadline,
}

pub(super) fn interrupted() -> Error {
    Error::new(SqlState::CANCELED, "the members have changed")
}

impl<'a> Steward<'a> {
    pub fn of(engine: &'a Arc<Engine>, deadline: &'a Deadline) -> Result<Self> {
        let (configured, members) =
            engine.configured().zip(engine.cluster.members()).ok_or_else(|| {
                wrong_state("this database is not a configured cluster's")
                    .with_hint("Make one with shardlift init.")
            })?;
        Ok(Self { engine, configured, members, deadline })
    }

    pub fn layout(&self) -> Arc<Layout> {
        self.engine.catalog.snapshot().layout().expect("a cluster keeps its layout").clone()
    }

    fn claim(&self, layout: &Layout) -> Allegiance {
        Allegiance::new(
            self.engine.catalog.database(),
            self.engine.catalog.snapshot().version(),
            layout,
        )
    }

    /// Those of `layout`, and those that a running query or transaction may still use.
    fn roster(&self, layout: &Layout) -> Vec<Member> {
        let mut nodes = layout.nodes.clone();
        for old in self.engine.catalog.old_layouts().iter().flat_map(|old| &old.nodes) {
            if nodes.iter().all(|node| node.name != old.name) {
                nodes.push(old.clone());
            }
        }
        nodes
    }

    /// Tells the nodes of the latest version, if they do not know it.
    pub fn proclaim(&self) {
        let layout = self.layout();
        if self.members.is_due(&self.claim(&layout), &self.roster(&layout), layout.standby.as_ref())
        {
            self.announce(&layout);
        }
    }

    /// Has the members go by a layout, which need not be committed.
    pub fn announce(&self, layout: &Layout) -> Votes {
        self.members.proclaim(self.claim(layout), self.roster(layout), layout.standby.as_ref())
    }

    pub fn publish(&self, turn: &mut Turn, layout: Layout) -> Result<()> {
        let mut draft = self.engine.catalog.begin();
        draft.apply(Change::arrange(layout))?;
        turn.publish(draft).map(|()| self.note_published())
    }

    fn note_published(&self) {
        let layout = self.layout();
        let Layout { holders, attachment, .. } = &*layout;
        tracing::info!(?holders, standby = ?attachment, "the layout has changed");
        layout.nodes.iter().for_each(|node| self.members.doubt(&node.name));
    }

    /// Commits other holders for the same shards. Writes wait only while the files are copied that
    /// they have added meanwhile. It gives up when the members are no longer as they were `seen`.
    pub fn move_copies(&self, wanted: Layout, seen: Option<u64>) -> Result<()> {
        let (old, catalog) = (self.layout(), &self.engine.catalog);
        let is_wanted = |node: &Arc<str>, shard| {
            self.members.is_up(node) || !old.holders_of(shard).contains(node)
        };
        let copy = |files: &[Placed]| {
            let work = spread(&self.engine.cluster, &old, &wanted, files, is_wanted);
            match seen {
                Some(seen) => unless_changed(self.members, seen, work),
                None => self.deadline.wait(work),
            }
        };
        let first = catalog.snapshot();
        let copied = first.files()?;
        copy(&copied)?;
        let (mut turn, copied) =
            (self.deadline.turn(catalog)?, HashSet::<Placed>::from_iter(copied));
        copy(&Vec::from_iter(
            catalog.snapshot().files()?.into_iter().filter(|it| !copied.contains(it)),
        ))?;
        self.publish(&mut turn, wanted)
    }

    /// Divides all tables among `nodes`, in one commit. Writes wait for all of that.
    pub fn rebalance(&self, nodes: Vec<Member>) -> Result<()> {
        let (old, is_up) = (self.layout(), |node: &str| self.members.is_up(node));
        let is_same = nodes.len() == old.shards();
        let holders = if is_same { old.holders.clone() } else { vec![Vec::new(); nodes.len()] };
        let wanted = Layout { nodes, holders, ..Layout::clone(&old) }.spread_over(is_up);
        self.members.check_writable(&wanted)?;
        if is_same {
            return self.move_copies(wanted, None);
        }
        let turn = self.deadline.turn(&self.engine.catalog)?;
        self.configured.rebalances.fetch_add(1, SeqCst);
        let outcome = self.redistribute(turn, &old, wanted);
        self.configured.rebalances.fetch_add(1, SeqCst);
        outcome.map(|()| self.note_published())
    }

    fn redistribute(&self, turn: Turn, old: &Layout, wanted: Layout) -> Result<()> {
        let (engine, snapshot) = (self.engine, self.engine.catalog.snapshot());
        // An old shard is read by whoever has the new one of its number.
        self.deadline
            .wait(spread(&engine.cluster, old, &wanted, &snapshot.files()?, |_, _| true))?;
        let mut transaction = Transaction::begin(engine);
        transaction.apply(engine, Change::arrange(wanted))?;
        for table in snapshot.tables().filter(|table| !table.is_replicated()) {
            reshard::rewrite(engine, &mut transaction, table, self.deadline)?;
        }
        drop(snapshot);
        transaction.commit(engine, Some(turn), &Settings::default(), self.deadline)
    }

    /// Lets commits go on without the standby, once it can no longer be promoted.
    pub fn detach(&self) -> Result<()> {
        let (mut turn, old) = (self.deadline.turn(&self.engine.catalog)?, self.layout());
        let mut layout = Layout { attachment: Attachment::Detached, ..Layout::clone(&old) };
        if old.attachment != Attachment::Detached {
            // It may have received the next version, in a commit that failed.
            layout.floor = self.engine.catalog.snapshot().version() + 2;
            let (needed, votes) = (layout.witnesses(), self.announce(&layout));
            if !self.deadline.wait(async { Ok(votes.reach(needed, &layout.nodes).await) })? {
                self.members.check_leading()?;
                let nodes = layout.nodes.len();
                return Err(wrong_state(format!(
                    "detaching the standby needs {needed} of the {nodes} nodes"
                )));
            }
        }
        self.publish(&mut turn, layout)
    }
}
