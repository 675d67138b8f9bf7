//! Holds data to what a plan says of it. A kernel may use a value as an index on that word.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use rustc_hash::FxHashMap;
use shardlift_builtins::arrow::{Values, arrow_type, spelled_type};
use shardlift_builtins::column::{Coding, Summary, TableData};
use shardlift_builtins::simd::extremes;
use shardlift_pipeline as pipeline;
use shardlift_plan::{
    Bounds, Column, ColumnFacts, ColumnId, DataType, Held, Operator, Plan, Result, Source, TableId,
};

use super::{refusal, require};

/// For each column of a pipeline's batches, its type and what is known beyond its Arrow type.
pub(crate) struct Expectations(Vec<(DataType, ColumnFacts)>);

impl Expectations {
    /// `None` unless the source's rows come from other pipelines. Files have checks of their own.
    pub fn of(source: &pipeline::Source, facts: &FxHashMap<ColumnId, ColumnFacts>) -> Option<Self> {
        let columns = match source {
            pipeline::Source::External { operator: Operator::Scan(scan), .. }
                if !matches!(scan.source, Source::Shared { .. }) =>
            {
                return None;
            }
            pipeline::Source::External { columns, .. }
            | pipeline::Source::Union { columns, .. }
            | pipeline::Source::Values { columns, .. } => columns,
            _ => return None,
        };
        Some(Self::new(columns.iter().map(|column| (column.ty, facts.get(&column.id).copied()))))
    }

    pub fn new(columns: impl Iterator<Item = (DataType, Option<ColumnFacts>)>) -> Self {
        let expected = |(ty, known): (DataType, Option<ColumnFacts>)| {
            let own = ty.bounds().filter(|_| ty.is_decimal() || ty == DataType::Time);
            let both = known.and_then(|it| it.bounds?.intersection(ty.bounds()?));
            (ty, ColumnFacts { bounds: both.or(own), nullable: known.is_none_or(|it| it.nullable) })
        };
        Self(columns.map(expected).collect())
    }

    pub fn verify(&self, batch: &RecordBatch) -> Result<()> {
        let holds = |(array, &(ty, facts)): (&ArrayRef, &(DataType, ColumnFacts))| {
            require(spelled_type(array) == &arrow_type(ty), "a column has another type")?;
            require(facts.nullable || array.null_count() == 0, "a column has a NULL")?;
            let is_within = facts.bounds.is_none_or(|bounds| is_within(array, ty, bounds));
            require(is_within, "a value is outside its column's bounds")
        };
        let verdict = require(batch.num_columns() == self.0.len(), "a column is missing")
            .and_then(|()| batch.columns().iter().zip(&self.0).try_for_each(holds));
        verdict.map_err(|fault| refusal("rows that do not fit its plan", fault))
    }
}

fn is_within(array: &dyn Array, ty: DataType, bounds: Bounds) -> bool {
    fn all<T: Copy + Ord + Into<i128>>(values: &[T], array: &dyn Array, bounds: Bounds) -> bool {
        let (min, max) = extremes(values);
        let fits = |row: usize| bounds.contains(values[row].into());
        // What stands under a NULL may be anything.
        Bounds::new(min.into(), max.into()).within(bounds)
            || array.nulls().is_some_and(|nulls| nulls.valid_indices().all(fits))
    }
    match Values::of(array, ty) {
        _ if array.is_empty() => true,
        Values::Bits(_) if bounds.span() == 0 => {
            let bits = array.as_boolean();
            (if bounds.min == 0 { bits.true_count() } else { bits.false_count() }) == 0
        }
        Values::I16(values) => all(values, array, bounds),
        Values::I32(values) => all(values, array, bounds),
        Values::I64(values) => all(values, array, bounds),
        Values::I128(values) => all(values, array, bounds),
        _ => true,
    }
}

/// Checks that each of the plan's scans of `table` reads columns that it has, as what they are.
pub(crate) fn verify_table(plan: &Plan, table: TableId, data: &TableData) -> Result<()> {
    // The rows' ids follow the last column.
    let fits = |&(Column { ty, .. }, position): &(Column, usize)| {
        position <= data.dictionaries.len()
            && data.segments.iter().all(|segment| can_hold(segment.summary(position), ty))
    };
    let mut all_fit = true;
    plan.walk(&mut |plan| match &plan.operator {
        Operator::Scan(scan) if scan.source == Source::Table(table) => {
            all_fit &= scan.columns.iter().all(fits);
        }
        _ => {}
    });
    require(all_fit, "a scan does not fit its table").map_err(|it| refusal("a malformed plan", it))
}

fn can_hold(summary: &Summary, ty: DataType) -> bool {
    let (held, width) = (ty.held(), summary.coding.width());
    match summary.coding {
        Coding::Offset { .. } => held == Held::Int,
        Coding::Plain { .. } if held == Held::Int => width == size_of::<i128>(),
        Coding::Plain { .. } => arrow_type(ty).primitive_width() == Some(width),
        _ => held == Held::Text,
    }
}
