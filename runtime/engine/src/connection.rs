//! A session, which runs statements.

mod arrow;
mod client;
mod cluster;
mod control;
mod parameters;
mod upload;
mod watch;

use std::fmt::Write;
use std::sync::Arc;
use std::time::Instant;

pub use parameters::Description;
use shardlift_builtins::account::Claim;
use shardlift_plan::{Settings, User};
use shardlift_storage::{Sampling, Snapshot, Turn, is_misfit};
pub use upload::Upload;

use crate::backup::Backup;
use crate::block::{Block, Permit};
use crate::caller::Caller;
use crate::cursor::Cursors;
use crate::database::Engine;
use crate::planner::{Listed, Planner};
use crate::session::Session;
use crate::statement::{self, Action};
use crate::transaction::Transaction;
use crate::wait::Deadline;
use crate::{
    Column, Database, Done, Error, Login, Metrics, Profile, Response, Result, Rows, SqlState,
    explain, export, system,
};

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

/// Whether a statement that failed did nothing that it could not do again.
type MayRepeat = bool;

/// How far [`Connection::compile`] takes a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Plan,
    Fragments,
    Pipelines,
    Clif,
    Assembly,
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

    fn run(&mut self, sql: &str, deadline: &Deadline) -> Result<Response> {
        let (database, mut may_repeat) = (self.database.clone(), false);
        let mut sampling = Sampling::Start;
        let mut outcome = self.outlast_rebalance(deadline, |this| {
            this.attempt(sql, sampling, None, deadline, &mut may_repeat)
        });
        if outcome.as_ref().is_err_and(is_misfit) {
            sampling = Sampling::Whole;
            outcome = self.attempt(sql, sampling, None, deadline, &mut may_repeat);
        }
        if may_repeat {
            // It has seen nothing that it must stay true to, so it need not fail for having lost a
            // race. This time nobody can commit in between.
            let turn = deadline.turn(&database.engine().catalog)?;
            outcome = self.attempt(sql, sampling, Some(turn), deadline, &mut may_repeat);
        }
        outcome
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

    fn attempt(
        &mut self,
        sql: &str,
        sampling: Sampling,
        turn: Option<Turn>,
        deadline: &Deadline,
        may_repeat: &mut MayRepeat,
    ) -> Result<Response> {
        let database = self.database.clone();
        let (engine, mut alone) = (database.engine(), None);
        self.note_access();
        let (permit, failed) = (self.permit(), self.block.as_ref().map(|it| it.failed.clone()));
        let transaction = match &mut self.block {
            Some(block) => block.transaction(engine),
            None => alone.insert(Transaction::begin(engine)),
        };
        let is_profiled = self.is_profiled;
        let start = move |planner: &Planner, sql: &str| {
            planner.files().sampling.set(sampling);
            let statement = permit.check(planner.bind(sql))?;
            if is_profiled {
                explain::profile(planner, &statement, sql);
            }
            let action = statement::start(planner, statement)?;
            Ok((action, planner.probe.take(), planner.files().assumptions()))
        };
        let ((action, mut probe, assumed), metrics) = plan(
            engine,
            &self.settings,
            &self.caller,
            transaction.snapshot(),
            sql,
            deadline,
            start,
        )?;
        self.profile = probe.take_if(|probe| probe.is_profile).map(Profile);
        let has_guesses = assumed.are_guesses;
        let explained = |response| match probe {
            Some(probe) => probe.finish(assumed.confirm(response)?, engine, deadline),
            None => assumed.confirm(response),
        };
        let (tag, notice) = match action {
            Action::Stream(columns, run) => {
                let rows =
                    Rows::streamed(columns, metrics, run, deadline, database.clone(), failed);
                return explained(Response::Rows(rows));
            }
            Action::Declare { name, is_held, columns, run } => {
                let rows = Rows::streamed(columns, metrics, run, deadline, database.clone(), None);
                let rows = explained(Response::Rows(rows))?.into_rows();
                self.cursors.declare(name, is_held, rows, self.block.is_some())?;
                ("DECLARE CURSOR", None)
            }
            Action::Fetch { name, count, is_move } => {
                let rows = Rows::fetched(self.cursors.rows(&name)?, count, failed);
                return if is_move {
                    rows.skipped().map(Response::Done)
                } else {
                    Ok(Response::Rows(rows))
                };
            }
            Action::Close(Some(name)) => {
                self.cursors.close(&name).map(|()| ("CLOSE CURSOR", None))?
            }
            Action::Close(None) => {
                self.cursors.clear();
                ("CLOSE CURSOR ALL", None)
            }
            Action::Cancel(columns, run) => {
                let ids = Rows::streamed(columns, metrics, run, deadline, database.clone(), None);
                let answers = system::cancel(ids, self.user(), &engine.registry)?;
                return explained(Response::Rows(answers));
            }
            Action::Print(texts) => {
                return explained(Response::Rows(Rows::of_text(texts, metrics)));
            }
            Action::Export(export, columns, run) => {
                let rows = Rows::streamed(columns, metrics, run, deadline, database.clone(), None);
                let memory = engine.cluster.executor().memory(&self.settings);
                return explained(Response::Done(export::run(*export, rows, memory, deadline)?));
            }
            Action::Backup(path) => {
                let backup = Backup::at(&path, engine, &self.settings, deadline)?;
                return backup.save(transaction.snapshot(), metrics).map(Response::Done);
            }
            Action::Restore(path) => {
                let backup = Backup::at(&path, engine, &self.settings, deadline)?;
                let done = backup.restore(transaction, metrics)?;
                alone.map_or(Ok(()), |it| it.commit(engine, turn, &self.settings, deadline))?;
                return Ok(Response::Done(done));
            }
            Action::Change(work) => {
                let has_rows = !work.loads.is_empty();
                // A statement that is run again must find the transaction as it was.
                let mark = has_guesses.then(|| transaction.mark());
                let done = work.finish(engine, transaction, deadline, metrics);
                let done =
                    done.inspect_err(|_| mark.iter().for_each(|it| transaction.revert(it)))?;
                let committed =
                    alone.map_or(Ok(()), |it| it.commit(engine, turn, &self.settings, deadline));
                *may_repeat = committed.as_ref().is_err_and(|error| lost_race(error, has_rows));
                return committed.and_then(|()| explained(Response::Done(done)));
            }
            Action::Control(control) => self.control(control, deadline)?,
            Action::AlterCluster(command) => {
                drop(alone);
                self.alter_cluster(command, deadline).map(|()| ("ALTER CLUSTER", None))?
            }
            Action::Prepare(name, prepared) => {
                self.add_prepared(&name, prepared)?;
                ("PREPARE", None)
            }
            Action::Deallocate(Some(name)) => {
                self.prepared().remove(&name);
                ("DEALLOCATE", None)
            }
            Action::Deallocate(None) => {
                self.prepared().clear();
                ("DEALLOCATE ALL", None)
            }
            Action::Configure(tag, settings)
                if self.block.is_none() && !settings.client.shadowed.is_empty() =>
            {
                (tag, Some("SET LOCAL has no effect outside a transaction block"))
            }
            Action::Configure(tag, settings) => {
                self.settings = settings;
                (tag, None)
            }
        };
        let notices = notice.into_iter().map(String::from).collect();
        Ok(Response::Done(Done { tag: tag.to_owned(), notices, metrics }))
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

    /// Prints one statement at `stage`, without running it.
    pub fn compile(&mut self, sql: &str, stage: Stage) -> Result<String> {
        let list = move |planner: &Planner, sql: &str| planner.list(planner.bind(sql)?, stage);
        let reports = match self.inspect(sql, list)? {
            Listed::Here(text) => return Ok(text),
            Listed::OnNodes(mut run) => {
                self.watched(sql, true, |_, deadline| deadline.wait(run.finish()))?
            }
        };
        let mut listings: Vec<_> = reports.into_iter().flat_map(|report| report.listings).collect();
        listings.sort();
        let mut text = String::new();
        for (fragment, listing) in listings {
            let gap = if text.is_empty() { "" } else { "\n" };
            let _ = writeln!(text, "{gap}fragment {}\n{}", fragment.0, listing.trim_end());
        }
        Ok(text)
    }

    /// Lets `work` look at a statement that is not to run.
    fn inspect<T: Send + 'static>(
        &mut self,
        sql: &str,
        work: impl FnOnce(&Planner, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.watched(sql, true, |this, deadline| {
            let engine = this.database.engine();
            let own = this.block.as_mut().map(|block| block.transaction(engine).snapshot().clone());
            let snapshot = own.unwrap_or_else(|| engine.catalog.snapshot());
            Ok(plan(engine, &this.settings, &this.caller, &snapshot, sql, deadline, work)?.0)
        })
    }
}

fn plan<T: Send + 'static>(
    engine: &Arc<Engine>,
    settings: &Settings,
    caller: &Arc<Caller>,
    snapshot: &Arc<Snapshot>,
    sql: &str,
    deadline: &Deadline,
    work: impl FnOnce(&Planner, &str) -> Result<T> + Send + 'static,
) -> Result<(T, Metrics)> {
    let (snapshot, settings, sql) = (snapshot.clone(), settings.clone(), sql.to_owned());
    let (caller, activity) = (caller.clone(), deadline.activity().cloned());
    engine.on_worker(deadline, move |engine| {
        let start = Instant::now();
        let _claim = claim_for_parsing(engine, &settings, &sql)?;
        let planner = Planner::for_caller(engine, &settings, snapshot, caller);
        let outcome = work(&planner.on_behalf_of(activity), &sql)?;
        Ok((outcome, Metrics { planning_time: start.elapsed(), ..Metrics::default() }))
    })
}

fn claim_for_parsing(engine: &Engine, settings: &Settings, sql: &str) -> Result<Option<Claim>> {
    let bytes = Some(shardlift_sql::counted_parsing_bytes(sql)).filter(|&bytes| bytes > 0);
    let claim = bytes.map(|bytes| Claim::new(&engine.cluster.executor().memory(settings), bytes));
    claim.transpose().map_err(|error| {
        Error::new(error.code(), "statement is too long to be parsed within the memory limit")
            .with_hint("Divide it, load its rows with COPY, or raise --memory.")
    })
}

/// Whether a commit failed only because another changed the catalog first. A statement that wrote
/// rows is repeated only if it will then be skipped or refused before it writes them again.
fn lost_race(error: &Error, has_rows: bool) -> bool {
    let others =
        [SqlState::SERIALIZATION_FAILURE, SqlState::DUPLICATE_SCHEMA, SqlState::DEPENDENT_OBJECTS];
    error.code() == SqlState::DUPLICATE_TABLE || !has_rows && others.contains(&error.code())
}
