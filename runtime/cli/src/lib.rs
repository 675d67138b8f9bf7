//! The command line: reads statements, hands them to the engine, and prints what comes back.
//!
//! It must not know how a statement is planned or run. It sees the engine only through the public
//! API of the crate `shardlift`, as any other program does.

mod args;
mod messages;
mod output;
mod printable;
mod script;
mod session;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use shardlift::Database;

use crate::args::{Action, Invocation, Options};
use crate::script::Script;
use crate::session::{Session, Stop};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The whole program.
pub fn main() -> ExitCode {
    shardlift::serve_if_local_node();
    let Invocation { mut options, action } = args::parse();
    let database = match open(&options) {
        Ok(database) => database,
        Err(error) => {
            messages::error(&error, None);
            return ExitCode::FAILURE;
        }
    };
    options.keep_going |= matches!(action, Action::Shell);
    let mut session = Session::new(database.connect(), &options);
    let outcome = match action {
        Action::Shell => session.run(vec![greet(&options)]),
        Action::Run(scripts) => session.run(scripts),
        Action::Compile(scripts, stage) => session.compile(scripts, stage),
    };
    match outcome {
        Err(Stop::NothingToCompile) => args::refuse("there is no statement to compile"),
        // A reader such as `head` closes the pipe once it has seen enough.
        Err(Stop::Output(error)) if error.kind() != io::ErrorKind::BrokenPipe => {
            messages::line(format_args!("could not write to standard output: {error}"));
            ExitCode::FAILURE
        }
        _ if session.has_failed() => ExitCode::FAILURE,
        _ => ExitCode::SUCCESS,
    }
}

fn open(options: &Options) -> shardlift::Result<Database> {
    let engine = shardlift::Options {
        held_types: true,
        node_arguments: Vec::new(),
        allow_files: Some(options.allow_files.clone()).filter(|it| !it.is_empty()),
        nodes: options.nodes.map(usize::from),
        threads: options.threads.map(usize::from),
        memory: options.memory,
        spill_limit: options.spill_limit,
        node_executable: std::env::current_exe().ok(),
    };
    match &options.db {
        Some(directory) => Database::open_with(directory, &engine),
        None => Database::temporary(&engine),
    }
}

/// Opens the shell, and gives its input.
fn greet(options: &Options) -> Script {
    let is_interactive = io::stdin().is_terminal();
    if is_interactive {
        let version = env!("CARGO_PKG_VERSION");
        messages::line(format_args!(
            "shardlift {version}. End a statement with \";\", and leave with Ctrl-D."
        ));
    }
    if options.db.is_none() {
        messages::line("This database is temporary: it is gone when the shell ends.");
    }
    Script::standard_input(is_interactive)
}
