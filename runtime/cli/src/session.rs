//! Takes statements one at a time through a connection, and reports each outcome.

use std::io;
use std::time::Instant;

use shardlift::{Connection, Metrics, Response, Stage};

use crate::args::Options;
use crate::messages;
use crate::output::{Failure, Format, Printer};
use crate::script::{Script, Statement};

/// Why a session ended before its input did.
pub enum Stop {
    StatementFailed,
    NothingToCompile,
    Output(io::Error),
}

pub struct Session<'a> {
    connection: Connection,
    options: &'a Options,
    printer: Printer,
    has_failed: bool,
}

impl<'a> Session<'a> {
    pub fn new(connection: Connection, options: &'a Options) -> Self {
        Self { connection, options, printer: Printer::new(options.format), has_failed: false }
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub fn run(&mut self, scripts: Vec<Script>) -> Result<(), Stop> {
        scripts.into_iter().flatten().try_for_each(|statement| self.execute(&statement))
    }

    /// Runs every statement but the last, and prints that one at `stage`.
    pub fn compile(&mut self, scripts: Vec<Script>, stage: Stage) -> Result<(), Stop> {
        let mut statements = scripts.into_iter().flatten();
        let mut last = statements.next().ok_or(Stop::NothingToCompile)?;
        // Stdout holds the listing alone, except that JSON promises a line for each statement.
        self.printer.set_muted(self.options.format != Format::Json);
        for next in statements {
            self.execute(&last)?;
            last = next;
        }
        self.printer.set_muted(false);
        self.attempt(&last, |connection, printer| {
            printer.listing(&connection.compile(&last.sql, stage)?)?;
            Ok(None)
        })
    }

    fn execute(&mut self, statement: &Statement) -> Result<(), Stop> {
        self.attempt(statement, |connection, printer| match connection.execute(&statement.sql)? {
            Response::Rows(mut rows) => {
                rows.notices().iter().for_each(|notice| messages::notice(notice));
                let columns = rows.columns().to_vec();
                printer.rows(&columns, &mut rows)?;
                Ok(Some(rows.metrics()))
            }
            Response::Done(done) => {
                done.notices.iter().for_each(|notice| messages::notice(notice));
                printer.status(&done.tag)?;
                Ok(Some(done.metrics))
            }
        })
    }

    /// Does a statement's `work`, and reports its error and its time.
    fn attempt(
        &mut self,
        statement: &Statement,
        work: impl FnOnce(&mut Connection, &mut Printer) -> Result<Option<Metrics>, Failure>,
    ) -> Result<(), Stop> {
        let start = Instant::now();
        let outcome = match &statement.unreadable {
            Some(error) => Err(error.clone().into()),
            None => work(&mut self.connection, &mut self.printer),
        };
        let elapsed = start.elapsed();
        let (metrics, succeeded) = match outcome {
            Ok(metrics) => (metrics, true),
            Err(Failure::Output(error)) => return Err(Stop::Output(error)),
            Err(Failure::Statement(error)) => {
                self.has_failed = true;
                self.printer.error(&error).map_err(Stop::Output)?;
                messages::error(&error, Some(statement));
                (None, false)
            }
        };
        match self.options.format {
            _ if !self.options.timing => {}
            Format::Json => messages::timing_as_json(elapsed, metrics),
            _ => messages::timing(elapsed, metrics),
        }
        if succeeded || self.options.keep_going { Ok(()) } else { Err(Stop::StatementFailed) }
    }
}
