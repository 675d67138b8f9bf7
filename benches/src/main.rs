//! The harness's command line.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use shardlift_bench::cache::Cache;
use shardlift_bench::commits::Commits;
use shardlift_bench::concurrent::Concurrent;
use shardlift_bench::engines::{PeerKind, Setup, build_package, build_shardlift};
use shardlift_bench::exchange::Exchange;
use shardlift_bench::hosts::Hosts;
use shardlift_bench::kernels::Kernels;
use shardlift_bench::measure::measure;
use shardlift_bench::protocol::Protocol;
use shardlift_bench::report::{self, Machine, Report};
use shardlift_bench::suites::{Scale, Suite};
use shardlift_bench::{say, scan_memory};

/// As in the executable, for the benchmark that runs shardlift in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  shardlift-bench tpch --scale 1 --threads 2
  shardlift-bench tpch --scale 10 --threads 1,2 --peers none --only q09,q18
  shardlift-bench tpch-scrambled --scale 1 --compare before.json
  shardlift-bench folder my-queries --data my-tables --distribute sales=customer_id

The exit status is 0, 1 if shardlift failed a query or answered wrongly, or 2 if the run could
not be made.";

/// Times shardlift and its peers on a suite of queries, and checks its answers.
#[derive(Parser)]
#[command(after_help = EXAMPLES, next_help_heading = "Options of every suite")]
struct Args {
    #[command(subcommand)]
    benchmark: Benchmark,
    /// shardlift's data nodes
    #[arg(long, global = true, value_name = "N", default_value = "1")]
    nodes: NonZeroUsize,
    /// Workers per node; several counts make several runs. Peers get as many in all
    /// [default: the cores, shared among the nodes]
    #[arg(long, global = true, value_name = "T,...", value_delimiter = ',')]
    threads: Vec<NonZeroUsize>,
    /// Any of duckdb, hyper, datafusion, and shardlift's own python and protocol; or none
    #[arg(long, global = true, value_name = "PEER,...", default_value = "duckdb,hyper,datafusion")]
    #[arg(value_parser = PeerKind::parse_list)]
    peers: std::vec::Vec<PeerKind>,
    /// The queries to run [default: all]
    #[arg(long, global = true, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Timed runs of each query, of which the best counts
    #[arg(long, global = true, value_name = "N", default_value = "3")]
    repeat: NonZeroUsize,
    /// shardlift's memory limit per node. Each process's anonymous memory is then reported
    #[arg(long, global = true, value_name = "SIZE")]
    memory: Option<String>,
    /// Keep shardlift's tables on disk, and open them anew after loading them
    #[arg(long, global = true)]
    stored: bool,
    /// A setting of shardlift, such as join_distribution=broadcast
    #[arg(long = "set", global = true, value_name = "NAME=VALUE")]
    settings: Vec<String>,
    /// The executable to measure [default: a release build of this checkout, made first]
    #[arg(long, global = true, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// The folder that holds the Python package to measure [default: a release build, made first]
    #[arg(long, global = true, value_name = "DIR")]
    package: Option<PathBuf>,
    /// The JSON of an earlier run to compare with
    #[arg(long, global = true, value_name = "FILE")]
    compare: Option<PathBuf>,
    /// Where the JSON goes, with the chart beside it [default: CACHE/results/SUITE.json]
    #[arg(long, global = true, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Where data, peers and results are kept [default: target/bench]
    #[arg(long, global = true, value_name = "DIR")]
    cache: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Benchmark {
    #[command(flatten)]
    Suite(Suite),
    /// Single-row commits to a database on disk, and a scan of their rows
    Commits(Commits),
    /// Embedded kernels beside arrow-rs and, unless the peers are none, pyarrow and Polars
    Kernels(Kernels),
    /// Rows sent to psql, and a prepared point query, beside PostgreSQL
    Protocol(Protocol),
    /// Many clients on TPC-H at once, with point queries and cancels among them
    Concurrent(Concurrent),
    /// TPC-H on a configured cluster, on loopback and across network namespaces. It needs root
    Hosts(Hosts),
    /// Throughput and CPU per GB between nodes, beside plain TCP
    Exchange(Exchange),
    /// The memory that a scan takes, of a file and of one ten times its size
    ScanMemory(Scale),
}

fn main() -> ExitCode {
    run(&Args::parse()).unwrap_or_else(|error| {
        if !error.downcast_ref().is_some_and(is_closed_pipe) {
            eprintln!("error: {error:#}");
        }
        ExitCode::from(2)
    })
}

fn is_closed_pipe(error: &std::io::Error) -> bool {
    error.kind() == std::io::ErrorKind::BrokenPipe
}

/// For a part of the report that has its line ends, and may be empty.
fn say_lines(text: &str) -> std::io::Result<()> {
    text.lines().try_for_each(say)
}

fn checkout() -> Result<&'static Path> {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("no checkout")
}

