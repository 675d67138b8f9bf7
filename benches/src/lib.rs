//! The benchmark harness: makes a suite's data, runs its queries on shardlift and its peers,
//! checks the answers, and reports.
//!
//! It must not know how a query is planned or run. It drives the executable through the JSON format,
//! or the libraries through their APIs, as any other program would. The engine knows nothing of it.
//!
//! A suite ([`suites`]) yields a [`workload::Workload`]. [`measure`] runs that on [`engines`] and
//! fills a [`report::Report`].

pub mod answer;
mod averages;
pub mod cache;
pub mod commits;
pub mod concurrent;
pub mod engines;
pub mod exchange;
pub mod hosts;
pub mod kernels;
pub mod measure;
pub mod protocol;
pub mod report;
pub mod scan_memory;
pub mod servers;
pub mod suites;
pub mod workload;

/// Prints a line, and fails where `println!` would panic: when nobody reads any more.
pub fn say(line: impl std::fmt::Display) -> std::io::Result<()> {
    std::io::Write::write_fmt(&mut std::io::stdout(), format_args!("{line}\n"))
}
