//! What loading learns about rows, in a form that merges across segments, nodes and commits.

mod distinct;
mod sample;

use serde::{Deserialize, Serialize};
use shardlift_builtins::arrow::arrow_type;
use shardlift_plan::{Bounds, ColumnDef, ColumnStats, DataType, Distribution, TableStats};

pub(crate) use distinct::Distinct;
pub(crate) use sample::{Sample, sampled_text};

/// Describes a set of one table's rows. The default describes none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Statistics {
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

impl Statistics {
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Joins what each node reports of one write. A replicated table's rows count once.
    pub fn of_nodes(distribution: &Distribution, parts: impl IntoIterator<Item = Self>) -> Self {
        let different = if *distribution == Distribution::Replicated { 1 } else { usize::MAX };
        let mut all = Self::default();
        parts.into_iter().take(different).for_each(|part| all.merge(part));
        all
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

    /// The figures that the optimizer reads.
    pub fn summarize(&self, columns: &[ColumnDef]) -> TableStats {
        let empty = ColumnStatistics::default();
        let columns = columns.iter().enumerate().map(|(position, definition)| {
            let column = self.columns.get(position).unwrap_or(&empty);
            let values = (self.rows - column.nulls) as f64;
            let possible = column.bounds.map_or(values, |bounds| bounds.span() as f64 + 1.0);
            ColumnStats {
                nulls: column.nulls,
                bounds: column.bounds,
                distinct: Some(column.distinct.estimate().min(values).min(possible)),
                width: fixed_width(definition.ty)
                    .unwrap_or(column.text_bytes as f64 / values.max(1.0)),
                sample: self.sample.column(position),
            }
        });
        TableStats { rows: self.rows, exact: true, columns: columns.collect() }
    }
}

/// Bytes per value between nodes, for all types but text.
pub(crate) fn fixed_width(ty: DataType) -> Option<f64> {
    (!ty.is_text()).then(|| arrow_type(ty).primitive_width().unwrap_or(1) as f64)
}
