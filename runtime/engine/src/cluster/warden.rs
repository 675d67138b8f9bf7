//! The thread that keeps a cluster in order: it rebuilds missing copies, brings the standby and
//! returning nodes up to date, has damaged files replaced, and has garbage removed.
//!
//! Whatever fails here loses nothing, and is tried again.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use parking_lot::MutexGuard;
use shardlift_node::membership::Members;
use shardlift_storage::{Attachment, Layout};

use super::Configured;
use super::copies::{spread, with_table};
use super::layout::{Steward, interrupted};
use crate::database::Engine;
use crate::wait::Deadline;
use crate::{Error, Result};

const TICK: Duration = Duration::from_secs(1);

/// From one look at a member's files to the next, if all was well and if not.
const BETWEEN_AUDITS: Duration = Duration::from_secs(600);
const AFTER_FAILED_AUDIT: Duration = Duration::from_secs(3);

struct Warden<'a> {
    steward: Steward<'a>,
    /// When each member's files are next looked at.
    audits: BTreeMap<Arc<str>, Instant>,
    /// By task, so that each is logged once.
    failures: BTreeMap<String, Error>,
}

pub(crate) fn start(engine: &Arc<Engine>) -> Result<JoinHandle<()>> {
    let engine = engine.clone();
    let work = move || {
        let Ok(steward) = Steward::of(&engine, &Deadline::NEVER) else { return };
        let (members, Configured { moving, is_closing, .. }) =
            (steward.members, steward.configured);
        let mut warden = Warden { steward, audits: BTreeMap::new(), failures: BTreeMap::new() };
        loop {
            let seen = members.changes();
            if is_closing.load(Relaxed) || members.check_leading().is_err() {
                return;
            }
            let moving = moving.lock();
            warden.make_round(seen);
            MutexGuard::unlock_fair(moving);
            _ = unless_changed(members, seen, async {
                members.links().sleep(TICK).await;
                Ok(())
            });
        }
    };
    thread::Builder::new().name("warden".to_owned()).spawn(work).map_err(Error::internal)
}

/// Waits for `work`, but no longer than the members are as they were `seen`.
pub(super) fn unless_changed<T>(
    members: &Members,
    seen: u64,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    Deadline::NEVER.wait(async {
        match select(pin!(work), pin!(members.changed_since(seen))).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => Err(interrupted()),
        }
    })
}

impl Warden<'_> {
    fn make_round(&mut self, seen: u64) {
        self.steward.proclaim();
        let is_level = self.note("update the standby", self.tend_standby()).is_some();
        let (layout, members) = (self.steward.layout(), self.steward.members);
        let wanted = Layout::clone(&layout).spread_over(|node| members.is_up(node));
        let mut is_settled = wanted == *layout;
        drop(layout);
        if !is_settled && is_level {
            let moved = self.steward.move_copies(wanted, Some(seen));
            is_settled = self.note("move copies", moved).is_some();
        }

        let (layout, now) = (self.steward.layout(), Instant::now());
        let unaudited = members.take_unaudited();
        self.audits.retain(|member, due| !unaudited.contains(member) && *due > now);
        let nodes = layout.nodes.iter().filter(|node| members.is_up(&node.name));
        for member in nodes.chain([&layout.coordinator]).map(|member| &member.name) {
            if !self.audits.contains_key(member) {
                // Files may be on their way to a new holder, or be needed by the standby's version.
                let outcome = self.audit(member, is_settled && is_level, seen);
                let wait =
                    match self.note(&format!("check the files of \"{member}\""), outcome.clone()) {
                        Some(true) => BETWEEN_AUDITS,
                        _ if outcome == Err(interrupted()) => Duration::ZERO,
                        _ => AFTER_FAILED_AUDIT,
                    };
                self.audits.insert(member.clone(), now + wait);
            }
        }
    }

    fn note<T>(&mut self, task: &str, outcome: Result<T>) -> Option<T> {
        match &outcome {
            Ok(_) => _ = self.failures.remove(task),
            Err(error) if *error == interrupted() || self.failures.get(task) == Some(error) => {}
            Err(error) => {
                let named = with_table(error.clone(), &self.steward.engine.catalog.snapshot());
                tracing::error!(error = %named, "could not {task}");
                self.failures.insert(task.to_owned(), error.clone());
            }
        }
        outcome.ok()
    }

    /// Fails if the standby is attached, and may have another version than the latest.
    fn tend_standby(&self) -> Result<()> {
        let (Steward { engine, members, .. }, layout) = (&self.steward, self.steward.layout());
        let is_linked = layout.standby.iter().any(|it| members.links().get(&it.name).is_some());
        match layout.attachment {
            Attachment::Attached => engine.catalog.turn().level_standby(),
            Attachment::Awaited if is_linked => {
                let attached =
                    Layout { attachment: Attachment::Attached, ..Layout::clone(&layout) };
                if let Err(error) = self.steward.publish(&mut engine.catalog.turn(), attached) {
                    tracing::debug!(%error, "the standby is not ready");
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Has a member get the files that it should have and lacks, and then remove those that nothing
    /// needs. Says whether none of these can be left.
    fn audit(&self, member: &Arc<str>, may_sweep: bool, seen: u64) -> Result<bool> {
        let (Steward { engine, members, .. }, layout) = (&self.steward, self.steward.layout());
        let (cluster, catalog, snapshot) =
            (&engine.cluster, &engine.catalog, engine.catalog.snapshot());
        let files = snapshot.files()?;
        unless_changed(
            members,
            seen,
            spread(cluster, &layout, &layout, &files, |it, _| it == member),
        )?;
        members.note_repaired(member);
        if !may_sweep {
            return Ok(false);
        }

        let mut found = unless_changed(members, seen, cluster.inventory(member))?;
        // The files of a running write are not pinned yet.
        let (have_ended, since) = (cluster.writes_so_far(), Instant::now());
        while !have_ended() {
            if since.elapsed() > TICK || members.changes() != seen {
                return Ok(false);
            }
            thread::sleep(TICK / 100);
        }
        let is_alone = catalog.old_layouts().is_empty();
        let is_own =
            |shard| *member == layout.coordinator.name || layout.holders_of(shard).contains(member);
        let foreign = files.iter().filter(|(shard, _)| is_alone && !is_own(*shard));
        let foreign: BTreeSet<_> = foreign.map(|(_, file)| file.id).collect();
        found.retain(|id| !catalog.is_pinned(*id) || foreign.contains(id));
        if !found.is_empty() {
            tracing::info!(
                member = &**member,
                files = found.len(),
                "removing files that nothing needs"
            );
            // To its end, since the member must not become a holder of what it is still removing.
            Deadline::NEVER.wait(cluster.remove(member, found))?;
        }
        Ok(is_alone)
    }
}
