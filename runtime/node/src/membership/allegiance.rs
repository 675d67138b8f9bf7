//! Whom a data node obeys. This is what keeps two coordinators from running one database.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use shardlift_net::{Link, Links, Role, Target};
use shardlift_plan::{Error, Result, SqlState};
use shardlift_storage::{Layout, Member, NodeFolder};

/// What a coordinator claims of itself, and what a node stores of the last claim that it admitted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allegiance {
    pub database: u128,
    pub epoch: u64,
    pub coordinator: Arc<str>,
    /// One that has been committed.
    pub version: u64,
    /// The least version with which another coordinator may take over.
    pub floor: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Decree {
    pub claim: Allegiance,
    /// Whether the claim's epoch is yet to be won.
    pub is_promotion: bool,
    /// Tells this run of the coordinator from all others.
    pub opening: u64,
    /// The coordinator's number for the link that it is sent on, which no other node's has.
    pub link: u64,
    pub nodes: Vec<Member>,
    /// Rises with each decree, since calls can overtake each other.
    pub number: u64,
}

pub(crate) struct Obedience {
    pub links: Links,
    /// A local node has none, and lives no longer than its coordinator.
    folder: Option<NodeFolder>,
    /// Held while a decree is taken in.
    stored: Mutex<Option<Allegiance>>,
    leader: Mutex<Option<(Link, Decree)>>,
}

impl Allegiance {
    pub fn new(database: u128, version: u64, layout: &Layout) -> Self {
        let (epoch, coordinator) = (layout.epoch, layout.coordinator.name.clone());
        Self { database, epoch, coordinator, version, floor: layout.floor }
    }

    /// Fails unless `member`, who has stored this, may go by `claim` from now on.
    pub fn admit(&self, claim: &Self, is_promotion: bool, member: &str) -> Result<()> {
        let is_other = claim.coordinator != self.coordinator;
        let needed =
            if is_other && is_promotion { self.version.max(self.floor) } else { self.version };
        if claim.database != self.database {
            let message = format!("member \"{member}\" belongs to another database");
            Err(Error::new(SqlState::WRONG_STATE, message))
        } else if claim.epoch < self.epoch || claim.epoch == self.epoch && is_other {
            Err(superseded(&self.coordinator))
        } else if claim.version < needed {
            let name = &claim.coordinator;
            let message = format!("the catalog of \"{name}\" is stale");
            let detail = format!("Member \"{member}\" knows that there may be later commits.");
            Err(Error::new(SqlState::STALE, message).with_detail(detail))
        } else {
            Ok(())
        }
    }
}

/// No other failure of a call has its code.
pub fn superseded(by: &str) -> Error {
    Error::new(SqlState::SHUTDOWN, format!("\"{by}\" has been promoted to coordinator"))
        .with_hint("Connect to that one.")
}

impl Obedience {
    pub fn new(links: Links, folder: Option<NodeFolder>, stored: Option<Allegiance>) -> Self {
        Self { links, folder, stored: Mutex::new(stored), leader: Mutex::default() }
    }

    pub fn is_durable(&self) -> bool {
        self.folder.is_some()
    }

    /// May wait for the disk.
    pub fn stored(&self) -> Option<Allegiance> {
        self.stored.lock().clone()
    }

    /// The link that requests are taken on, and its last decree. Neither changes while this is held.
    pub fn leader(&self) -> MutexGuard<'_, Option<(Link, Decree)>> {
        self.leader.lock()
    }

    /// Stores the claim, and then goes by the decree. `rejoin` is called if the link is new.
    pub fn obey(&self, link: &Link, decree: Decree, rejoin: impl FnOnce(&Decree)) -> Result<()> {
        let (mut stored, claim) = (self.stored.lock(), &decree.claim);
        let is_later = |(own, last): &(Link, Decree)| own == link && last.number >= decree.number;
        if link.failure().is_some() || claim.coordinator != *link.name() {
            return Err(Error::new(SqlState::PROTOCOL_VIOLATION, "a decree has the wrong sender"));
        } else if self.leader().as_ref().is_some_and(is_later) {
            return Ok(());
        }
        stored
            .iter()
            .try_for_each(|stored| stored.admit(claim, decree.is_promotion, self.links.name()))?;
        if let Some(folder) = self.folder.as_ref().filter(|_| stored.as_ref() != Some(claim)) {
            // The version only guards against an old copy of the catalog, so it may lag.
            let may_lag =
                |old: &Allegiance| Allegiance { version: claim.version, ..old.clone() } == *claim;
            folder
                .store(claim)
                .or_else(|it| stored.as_ref().is_some_and(may_lag).then_some(()).ok_or(it))?;
        }
        *stored = Some(claim.clone());

        let peers = decree.nodes.iter().filter(|peer| peer.name < *self.links.name());
        self.links.dial(peers.map(|peer| target(peer, Role::Node)).collect());
        let mut leader = self.leader();
        if leader.as_ref().is_none_or(|(own, _)| own != link) {
            leader.iter().for_each(|(old, _)| _ = old.close("another coordinator has taken over"));
            rejoin(&decree);
        }
        *leader = Some((link.clone(), decree));
        Ok(())
    }
}

pub fn target(Member { name, address }: &Member, role: Role) -> Target {
    Target { name: name.clone(), role, address: address.clone() }
}
