//! The statements that begin, mark and end a transaction block.

use std::sync::Arc;

use shardlift_sql::Control;

use super::Connection;
use crate::block;
use crate::wait::Deadline;
use crate::{Error, Result, SqlState, settings, users};

const NO_BLOCK: Option<&str> = Some("there is no transaction in progress");

impl Connection {
    /// Gives the command tag, and a notice.
    pub(super) fn control(
        &mut self,
        control: Control,
        deadline: &Deadline,
    ) -> Result<(&'static str, Option<&'static str>)> {
        let explicit = self.block.as_mut().filter(|block| !block.is_implicit);
        let outside = NO_BLOCK.filter(|_| explicit.is_none());
        let tag = match (control, explicit) {
            (Control::Begin { .. }, Some(_)) => {
                return Ok(("BEGIN", Some("there is already a transaction in progress")));
            }
            (Control::Begin { is_read_only }, None) => {
                self.begin_implicit();
                self.block.iter_mut().for_each(|block| block.is_implicit = false);
                self.set_access(is_read_only);
                "BEGIN"
            }
            (Control::SetAccess { is_read_only }, _) => {
                self.set_access(is_read_only);
                return Ok(("SET", NO_BLOCK.filter(|_| self.block.is_none())));
            }
            (Control::Commit, block)
                if block.as_ref().is_none_or(|it| !it.failed.get() || it.has_expired()) =>
            {
                return self.commit(deadline).map(|()| ("COMMIT", outside));
            }
            (Control::Commit | Control::Rollback, _) => {
                self.roll_back();
                return Ok(("ROLLBACK", outside));
            }
            (Control::Unlisten, _) => "UNLISTEN",
            (Control::Discard, Some(_)) => {
                let message = "DISCARD ALL cannot run inside a transaction block";
                return Err(Error::new(SqlState::ACTIVE_TRANSACTION, message));
            }
            (Control::Discard, None) => {
                self.settings = (*self.caller.first_settings).clone();
                self.prepared().clear();
                self.cursors.clear();
                "DISCARD ALL"
            }
            (_, None) => {
                let message = "savepoints can only be used in transaction blocks";
                return Err(Error::new(SqlState::NO_TRANSACTION, message));
            }
            (Control::Savepoint(name), Some(block)) => {
                block.save(self.database.engine(), name, &self.settings);
                self.cursors.note_savepoints(block.depth());
                "SAVEPOINT"
            }
            (Control::Release(name), Some(block)) => {
                block.release(&name)?;
                self.cursors.note_savepoints(block.depth());
                "RELEASE"
            }
            (Control::RollbackTo(name), Some(block)) => {
                self.settings = block.roll_back_to(&name)?;
                self.cursors.roll_back_to(block.depth());
                "ROLLBACK"
            }
        };
        Ok((tag, None))
    }

    fn set_access(&mut self, is_read_only: Option<bool>) {
        if let Some((block, is_read_only)) = self.block.as_mut().zip(is_read_only) {
            block.is_read_only = is_read_only;
        }
    }

    /// The block is over even if its commit fails.
    pub(super) fn commit(&mut self, deadline: &Deadline) -> Result<()> {
        let Some(block) = &mut self.block else { return Ok(()) };
        let committed = match block.take_transaction() {
            _ if block.has_expired() => Err(block::expired()),
            _ if block.role > self.caller.login.user.role => Err(users::denied(
                &self.caller.login.user,
                "commit what was done with a higher role",
            )),
            Some(it) => it.commit(self.database.engine(), None, &self.settings, deadline),
            None => Ok(()),
        };
        committed.inspect_err(|_| self.roll_back())?;
        self.block = None;
        self.cursors.commit();
        settings::end_local(&mut self.settings)
    }

    pub(super) fn roll_back(&mut self) {
        if let Some(block) = self.block.take() {
            self.settings = block.first_settings;
            self.cursors.roll_back_to(0);
        }
    }

    /// Lets the next statement know whether it may write.
    pub(super) fn note_access(&mut self) {
        let role = self.caller.login.user.role;
        self.block.iter_mut().for_each(|block| block.role = block.role.max(role));
        let by_default = self.settings.client.is_read_only;
        let is_read_only = self.block.as_ref().map_or(by_default, |block| block.is_read_only);
        Arc::make_mut(&mut self.caller).is_read_only = is_read_only;
    }
}
