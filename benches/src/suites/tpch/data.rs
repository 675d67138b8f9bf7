//! The eight tables as Parquet files.

use anyhow::Result;
use tpchgen::generators::*;
use tpchgen_arrow::*;

use crate::cache::Cache;
use crate::suites::data::{self, Batches};
use crate::workload::{Distribution, Table};

/// Change this when the files' contents do, so that cached ones are made again.
const EDITION: &str = "tpchgen 4, edition 1";

/// A table's name, its distribution key unless it is replicated, and its generator.
type Definition = (&'static str, Option<&'static str>, fn(f64) -> Batches);

macro_rules! generate {
    ($arrow:ident, $rows:ident) => {
        |scale| Box::new($arrow::new($rows::new(scale, 1, 1)))
    };
}

const TABLES: [Definition; 8] = [
    ("region", None, generate!(RegionArrow, RegionGenerator)),
    ("nation", None, generate!(NationArrow, NationGenerator)),
    ("supplier", Some("s_suppkey"), generate!(SupplierArrow, SupplierGenerator)),
    ("customer", Some("c_custkey"), generate!(CustomerArrow, CustomerGenerator)),
    ("part", Some("p_partkey"), generate!(PartArrow, PartGenerator)),
    ("partsupp", Some("ps_partkey"), generate!(PartSuppArrow, PartSuppGenerator)),
    ("orders", Some("o_orderkey"), generate!(OrderArrow, OrderGenerator)),
    ("lineitem", Some("l_orderkey"), generate!(LineItemArrow, LineItemGenerator)),
];

/// The data set `name`, in which each generated table has passed through `change`.
pub fn tables(
    name: &str,
    scale: f64,
    cache: &Cache,
    change: fn(Batches) -> Result<Batches>,
) -> Result<Vec<Table>> {
    let placed = TABLES.iter().map(|&(table, key, _)| (table, Distribution::by(key)));
    data::tables(name, EDITION, placed, cache, |index| change(TABLES[index].2(scale)))
}
