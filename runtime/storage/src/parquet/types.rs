//! Where Parquet's types say more than Arrow's.

use arrow_schema::{DataType as ArrowType, Field, TimeUnit};
use parquet::basic::{LogicalType, Type as PhysicalType};
use parquet::schema::types::Type as StoredType;
use shardlift_plan::{DataType, Result};

use crate::files::types;
pub use crate::files::types::convert;

pub fn sql_type(field: &Field, stored: &StoredType, path: &str) -> Result<DataType> {
    let is_uuid = leaf(stored).get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid);
    Ok(match types::column_type(field, path)? {
        DataType::Bytea if is_uuid => DataType::Uuid,
        ty if is_uuid && ty == DataType::Bytea.array() => DataType::Uuid.array(),
        ty => ty,
    })
}

/// The first of the primitive types in a nested one.
fn leaf(mut stored: &StoredType) -> &StoredType {
    while stored.is_group()
        && let Some(first) = stored.get_fields().first()
    {
        stored = first;
    }
    stored
}

/// The type in which to ask for a column, so that narrow decimals are not widened on the way.
pub fn decoded_type(field: &Field, stored: &StoredType) -> ArrowType {
    match (field.data_type(), stored.is_primitive().then(|| stored.get_physical_type())) {
        (
            &ArrowType::Decimal128(precision, scale),
            Some(PhysicalType::INT32 | PhysicalType::INT64),
        ) => ArrowType::Decimal64(precision, scale),
        // Spark's timestamps count microseconds, and as nanoseconds distant ones would wrap around.
        (ArrowType::Timestamp(..), Some(PhysicalType::INT96)) => {
            ArrowType::Timestamp(TimeUnit::Microsecond, None)
        }
        (other, _) => other.clone(),
    }
}
