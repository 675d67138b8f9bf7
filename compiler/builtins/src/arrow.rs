//! The one Arrow type in which each SQL type crosses exchanges and reaches clients.

use std::sync::Arc;

use arrow_schema::{DataType as ArrowType, Field, IntervalUnit, Schema, SchemaRef, TimeUnit};
use shardlift_plan::DataType;

/// The most digits that Arrow's 64-bit decimal holds.
const NARROW_PRECISION: u8 = 18;

/// An INTERVAL's third part counts microseconds, where Arrow means nanoseconds, so that no value
/// is out of range.
pub fn arrow_type(ty: DataType) -> ArrowType {
    match ty {
        DataType::Boolean => ArrowType::Boolean,
        DataType::SmallInt => ArrowType::Int16,
        DataType::Integer => ArrowType::Int32,
        DataType::BigInt => ArrowType::Int64,
        DataType::Real => ArrowType::Float32,
        DataType::Double => ArrowType::Float64,
        DataType::Decimal { precision, scale } if precision <= NARROW_PRECISION => {
            ArrowType::Decimal64(precision, scale as i8)
        }
        DataType::Decimal { precision, scale } => ArrowType::Decimal128(precision, scale as i8),
        DataType::Text | DataType::Varchar(_) | DataType::Char(_) => ArrowType::Utf8,
        DataType::Date => ArrowType::Date32,
        DataType::Timestamp => ArrowType::Timestamp(TimeUnit::Microsecond, None),
        DataType::Interval => ArrowType::Interval(IntervalUnit::MonthDayNano),
    }
}

/// The schema of batches inside the engine, whose columns go by position and may all be NULL.
pub fn schema(types: impl IntoIterator<Item = DataType>) -> SchemaRef {
    let fields = types.into_iter().map(|ty| Field::new("", arrow_type(ty), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
