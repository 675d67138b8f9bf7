//! A member's current links by name, and the tasks that make new ones.

use std::collections::BTreeMap;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until, timeout};

use crate::handshake::{Handshake, Peer};
use crate::{Handler, Link, Role};

/// The least time from one attempt to connect to the next.
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(250);

/// Anybody can start a handshake, so only so many are under way at once.
const HANDSHAKES: usize = 256;

/// A member makes only so many calls at once. If all of many members on a few cores called each other
/// together, no handshake would end in time, and the next attempts would fare no better.
const CALLS: usize = 2;

/// After that long a call stops counting, so that members who are down hold up no others.
const CALL_TURN: Duration = Duration::from_millis(500);

/// A member to dial. Of each pair, only one may dial the other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub name: Arc<str>,
    pub role: Role,
    /// `HOST:PORT`. The host is looked up at each attempt.
    pub address: String,
}

/// The part of a [`Network`](crate::Network) that its users keep.
#[derive(Clone)]
pub struct Links(Arc<Shared>);

struct Shared {
    handshake: Handshake,
    io_threads: Handle,
    state: Mutex<State>,
    changed: Notify,
    calls: Semaphore,
}

#[derive(Default)]
struct State {
    /// While the network serves.
    handler: Option<Arc<dyn Handler>>,
    links: BTreeMap<Arc<str>, Link>,
    /// Why a member's last link ended, or a later attempt failed.
    failures: BTreeMap<Arc<str>, String>,
    dialers: Vec<(Target, AbortHandle)>,
    last_number: u64,
}

impl Links {
    pub(crate) fn new(handshake: Handshake, io_threads: Handle) -> Self {
        let (state, changed) = (Mutex::default(), Notify::new());
        Self(Arc::new(Shared {
            handshake,
            io_threads,
            state,
            changed,
            calls: Semaphore::new(CALLS),
        }))
    }

    pub(crate) fn endpoint(&self) -> &quinn::Endpoint {
        &self.0.handshake.endpoint
    }

    pub(crate) fn serve(&self, handler: Arc<dyn Handler>) {
        self.0.state.lock().handler = Some(handler);
        self.spawn(self.clone().answer_all());
    }

    /// Closes all links for good. The handler has them, and so must not be kept.
    pub(crate) fn stop(&self) {
        let State { links, dialers, .. } = std::mem::take(&mut *self.0.state.lock());
        dialers.iter().for_each(|(_, dialer)| dialer.abort());
        links.values().for_each(|link| _ = link.close("this member has shut down"));
        self.endpoint().close(0_u32.into(), b"");
    }

    /// This member's.
    pub fn name(&self) -> &Arc<str> {
        &self.0.handshake.own.name
    }

    pub fn get(&self, name: &str) -> Option<Link> {
        self.0.state.lock().links.get(name).filter(|link| link.failure().is_none()).cloned()
    }

    /// Why there is no link to a member, or why the last one ended.
    pub fn failure(&self, name: &str) -> String {
        let state = self.0.state.lock();
        let closed = state.links.get(name).and_then(Link::failure).map(String::from);
        closed.or_else(|| state.failures.get(name).cloned()).unwrap_or_else(|| {
            match state.dialers.iter().find(|(target, _)| *target.name == *name) {
                Some((target, _)) => format!("no answer from {}", target.address),
                None => "it has not connected".to_owned(),
            }
        })
    }

    /// The link to a member, if there is one within `patience`.
    pub async fn wait_for(&self, name: &str, patience: Duration) -> Option<Link> {
        let linked = async {
            loop {
                // Made before looking, so that no link in between is missed.
                let changed = self.0.changed.notified();
                match self.get(name) {
                    Some(link) => return link,
                    None => changed.await,
                }
            }
        };
        tokio::select! {
            biased;
            link = linked => Some(link),
            () = self.sleep(patience) => None,
        }
    }

