//! What loading learns about rows, in a form that merges across segments, nodes and commits.

mod distinct;
mod sample;

use serde::{Deserialize, Serialize};
use shardlift_builtins::arrow::arrow_type;
use shardlift_plan::{Bounds, ColumnDef, ColumnStats, DataType, TableStats};

pub(crate) use distinct::Distinct;
pub(crate) use sample::{Sample, sampled_text};

/// Describes a set of one table's rows. The default describes none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Statistics {
    pub(crate) rows: u64,
    /// Empty while there are no rows.
    pub(crate) columns: Vec<ColumnStatistics>,
    pub(crate) sample: Sample,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ColumnStatistics {
    pub nulls: u64,
    pub bounds: Option<Bounds>,
    pub distinct: Distinct,
    pub text_bytes: u64,
}

/// The part of the statistics that plans may rely on, and that every commit must therefore store.
#[derive(Serialize, Deserialize)]
pub(crate) struct Facts {
    rows: u64,
    /// NULLs, bounds and bytes of text.
    columns: Vec<(u64, Option<Bounds>, u64)>,
}

impl Statistics {
    pub fn facts(&self) -> Facts {
        let columns = self.columns.iter().map(|it| (it.nulls, it.bounds, it.text_bytes));
        Facts { rows: self.rows, columns: columns.collect() }
    }

    /// Brings older statistics up to date, but for their estimates.
    pub fn correct(&mut self, facts: Facts) {
        self.rows = facts.rows;
        self.columns.resize_with(facts.columns.len(), ColumnStatistics::default);
        for (own, facts) in self.columns.iter_mut().zip(facts.columns) {
            (own.nulls, own.bounds, own.text_bytes) = facts;
        }
    }

    /// Replaces the estimates, which still count deleted rows, with those of the rows that are left.
    pub fn take_estimates(&mut self, fresh: &Self) {
        if self.columns.len() == fresh.columns.len() {
            self.sample = fresh.sample.clone();
            for (own, fresh) in self.columns.iter_mut().zip(&fresh.columns) {
                own.distinct = fresh.distinct.clone();
            }
        }
    }

    /// Whether it has had new estimates, but no rows, since it was `earlier`.
    pub fn is_renewed(&self, earlier: &Self) -> bool {
        self.rows == earlier.rows && !self.sample.is_same(&earlier.sample)
    }

    /// About how many bytes a row takes before it is coded. At least one.
    pub fn uncoded_width(&self) -> u64 {
        let text: u64 = self.columns.iter().map(|column| column.text_bytes).sum();
        1 + text / self.rows.max(1) + 8 * self.columns.len() as u64
    }

    /// Adds other rows of the same table.
    pub fn merge(&mut self, other: Self) {
        if self.rows == 0 {
            *self = other;
            return;
        }
        self.rows += other.rows;
        for (own, other) in self.columns.iter_mut().zip(other.columns) {
            own.nulls += other.nulls;
            own.bounds = own.bounds.into_iter().chain(other.bounds).reduce(Bounds::union);
            own.distinct.merge(other.distinct);
            own.text_bytes += other.text_bytes;
        }
        self.sample.merge(other.sample);
    }

    /// The figures that the optimizer reads, when only `rows` of the rows are left.
    pub fn summarize(&self, columns: &[ColumnDef], rows: u64) -> TableStats {
        let empty = ColumnStatistics::default();
        let columns = columns.iter().enumerate().map(|(position, definition)| {
            let column = self.columns.get(position).unwrap_or(&empty);
            let values = (self.rows - column.nulls) as f64;
            let possible = column.bounds.map_or(values, |bounds| bounds.span() as f64 + 1.0);
            ColumnStats {
                nulls: column.nulls.min(rows),
                bounds: column.bounds,
                distinct: Some(
                    column.distinct.estimate().min(values.min(rows as f64)).min(possible),
                ),
                width: fixed_width(definition.ty)
                    .unwrap_or(column.text_bytes as f64 / values.max(1.0)),
                sample: self.sample.column(position),
            }
        });
        TableStats { rows, exact: true, columns: columns.collect() }
    }
}

/// Bytes per value between nodes, for all types but text.
pub(crate) fn fixed_width(ty: DataType) -> Option<f64> {
    (!ty.is_held_as_text()).then(|| arrow_type(ty).primitive_width().unwrap_or(1) as f64)
}
