//! The suites. To add one, give it a module that makes a [`Workload`], and a variant of [`Suite`].

pub mod awkward;
mod data;
pub mod files;
pub mod folder;
pub mod frames;
pub mod skewed;
mod synthetic;
pub mod tpcds;
pub mod tpch;
pub mod weblog;

use anyhow::Result;

use crate::cache::Cache;
use crate::workload::Workload;

#[derive(clap::Args)]
pub struct Scale {
    /// The scale factor; 1 is about a gigabyte as text
    #[arg(long, default_value = "1", value_parser = parse_scale)]
    pub scale: f64,
}

fn parse_scale(text: &str) -> Result<f64, &'static str> {
    let scale = text.parse().ok().filter(|scale| (0.001..=100_000.0).contains(scale));
    scale.ok_or("it must be a number from 0.001 to 100000")
}

#[derive(clap::Subcommand)]
pub enum Suite {
    /// TPC-H's 22 queries with their validation parameters
    Tpch(Scale),
    /// TPC-H with other parameters, its rows shuffled, and its keys spread over 63 bits
    TpchScrambled(Scale),
    /// TPC-DS's tables, with queries from a folder
    Tpcds(tpcds::Args),
    /// One operator at a time, on TPC-H's tables
    Operators(Scale),
    /// Reports on a wide table of page views with long, skewed texts
    Weblog(Scale),
    /// The groupings and joins that data frames are measured by
    Frames(Scale),
    /// Columns full of NULLs, floats, wide decimals, and a table with deleted rows
    Awkward(Scale),
    /// Joins and groups with half of all rows on one key, or on NULL
    Skewed(Scale),
    /// Reading CSV, and writing CSV and Parquet
    Files(Scale),
    /// Your own queries and Parquet files
    Folder(folder::Args),
}

impl Suite {
    /// Generates the data, unless it is cached.
    pub fn prepare(&self, cache: &Cache) -> Result<Workload> {
        match self {
            Self::Tpch(args) => tpch::standard(args.scale, cache),
            Self::TpchScrambled(args) => tpch::scrambled(args.scale, cache),
            Self::Tpcds(args) => tpcds::workload(args, cache),
            Self::Operators(args) => tpch::operators(args.scale, cache),
            Self::Weblog(args) => weblog::workload(args.scale, cache),
            Self::Frames(args) => frames::workload(args.scale, cache),
            Self::Awkward(args) => awkward::workload(args.scale, cache),
            Self::Skewed(args) => skewed::workload(args.scale, cache),
            Self::Files(args) => files::workload(args.scale, cache),
            Self::Folder(args) => folder::workload(args),
        }
    }
}
