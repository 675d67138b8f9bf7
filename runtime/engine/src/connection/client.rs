//! What a server needs of a session beyond running statements.

use std::sync::Arc;

use shardlift_sql::Prepared;

use super::Connection;
use crate::block::{self, Block};
use crate::settings::{self, Setting};
use crate::{Error, Result, SqlState, groups};

/// Of one session.
const MAX_PREPARED: usize = 100_000;
const MAX_PREPARED_BYTES: usize = 256 << 20;

#[doc(hidden)]
impl Connection {
    /// Takes what a client says when it connects: its name for the database, and the settings to
    /// which RESET will go back.
    pub fn serve_client(&mut self, database: &str, given: Vec<(String, String)>) -> Result<()> {
        for (name, value) in given {
            Setting::named(&name)?.set(&mut self.settings, &value)?;
        }
        if self.settings.resource_group != self.caller.first_settings.resource_group {
            let latest = self.database.engine().catalog.snapshot();
            groups::check_choice(latest.groups(), self.user(), &self.settings.resource_group)?;
        }
        let caller = Arc::make_mut(&mut self.caller);
        (caller.database, caller.first_settings) =
            (database.into(), Arc::new(self.settings.clone()));
        Ok(())
    }

    /// What SHOW would give, even in a block that has failed.
    pub fn setting(&self, name: &str) -> Result<String> {
        settings::show(name, &self.settings, &self.caller).map(|(_, value)| value)
    }

    /// Makes the next statements one transaction, unless one is open. BEGIN makes that an ordinary
    /// block, which [`end_implicit`](Self::end_implicit) leaves open.
    pub fn begin_implicit(&mut self) {
        self.block.get_or_insert_with(|| Block::new(&self.settings));
    }

    /// Commits the transaction that [`begin_implicit`](Self::begin_implicit) has begun, or rolls it
    /// back if a statement has failed.
    pub fn end_implicit(&mut self) -> Result<()> {
        let Some(block) = self.block.as_ref().filter(|block| block.is_implicit) else {
            return Ok(());
        };
        let outcome = match block.failed.get() {
            true if block.has_expired() => Err(block::expired()),
            true => Ok(()),
            false => self.watched("COMMIT", false, |this, deadline| this.commit(deadline)),
        };
        self.roll_back();
        outcome
    }

    /// Takes a name among the prepared statements for one that the caller keeps in so many bytes,
    /// so that DEALLOCATE finds it.
    pub fn reserve_statement(&mut self, name: &str, bytes: usize) -> Result<()> {
        self.add_prepared(name, Arc::new(Prepared::reserved(bytes)))
    }

    pub(super) fn add_prepared(&mut self, name: &str, prepared: Arc<Prepared>) -> Result<()> {
        if self.is_prepared(name) {
            let message = format!("prepared statement \"{name}\" already exists");
            return Err(Error::new(SqlState::DUPLICATE_STATEMENT, message));
        } else if self.caller.prepared.len() >= MAX_PREPARED {
            let message = format!("a session can have at most {MAX_PREPARED} prepared statements");
            return Err(Error::new(SqlState::LIMIT_EXCEEDED, message));
        }
        let bytes = name.len() + prepared.bytes();
        if self.prepared_bytes + bytes > MAX_PREPARED_BYTES {
            // Those that have gone since the last count are still in it.
            let all = self.caller.prepared.iter();
            self.prepared_bytes = all.map(|(name, it)| name.len() + it.bytes()).sum();
        }
        if self.prepared_bytes + bytes > MAX_PREPARED_BYTES {
            let most = MAX_PREPARED_BYTES >> 20;
            let message = format!("a session's prepared statements can take at most {most} MB");
            return Err(Error::new(SqlState::LIMIT_EXCEEDED, message));
        }
        self.prepared_bytes += bytes;
        self.prepared().insert(name.to_owned(), prepared);
        Ok(())
    }

    pub fn release_statement(&mut self, name: &str) {
        self.prepared().remove(name);
    }

    pub fn is_prepared(&self, name: &str) -> bool {
        self.caller.prepared.contains_key(name)
    }
}
