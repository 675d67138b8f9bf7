//! The commands and their options.

use std::ffi::OsString;
use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use shardlift::Stage;

use crate::cluster::ClusterCommand;
use crate::output::Format;
use crate::remote::Address;
use crate::script::Script;
use crate::serve::Serve;

/// The options that only mean something to a database that this process opens.
const LOCAL_OPTIONS: &[&str] = &["db", "nodes", "threads", "memory", "allow_files", "spill_limit"];

const EXAMPLES: &str = "\
Examples:
  Open a shell on a database, or on a server:
    shardlift --db sales
    shardlift --connect postgresql://ann@db.example.com

  Query a Parquet file:
    shardlift run -c \"SELECT count(*) FROM 'trips.parquet'\"

  Load TPC-H on three nodes and show a plan:
    shardlift run --nodes 3 -c 'CALL load_tpch(0.1)' \\
      -c 'EXPLAIN SELECT o_custkey, count(*) FROM orders GROUP BY 1'

  Run two scripts and keep the results as CSV:
    shardlift run --format csv load.sql report.sql > report.csv

  See where a query's time goes, in a browser:
    shardlift run --db sales --profile report.html report.sql

  See a query's machine code:
    shardlift compile --emit asm -c 'CREATE TABLE t (a int)' -c 'SELECT sum(a) FROM t'

The exit status is 0, 1 if a statement failed, or 2 for wrong usage.";

const COMPLETION_EXAMPLES: &str = "\
Examples:
  shardlift completions bash > ~/.local/share/bash-completion/completions/shardlift
  shardlift completions fish > ~/.config/fish/completions/shardlift.fish";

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
    Run {
        /// Write a page that shows how the last query ran
        #[arg(long, value_name = "FILE")]
        profile: Option<PathBuf>,
        #[command(flatten)]
        sources: Sources,
    },
    /// Run every statement but the last, and print that one at a stage of compilation
    #[command(after_help = EXAMPLES)]
    Compile {
        /// The stage to print
        #[arg(long, value_name = "STAGE")]
        emit: Emit,
        #[command(flatten)]
        sources: Sources,
    },
    /// Serve the database in --db, or the cluster in --config, over PostgreSQL's protocol
    Serve(Serve),
    #[command(flatten)]
    Cluster(ClusterCommand),
    /// Print a script that lets a shell complete these commands
    #[command(after_help = COMPLETION_EXAMPLES)]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Options {
    /// The database, created if missing [default: a temporary one, gone at exit]
    #[arg(long, global = true, value_name = "DIR")]
    pub db: Option<PathBuf>,
    /// Use the server at postgresql://USER@HOST:PORT in place of a database
    #[arg(long, global = true, value_name = "URL")]
    connect: Option<String>,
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
    pub server: Option<Address>,
    pub action: Action,
}

pub enum Action {
    Shell,
    /// With the file for the profile.
    Run(Vec<Script>, Option<PathBuf>),
    Compile(Vec<Script>, Stage),
    Serve(Serve),
    Cluster(ClusterCommand),
    Print(Vec<u8>),
}

/// Reads the arguments, and opens the files that they name. `--help` is an error too.
pub fn parse(args: Vec<OsString>) -> Result<Invocation, clap::Error> {
    let matches = CommandLine::command().try_get_matches_from(args)?;
    let CommandLine { command, options } = CommandLine::from_arg_matches(&matches)?;
    let matches = matches.subcommand().map_or(&matches, |(_, matches)| matches);
    let action = match command {
        None => Action::Shell,
        Some(Command::Run { profile, sources }) => {
            profile.as_deref().map(check_profile).transpose()?;
            Action::Run(sources.open(matches)?, profile)
        }
        Some(Command::Compile { emit, sources }) => {
            Action::Compile(sources.open(matches)?, emit.into())
        }
        Some(Command::Serve(serve)) if serve.config.is_none() && options.db.is_none() => {
            return Err(usage_error("serve needs --db DIR or --config FILE"));
        }
        Some(Command::Cluster(_) | Command::Serve(Serve { config: Some(_), .. }))
            if options.db.is_some() || options.nodes.is_some() =>
        {
            return Err(usage_error("--db and --nodes cannot be used for a configured cluster"));
        }
        Some(Command::Serve(serve)) => Action::Serve(serve),
        Some(Command::Cluster(command)) => Action::Cluster(command),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut CommandLine::command(), "shardlift", &mut script);
            Action::Print(script)
        }
    };
    let server = options.connect.as_deref().map(|url| server(url, &action, matches)).transpose()?;
    Ok(Invocation { options, server, action })
}

fn server(url: &str, action: &Action, matches: &ArgMatches) -> Result<Address, clap::Error> {
    // Clap finds no conflict between options on the two sides of a command.
    if let Some(id) = LOCAL_OPTIONS.iter().find(|id| matches.contains_id(id)) {
        let option = id.replace('_', "-");
        return Err(usage_error(format_args!("--{option} cannot be used with --connect")));
    }
    match action {
        Action::Shell | Action::Run(_, None) => Address::parse(url)
            .map_err(|fault| usage_error(format_args!("wrong URL for --connect: {fault}"))),
        Action::Run(..) => Err(usage_error(
            "--profile cannot be used with --connect; use EXPLAIN (ANALYZE, FORMAT HTML)",
        )),
        _ => Err(usage_error("only the shell and run can use --connect")),
    }
}

/// The page is written last, when a wrong name would have cost the whole run.
fn check_profile(path: &Path) -> Result<(), clap::Error> {
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    let fault = match path.extension() {
        Some(extension) if extension == "sql" => "it would replace a script",
        _ if path.is_dir() => "it is a folder",
        _ if !folder.is_dir() => "its folder does not exist",
        _ => return Ok(()),
    };
    Err(usage_error(format_args!("the profile cannot be written to {path:?}: {fault}")))
}

/// Prints help or wrong usage, and gives the exit status.
pub fn report(error: &clap::Error) -> u8 {
    // There is nowhere left to report that the stream is closed.
    let _ = error.print();
    error.exit_code() as u8
}

pub fn usage_error(message: impl Display) -> clap::Error {
    CommandLine::command().error(ErrorKind::InvalidValue, message)
}

impl Sources {
    /// Opens every file first, so that a misspelled name is found before anything has run.
    fn open(self, matches: &ArgMatches) -> Result<Vec<Script>, clap::Error> {
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let texts = self.texts.into_iter().map(Script::text);
        let files = self.files.iter().map(|path| match path.to_str() {
            Some("-") => Ok(Script::standard_input()),
            _ => Script::file(path).map_err(|error| {
                usage_error(format_args!("could not open file {path:?}: {error}"))
            }),
        });
        let files = files.collect::<Result<Vec<_>, _>>()?;
        let mut scripts: Vec<_> =
            places("texts").zip(texts).chain(places("files").zip(files)).collect();
        if scripts.is_empty() {
            return Ok(vec![Script::standard_input()]);
        }
        if !self.files.iter().any(|path| matches!(path.to_str(), Some("-" | "/dev/stdin"))) {
            shardlift::allow_standard_input();
        }
        scripts.sort_by_key(|(place, _)| *place);
        Ok(scripts.into_iter().map(|(_, script)| script).collect())
    }
}
