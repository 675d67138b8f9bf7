//! The commands and their options.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use shardlift::Stage;

use crate::output::Format;
use crate::script::Script;

const EXAMPLES: &str = "\
Examples:
  Query a Parquet file:
    shardlift run -c \"SELECT count(*) FROM 'trips.parquet'\"

  Load TPC-H on three nodes and show a plan:
    shardlift run --nodes 3 -c 'CALL load_tpch(0.1)' \\
      -c 'EXPLAIN SELECT o_custkey, count(*) FROM orders GROUP BY 1'

  Run two scripts and keep the results as CSV:
    shardlift run --format csv load.sql report.sql > report.csv

  See a query's machine code:
    shardlift compile --emit asm -c 'CREATE TABLE t (a int)' -c 'SELECT sum(a) FROM t'

The exit status is 0, 1 if a statement failed, or 2 for wrong usage.";

/// A SQL compiler for clusters. With no command, starts a shell.
#[derive(Parser)]
#[command(name = "shardlift", bin_name = "shardlift", version, after_help = EXAMPLES)]
struct CommandLine {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Run statements and print their results
    #[command(after_help = EXAMPLES)]
    Run(Sources),
    /// Run every statement but the last, and print that one at a stage of compilation
    #[command(after_help = EXAMPLES)]
    Compile {
        /// The stage to print
        #[arg(long, value_name = "STAGE")]
        emit: Emit,
        #[command(flatten)]
        sources: Sources,
    },
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Options {
    /// The database, created if missing [default: a temporary one, gone at exit]
    #[arg(long, global = true, value_name = "DIR")]
    pub db: Option<PathBuf>,
    /// Start N data nodes as child processes [default: one node, inside this process]
    #[arg(long, global = true, value_name = "N")]
    pub nodes: Option<NonZeroUsize>,
    /// Workers per node [default: the cores, shared among the nodes]
    #[arg(long, global = true, value_name = "T")]
    pub threads: Option<NonZeroUsize>,
    /// Memory limit per node, such as 512MB [default: 80% of the machine's, shared likewise]
    #[arg(long, global = true, value_name = "SIZE", value_parser = shardlift::parse_size)]
    pub memory: Option<u64>,
    /// Let statements use only files below this folder or URL. May be repeated
    #[arg(long, global = true, value_name = "PREFIX")]
    pub allow_files: Vec<String>,
    /// Limit of each node's spill files [default: 80% of the disk's free space]
    #[arg(long, global = true, value_name = "SIZE", value_parser = shardlift::parse_size)]
    pub spill_limit: Option<u64>,
    /// How to print results
    #[arg(long, global = true, default_value = "table")]
    pub format: Format,
    /// Print each statement's time, memory and bytes exchanged on stderr
    #[arg(long, global = true)]
    pub timing: bool,
    /// Go on after a statement fails
    #[arg(long, global = true)]
    pub keep_going: bool,
}

#[derive(Args)]
struct Sources {
    /// Statements to run. Texts and files run in the order given
    #[arg(short = 'c', long = "command", value_name = "SQL", allow_hyphen_values = true)]
    texts: Vec<String>,
    /// A file of statements, or - for standard input, which is also the default
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Emit {
    /// The optimized plan, with its exchanges
    Plan,
    /// The plan, cut at its exchanges
    Fragments,
    /// Each fragment's pipelines
    Pipelines,
    /// Each pipeline's kernel in Cranelift's IR
    Clif,
    /// Each pipeline's kernel as this processor's instructions
    Asm,
}

impl From<Emit> for Stage {
    fn from(emit: Emit) -> Self {
        match emit {
            Emit::Plan => Self::Plan,
            Emit::Fragments => Self::Fragments,
            Emit::Pipelines => Self::Pipelines,
            Emit::Clif => Self::Clif,
            Emit::Asm => Self::Assembly,
        }
    }
}

pub struct Invocation {
    pub options: Options,
    pub action: Action,
}

pub enum Action {
    Shell,
    Run(Vec<Script>),
    Compile(Vec<Script>, Stage),
}

/// Reads the process's arguments and opens the files that they name. Exits on wrong usage.
pub fn parse() -> Invocation {
    let matches = CommandLine::command().get_matches();
    let CommandLine { command, options } =
        CommandLine::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let action = match command.zip(matches.subcommand()) {
        None => Action::Shell,
        Some((Command::Run(sources), (_, matches))) => Action::Run(sources.open(matches)),
        Some((Command::Compile { emit, sources }, (_, matches))) => {
            Action::Compile(sources.open(matches), emit.into())
        }
    };
    Invocation { options, action }
}

/// Reports wrong usage, and gives its exit status.
pub fn refuse(message: impl Display) -> std::process::ExitCode {
    let error = usage_error(message);
    // There is nowhere left to report that stderr is closed.
    let _ = error.print();
    std::process::ExitCode::from(2)
}

fn usage_error(message: impl Display) -> clap::Error {
    CommandLine::command().error(ErrorKind::InvalidValue, message)
}

impl Sources {
    /// Opens every file first, so that a misspelled name is found before anything has run.
    fn open(self, matches: &ArgMatches) -> Vec<Script> {
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let texts = self.texts.into_iter().map(Script::text);
        let files = self.files.iter().map(|path| match path.to_str() {
            Some("-") => Script::standard_input(false),
            _ => Script::file(path).unwrap_or_else(|error| {
                usage_error(format_args!("could not open file {path:?}: {error}")).exit()
            }),
        });
        let mut scripts: Vec<_> =
            places("texts").zip(texts).chain(places("files").zip(files)).collect();
        if scripts.is_empty() {
            return vec![Script::standard_input(false)];
        }
        if !self.files.iter().any(|path| matches!(path.to_str(), Some("-" | "/dev/stdin"))) {
            shardlift::allow_standard_input();
        }
        scripts.sort_by_key(|(place, _)| *place);
        scripts.into_iter().map(|(_, script)| script).collect()
    }
}
