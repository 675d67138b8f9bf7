//! The SQL types of a file's columns, and the conversion of their values, which changes none.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowPrimitiveType, Decimal64Type, Decimal128Type, TimestampMicrosecondType,
    TimestampNanosecondType,
};
use arrow_array::{ArrayRef, PrimitiveArray};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType as ArrowType, Field, TimeUnit};
use parquet::basic::Type as PhysicalType;
use parquet::schema::types::Type as StoredType;
use shardlift_builtins::arrow::arrow_type;
use shardlift_plan::{Bounds, DataType, Error, MAX_PRECISION, Result, SqlState};

const NANOS_PER_MICRO: i64 = 1000;

pub fn sql_type(field: &Field, stored: &StoredType, path: &str) -> Result<DataType> {
    let lacking = |what: &str| {
        let name = field.name();
        Err(Error::unsupported(format_args!("column \"{name}\" of \"{path}\", of type {what},")))
    };
    Ok(match *field.data_type() {
        ArrowType::Boolean => DataType::Boolean,
        ArrowType::Int8 | ArrowType::UInt8 | ArrowType::Int16 => DataType::SmallInt,
        ArrowType::UInt16 | ArrowType::Int32 => DataType::Integer,
        ArrowType::UInt32 | ArrowType::Int64 => DataType::BigInt,
        ArrowType::UInt64 => DataType::Decimal { precision: 20, scale: 0 },
        ArrowType::Float16 | ArrowType::Float32 => DataType::Real,
        ArrowType::Float64 => DataType::Double,
        ArrowType::Decimal128(precision @ 1..=MAX_PRECISION, scale @ 0..)
            if scale as u8 <= precision =>
        {
            DataType::Decimal { precision, scale: scale as u8 }
        }
        ArrowType::Utf8 | ArrowType::Null => DataType::Text,
        ArrowType::Date32 => DataType::Date,
        ArrowType::Timestamp(_, Some(_)) => return lacking("timestamp with time zone"),
        // The library would wrap distant dates around, or else drop nanoseconds.
        ArrowType::Timestamp(..) if physical_type(stored) == Some(PhysicalType::INT96) => {
            return lacking("96-bit timestamp");
        }
        ArrowType::Timestamp(..) => DataType::Timestamp,
        ref other => {
            let name = other.to_string().to_lowercase();
            return lacking(name.split('(').next().unwrap_or(&name));
        }
    })
}

/// The type in which to ask for a column, so that narrow decimals are not widened on the way.
pub fn decoded_type(field: &Field, stored: &StoredType) -> ArrowType {
    let narrow = matches!(physical_type(stored), Some(PhysicalType::INT32 | PhysicalType::INT64));
    match *field.data_type() {
        ArrowType::Decimal128(precision, scale) if narrow => ArrowType::Decimal64(precision, scale),
        ref other => other.clone(),
    }
}

fn physical_type(stored: &StoredType) -> Option<PhysicalType> {
    stored.is_primitive().then(|| stored.get_physical_type())
}

/// A decoded column in the Arrow type of `ty`, which [`sql_type`] gave.
pub fn convert(array: &ArrayRef, ty: DataType, name: &str, path: &str) -> Result<ArrayRef> {
    let target = arrow_type(ty);
    let bounds = ty.bounds().unwrap_or(Bounds::point(0));
    let converted: Option<ArrayRef> = match array.data_type() {
        ArrowType::Decimal64(..) => {
            let values = array.as_primitive::<Decimal64Type>();
            all(values, |value| value.unsigned_abs() <= bounds.max as u64).then(|| array.clone())
        }
        ArrowType::Decimal128(..) => {
            let values = array.as_primitive::<Decimal128Type>();
            all(values, |value| bounds.contains(value)).then(|| match target {
                ArrowType::Decimal64(..) => {
                    let narrow = values.unary::<_, Decimal64Type>(|value| value as i64);
                    Arc::new(narrow.with_data_type(target))
                }
                _ => array.clone(),
            })
        }
        ArrowType::Timestamp(TimeUnit::Nanosecond, _) => {
            let values = array.as_primitive::<TimestampNanosecondType>();
            all(values, |nanos| nanos % NANOS_PER_MICRO == 0).then(|| {
                let micros = |nanos| nanos / NANOS_PER_MICRO;
                Arc::new(values.unary::<_, TimestampMicrosecondType>(micros)) as ArrayRef
            })
        }
        same if *same == target => Some(array.clone()),
        _ => {
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            cast_with_options(array, &target, &strict).ok()
        }
    };
    converted.ok_or_else(|| {
        let overflow = ty == DataType::Timestamp;
        let code = if overflow { SqlState::DATETIME_OVERFLOW } else { SqlState::OUT_OF_RANGE };
        Error::new(
            code,
            format!("a value in column \"{name}\" of \"{path}\" does not fit type {ty}"),
        )
    })
}

/// Whether every value that is not NULL passes.
fn all<T: ArrowPrimitiveType>(array: &PrimitiveArray<T>, test: impl Fn(T::Native) -> bool) -> bool {
    // The first pass has no branches, and nearly always settles it.
    array.values().iter().fold(true, |passed, &value| passed & test(value))
        || array.iter().flatten().all(test)
}
