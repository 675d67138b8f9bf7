//! A client that has logged in: its messages, simple queries, and results.

use std::collections::HashMap;
use std::sync::Arc;

use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::data::{FieldDescription, RowDescription};
use pgwire::messages::response::{self, CommandComplete, EmptyQueryResponse, ReadyForQuery};
use pgwire::messages::startup::{BackendKeyData, ParameterStatus, SecretKey};
use shardlift::{Column, Connection, Done, Error, Response, Rows, TransactionStatus};

use crate::cells::{self, Cells, Format};
use crate::clients::{Phase, Place};
use crate::extended::{Portal, Statement};
use crate::wire::{Fault, Outcome, Wire, terminable, violation};

/// A client is told their values at the start, and whenever they change.
const REPORTED: [&str; 13] = [
    "application_name",
    "client_encoding",
    "DateStyle",
    "default_transaction_read_only",
    "in_hot_standby",
    "integer_datetimes",
    "IntervalStyle",
    "is_superuser",
    "server_encoding",
    "server_version",
    "session_authorization",
    "standard_conforming_strings",
    "TimeZone",
];

pub struct Session<'a> {
    pub wire: &'a mut Wire,
    pub portals: HashMap<String, Portal>,
    pub statements: HashMap<String, Arc<Statement>>,
    pub connection: Connection,
    pub place: &'a Place<'a>,
    /// The values that the client knows.
    reported: [Option<String>; REPORTED.len()],
}

impl<'a> Session<'a> {
    pub fn run(wire: &'a mut Wire, connection: Connection, place: &'a Place<'a>) -> Outcome {
        let key = place.admit(connection.handle())?;
        wire.send(BackendKeyData::new(key.process, SecretKey::I32(key.secret)))?;
        let (portals, statements, reported) = Default::default();
        let mut session = Self { wire, portals, statements, connection, place, reported };
        match session.serve() {
            Err(Fault::Gone) => Ok(place.check_open()?),
            outcome => outcome,
        }
    }

    fn serve(&mut self) -> Outcome {
        self.ready()?;
        // After an error in an extended query, everything up to its Sync is dropped.
        let mut is_skipping = false;
        loop {
            let (kind, _) = self.wire.wait()?;
            self.place.enter(Phase::Busy);
            is_skipping &= kind != b'S';
            let outcome = match self.wire.receive() {
                Ok(Frontend::Terminate(_)) => return Ok(()),
                Ok(_) | Err(Fault::Failed(_)) if is_skipping => continue,
                message => message.and_then(|message| self.answer(message)),
            };
            let ends_exchange = matches!(kind, b'Q' | b'S');
            match outcome {
                Err(Fault::Failed(error)) => {
                    self.connection.fail_block();
                    self.connection.end_implicit()?;
                    self.wire.report("ERROR", &error)?;
                    is_skipping = !ends_exchange;
                }
                other => other?,
            }
            if ends_exchange {
                self.ready()?;
            }
        }
    }

    fn answer(&mut self, message: Frontend) -> Outcome {
        match message {
            Frontend::Query(query) => self.query(&query.query),
            Frontend::Parse(message) => self.parse(message),
            Frontend::Bind(message) => self.bind(message),
            Frontend::Describe(message) => self.describe(message),
            Frontend::Execute(message) => self.execute(message),
            Frontend::Close(message) => self.close(message),
            Frontend::Flush(_) => self.wire.flush(),
            Frontend::Sync(_) => Ok(self.connection.end_implicit()?),
            // What is left of a COPY that has failed.
            Frontend::CopyData(_) | Frontend::CopyDone(_) | Frontend::CopyFail(_) => Ok(()),
            _ => Err(Fault::Fatal(violation("unexpected message"))),
        }
    }

    fn ready(&mut self) -> Outcome {
        for (name, known) in REPORTED.into_iter().zip(&mut self.reported) {
            let value = self.connection.setting(name)?;
            if known.as_ref() != Some(&value) {
                self.wire.send(ParameterStatus::new(name.into(), terminable(&value)))?;
                *known = Some(value);
            }
        }
        let status = match self.connection.transaction_status() {
            TransactionStatus::Idle => {
                self.portals.clear();
                response::TransactionStatus::Idle
            }
            TransactionStatus::InBlock => response::TransactionStatus::Transaction,
            TransactionStatus::Failed => response::TransactionStatus::Error,
        };
        self.wire.send(ReadyForQuery::new(status))?;
        self.wire.flush()?;
        if status == response::TransactionStatus::Idle {
            self.place.check_open().map_err(Fault::Fatal)?;
            self.place.enter(Phase::Idle);
        }
        Ok(())
    }

