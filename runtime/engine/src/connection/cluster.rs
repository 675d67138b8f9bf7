//! Statements that change the cluster, and those that such a change gets in the way of.

use shardlift_sql::ClusterCommand;

use super::Connection;
use crate::wait::Deadline;
use crate::{Error, Response, Result, SqlState, cluster};

impl Connection {
    /// It commits on its own, and so does what came before it in one request.
    pub(super) fn alter_cluster(
        &mut self,
        command: ClusterCommand,
        deadline: &Deadline,
    ) -> Result<()> {
        if self.block.as_ref().is_some_and(|block| !block.is_implicit) {
            let message = "ALTER CLUSTER cannot run inside a transaction block";
            return Err(Error::new(SqlState::ACTIVE_TRANSACTION, message));
        }
        let transaction = self.block.as_mut().and_then(|block| block.take_transaction());
        let engine = self.database.engine();
        transaction.map_or(Ok(()), |it| it.commit(engine, None, &self.settings, deadline))?;
        cluster::alter(engine, command, deadline)
    }

    /// Rebalancing replaces every table. A write that has seen nothing before waits for that and
    /// starts over, where a later one in its transaction can only fail.
    pub(super) fn outlast_rebalance(
        &mut self,
        deadline: &Deadline,
        mut attempt: impl FnMut(&mut Self) -> Result<Response>,
    ) -> Result<Response> {
        let is_first = !self.block.as_ref().is_some_and(|block| block.is_used);
        loop {
            let before = self.database.engine().rebalances();
            let outcome = attempt(self);
            let (engine, code) = (self.database.engine(), outcome.as_ref().err().map(Error::code));
            let has_met_one = before % 2 == 1 || engine.rebalances() != before;
            if !is_first || !has_met_one || code != Some(SqlState::SERIALIZATION_FAILURE) {
                let is_idle = matches!(&outcome, Ok(Response::Done(it)) if matches!(&*it.tag, "BEGIN" | "SET"));
                self.block.iter_mut().for_each(|block| block.is_used |= !is_idle);
                return outcome;
            }
            self.block.iter_mut().for_each(|block| _ = block.take_transaction());
            deadline.turn(&engine.catalog)?;
        }
    }
}
