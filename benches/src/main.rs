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
    match run(Args::parse()) {
        Ok(Some(report)) if report.has_problems() => ExitCode::FAILURE,
        Ok(_) => ExitCode::SUCCESS,
        Err(error) if error.downcast_ref().is_some_and(is_closed_pipe) => ExitCode::from(2),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn is_closed_pipe(error: &std::io::Error) -> bool {
    error.kind() == std::io::ErrorKind::BrokenPipe
}

/// For a part of the report that has its line ends, and may be empty.
fn say_lines(text: &str) -> std::io::Result<()> {
    text.lines().try_for_each(say)
}

fn run(args: Args) -> Result<Option<Report>> {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("no checkout")?;
    let earlier = args.compare.as_deref().map(Report::read).transpose()?;
    let cache = Cache::new(&args.cache.unwrap_or_else(|| checkout.join("target/bench")))?;
    let package = || match &args.package {
        Some(folder) => Ok(std::path::absolute(folder)?),
        None => build_package(checkout, &cache),
    };
    if let Benchmark::Kernels(kernels) = &args.benchmark {
        let package = (!args.peers.is_empty()).then(package).transpose()?;
        say(kernels.measure(package.as_deref(), &cache)?)?;
        return Ok(None);
    }
    let package = args.peers.contains(&PeerKind::PYTHON).then(package).transpose()?;
    let binary = args.binary.map_or_else(|| build_shardlift(checkout), Ok)?;

    let (machine, nodes) = (Machine::this(), args.nodes.get());
    let mut thread_counts: Vec<_> = args.threads.iter().map(|threads| threads.get()).collect();
    if thread_counts.is_empty() {
        thread_counts.push((machine.cores / nodes).max(1));
    }
    let is_stored =
        args.stored || matches!(args.benchmark, Benchmark::Commits(_) | Benchmark::Protocol(_));
    let mut setup = Setup {
        binary,
        nodes,
        threads: thread_counts[0],
        memory: args.memory,
        settings: args.settings,
        peers: args.peers,
        package,
        database: is_stored.then(|| cache.path("shardlift-database")),
    };
    let mut workload = match args.benchmark {
        Benchmark::Suite(suite) => suite.prepare(&cache)?,
        Benchmark::ScanMemory(args) => {
            say_lines(&scan_memory::measure(&args, &setup, &cache)?.to_string())?;
            return Ok(None);
        }
        Benchmark::Protocol(protocol) => {
            say(protocol.measure(&setup, args.repeat.get())?)?;
            return Ok(None);
        }
        Benchmark::Hosts(hosts) => {
            say(hosts.measure(&setup, args.repeat.get())?)?;
            return Ok(None);
        }
        Benchmark::Exchange(exchange) => {
            say(exchange.measure(&setup, args.repeat.get())?)?;
            return Ok(None);
        }
        Benchmark::Commits(commits) => {
            say(commits.measure(&setup)?)?;
            return Ok(None);
        }
        Benchmark::Concurrent(concurrent) => {
            say(concurrent.measure(&setup)?)?;
            return Ok(None);
        }
        Benchmark::Kernels(_) => unreachable!("it needs no executable"),
    };
    workload.keep_only(&args.only)?;
    let mut report = Report {
        workload: workload.name.clone(),
        command: std::env::args().skip(1).collect(),
        machine,
        nodes,
        repeat: args.repeat.get(),
        runs: Vec::new(),
    };
    for threads in thread_counts {
        setup.threads = threads;
        say(format_args!("\n{}", report.title(threads)))?;
        let run = measure(&workload, &setup, report.repeat, &cache)?;
        say_lines(&report::text::summary(&run))?;
        report.runs.push(run);
    }
    say_lines(&report::text::scaling(&report))?;

    let out = args.out.unwrap_or_else(|| cache.path(&format!("results/{}.json", workload.name)));
    let chart = report.write(&out)?;
    if let Some(earlier) = earlier {
        say_lines(&report::text::comparison(&report, &earlier))?;
    }
    say(format_args!("\nWrote {} and {}", out.display(), chart.display()))?;
    Ok(Some(report))
}
