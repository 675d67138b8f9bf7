//! Runs one statement, and again if its first attempt failed for a reason that the next can avoid.

use shardlift_storage::{Sampling, Turn, is_misfit};

use super::Connection;
use super::planning::plan;
use crate::backup::Backup;
use crate::planner::Planner;
use crate::statement::{self, Action, SessionChange};
use crate::transaction::Transaction;
use crate::wait::Deadline;
use crate::{
    Done, Error, Metrics, Profile, Response, Result, Rows, SqlState, explain, export, system,
};

/// Whether a statement that failed did nothing that it could not do again.
type MayRepeat = bool;

impl Connection {
    pub(super) fn run(&mut self, sql: &str, deadline: &Deadline) -> Result<Response> {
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
        let is_in_block = self.block.is_some();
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
        let stream = |columns, run, failed| {
            Rows::streamed(columns, metrics, run, deadline, database.clone(), failed)
        };
        match action {
            Action::Stream(columns, run) => explained(Response::Rows(stream(columns, run, failed))),
            Action::Print(verb, texts) => {
                explained(Response::Rows(Rows::of_text(verb, texts, metrics)))
            }
            Action::Declare { name, is_held, columns, run } => {
                let rows = explained(Response::Rows(stream(columns, run, None)))?.into_rows();
                self.cursors.declare(name, is_held, rows, self.block.is_some())?;
                Ok(Response::Done(Done::new("DECLARE CURSOR", metrics)))
            }
            Action::Cancel(columns, run) => {
                let answers =
                    system::cancel(stream(columns, run, None), self.user(), &engine.registry)?;
                explained(Response::Rows(answers))
            }
            Action::Export(export, columns, run) => {
                let memory = engine.cluster.executor().memory(&self.settings);
                let done = export::run(*export, stream(columns, run, None), memory, deadline)?;
                explained(Response::Done(done))
            }
            Action::Fetch { name, count, is_move } => {
                let rows = Rows::fetched(self.cursors.rows(&name)?, count, failed);
                Ok(if is_move { Response::Done(rows.skipped()?) } else { Response::Rows(rows) })
            }
            Action::Backup(path) => {
                let backup = Backup::at(&path, engine, &self.settings, deadline)?;
                backup.save(transaction.snapshot(), metrics).map(Response::Done)
            }
            Action::Restore(path) => {
                let backup = Backup::at(&path, engine, &self.settings, deadline)?;
                let done = backup.restore(transaction, metrics)?;
                alone.map_or(Ok(()), |it| it.commit(engine, turn, &self.settings, deadline))?;
                Ok(Response::Done(done))
            }
            Action::Change(work) => {
                let written: Vec<_> = work.loads.iter().map(|load| load.table).collect();
                let has_rows = !written.is_empty();
                // A statement that is run again must find the transaction as it was.
                let mark = has_guesses.then(|| transaction.mark());
                let done = work.finish(engine, transaction, deadline, metrics);
                let done =
                    done.inspect_err(|_| mark.iter().for_each(|it| transaction.revert(it)))?;
                if is_in_block {
                    for table in written {
                        transaction.merge_segments(engine, table, deadline)?;
                    }
                }
                let committed =
                    alone.map_or(Ok(()), |it| it.commit(engine, turn, &self.settings, deadline));
                *may_repeat = committed.as_ref().is_err_and(|error| lost_race(error, has_rows));
                committed.and_then(|()| explained(Response::Done(done)))
            }
            Action::AlterCluster(command) => {
                drop(alone);
                self.alter_cluster(command, deadline)?;
                Ok(Response::Done(Done::new("ALTER CLUSTER", metrics)))
            }
            Action::Session(change) => self.change(change, metrics, deadline).map(Response::Done),
        }
    }

    fn change(
        &mut self,
        change: SessionChange,
        metrics: Metrics,
        deadline: &Deadline,
    ) -> Result<Done> {
        let (tag, notice) = match change {
            SessionChange::Control(control) => self.control(control, deadline)?,
            SessionChange::Close(Some(name)) => {
                self.cursors.close(&name).map(|()| ("CLOSE CURSOR", None))?
            }
            SessionChange::Close(None) => {
                self.cursors.clear();
                ("CLOSE CURSOR ALL", None)
            }
            SessionChange::Prepare(name, prepared) => {
                self.add_prepared(&name, prepared)?;
                ("PREPARE", None)
            }
            SessionChange::Deallocate(Some(name)) => {
                self.prepared().remove(&name);
                ("DEALLOCATE", None)
            }
            SessionChange::Deallocate(None) => {
                self.prepared().clear();
                ("DEALLOCATE ALL", None)
            }
            SessionChange::Configure(tag, settings)
                if self.block.is_none() && !settings.client.shadowed.is_empty() =>
            {
                (tag, Some("SET LOCAL has no effect outside a transaction block"))
            }
            SessionChange::Configure(tag, settings) => {
                self.settings = settings;
                (tag, None)
            }
        };
        Ok(Done {
            notices: notice.into_iter().map(String::from).collect(),
            ..Done::new(tag, metrics)
        })
    }
}

/// Whether a commit failed only because another changed the catalog first. A statement that wrote
/// rows is repeated only if it will then be skipped or refused before it writes them again.
fn lost_race(error: &Error, has_rows: bool) -> bool {
    let others =
        [SqlState::SERIALIZATION_FAILURE, SqlState::DUPLICATE_SCHEMA, SqlState::DEPENDENT_OBJECTS];
    error.code() == SqlState::DUPLICATE_TABLE || !has_rows && others.contains(&error.code())
}
