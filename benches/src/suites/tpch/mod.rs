//! TPC-H, whose data, query templates and answers all come from the `tpchgen` crate.

mod data;
mod queries;
mod scramble;

use anyhow::Result;

pub use self::data::{Batches, write};
pub use self::queries::{Parameters, queries};
use crate::cache::Cache;
use crate::workload::Workload;

#[derive(clap::Args)]
#[group(id = "tpch")]
pub struct Args {
    /// The scale factor; 1 is about a gigabyte as text
    #[arg(long, default_value = "1", value_parser = parse_scale)]
    pub scale: f64,
}

fn parse_scale(text: &str) -> Result<f64, &'static str> {
    let scale = text.parse().ok().filter(|scale| (0.001..=100_000.0).contains(scale));
    scale.ok_or("it must be a number from 0.001 to 100000")
}

pub fn standard(scale: f64, cache: &Cache) -> Result<Workload> {
    let name = format!("tpch-{scale}");
    let tables = data::tables(&name, scale, cache, Ok)?;
    Ok(Workload { name, tables, queries: queries(Parameters::Validation, scale) })
}

/// The same joins and groups, with no help from dense keys, sorted rows or familiar constants.
pub fn scrambled(scale: f64, cache: &Cache) -> Result<Workload> {
    let name = format!("tpch-scrambled-{scale}");
    let tables = data::tables(&name, scale, cache, scramble::scramble)?;
    Ok(Workload { name, tables, queries: queries(Parameters::Other, scale) })
}
