//! The eight tables as Parquet files.

use std::fs::File;
use std::path::Path;
use std::thread;

use anyhow::Result;
use arrow_array::RecordBatchReader;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tpchgen::generators::*;
use tpchgen_arrow::*;

use crate::cache::Cache;
use crate::workload::{Distribution, Table};

/// Change this when the files' contents do, so that cached ones are made again.
const EDITION: &str = "tpchgen 4, edition 1";

/// Small enough that a file at scale 1 has a row group for each of many threads.
const ROW_GROUP_ROWS: usize = 1 << 17;

pub type Batches = Box<dyn RecordBatchReader>;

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
    let file = |folder: &Path, table| folder.join(format!("{table}.parquet"));
    let folder = cache.folder(&format!("data/{name}"), EDITION, |folder| {
        thread::scope(|scope| {
            let writers = TABLES.map(|(table, _, generate)| {
                scope.spawn(move || write(change(generate(scale))?, &file(folder, table)))
            });
            writers.into_iter().try_for_each(|writer| writer.join().expect("a generator panicked"))
        })
    })?;
    let tables = TABLES.map(|(table, key, _)| Table {
        name: table.to_owned(),
        file: file(&folder, table),
        distribution: key.map_or(Distribution::Replicated, |key| Distribution::Hashed(key.into())),
    });
    Ok(tables.into())
}

pub fn write(batches: Batches, file: &Path) -> Result<()> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .build();
    let mut writer = ArrowWriter::try_new(File::create(file)?, batches.schema(), Some(properties))?;
    for batch in batches {
        writer.write(&batch?)?;
    }
    writer.close()?;
    Ok(())
}
