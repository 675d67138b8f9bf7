//! The standby: it stores the coordinator's commits, until it is promoted.

use std::io::ErrorKind;
use std::net::UdpSocket;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use shardlift_net::{Answer, Frame, Handler, Link, Network, Role};
use shardlift_node::Monitor;
use shardlift_node::membership::{Allegiance, Call, reply, target};
use shardlift_storage::{Edit, Position, Replica};

use super::promote::take_over;
use super::{Config, wrong_state};
use crate::Result;

/// How often the request to stop is looked at.
const TICK: Duration = Duration::from_millis(50);

/// How long `shardlift promote` has to read its answer.
const FAREWELL: Duration = Duration::from_secs(2);

/// It handles one call at a time, so no commit overlaps a promotion.
pub(super) struct Standby<'a> {
    config: &'a Config,
    replica: &'a mut Replica,
    /// The coordinator's link, and the id of its database.
    leader: Option<(Link, u128)>,
    staged: Vec<Edit>,
}

/// A call, with its sender and the place for its reply.
type Pending = (Link, Call, Arc<Monitor<Option<std::io::Result<Frame>>>>);

/// Hands calls to a thread that may wait for the disk.
struct Forwarder(mpsc::Sender<Pending>);

/// A network that serves no queries, and the calls that come in on it.
pub(super) fn listen(
    config: &Config,
    socket: &UdpSocket,
) -> Result<(Network, mpsc::Receiver<Pending>)> {
    let (network, (sender, calls)) = (config.network(socket, 1)?, mpsc::channel());
    network.serve(Arc::new(Forwarder(sender)));
    Ok((network, calls))
}

impl Handler for Forwarder {
    /// Nodes send news to whoever has last sent them a decree.
    fn receive(&self, _: &Link, _: Frame) -> std::io::Result<()> {
        Ok(())
    }

    fn answer(&self, from: &Link, request: Frame) -> Answer {
        let (calls, from, reply) = (self.0.clone(), from.clone(), Arc::new(Monitor::new(None)));
        Box::pin(async move {
            if from.role() != Role::Coordinator
                || calls.send((from, request.message()?, reply.clone())).is_err()
            {
                return Err(ErrorKind::PermissionDenied.into());
            }
            reply.wait(Option::take).await
        })
    }
}

impl<'a> Standby<'a> {
    pub fn new(config: &'a Config, replica: &'a mut Replica) -> Self {
        Self { config, replica, leader: None, staged: Vec::new() }
    }

    /// Says whether it has been promoted, rather than stopped.
    pub fn follow(mut self, socket: &UdpSocket, stop: &AtomicBool) -> Result<bool> {
        let (network, calls) = listen(self.config, socket)?;
        tracing::info!("running as the standby");
        let mut is_promoted = false;
        while !is_promoted && !stop.load(Relaxed) {
            // So the log tells of a node that it cannot reach before a promotion needs that.
            let layout = self.replica.position().ok().flatten().map(|position| position.layout);
            let nodes = layout.iter().flat_map(|layout| &layout.nodes);
            network.links().dial(nodes.map(|node| target(node, Role::Node)).collect());
            let Ok((from, call, answer)) = calls.recv_timeout(TICK) else { continue };
            let outcome = match call {
                // The coordinator has given up on it, and may have heard since what is stored here.
                _ if from.failure().is_some() => continue,
                Call::Follow(claim) => reply(self.accept(&from, claim)),
                Call::Commit { base, first, edits, is_last } => {
                    reply(self.commit(&from, base, first, edits, is_last))
                }
                Call::Promote => {
                    let outcome = take_over(self.replica, network.links());
                    is_promoted = outcome.is_ok();
                    reply(outcome)
                }
                _ => reply(Err::<(), _>(wrong_state("this member is the standby"))),
            };
            answer.update(|answer| *answer = Some(outcome));
            let answered = Instant::now();
            while is_promoted && from.failure().is_none() && answered.elapsed() < FAREWELL {
                std::thread::sleep(TICK / 10);
            }
        }
        network.shut_down();
        Ok(is_promoted)
    }

    fn accept(&mut self, from: &Link, claim: Allegiance) -> Result<Option<u64>> {
        let position = self.replica.position()?;
        if let Some(Position { database, version, layout, .. }) = &position {
            // The last commit may be one that the coordinator has not made.
            let own = Allegiance::new(*database, version.saturating_sub(1), layout);
            own.admit(&claim, false, self.config.name())?;
        }
        self.leader = Some((from.clone(), claim.database));
        Ok(position.map(|position| position.stamp))
    }

    /// Gives the stamp of the version that it then has.
    fn commit(
        &mut self,
        from: &Link,
        base: Option<u64>,
        first: usize,
        edits: Vec<Edit>,
        is_last: bool,
    ) -> Result<Option<u64>> {
        self.staged.truncate(first);
        let leader =
            self.leader.as_ref().filter(|(link, _)| link == from && first == self.staged.len());
        let (_, database) =
            leader.ok_or_else(|| wrong_state("the standby expects no such commit"))?;
        self.staged.extend(edits);
        if is_last {
            self.replica.apply(*database, base, &std::mem::take(&mut self.staged))?;
        }
        Ok(self.replica.position().ok().flatten().map(|position| position.stamp))
    }
}
