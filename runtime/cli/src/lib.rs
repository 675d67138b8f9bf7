//! The command line: reads statements, hands them to the engine or a server, and prints what comes
//! back.
//!
//! It must not know how a statement is planned or run. It sees the engine only through the public
//! API of the crate `shardlift`, as any other program does.

mod args;
mod backend;
mod cluster;
mod commands;
mod daemon;
mod endpoints;
mod heap;
mod logging;
mod messages;
mod monitor;
mod output;
mod printable;
mod remote;
mod script;
mod serve;
mod session;
mod shell;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use shardlift::{Database, Error, SqlState};

use crate::args::{Action, Invocation, Options};
use crate::backend::Backend;
use crate::monitor::Monitor;
use crate::script::Script;
use crate::session::{Session, Stop};

const SUCCESS: u8 = 0;
const FAILURE: u8 = 1;

/// The whole program.
pub fn main() -> ExitCode {
    logging::report_panics();
    shardlift::serve_if_local_node();
    run(std::env::args_os().collect(), std::env::current_exe().ok()).into()
}

/// Runs the command line `args`, whose first is the program's name, and gives the exit status.
/// `node_executable` is what `--nodes` starts. The process should have no other thread yet.
pub fn run(args: Vec<OsString>, node_executable: Option<PathBuf>) -> u8 {
    let invocation = match args::parse(args) {
        Ok(invocation) => invocation,
        Err(error) => return args::report(&error),
    };
    perform(invocation, node_executable).unwrap_or_else(|error| {
        messages::error(&error, None);
        FAILURE
    })
}

fn perform(
    Invocation { mut options, server, action }: Invocation,
    node_executable: Option<PathBuf>,
) -> shardlift::Result<u8> {
    heap::fit_to(options.memory);
    let is_interactive = matches!(action, Action::Shell) && io::stdin().is_terminal();
    options.keep_going |= matches!(action, Action::Shell);
    let start = || -> shardlift::Result<Session> {
        let monitor = |handle| Monitor::start(handle, is_interactive).map_err(Error::internal);
        let (monitor, backend) = match &server {
            Some(address) => {
                let remote = address.connect(|| monitor(None))?;
                (remote.monitor().clone(), Backend::Remote(remote.into()))
            }
            None => {
                let connection = open(&options, node_executable.clone())?.connect();
                (monitor(Some(connection.handle()))?, Backend::Local(connection.into()))
            }
        };
        Ok(Session::new(backend, monitor, &options, is_interactive))
    };
    let mut session;
    let outcome = match action {
        Action::Print(text) => {
            return Ok(status(io::stdout().write_all(&text).map_err(Stop::Output), false));
        }
        Action::Serve(serve) => {
            let engine = engine_options(&options, node_executable, true);
            return serve.run(options.db.as_deref(), &engine).map(|()| SUCCESS);
        }
        Action::Cluster(command) => {
            return command.run(&engine_options(&options, None, true)).map(|()| SUCCESS);
        }
        Action::Shell => {
            session = start()?;
            greet(is_interactive, server.is_none() && options.db.is_none());
            match is_interactive {
                true => shell::run(&mut session),
                false => session.run(vec![Script::standard_input()]),
            }
        }
        Action::Run(scripts, profile) => {
            session = start()?;
            session.is_profiled = profile.is_some();
            let outcome = session.run(scripts);
            profile.iter().try_for_each(|path| write_profile(&mut session, path))?;
            outcome
        }
        Action::Compile(scripts, stage) => {
            session = start()?;
            session.compile(scripts, stage)
        }
    };
    Ok(status(outcome, session.has_failed))
}

fn status(outcome: Result<(), Stop>, has_failed: bool) -> u8 {
    match outcome {
        Err(Stop::NothingToCompile) => {
            args::report(&args::usage_error("there is no statement to compile"))
        }
        // A reader such as `head` closes the pipe once it has seen enough.
        Err(Stop::Output(error)) if error.kind() != io::ErrorKind::BrokenPipe => {
            messages::line(format_args!("could not write to standard output: {error}"));
            FAILURE
        }
        Err(Stop::Interrupted) if !has_failed => {
            messages::line("Interrupted. The last statement had completed.");
            FAILURE
        }
        Err(Stop::Disconnected) => FAILURE,
        _ if has_failed => FAILURE,
        _ => SUCCESS,
    }
}

/// A server's clients reach no files but those that are allowed.
fn engine_options(
    options: &Options,
    node_executable: Option<PathBuf>,
    is_served: bool,
) -> shardlift::Options {
    shardlift::Options {
        held_types: true,
        node_arguments: Vec::new(),
        allow_files: Some(options.allow_files.clone()).filter(|it| is_served || !it.is_empty()),
        nodes: options.nodes.map(usize::from),
        threads: options.threads.map(usize::from),
        memory: options.memory,
        spill_limit: options.spill_limit,
        node_executable,
    }
}

fn open(options: &Options, node_executable: Option<PathBuf>) -> shardlift::Result<Database> {
    let engine = engine_options(options, node_executable, false);
    match &options.db {
        Some(directory) => Database::open_with(directory, &engine),
        None => Database::temporary(&engine),
    }
}

fn greet(is_interactive: bool, is_temporary: bool) {
    if is_interactive {
        let version = env!("CARGO_PKG_VERSION");
        messages::line(format_args!(
            "shardlift {version}. End a statement with \";\". Type \\? for help, and \\q to leave."
        ));
    }
    if is_temporary {
        messages::line("This database is temporary: it is gone when the shell ends.");
    }
}

fn write_profile(session: &mut Session, path: &Path) -> shardlift::Result<()> {
    let written = match session.profile.take().and_then(|(it, metrics)| it.into_page(metrics)) {
        Some(page) => std::fs::write(path, page),
        None if session.has_failed => return Ok(()),
        None => Err(io::Error::other("no statement ran a query")),
    };
    written.map_err(|error| {
        Error::new(SqlState::IO_ERROR, format!("could not write the profile {path:?}: {error}"))
    })
}
