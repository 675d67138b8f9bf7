//! The suites. To add one, give it a module that makes a [`Workload`], and a variant of [`Suite`].

pub mod files;
pub mod folder;
pub mod skewed;
pub mod tpch;

use anyhow::Result;

use crate::cache::Cache;
use crate::workload::Workload;

#[derive(clap::Subcommand)]
pub enum Suite {
    /// TPC-H's 22 queries with their validation parameters
    Tpch(tpch::Args),
    /// TPC-H with other parameters, its rows shuffled, and its keys spread over 63 bits
    TpchScrambled(tpch::Args),
    /// Joins and groups with half of all rows on one key, or on NULL
    Skewed(tpch::Args),
    /// Reading CSV, and writing CSV and Parquet
    Files(tpch::Args),
    /// Your own queries and Parquet files
    Folder(folder::Args),
}

impl Suite {
    /// Generates the data, unless it is cached.
    pub fn prepare(&self, cache: &Cache) -> Result<Workload> {
        match self {
            Self::Tpch(args) => tpch::standard(args.scale, cache),
            Self::TpchScrambled(args) => tpch::scrambled(args.scale, cache),
            Self::Skewed(args) => skewed::workload(args.scale, cache),
            Self::Files(args) => files::workload(args.scale, cache),
            Self::Folder(args) => folder::workload(args),
        }
    }
}
