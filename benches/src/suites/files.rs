//! Reading CSV, and writing CSV and Parquet, with TPC-H's table `lineitem`.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use tpchgen::csv::LineItemCsv;
use tpchgen::generators::LineItemGenerator;

use super::tpch;
use crate::cache::Cache;
use crate::engines::quoted;
use crate::workload::{Query, Workload};

pub fn workload(scale: f64, cache: &Cache) -> Result<Workload> {
    let mut tables = tpch::standard(scale, cache)?.tables;
    tables.retain(|table| table.name == "lineitem");
    let (csv, written) = (csv(scale, cache)?, cache.path("written"));
    fs::create_dir_all(&written)?;
    let write = |format: &str| {
        let file = written.join(format!("lineitem.{format}"));
        let sql = format!("COPY lineitem TO {}", literal(&file));
        Query { check: Some(summary(&file)), ..Query::new(&format!("write-{format}"), sql) }
    };
    let some = format!(
        "SELECT l_shipmode, count(*), sum(l_linenumber) FROM {}
        WHERE l_shipdate < DATE '1995-01-01' GROUP BY 1 ORDER BY 1",
        literal(&csv)
    );
    let queries = [
        Query::new("read-csv", summary(&csv)),
        Query::new("filter-csv", some),
        write("csv"),
        write("parquet"),
    ];
    Ok(Workload { name: format!("files-{scale}"), tables, queries: queries.into() })
}

/// The table as a file with a header.
pub fn csv(scale: f64, cache: &Cache) -> Result<PathBuf> {
    let folder = cache.folder(&format!("data/csv-{scale}"), "tpchgen 4", |folder| {
        let mut file = BufWriter::new(File::create(folder.join("lineitem.csv"))?);
        writeln!(file, "{}", LineItemCsv::header())?;
        for row in LineItemGenerator::new(scale, 1, 1).iter() {
            writeln!(file, "{}", LineItemCsv::new(row))?;
        }
        Ok(file.flush()?)
    })?;
    Ok(folder.join("lineitem.csv"))
}

/// A query that reads every value of a copy of the table.
pub fn summary(file: &Path) -> String {
    // Engines differ in whether they keep the blanks around a comment.
    let columns = LineItemCsv::header().replace("l_comment", "trim(l_comment)");
    let greatest: Vec<_> = columns.split(',').map(|column| format!("max({column})")).collect();
    format!("SELECT count(*), sum(l_partkey), {} FROM {}", greatest.join(", "), literal(file))
}

pub fn literal(file: &Path) -> String {
    quoted(&file.to_string_lossy(), "'")
}
