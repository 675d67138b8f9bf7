//! Puts a connection's statements where other threads can see, cancel and time them out.

use std::sync::Arc;
use std::time::Duration;

use super::Connection;
use crate::activity::Activity;
use crate::block::Block;
use crate::wait::Deadline;
use crate::{Result, SessionHandle, groups};

/// What `idle_in_transaction_session_timeout = auto` means for a server's client.
const CLIENTS_IDLING: Duration = Duration::from_secs(3600);

impl Connection {
    /// For cancelling its statements, and reading their progress, from another thread.
    pub fn handle(&self) -> SessionHandle {
        SessionHandle(self.session.clone())
    }

    /// Everything that a connection does for `sql` happens within this. A statement `is_dry` if it
    /// is only looked at.
    pub(super) fn watched<T>(
        &mut self,
        sql: &str,
        is_dry: bool,
        work: impl FnOnce(&mut Self, &Deadline) -> Result<T>,
    ) -> Result<T> {
        self.renew_login()?;
        let (engine, session) = (self.database.engine(), self.session.clone());
        let (registry, latest) = (engine.registry.clone(), engine.catalog.snapshot());
        let group =
            groups::choose(latest.groups(), self.user(), &self.settings.resource_group).clone();
        drop(latest);
        let id = registry.new_statement_id();
        let activity = Arc::new(Activity::new(id, session.clone(), group, sql, &self.settings));
        let deadline = Deadline::of(activity.clone(), &registry, is_dry);
        let outcome = session.busy_with(&activity, || {
            self.block.iter_mut().for_each(Block::wake);
            work(self, &deadline)
        });
        activity.conclude(outcome.as_ref().err());
        let longest =
            session.limit(self.settings.idle_in_transaction_session_timeout, CLIENTS_IDLING);
        if let Some((block, longest)) = self.block.as_mut().zip(longest) {
            registry.watch_transaction(block.rest(&session, longest));
        }
        outcome
    }
}
