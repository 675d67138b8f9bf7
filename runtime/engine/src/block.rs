//! A transaction block: what lies between BEGIN and COMMIT or ROLLBACK.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use shardlift_plan::{Role, Settings};
use shardlift_sql::Statement;
use shardlift_storage::Mark;

use crate::database::Engine;
use crate::session::Session;
use crate::transaction::Transaction;
use crate::{Error, Result, SqlState};

pub(crate) struct Block {
    /// Begun by the first statement after BEGIN.
    transaction: Option<Transaction>,
    /// What a ROLLBACK goes back to.
    pub first_settings: Settings,
    savepoints: Vec<Savepoint>,
    pub is_read_only: bool,
    /// Whether no BEGIN has asked for it, but a client that has sent several statements at once.
    pub is_implicit: bool,
    /// Whether a statement has seen or changed its snapshot.
    pub is_used: bool,
    /// The highest that any of its statements has run with.
    pub role: Role,
    pub failed: Failed,
    /// Has the transaction and the savepoints between two statements.
    resting: Option<Arc<Resting>>,
    /// Whether they were dropped there.
    was_dropped: bool,
}

struct Savepoint {
    name: String,
    mark: Mark,
    settings: Settings,
    is_read_only: bool,
}

/// What keeps an idle block's snapshot alive, where the timer can drop it.
pub(crate) struct Resting {
    held: Mutex<Option<(Option<Transaction>, Vec<Savepoint>)>>,
    session: Arc<Session>,
    longest: Duration,
    failed: Failed,
}

/// Whether a statement of a block has failed. A query's rows fail after their statement has
/// returned, so they share it.
#[derive(Clone, Default)]
pub(crate) struct Failed(Arc<AtomicBool>);

/// Which statements a session may run.
#[derive(Clone, Copy)]
pub(crate) enum Permit {
    All,
    Reading,
    /// Only those that end the failed block or go back to a savepoint.
    Recovery,
    /// The same, because the block was idle for too long.
    Expired,
}

impl Block {
    pub fn new(settings: &Settings) -> Self {
        let (first_settings, failed) = (settings.clone(), Failed::default());
        Self {
            transaction: None,
            first_settings,
            savepoints: Vec::new(),
            is_read_only: settings.client.is_read_only,
            is_implicit: true,
            is_used: false,
            role: Role::Reader,
            failed,
            resting: None,
            was_dropped: false,
        }
    }

    /// After a statement: lets the block expire if `session` stays idle for `longest`.
    pub fn rest(&mut self, session: &Arc<Session>, longest: Duration) -> &Arc<Resting> {
        let held =
            Mutex::new(Some((self.transaction.take(), std::mem::take(&mut self.savepoints))));
        let (session, failed) = (session.clone(), self.failed.clone());
        self.resting.insert(Arc::new(Resting { held, session, longest, failed }))
    }

    pub fn has_expired(&self) -> bool {
        self.was_dropped || self.resting.as_ref().is_some_and(|it| it.held.lock().is_none())
    }

    /// Before a statement.
    pub fn wake(&mut self) {
        match self.resting.take().map(|resting| resting.held.lock().take()) {
            Some(Some(held)) => (self.transaction, self.savepoints) = held,
            Some(None) => self.was_dropped = true,
            None => {}
        }
    }

    pub fn transaction(&mut self, engine: &Engine) -> &mut Transaction {
        self.transaction.get_or_insert_with(|| Transaction::begin(engine))
    }

    pub fn take_transaction(&mut self) -> Option<Transaction> {
        self.transaction.take()
    }

    /// How many savepoints it has.
    pub fn depth(&self) -> usize {
        self.savepoints.len()
    }

    pub fn permit(&self) -> Permit {
        match (self.failed.get(), self.is_read_only) {
            _ if self.has_expired() => Permit::Expired,
            (true, _) => Permit::Recovery,
            (false, true) => Permit::Reading,
            (false, false) => Permit::All,
        }
    }

    pub fn save(&mut self, engine: &Engine, name: String, settings: &Settings) {
        let mark = self.transaction(engine).mark();
        let (settings, is_read_only) = (settings.clone(), self.is_read_only);
        self.savepoints.push(Savepoint { name, mark, settings, is_read_only });
    }

    pub fn release(&mut self, name: &str) -> Result<()> {
        let position = self.find(name)?;
        self.is_read_only = self.savepoints[position].is_read_only;
        self.savepoints.truncate(position);
        Ok(())
    }

    /// Gives the settings of that time. The savepoint stays.
    pub fn roll_back_to(&mut self, name: &str) -> Result<Settings> {
        let position = self.find(name)?;
        self.savepoints.truncate(position + 1);
        let Savepoint { mark, settings, is_read_only, .. } = &self.savepoints[position];
        self.is_read_only = *is_read_only;
        self.transaction.iter_mut().for_each(|transaction| transaction.revert(mark));
        // A query from before that fails later has no say any more.
        self.failed = Failed::default();
        Ok(settings.clone())
    }

    fn find(&self, name: &str) -> Result<usize> {
        self.savepoints.iter().rposition(|savepoint| savepoint.name == name).ok_or_else(|| {
            Error::new(
                SqlState::UNDEFINED_SAVEPOINT,
                format!("savepoint \"{name}\" does not exist"),
            )
        })
    }
}

impl Resting {
    pub fn expire_if_overdue(&self, now: Instant) {
        if self.session.idle_time(now) >= self.longest {
            // Under the lock, so that no statement finds the block neither alive nor failed.
            self.held.lock().take().inspect(|_| self.failed.set());
        }
    }
}

pub(crate) fn expired() -> Error {
    let message = "the transaction was rolled back because it was idle for too long";
    Error::new(SqlState::IDLE_TRANSACTION_TIMEOUT, message)
        .with_hint("Use ROLLBACK. The limit is idle_in_transaction_session_timeout.")
}

impl Failed {
    pub fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub fn set(&self) {
        self.0.store(true, Relaxed);
    }
}

impl Permit {
    /// A write may be described where it may not run.
    pub fn for_describing(self) -> Self {
        if matches!(self, Self::Reading) { Self::All } else { self }
    }

    /// Lets the outcome of binding through, or says why the statement must not run.
    pub fn check(self, bound: Result<Statement>) -> Result<Statement> {
        use shardlift_sql::Control::{Commit, Rollback, RollbackTo};
        match (self, bound) {
            (_, Ok(end @ Statement::Control(Commit | Rollback | RollbackTo(_)))) => Ok(end),
            (_, Ok(Statement::Empty)) => Ok(Statement::Empty),
            (_, Err(error)) if error.code() == SqlState::SYNTAX_ERROR => Err(error),
            (Self::Expired, _) => Err(expired()),
            (Self::Recovery, _) => {
                let message = "current transaction is aborted, commands ignored until end of transaction block";
                Err(Error::new(SqlState::FAILED_TRANSACTION, message).with_hint("Use ROLLBACK."))
            }
            (Self::Reading, Ok(statement)) if statement.changes_database() => {
                let message = "cannot change the database in a read-only transaction";
                Err(Error::new(SqlState::READ_ONLY_TRANSACTION, message))
            }
            (_, bound) => bound,
        }
    }
}
