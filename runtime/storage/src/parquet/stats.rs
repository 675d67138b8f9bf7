//! Estimates from a file's footer.

use arrow_array::Array;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::errors::ParquetError;
use shardlift_builtins::arrow::value_at;
use shardlift_plan::{Bounds, ColumnStats, DataType, TableStats};

use super::types::convert;
use super::{ParquetFile, decode};
use crate::statistics::fixed_width;

/// A row group with this many rows for each different value has probably seen them all.
const REPEATS: u64 = 10;

impl ParquetFile {
    pub fn stats(&self) -> TableStats {
        let columns = self.columns.iter().map(|column| {
            let ty = column.ty.as_ref().ok();
            ty.and_then(|&ty| decode(&self.path, || self.column_stats(&column.name, ty)).ok())
                .unwrap_or(ColumnStats { nulls: self.rows, ..ColumnStats::default() })
        });
        TableStats { rows: self.rows, exact: false, columns: columns.collect() }
    }

    fn column_stats(&self, name: &str, ty: DataType) -> Result<ColumnStats, ParquetError> {
        let groups = self.footer.metadata().row_groups();
        let stats =
            StatisticsConverter::try_new(name, self.footer.schema(), self.footer.parquet_schema())?;
        let nulls = stats.row_group_null_counts(groups)?;
        let nulls = nulls.iter().flatten().fold(0, u64::saturating_add).min(self.rows);

        let mut bounds = None;
        if ty.bounds().is_some() {
            let ends = [stats.row_group_mins(groups)?, stats.row_group_maxes(groups)?];
            let ends = ends.iter().map(|ends| convert(ends, ty, name, &self.path).ok());
            let values = ends.flat_map(|ends| match ends {
                Some(ends) => {
                    (0..ends.len()).map(|row| value_at(&ends, row, ty).as_int()).collect()
                }
                None => vec![None],
            });
            let points: Option<Vec<_>> = values.map(|value| value.map(Bounds::point)).collect();
            bounds = points.and_then(|points| points.into_iter().reduce(Bounds::union));
        }

        let counts: Option<Vec<_>> = stats.row_group_distinct_counts(groups)?.iter().collect();
        let distinct = counts.and_then(|counts| counts.into_iter().max()).filter(|&count| {
            groups.len() == 1 || count <= self.rows / groups.len() as u64 / REPEATS
        });

        let width = fixed_width(ty).unwrap_or_else(|| {
            let leaf = stats.parquet_column_index();
            let chunks = groups.iter().filter_map(|group| group.columns().get(leaf?));
            let bytes = chunks.map(|chunk| {
                chunk.unencoded_byte_array_data_bytes().unwrap_or(chunk.uncompressed_size()) as f64
            });
            (bytes.sum::<f64>() / (self.rows - nulls).max(1) as f64).max(1.0)
        });
        let distinct = distinct.map(|count| count.min(self.rows) as f64);
        Ok(ColumnStats { nulls, bounds, distinct, width, sample: Vec::new() })
    }
}
