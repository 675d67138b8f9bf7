//! The benchmark harness: makes a suite's data, runs its queries on shardlift and its peers,
//! checks the answers, and reports.
//!
//! It must not know how shardlift works. It drives the executable through the JSON format, as any
//! other program would, and the engine knows nothing of it.
//!
//! A suite ([`suites`]) yields a [`workload::Workload`]. [`measure`] runs that on [`engines`] and
//! fills a [`report::Report`].

pub mod answer;
pub mod cache;
pub mod commits;
pub mod engines;
pub mod measure;
pub mod report;
pub mod suites;
pub mod workload;
