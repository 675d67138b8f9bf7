//! The other members as the coordinator sees them: who is up, and who needs looking after.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{select, try_join_all};
use futures_util::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};
use shardlift_net::{Link, Links, Role};
use shardlift_plan::{Error, Result, SqlState};
use shardlift_storage::{Layout, Member};
use tokio::sync::oneshot;

use super::splits::Splits;
use super::{Allegiance, Call, Decree, ask, target, unreachable};
use crate::monitor::Monitor;

/// Of two nodes that cannot talk.
const BETWEEN_PROBES: Duration = Duration::from_millis(100);

pub struct Members {
    links: Links,
    state: Monitor<State>,
}

/// What a node has for its queries.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Capacity {
    pub workers: usize,
    pub memory: u64,
}

struct State {
    decree: Decree,
    standby: Option<Member>,
    /// What each node made of the last decree. It counts only while that link is open.
    answers: BTreeMap<Arc<str>, (Link, Result<Capacity>)>,
    /// The links of the nodes that are shutting down.
    leaving: Vec<Link>,
    splits: Splits,
    /// Those that have found a file damaged.
    suspects: BTreeSet<Arc<str>>,
    /// Those whose files may not be what the catalog says.
    unaudited: BTreeSet<Arc<str>>,
    /// The link on which the standby has last agreed to follow.
    follower: Option<Link>,
    superseded: Option<Error>,
    changes: u64,
}

impl Members {
    /// It dials nobody before the first [`proclaim`](Self::proclaim).
    pub(crate) fn new(links: Links, claim: Allegiance, opening: u64) -> Self {
        let state = State {
            decree: Decree {
                claim,
                is_promotion: false,
                opening,
                link: 0,
                nodes: Vec::new(),
                number: 0,
            },
            standby: None,
            answers: BTreeMap::new(),
            leaving: Vec::new(),
            splits: Splits::default(),
            suspects: BTreeSet::new(),
            unaudited: BTreeSet::new(),
            follower: None,
            superseded: None,
            changes: 0,
        };
        Self { links, state: Monitor::new(state) }
    }

    pub fn links(&self) -> &Links {
        &self.links
    }

    pub fn claim(&self) -> Allegiance {
        self.state.lock().decree.claim.clone()
    }

    /// Keeps up links to these members from now on, and has the nodes go by `claim`.
    pub fn proclaim(
        self: &Arc<Self>,
        claim: Allegiance,
        nodes: Vec<Member>,
        standby: Option<&Member>,
    ) -> Votes {
        let targets = nodes.iter().map(|node| target(node, Role::Node));
        let targets = targets.chain(standby.map(|it| target(it, Role::Coordinator))).collect();
        let links: Vec<_> = nodes.iter().filter_map(|node| self.links.get(&node.name)).collect();
        {
            let State { decree, standby: dialed, .. } = &mut *self.state.lock();
            *dialed = standby.cloned();
            (decree.claim, decree.nodes, decree.number) = (claim, nodes, decree.number + 1);
        }
        self.links.dial(targets);
        Votes(links.iter().map(|link| self.greet(link)).collect())
    }

    /// Whether a decree with this content is yet to be sent, or was refused.
    pub fn is_due(&self, claim: &Allegiance, nodes: &[Member], standby: Option<&Member>) -> bool {
        let State { decree, answers, standby: dialed, .. } = &*self.state.lock();
        let is_refusal =
            |(link, answer): &(Link, Result<_>)| link.failure().is_none() && answer.is_err();
        decree.claim != *claim
            || decree.nodes != nodes
            || dialed.as_ref() != standby
            || answers.values().any(is_refusal)
    }

    /// Sends the decree. Gives the node's name if it obeys.
    fn greet(self: &Arc<Self>, link: &Link) -> oneshot::Receiver<Arc<str>> {
        let (members, link, (obeyed, receiver)) = (self.clone(), link.clone(), oneshot::channel());
        let decree = Call::Obey(Decree { link: link.number(), ..self.state.lock().decree.clone() });
        self.links.spawn(async move {
            let answer = members.heed(ask(&link, &decree).await);
            let (name, obeys) = (link.name().clone(), answer.is_ok());
            if link.failure().is_none() {
                members.note(&link, answer);
            }
            _ = obeys.then(|| obeyed.send(name));
        });
        receiver
    }

