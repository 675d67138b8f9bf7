//! Takes statements and commands one at a time, and reports each outcome.

use std::io;
use std::path::Path;
use std::time::Instant;

use shardlift::{Error, Metrics, Profile, SqlState, Stage};

use crate::args::Options;
use crate::backend::{Backend, Measured};
use crate::commands::{self, Command};
use crate::messages;
use crate::monitor::Monitor;
use crate::output::{Expansion, Failure, Format, Printer};
use crate::script::{Script, Statement};

/// How deep `\i` may nest, so that a file that includes itself ends.
const MAX_INCLUDES: usize = 16;

/// Why a session ended before its input did.
pub enum Stop {
    StatementFailed,
    Interrupted,
    Disconnected,
    Quit,
    NothingToCompile,
    Output(io::Error),
}

pub struct Session {
    pub backend: Backend,
    pub monitor: Monitor,
    printer: Printer,
    is_timed: bool,
    keeps_going: bool,
    includes: usize,
    pub has_failed: bool,
    pub is_profiled: bool,
    /// Of the last statement that had a query, unless one has failed since.
    pub profile: Option<(Profile, Metrics)>,
}

impl Session {
    pub fn new(backend: Backend, monitor: Monitor, options: &Options, pages: bool) -> Self {
        Self {
            backend,
            printer: Printer::new(options.format, monitor.clone(), pages),
            monitor,
            is_timed: options.timing,
            keeps_going: options.keep_going,
            includes: 0,
            has_failed: false,
            is_profiled: false,
            profile: None,
        }
    }

    pub fn run(&mut self, scripts: Vec<Script>) -> Result<(), Stop> {
        scripts.into_iter().flatten().try_for_each(|statement| self.take(&statement))
    }

    /// Runs every statement but the last, and prints that one at `stage`.
    pub fn compile(&mut self, scripts: Vec<Script>, stage: Stage) -> Result<(), Stop> {
        let mut statements = scripts.into_iter().flatten();
        let mut last = statements.next().ok_or(Stop::NothingToCompile)?;
        // Stdout holds the listing alone, except that JSON promises a line for each statement.
        self.printer.is_muted = self.printer.format != Format::Json;
        for next in statements {
            self.take(&last)?;
            last = next;
        }
        self.printer.is_muted = false;
        self.attempt(&last, |backend, printer| {
            let Backend::Local(connection) = backend else {
                return Err(Error::unsupported("compiling on a server").into());
            };
            printer.listing(&connection.compile(&last.sql, stage)?)?;
            Ok(Measured::default())
        })
    }

    fn take(&mut self, statement: &Statement) -> Result<(), Stop> {
        if !statement.is_command() || statement.unreadable.is_some() {
            let is_profiled = self.is_profiled;
            let execute = |backend: &mut Backend, printer: &mut Printer| {
                backend.execute(&statement.sql, is_profiled, printer)
            };
            return self.attempt(statement, execute);
        }
        match Command::parse(&statement.sql) {
            Ok(command) => self.obey(command, statement),
            Err(error) => self.attempt(statement, |_, _| Err(error.into())),
        }
    }

    fn obey(&mut self, command: Command, statement: &Statement) -> Result<(), Stop> {
        let tell = |what, is_on| {
            messages::line(format_args!("{what} is {}.", if is_on { "on" } else { "off" }));
            is_on
        };
        match command {
            Command::Query(sql) => {
                // The error's position would be in a text that the user has not seen.
                let unplaced = |failure| match failure {
                    Failure::Statement(error) => error.without_position().into(),
                    other => other,
                };
                return self.attempt(statement, |backend, printer| {
                    backend.execute(&sql, false, printer).map_err(unplaced)
                });
            }
            Command::Include(path) => return self.include(&path, statement),
            Command::Quit => return Err(Stop::Quit),
            Command::Help => messages::text(&commands::help()),
            Command::Timing(to) => self.is_timed = tell("Timing", to.unwrap_or(!self.is_timed)),
            Command::Pager(to) => {
                let screen = &mut self.printer.screen;
                screen.pages = tell("The pager", to.unwrap_or(!screen.pages));
            }
            Command::Expand(to) => {
                let to = to.unwrap_or(self.printer.expansion != Expansion::On);
                let is_on = tell("Expanded display", to);
                self.printer.expansion = if is_on { Expansion::On } else { Expansion::Off };
            }
            Command::ExpandWide => {
                self.printer.expansion = Expansion::Auto;
                messages::line("Expanded display is used for tables that do not fit.");
            }
            Command::Format(format) => self.printer.format = format,
        }
        Ok(())
    }

    fn include(&mut self, path: &Path, statement: &Statement) -> Result<(), Stop> {
        let unopened = |error| {
            Error::new(SqlState::IO_ERROR, format!("could not open file {path:?}: {error}"))
        };
        if self.includes == MAX_INCLUDES {
            let error = unopened(format!("files are included more than {MAX_INCLUDES} deep"));
            // Going on would let a file that includes itself twice do so for ever.
            return self
                .attempt(statement, |_, _| Err(error.into()))
                .and(Err(Stop::StatementFailed));
        }
        match Script::file(path) {
            Ok(script) => {
                self.includes += 1;
                let outcome = self.run(vec![script]);
                self.includes -= 1;
                outcome
            }
            Err(error) => self.attempt(statement, |_, _| Err(unopened(error.to_string()).into())),
        }
    }

    /// Does a statement's `work`, and reports its error and its time.
    fn attempt(
        &mut self,
        statement: &Statement,
        work: impl FnOnce(&mut Backend, &mut Printer) -> Result<Measured, Failure>,
    ) -> Result<(), Stop> {
        let start = Instant::now();
        let outcome = match &statement.unreadable {
            Some(error) => Err(error.clone().into()),
            None => self.monitor.watch(|| work(&mut self.backend, &mut self.printer)),
        };
        let elapsed = start.elapsed();
        let (Measured { metrics, profile }, error) = match outcome {
            Ok(measured) => (measured, None),
            Err(Failure::Unwanted) => (Measured::default(), None),
            Err(Failure::Statement(error)) => (Measured::default(), Some(error)),
            Err(Failure::Output(error)) => return Err(Stop::Output(error)),
        };
        self.has_failed |= error.is_some();
        self.printer.end(error.as_ref()).map_err(Stop::Output)?;
        error.iter().for_each(|error| messages::error(error, Some(statement)));
        if profile.is_some() || error.is_some() {
            self.profile = profile.zip(metrics);
        }
        match self.printer.format {
            _ if !self.is_timed => {}
            Format::Json => messages::timing_as_json(elapsed, metrics),
            _ => messages::timing(elapsed, metrics),
        }
        match error {
            _ if self.backend.is_lost() => Err(Stop::Disconnected),
            _ if self.monitor.is_interrupted() => Err(Stop::Interrupted),
            Some(_) if !self.keeps_going => Err(Stop::StatementFailed),
            _ => Ok(()),
        }
    }
}
