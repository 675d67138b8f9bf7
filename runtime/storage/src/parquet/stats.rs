//! Estimates from a file's footer.

use arrow_array::{Array, ArrayRef};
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

        let ranges = self.group_bounds(name, ty)?;
        let bounds = ranges.iter().copied().reduce(Bounds::union);

        let counts: Option<Vec<_>> = stats.row_group_distinct_counts(groups)?.iter().collect();
        let distinct = counts.and_then(|counts| {
            // Where a row group spans a fraction of the range, the others have other values.
            if bounds.is_some_and(|all| ranges[0].span() < all.span() / 2) {
                return counts.into_iter().reduce(u64::saturating_add);
            }
            let most = counts.into_iter().max()?;
            (groups.len() == 1 || most <= self.rows / groups.len() as u64 / REPEATS).then_some(most)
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

    /// The bounds of each row group if all have valid ones, and otherwise none.
    pub(super) fn group_bounds(
        &self,
        name: &str,
        ty: DataType,
    ) -> Result<Vec<Bounds>, ParquetError> {
        let is_ambiguous = self.columns.iter().filter(|column| column.name == name).count() > 1;
        if ty.bounds().is_none() || is_ambiguous {
            return Ok(Vec::new());
        }
        let groups = self.footer.metadata().row_groups();
        let stats =
            StatisticsConverter::try_new(name, self.footer.schema(), self.footer.parquet_schema())?;
        let (mins, maxes) = (stats.row_group_mins(groups)?, stats.row_group_maxes(groups)?);
        Ok(self.ranges(&mins, &maxes, name, ty).unwrap_or_default())
    }

    fn ranges(
        &self,
        mins: &ArrayRef,
        maxes: &ArrayRef,
        name: &str,
        ty: DataType,
    ) -> Option<Vec<Bounds>> {
        let mins = convert(mins, ty, name, &self.path).ok()?;
        let maxes = convert(maxes, ty, name, &self.path).ok()?;
        let point = |ends, group| value_at(ends, group, ty).as_int().map(Bounds::point);
        (0..mins.len())
            .map(|group| Some(point(&mins, group)?.union(point(&maxes, group)?)))
            .collect()
    }
}
