//! Which calls a node answers, and for whom.

use std::sync::Arc;

use shardlift_net::{Frame, Link, Role};
use shardlift_plan::{Error, Result, SqlState};

use super::{Call, Capacity, Decree, Obedience, reply, superseded};
use crate::node::{Duty, Node};

impl Node {
    pub(crate) async fn answer_call(self, from: Link, request: Frame) -> std::io::Result<Frame> {
        let (is_coordinator, is_leader) = (from.role() == Role::Coordinator, self.obeys(&from));
        match (request.message()?, self.duty()) {
            (Call::Allegiance, Duty::Obeys(obedience)) if is_coordinator => {
                let obedience = obedience.clone();
                reply(self.disk().run(move || Ok(obedience.stored())).await)
            }
            (Call::Obey(decree), Duty::Obeys(obedience)) if is_coordinator => {
                reply(self.take_decree(obedience.clone(), from, decree).await)
            }
            (Call::Read { file, offset }, _) if is_leader || self.lists(&from) => {
                reply(self.read(file, offset).await)
            }
            (Call::Reach(peers), _) if is_leader => reply(self.reach(&peers).await),
            (Call::Inventory, _) if is_leader => reply(self.inventory().await),
            (Call::Fetch(wanted), _) if is_leader => reply(self.fetch(wanted).await),
            (Call::Remove(files), _) if is_leader => reply(self.remove(files).await),
            (Call::Follow(claim), Duty::Leads(members)) if claim.epoch < members.claim().epoch => {
                refuse(superseded(self.name()))
            }
            (Call::Follow(_) | Call::Promote, Duty::Leads(_)) => {
                let message = format!("\"{}\" is running as the coordinator", self.name());
                refuse(Error::new(SqlState::WRONG_STATE, message))
            }
            _ => {
                let message =
                    format!("\"{}\" takes no such call from \"{}\"", self.name(), from.name());
                refuse(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message))
            }
        }
    }

    fn obeys(&self, link: &Link) -> bool {
        let Duty::Obeys(obedience) = self.duty() else { return false };
        obedience.leader().as_ref().is_some_and(|(leader, _)| leader == link)
    }

    /// A retired node still has its certificate.
    pub(crate) fn lists(&self, link: &Link) -> bool {
        let lists =
            |(_, decree): &(Link, Decree)| decree.nodes.iter().any(|it| it.name == *link.name());
        match self.duty() {
            Duty::Alone(_) => false,
            Duty::Leads(members) => members.lists(link),
            Duty::Obeys(obedience) => obedience.leader().as_ref().is_some_and(lists),
        }
    }

    async fn take_decree(
        &self,
        of: Arc<Obedience>,
        from: Link,
        decree: Decree,
    ) -> Result<Capacity> {
        let (node, is_durable) = (self.clone(), of.is_durable());
        let obey = move || of.obey(&from, decree, |decree| node.rejoin(decree));
        if is_durable { self.disk().run(obey).await } else { obey() }.map(|()| self.capacity())
    }

    async fn reach(&self, peers: &[Arc<str>]) -> Result<()> {
        for peer in peers {
            self.link_to(peer).await?;
        }
        Ok(())
    }
}

fn refuse(error: Error) -> std::io::Result<Frame> {
    reply(Err::<(), _>(error))
}
