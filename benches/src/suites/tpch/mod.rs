//! TPC-H, whose data, query templates and answers all come from the `tpchgen` crate.

mod data;
mod queries;
mod scramble;

use anyhow::Result;

pub use self::queries::{Parameters, queries};
use crate::cache::Cache;
use crate::workload::{Query, Workload};

pub fn standard(scale: f64, cache: &Cache) -> Result<Workload> {
    let name = format!("tpch-{scale}");
    let tables = data::tables(&name, scale, cache, Ok)?;
    Ok(Workload { name, tables, queries: queries(Parameters::Validation, scale) })
}

/// Queries of our own on the same tables, each of which spends its time in one operator.
pub fn operators(scale: f64, cache: &Cache) -> Result<Workload> {
    let queries = Query::list(include_str!("../queries/operators.sql"));
    Ok(Workload { name: format!("operators-{scale}"), queries, ..standard(scale, cache)? })
}

/// The same joins and groups, with no help from dense keys, sorted rows or familiar constants.
pub fn scrambled(scale: f64, cache: &Cache) -> Result<Workload> {
    let name = format!("tpch-scrambled-{scale}");
    let tables = data::tables(&name, scale, cache, scramble::scramble)?;
    Ok(Workload { name, tables, queries: queries(Parameters::Other, scale) })
}
