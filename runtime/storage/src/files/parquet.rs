//! Parquet files as members of a set.

use std::sync::Arc;

use shardlift_builtins::scan::Predicate;
use shardlift_plan::{ColumnStats, DataType, Result};

use super::columns::Found;
use super::location::Location;
use super::scan::Wanted;
use super::{Description, Kind, types};
use crate::feed::{Batches, Pieces, Share};
use crate::parquet::{ParquetFile, ParquetScan};

pub(super) fn describe(file: &ParquetFile) -> Description {
    let fields = file.columns().iter().enumerate().map(|(position, column)| {
        let found =
            if file.is_untyped(position) { Found::Nothing } else { Found::Type(column.ty.clone()) };
        (column.name.clone(), found)
    });
    let kind = Kind::Parquet(file.columns().iter().map(|column| column.ty.clone().ok()).collect());
    Description { kind, fields: fields.collect(), rows: file.rows(), is_partial: false }
}

/// Estimates for a column of `rows`, from those of some of its files with their rows.
pub(super) fn merged_stats(
    parts: impl Iterator<Item = (u64, ColumnStats)>,
    rows: u64,
) -> Option<ColumnStats> {
    let (seen, stats) = parts.reduce(|(rows, own), (other_rows, other)| {
        let bounds = own.bounds.zip(other.bounds);
        let are_apart = bounds.is_some_and(|(own, other)| own.intersection(other).is_none());
        let merged = ColumnStats {
            nulls: own.nulls.saturating_add(other.nulls),
            bounds: bounds.map(|(own, other)| own.union(other)),
            distinct: own
                .distinct
                .zip(other.distinct)
                .map(|(a, b)| if are_apart { a + b } else { a.max(b) }),
            width: own.width.max(other.width),
            sample: Vec::new(),
        };
        (rows.saturating_add(other_rows), merged)
    })?;
    let nulls = (stats.nulls as f64 * (rows as f64 / seen.max(1) as f64)) as u64;
    Some(ColumnStats { nulls, bounds: stats.bounds.filter(|_| seen == rows), ..stats })
}

/// One node's row groups of one file, in the types of the set.
pub(super) struct RowGroups {
    scan: Arc<ParquetScan>,
    file: String,
    /// With the file's own types.
    wanted: Vec<(Wanted, DataType)>,
    share: Share,
}

impl RowGroups {
    pub fn new(
        location: Location,
        types: &[Option<DataType>],
        wanted: Vec<Wanted>,
        predicates: &[Predicate],
        share: Share,
    ) -> Result<Self> {
        let own = |wanted: &Wanted| types[wanted.field].unwrap_or(wanted.ty);
        let wanted: Vec<_> =
            wanted.into_iter().map(|it| (own(&it), it)).map(|(own, it)| (it, own)).collect();
        // A predicate's constants are of the set's type.
        let unconverted =
            |column: usize| (wanted[column].0.ty == wanted[column].1).then_some(column);
        let predicates: Vec<_> =
            predicates.iter().filter_map(|it| it.renumbered(unconverted)).collect();
        let columns = wanted.iter().map(|(it, own)| (it.field, *own)).collect();
        let scan = ParquetScan::new(&location.path, columns, &predicates);
        location.check()?;
        Ok(Self { scan: Arc::new(scan?), file: location.name, wanted, share })
    }
}

impl Pieces for RowGroups {
    fn count(&self) -> usize {
        self.scan.count().saturating_sub(self.share.node).div_ceil(self.share.nodes)
    }

    fn read(self: Arc<Self>, piece: usize) -> Result<Batches> {
        let batches = self.scan.clone().read(self.share.node + piece * self.share.nodes)?;
        Ok(Box::new(batches.map(move |batch| {
            let (rows, arrays) = batch?;
            let arrays = arrays.into_iter().zip(&self.wanted).map(|(array, (wanted, own))| {
                types::widen(array, *own, wanted.ty, &wanted.column.name, &self.file)
            });
            Ok((rows, arrays.collect::<Result<_>>()?))
        })))
    }
}