    /// Several statements are one transaction, unless they say otherwise.
    fn query(&mut self, text: &str) -> Outcome {
        self.statements.remove("");
        self.portals.remove("");
        let (mut start, end, mut is_empty) = (0, text.trim_end().len(), true);
        while start < end {
            let length = shardlift::split(&text[start..end]).unwrap_or(end - start);
            let is_last = start + length == end;
            if start > 0 || !is_last {
                self.connection.begin_implicit();
            }
            let outcome = self.run_whole(&text[start..start + length]);
            let tag = outcome.map_err(|fault| located(fault, text, start))?;
            if is_last {
                self.connection.end_implicit()?;
            }
            if !tag.is_empty() {
                is_empty = false;
                self.wire.send(CommandComplete::new(tag))?;
            }
            start += length;
        }
        if is_empty {
            self.connection.end_implicit()?;
            self.wire.send(EmptyQueryResponse::new())?;
        }
        Ok(())
    }

    /// Gives the command tag.
    fn run_whole(&mut self, sql: &str) -> Outcome<String> {
        if let Some(copy) = shardlift::client_copy(sql)? {
            return self.copy(sql, &copy, Vec::new());
        }
        match self.connection.execute(sql)? {
            Response::Done(done) => self.conclude(done),
            Response::Rows(mut rows) => {
                let formats = vec![Format::Text; rows.columns().len()];
                self.notify(rows.notices())?;
                self.describe_rows(rows.columns(), &formats)?;
                let count = self.send_rows(&mut rows, &formats, usize::MAX)?;
                Ok(rows.tag(count))
            }
        }
    }

    /// Sends the notices, forgets what the statement has ended, and gives its tag.
    pub fn conclude(&mut self, Done { tag, notices, .. }: Done) -> Outcome<String> {
        self.notify(&notices)?;
        if tag.starts_with("DEALLOCATE") || tag == "DISCARD ALL" {
            self.statements.retain(|name, _| name.is_empty() || self.connection.is_prepared(name));
        }
        if matches!(&*tag, "COMMIT" | "ROLLBACK")
            && self.connection.transaction_status() == TransactionStatus::Idle
        {
            self.portals.clear();
        }
        Ok(tag)
    }

    pub fn notify(&mut self, notices: &[String]) -> Outcome {
        let level = || self.connection.setting("client_min_messages");
        if notices.is_empty() || matches!(&*level()?, "warning" | "error") {
            return Ok(());
        }
        notices.iter().try_for_each(|notice| self.wire.notify(notice))
    }

    pub fn describe_rows(&mut self, columns: &[Column], formats: &[Format]) -> Outcome {
        let fields = columns.iter().zip(formats).map(|(Column { name, ty, .. }, &format)| {
            let (name, length) = (terminable(name), ty.postgres_length());
            FieldDescription::new(name, 0, 0, ty.oid(), length, ty.modifier(), format as i16)
        });
        self.wire.send(RowDescription::new(fields.collect()))
    }

    /// Sends at most so many rows, and says how many there were.
    pub fn send_rows(
        &mut self,
        rows: &mut Rows,
        formats: &[Format],
        most: usize,
    ) -> Outcome<usize> {
        self.stream(rows, most, |wire, columns, row| {
            wire.send_with(b'D', |out| cells::push_row(columns, formats, row, out))
        })
    }

    /// Lets `send` send each of at most so many rows, and says how many there were.
    pub fn stream(
        &mut self,
        rows: &mut Rows,
        most: usize,
        mut send: impl FnMut(&mut Wire, &[Cells], usize) -> Outcome,
    ) -> Outcome<usize> {
        let mut count = 0;
        while count < most {
            let Some(batch) = rows.next_at_most(most - count).transpose()? else { break };
            let columns = batch.columns().iter().zip(rows.columns());
            let columns: Vec<_> =
                columns.map(|(array, column)| Cells::new(array, column)).collect();
            (0..batch.num_rows()).try_for_each(|row| send(self.wire, &columns, row))?;
            count += batch.num_rows();
        }
        Ok(count)
    }
}

/// Turns a byte offset in the statement at `start` into a count of the characters of `text`.
pub fn located(fault: Fault, text: &str, start: usize) -> Fault {
    let Fault::Failed(error) = fault else { return fault };
    let before = error.position().and_then(|position| text.get(..start + position));
    let error = error.without_position();
    Fault::Failed(
        before.into_iter().fold(error, |it, before| Error::at(it, before.chars().count())),
    )
}