fn run(args: &Args) -> Result<ExitCode> {
    let cache = &Cache::new(args.cache.as_ref().unwrap_or(&checkout()?.join("target/bench")))?;
    let (setup, repeat) = (|| args.setup(cache), args.repeat.get());
    match &args.benchmark {
        Benchmark::Suite(suite) => return run_suite(suite, args, cache),
        Benchmark::Kernels(kernels) => {
            let package = (!args.peers.is_empty()).then(|| args.package(cache)).transpose()?;
            say(kernels.measure(package.as_deref(), cache)?)
        }
        Benchmark::ScanMemory(scale) => {
            say_lines(&scan_memory::measure(scale, &setup()?, cache)?.to_string())
        }
        Benchmark::Protocol(protocol) => say(protocol.measure(&setup()?, repeat)?),
        Benchmark::Hosts(hosts) => say(hosts.measure(&setup()?, repeat)?),
        Benchmark::Exchange(exchange) => say(exchange.measure(&setup()?, repeat)?),
        Benchmark::Commits(commits) => say(commits.measure(&setup()?)?),
        Benchmark::Concurrent(concurrent) => say(concurrent.measure(&setup()?)?),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn run_suite(suite: &Suite, args: &Args, cache: &Cache) -> Result<ExitCode> {
    let earlier = args.compare.as_deref().map(Report::read).transpose()?;
    let (mut setup, mut workload) = (args.setup(cache)?, suite.prepare(cache)?);
    workload.keep_only(&args.only)?;
    let mut report = Report {
        workload: workload.name.clone(),
        command: std::env::args().skip(1).collect(),
        machine: Machine::this(),
        nodes: setup.nodes,
        repeat: args.repeat.get(),
        runs: Vec::new(),
    };
    for threads in args.thread_counts() {
        setup.threads = threads;
        say(format_args!("\n{}", report.title(threads)))?;
        let run = measure(&workload, &setup, report.repeat, cache)?;
        say_lines(&report::text::summary(&run))?;
        report.runs.push(run);
    }
    say_lines(&report::text::scaling(&report))?;

    let usual = cache.path(&format!("results/{}.json", workload.name));
    let out = args.out.as_ref().unwrap_or(&usual);
    let chart = report.write(out)?;
    if let Some(earlier) = earlier {
        say_lines(&report::text::comparison(&report, &earlier))?;
    }
    say(format_args!("\nWrote {} and {}", out.display(), chart.display()))?;
    Ok(if report.has_problems() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

impl Args {
    /// At least one.
    fn thread_counts(&self) -> Vec<usize> {
        match &self.threads[..] {
            [] => vec![(Machine::this().cores / self.nodes).max(1)],
            given => given.iter().map(|threads| threads.get()).collect(),
        }
    }

    /// Builds it unless it is given.
    fn package(&self, cache: &Cache) -> Result<PathBuf> {
        match &self.package {
            Some(folder) => Ok(std::path::absolute(folder)?),
            None => build_package(checkout()?, cache),
        }
    }

    /// Builds what is not given. It has the first of the thread counts.
    fn setup(&self, cache: &Cache) -> Result<Setup> {
        let is_stored =
            self.stored || matches!(self.benchmark, Benchmark::Commits(_) | Benchmark::Protocol(_));
        Ok(Setup {
            package: self
                .peers
                .contains(&PeerKind::PYTHON)
                .then(|| self.package(cache))
                .transpose()?,
            binary: self.binary.clone().map_or_else(|| build_shardlift(checkout()?), Ok)?,
            nodes: self.nodes.get(),
            threads: self.thread_counts()[0],
            memory: self.memory.clone(),
            settings: self.settings.clone(),
            peers: self.peers.clone(),
            database: is_stored.then(|| cache.path("shardlift-database")),
        })
    }
}
