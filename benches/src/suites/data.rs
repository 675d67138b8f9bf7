//! Generated tables as cached Parquet files.

use std::fs::File;
use std::path::Path;
use std::thread;

use anyhow::Result;
use arrow_array::RecordBatchReader;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::cache::Cache;
use crate::workload::{Distribution, Table};

/// Small enough that a file at scale 1 has a row group for each of many threads.
const ROW_GROUP_ROWS: usize = 1 << 17;

pub type Batches = Box<dyn RecordBatchReader>;

/// The data set `name`, whose nth table has the rows of `generate(n)`. It is made again when its
/// `edition` has changed.
pub fn tables(
    name: &str,
    edition: &str,
    placed: impl Iterator<Item = (&'static str, Distribution)>,
    cache: &Cache,
    generate: impl Fn(usize) -> Result<Batches> + Sync,
) -> Result<Vec<Table>> {
    let (name, generate) = (format!("data/{name}"), &generate);
    let tables = Vec::from_iter(placed.map(|(table, distribution)| {
        Table::new(table, cache.path(&format!("{name}/{table}.parquet")), distribution)
    }));
    cache.folder(&name, edition, |_| {
        thread::scope(|scope| {
            let writers = tables
                .iter()
                .enumerate()
                .map(|(index, table)| scope.spawn(move || write(generate(index)?, &table.file)));
            let mut writers = Vec::from_iter(writers).into_iter();
            writers.try_for_each(|writer| writer.join().expect("a generator panicked"))
        })
    })?;
    Ok(tables)
}

fn write(batches: Batches, file: &Path) -> Result<()> {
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