    fn note(&self, link: &Link, answer: Result<Capacity>) {
        let (name, news) = (link.name(), (link.clone(), answer.is_ok()));
        let earlier =
            self.state.lock().answers.insert(name.clone(), (link.clone(), answer.clone()));
        if earlier.map(|(link, answer)| (link, answer.is_ok())) != Some(news) {
            match answer {
                Ok(_) => tracing::info!(node = &**name, "a node has joined"),
                Err(error) => tracing::error!(node = &**name, %error, "a node refuses to join"),
            }
            self.doubt(name);
        }
    }

    /// Passes on the outcome of a call, which may say that this coordinator must not go on.
    pub fn heed<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| {
            if [SqlState::SHUTDOWN, SqlState::STALE].contains(&error.code()) {
                self.change(|state| state.superseded = Some(error.clone()));
            }
        })
    }

    pub(crate) fn linked(self: &Arc<Self>, link: &Link) {
        if self.lists(link) {
            drop(self.greet(link));
        }
        self.wake();
    }

    pub(crate) fn lists(&self, link: &Link) -> bool {
        link.role() == Role::Node
            && self.state.lock().decree.nodes.iter().any(|node| node.name == *link.name())
    }

    pub(crate) fn lost(&self, link: &Link) {
        self.change(|state| state.leaving.retain(|leaving| leaving != link));
    }

    pub(crate) fn note_leaving(&self, link: &Link) {
        self.change(|state| state.leaving.push(link.clone()));
    }

    pub(crate) fn note_damage(&self, node: &Arc<str>) {
        tracing::error!(node = &**node, "a node has found a damaged file");
        self.state.lock().suspects.insert(node.clone());
        self.doubt(node);
    }

    pub fn note_follower(&self, link: &Link) {
        self.state.lock().follower = Some(link.clone());
    }

    /// Has the node's files looked at.
    pub fn doubt(&self, node: &Arc<str>) {
        self.change(|state| _ = state.unaudited.insert(node.clone()));
    }

    pub fn take_unaudited(&self) -> BTreeSet<Arc<str>> {
        std::mem::take(&mut self.state.lock().unaudited)
    }

    pub fn note_repaired(&self, node: &str) {
        self.state.lock().suspects.remove(node);
    }

    pub(crate) fn is_suspect(&self, node: &str) -> bool {
        self.state.lock().suspects.contains(node)
    }

    /// The link to a node that goes by the decree, and what the node has.
    pub(crate) fn obeying(&self, node: &str) -> Result<(Link, Capacity)> {
        match self.state.lock().answers.get(node).filter(|(link, _)| link.failure().is_none()) {
            Some((link, answer)) => Ok((link.clone(), answer.clone()?)),
            None => Err(unreachable(node, Role::Node, &self.links.failure(node))),
        }
    }

    /// The same for a node that is up, and so can be given queries.
    pub fn find(&self, node: &str) -> Result<(Link, Capacity)> {
        let (found, state) = (self.obeying(node)?, self.state.lock());
        if state.leaving.contains(&found.0) {
            return Err(unreachable(node, Role::Node, "it is shutting down"));
        }
        state.splits.check(node).map(|()| found)
    }

    /// Two nodes have lost each other. As long as both are there but cannot talk, one counts as down.
    pub(crate) fn investigate(self: &Arc<Self>, one: &Arc<str>, other: &Arc<str>) {
        let (members, pair) = (self.clone(), Splits::pair(one, other));
        if !self.state.lock().splits.suspect(&pair) {
            return;
        }
        self.links.spawn(async move {
            let links =
                || Some((members.obeying(&pair.0).ok()?.0, members.obeying(&pair.1).ok()?.0));
            while let Some(before) = links() {
                match ask::<()>(&before.0, &Call::Reach(vec![pair.1.clone()])).await {
                    Err(error) if links().as_ref() == Some(&before) => {
                        if members.state.lock().splits.confirm(&pair, error.clone()) {
                            tracing::error!(node = &*pair.0, %error, "two nodes cannot talk");
                            members.wake();
                        }
                        members.links.sleep(BETWEEN_PROBES).await;
                    }
                    _ => break,
                }
            }
            members.change(|state| state.splits.dismiss(&pair));
        });
    }

    pub fn link(&self, node: &str) -> Result<Link> {
        self.find(node).map(|(link, _)| link)
    }

    pub fn is_up(&self, node: &str) -> bool {
        self.find(node).is_ok()
    }

    pub(crate) fn all_links(&self) -> Vec<Link> {
        self.state.lock().answers.values().map(|(link, _)| link.clone()).collect()
    }

    pub fn is_followed(&self) -> bool {
        self.state.lock().follower.as_ref().is_some_and(|link| link.failure().is_none())
    }

    /// Fails for good once another coordinator is known to have taken over, or to have got further.
    pub fn check_leading(&self) -> Result<()> {
        self.state.lock().superseded.clone().map_or(Ok(()), Err)
    }

    /// Fails if another coordinator may have taken over, since this one's rows would be old.
    pub(crate) fn check_current(&self, layout: &Layout) -> Result<()> {
        self.check_leading()?;
        let mut failures = layout.nodes.iter().filter_map(|node| self.find(&node.name).err());
        if layout.attached_standby().is_none() || self.is_followed() {
            return Ok(());
        }
        let detail = "Too few members answer to rule out that the standby has been promoted.";
        let excess = failures.nth(layout.nodes.len() - layout.witnesses());
        excess.map_or(Ok(()), |error| Err(error.with_detail(detail)))
    }

    /// Fails unless each shard has all its copies on nodes that are up.
    pub fn check_writable(&self, layout: &Layout) -> Result<()> {
        let down = layout.holders_of(None).into_iter().find_map(|node| self.find(node).err());
        let is_short = layout.holders.iter().any(|holders| holders.len() < layout.copies);
        let message = format!("too few nodes are up for {} copies of each shard", layout.copies);
        let short = is_short.then(|| Error::new(SqlState::INSUFFICIENT_RESOURCES, message));
        let hint = "Writes go on once the missing copies are rebuilt. If too few nodes are left \
                    for that, lower the count with ALTER CLUSTER SET copies.";
        down.or(short).map_or(Ok(()), |error| Err(error.with_hint(hint)))
    }

    /// Waits until these nodes are up, and checks that each pair of them can talk.
    pub async fn gather(&self, nodes: &[Member], patience: Duration) -> Result<()> {
        let all_up = async {
            let mut seen = self.changes();
            while self.check_leading().is_ok() && !nodes.iter().all(|node| self.is_up(&node.name)) {
                self.changed_since(seen).await;
                seen = self.changes();
            }
        };
        select(pin!(all_up), pin!(self.links.sleep(patience))).await;
        self.check_leading()?;
        let links = nodes.iter().map(|node| self.link(&node.name)).collect::<Result<Vec<_>>>()?;
        // Only the one who dials knows the address.
        let checks = links.iter().map(async |link| {
            let dialed = nodes.iter().map(|node| node.name.clone()).filter(|it| it < link.name());
            ask::<()>(link, &Call::Reach(dialed.collect())).await
        });
        try_join_all(checks).await.map(drop)
    }

    /// Counts the changes to who is up and who needs looking after.
    pub fn changes(&self) -> u64 {
        self.state.lock().changes
    }

    pub async fn changed_since(&self, changes: u64) {
        self.state.wait(|state| (state.changes != changes).then_some(())).await;
    }

    /// Counts as a change.
    pub fn wake(&self) {
        self.change(|_| ());
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        self.state.update(|state| {
            state.changes += 1;
            change(state);
        });
    }
}

/// The nodes' answers to a decree.
pub struct Votes(FuturesUnordered<oneshot::Receiver<Arc<str>>>);

impl Votes {
    /// Waits until so many of `voters` have stored the decree, or that has become impossible.
    pub async fn reach(self, needed: usize, voters: &[Member]) -> bool {
        let is_voter = |name: &Arc<str>| voters.iter().any(|voter| voter.name == *name);
        let ayes = self.0.filter(|vote| std::future::ready(vote.as_ref().is_ok_and(is_voter)));
        ayes.take(needed).count().await == needed
    }
}
