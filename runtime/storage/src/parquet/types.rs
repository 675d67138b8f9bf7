//! Where Parquet's types say more than Arrow's.

use arrow_schema::{DataType as ArrowType, Field, TimeUnit};
use parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use parquet::schema::types::Type as StoredType;
use shardlift_plan::{DataType, Result};

use crate::files::types;
pub use crate::files::types::convert;

pub fn sql_type(field: &Field, stored: &StoredType, path: &str) -> Result<DataType> {
    let ty = types::column_type(field, path)?;
    let meant = match leaf(stored).get_basic_info().logical_type_ref() {
        _ if ty.element().unwrap_or(ty) != DataType::Bytea => return Ok(ty),
        Some(LogicalType::Uuid) => DataType::Uuid,
        _ if is_enum(leaf(stored)) => DataType::Text,
        _ => DataType::Bytea,
    };
    Ok(if ty.element().is_some() { meant.array() } else { meant })
}

/// The format says that its values are UTF-8, but the library gives them as bytes.
fn is_enum(stored: &StoredType) -> bool {
    let info = stored.get_basic_info();
    info.logical_type_ref() == Some(&LogicalType::Enum)
        || info.converted_type() == ConvertedType::ENUM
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

/// The type in which to ask for a column, where the library would choose a worse one.
pub fn decoded_type(field: &Field, stored: &StoredType) -> ArrowType {
    match (field.data_type(), stored.is_primitive().then(|| stored.get_physical_type())) {
        // So that they are not widened on the way.
        (
            &ArrowType::Decimal128(precision, scale),
            Some(PhysicalType::INT32 | PhysicalType::INT64),
        ) => ArrowType::Decimal64(precision, scale),
        // Spark's timestamps count microseconds, and as nanoseconds distant ones would wrap around.
        (ArrowType::Timestamp(..), Some(PhysicalType::INT96)) => {
            ArrowType::Timestamp(TimeUnit::Microsecond, None)
        }
        (ArrowType::Binary, _) if is_enum(stored) => ArrowType::Utf8,
        (other, _) => other.clone(),
    }
}