    /// From now on keeps up links to these members, and closes those that it has made to others.
    pub fn dial(&self, targets: Vec<Target>) {
        let State { dialers, links, .. } = &mut *self.0.state.lock();
        for (target, dialer) in dialers.extract_if(.., |(target, _)| !targets.contains(target)) {
            dialer.abort();
            links.get(&target.name).map(|link| link.close("it is no longer a member"));
        }
        for target in targets {
            if dialers.iter().all(|(known, _)| *known != target) {
                let dialer = self.0.io_threads.spawn(self.clone().keep_up(target.clone()));
                dialers.push((target, dialer.abort_handle()));
            }
        }
    }

    /// Closes the link to a member that is known to be gone, without waiting for its silence.
    pub fn give_up(&self, name: &str, reason: &str) {
        let State { dialers, links, failures, .. } = &mut *self.0.state.lock();
        dialers.iter().filter(|(target, _)| *target.name == *name).for_each(|it| it.1.abort());
        links.get(name).map(|link| link.close(reason));
        failures.insert(name.into(), reason.to_owned());
    }

    /// Runs `task` on the I/O threads, until the network is dropped.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.0.io_threads.spawn(task);
    }

    /// Ends after `duration`, by the clock of the I/O threads. It may be awaited on any thread.
    pub async fn sleep(&self, duration: Duration) {
        let sleep = {
            let _clock = self.0.io_threads.enter();
            tokio::time::sleep(duration)
        };
        sleep.await;
    }

    async fn keep_up(self, target: Target) {
        loop {
            let next_attempt = Instant::now() + BETWEEN_ATTEMPTS;
            match self.call_in_turn(&target).await {
                // On a task of its own, which the end of this one does not cut short.
                Ok(peer) => _ = tokio::spawn(self.clone().run(peer)).await,
                Err(error) => {
                    let (name, reason) = (&target.name, error.to_string());
                    let earlier = self.0.state.lock().failures.insert(name.clone(), reason.clone());
                    if earlier.as_ref() != Some(&reason) {
                        tracing::warn!(member = &**name, reason, "could not connect");
                    }
                }
            }
            sleep_until(next_attempt).await;
        }
    }

    async fn call_in_turn(&self, target: &Target) -> io::Result<Peer> {
        let turn = self.0.calls.acquire().await;
        let mut call = pin!(self.0.handshake.call(target));
        if let Ok(outcome) = timeout(CALL_TURN, &mut call).await {
            return outcome;
        }
        drop(turn);
        call.await
    }

    async fn answer_all(self) {
        let places = Arc::new(Semaphore::new(HANDSHAKES));
        while let Some(incoming) = self.endpoint().accept().await {
            // So packets with forged senders cannot take all places.
            if places.available_permits() < HANDSHAKES / 2 && incoming.may_retry() {
                _ = incoming.retry();
                continue;
            }
            let Ok(place) = places.clone().try_acquire_owned() else { continue };
            let (links, from) = (self.clone(), incoming.remote_address());
            tokio::spawn(async move {
                let answered = links.0.handshake.answer(incoming).await;
                drop(place);
                match answered {
                    Ok(peer) => links.run(peer).await,
                    Err(error) => tracing::debug!(%from, %error, "refused a connection"),
                }
            });
        }
    }

    async fn run(self, peer: Peer) {
        let (link, work, handler) = {
            let mut state = self.0.state.lock();
            let Some(handler) = state.handler.clone() else { return };
            state.last_number += 1;
            let (link, work) = Link::new(peer, state.last_number, handler.clone());
            if let Some(earlier) = state.links.insert(link.name().clone(), link.clone()) {
                earlier.close("it has connected anew");
            }
            (link, work, handler)
        };
        tracing::debug!(member = &**link.name(), "connected");
        self.0.changed.notify_waiters();
        handler.linked(&link);
        work.await;

        let (name, reason) = (link.name(), link.failure().unwrap_or_default());
        {
            let State { links, failures, handler, .. } = &mut *self.0.state.lock();
            if handler.is_some() {
                tracing::warn!(member = &**name, reason, "lost a connection");
            }
            links.retain(|_, known| *known != link);
            failures.insert(name.clone(), reason.to_owned());
        }
        handler.lost(&link);
    }
}
