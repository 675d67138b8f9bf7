//! The coordinator's end of the link to its standby.

use std::sync::Arc;

use parking_lot::Mutex;
use shardlift_net::{Link, Role};
use shardlift_node::membership::{Allegiance, Call, Members, ask, unreachable};
use shardlift_storage::{Edit, Mirror};

use super::config::COORDINATORS;
use crate::wait::Deadline;
use crate::{Error, Result};

/// A commit goes in calls of about this size.
const CALL_BYTES: usize = 4 << 20;

pub(super) struct StandbyLink {
    members: Arc<Members>,
    /// The standby's stamp, and the link that it is known for.
    known: Mutex<Option<(Link, Option<u64>)>>,
}

/// The name of the coordinator that is not `own`.
pub(super) fn other_than(own: &str) -> &'static str {
    COORDINATORS[usize::from(own == COORDINATORS[0])]
}

impl StandbyLink {
    pub fn new(members: Arc<Members>) -> Self {
        Self { members, known: Mutex::default() }
    }

    fn ask(&self, link: &Link, call: &Call) -> Result<Option<u64>> {
        self.members.heed(Deadline::NEVER.wait(ask(link, call)))
    }
}

impl Mirror for StandbyLink {
    fn stamp(&self, version: u64) -> Result<Option<u64>> {
        self.members.check_leading()?;
        let (links, mut known) = (self.members.links(), self.known.lock());
        if let Some((_, stamp)) = known.as_ref().filter(|(link, _)| link.failure().is_none()) {
            return Ok(*stamp);
        }
        let name = other_than(links.name());
        let link =
            links.get(name).filter(|link| link.role() == Role::Coordinator).ok_or_else(|| {
                unreachable(name, Role::Coordinator, &links.failure(name)).with_hint(
                    "It is the standby. Commits fail until it returns, \
                 or is detached with ALTER CLUSTER DETACH STANDBY.",
                )
            })?;
        let stamp =
            self.ask(&link, &Call::Follow(Allegiance { version, ..self.members.claim() }))?;
        self.members.note_follower(&link);
        Ok(known.insert((link, stamp)).1)
    }

    fn apply(&self, base: Option<u64>, edits: &[Edit]) -> Result<()> {
        let mut known = self.known.lock();
        let (link, mut stamp) =
            known.take().ok_or_else(|| Error::internal("the standby is unknown"))?;
        let mut first = 0;
        while first < edits.len() {
            let mut bytes = 0;
            let part = edits[first..].iter().take_while(|edit| {
                let fits = bytes < CALL_BYTES;
                bytes += edit.bytes();
                fits
            });
            let part: Vec<_> = part.cloned().collect();
            let next = first + part.len();
            let is_last = next == edits.len();
            stamp = self.ask(&link, &Call::Commit { base, first, edits: part, is_last })?;
            first = next;
        }
        *known = Some((link, stamp));
        Ok(())
    }
}
