//! `shardlift promote`.
//!
//! While the standby is attached, the old coordinator cannot commit without it. To detach it, the
//! old one must first store that on half of the nodes. A promotion stores its epoch on more than
//! half. So some node sees both, and refuses whichever comes second.

use std::time::Duration;

use futures_util::future::join_all;
use shardlift_net::{Link, Links, Role};
use shardlift_node::membership::{Allegiance, Call, Capacity, Decree, ask, target, unreachable};
use shardlift_storage::{Attachment, Layout, Member, Position, Replica};

use super::standby::listen;
use super::{Config, wrong_state};
use crate::wait::Deadline;
use crate::{Error, Result, SqlState};

/// How long a member has to answer.
const PATIENCE: Duration = Duration::from_secs(4);

/// By then the old coordinator has missed the nodes that obey the new one, and serves no reads.
const NOTICE: Duration = Duration::from_secs(5);

/// Makes the member the coordinator. If it is running it takes over at once, and otherwise when it
/// is next started.
pub fn promote(config: &Config) -> Result<()> {
    config.expect(Role::Coordinator)?;
    let (network, _) = listen(config, &config.bind(false)?)?;
    let outcome = match Replica::open(&config.data()) {
        Ok(mut replica) => take_over(&mut replica, network.links()),
        Err(error) if error.code() == SqlState::OBJECT_IN_USE => {
            let own = Member { name: config.name().clone(), address: config.file.address.clone() };
            network.links().dial(vec![target(&own, Role::Coordinator)]);
            Deadline::NEVER.wait(async {
                ask(
                    &link_to(network.links(), &own, Role::Coordinator, PATIENCE).await?,
                    &Call::Promote,
                )
                .await
            })
        }
        Err(error) => Err(error),
    };
    network.shut_down();
    outcome
}

pub(super) async fn link_to(
    links: &Links,
    to: &Member,
    role: Role,
    patience: Duration,
) -> Result<Link> {
    let link = links.wait_for(&to.name, patience).await;
    link.ok_or_else(|| unreachable(&to.name, role, &links.failure(&to.name)))
}

/// Asks each node whom it obeys.
pub(super) fn survey(
    links: &Links,
    nodes: &[Member],
    patience: Duration,
) -> Vec<Result<(Link, Option<Allegiance>)>> {
    links.dial(nodes.iter().map(|node| target(node, Role::Node)).collect());
    all(nodes.iter().map(async |node| {
        let link = link_to(links, node, Role::Node, patience).await?;
        ask(&link, &Call::Allegiance).await.map(|stored| (link, stored))
    }))
}

fn all<T>(calls: impl Iterator<Item: Future<Output = T>>) -> Vec<T> {
    Deadline::NEVER.wait(async { Ok(join_all(calls).await) }).unwrap_or_default()
}

pub(super) fn take_over(replica: &mut Replica, links: &Links) -> Result<()> {
    let own = links.name();
    let Position { database, version, layout, .. } = replica.position()?.ok_or_else(|| {
        Error::new(SqlState::STALE, format!("\"{own}\" is stale: it has never received a catalog"))
    })?;
    if layout.coordinator.name != *own && layout.attached_standby().is_none() {
        return Err(Error::new(SqlState::STALE, format!("\"{own}\" is stale: it is not attached")));
    }
    let answers = survey(links, &layout.nodes, PATIENCE);
    let voters = answers.iter().flatten().filter_map(|(link, it)| Some((link, it.as_ref()?)));
    let voters: Vec<_> = voters.collect();
    let epoch = voters.iter().map(|(_, stored)| stored.epoch).fold(layout.epoch, u64::max) + 1;
    // The old coordinator is detached from the next version on, and may have one more than that.
    let promoted = Layout { epoch, floor: version + 2, ..swapped(&layout, own) };
    let claim = Allegiance::new(database, version, &promoted);

    // A promotion that fails halfway stops the old coordinator too, so ask before storing.
    voters.iter().try_for_each(|(link, stored)| stored.admit(&claim, true, link.name()))?;
    check_majority(&layout, voters.len(), answers.iter().find_map(|it| it.as_ref().err()))?;
    let decree = Call::Obey(Decree {
        claim,
        is_promotion: true,
        opening: 0,
        link: 0,
        nodes: layout.nodes.clone(),
        number: epoch,
    });
    let votes = all(voters.iter().map(|(link, _)| ask::<Capacity>(link, &decree)));
    let ayes = votes.iter().flatten().count();
    check_majority(&layout, ayes, votes.iter().find_map(|it| it.as_ref().err()))?;
    if ayes < layout.nodes.len() {
        std::thread::sleep(NOTICE);
    }
    tracing::info!(epoch, version, "promoted");
    replica.arrange(promoted)
}

/// With `own` as the coordinator, and the other as a standby that has yet to catch up.
fn swapped(layout: &Layout, own: &str) -> Layout {
    let mut layout = layout.clone();
    if let Some(standby) = &mut layout.standby {
        layout.attachment = Attachment::Awaited;
        if *standby.name == *own {
            std::mem::swap(standby, &mut layout.coordinator);
        }
    }
    layout
}

fn check_majority(layout: &Layout, count: usize, cause: Option<&Error>) -> Result<()> {
    let (needed, nodes) = (layout.majority(), layout.nodes.len());
    if count >= needed {
        return Ok(());
    }
    let error =
        wrong_state(format!("a promotion needs {needed} of the {nodes} nodes, and has {count}"));
    Err(cause
        .into_iter()
        .fold(error, |error, cause| error.with_detail(format!("First cause: {cause}."))))
}
