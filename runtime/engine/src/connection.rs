//! A session, which runs statements.

mod arrow;
mod attempt;
mod client;
mod cluster;
mod control;
mod parameters;
mod planning;
mod upload;
mod watch;

use std::sync::Arc;

pub use parameters::Description;
pub use planning::Stage;
use shardlift_plan::{Settings, User};
pub use upload::Upload;

use crate::block::{Block, Permit};
use crate::caller::Caller;
use crate::cursor::Cursors;
use crate::session::Session;
use crate::{Column, Database, Login, Profile, Response, Result, Rows};

/// Dropping it rolls back its open transaction.
pub struct Connection {
    database: Database,
    settings: Settings,
    caller: Arc<Caller>,
    block: Option<Block>,
    cursors: Cursors,
    /// At least what its prepared statements hold.
    prepared_bytes: usize,
    session: Arc<Session>,
    is_profiled: bool,
    profile: Option<Profile>,
}

/// Where a session stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    /// Each statement is a transaction of its own.
    Idle,
    InBlock,
    /// A statement of the block has failed, and it must be rolled back.
    Failed,
}

impl Connection {
    pub(crate) fn new(database: Database, login: Login, is_client: bool) -> Self {
        let id = database.engine().registry.new_session_id();
        let session = Arc::new(Session::new(id, login.user.name.clone(), is_client));
        let caller = Arc::new(Caller { session: id, ..Caller::new(login) });
        Self {
            database,
            settings: Settings::default(),
            caller,
            block: None,
            cursors: Cursors::default(),
            prepared_bytes: 0,
            session,
            is_profiled: false,
            profile: None,
        }
    }

    /// With the role that it had at the last statement.
    #[doc(hidden)]
    pub fn user(&self) -> &User {
        &self.caller.login.user
    }

    pub fn transaction_status(&self) -> TransactionStatus {
        match &self.block {
            None => TransactionStatus::Idle,
            Some(block) if block.failed.get() => TransactionStatus::Failed,
            Some(_) => TransactionStatus::InBlock,
        }
    }

    /// Runs one statement. An error's position is a byte offset in `sql`.
    pub fn execute(&mut self, sql: &str) -> Result<Response> {
        let outcome = self.watched(sql, false, |this, deadline| this.run(sql, deadline));
        let response = outcome.inspect_err(|_| self.fail_block())?;
        let has_held_types = self.database.has_held_types() || self.session.is_client;
        Ok(if has_held_types { response } else { response.standard() })
    }

    /// Marks the open transaction block as failed, as an error in one of its statements does.
    #[doc(hidden)]
    pub fn fail_block(&self) {
        self.block.iter().for_each(|block| block.failed.set());
    }

    fn renew_login(&mut self) -> Result<()> {
        Arc::make_mut(&mut self.caller).login.renew(|| self.database.engine().catalog.snapshot())
    }

    /// As [`execute`](Self::execute), but also measures the statement's query, if it has one.
    #[doc(hidden)]
    pub fn profile(&mut self, sql: &str) -> Result<(Response, Option<Profile>)> {
        self.is_profiled = true;
        let response = self.execute(sql);
        self.is_profiled = false;
        let profile = self.profile.take();
        Ok((response?, profile))
    }

    fn prepared(&mut self) -> &mut shardlift_sql::PreparedStatements {
        Arc::make_mut(&mut Arc::make_mut(&mut self.caller).prepared)
    }

    /// The columns of the cursor of this name, if there is one.
    #[doc(hidden)]
    pub fn cursor_columns(&self, name: &str) -> Option<Vec<Column>> {
        self.cursors.columns(name)
    }

    fn permit(&self) -> Permit {
        let alone = if self.settings.client.is_read_only { Permit::Reading } else { Permit::All };
        self.block.as_ref().map_or(alone, Block::permit)
    }

    /// Runs one statement for its rows. One that returns none gives a result without columns.
    pub fn query(&mut self, sql: &str) -> Result<Rows> {
        self.execute(sql).map(Response::into_rows)
    }
}
