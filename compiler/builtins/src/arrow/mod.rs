//! The one Arrow type in which the engine holds each SQL type, and the ways [in](import) from and
//! [out](export) to the types of other programs.

mod coded;
pub mod export;
mod foreign;
pub mod import;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowPrimitiveType, Date32Type, Decimal64Type, Decimal128Type, Float32Type, Float64Type,
    Int16Type, Int32Type, Int64Type, IntervalMonthDayNanoType, Time64MicrosecondType,
    TimestampMicrosecondType,
};
use arrow_array::{Array, ArrayRef, BooleanArray, PrimitiveArray, StringArray};
use arrow_buffer::{BooleanBuffer, IntervalMonthDayNano};
use arrow_schema::{DataType as ArrowType, Field, IntervalUnit, Schema, SchemaRef, TimeUnit};
use shardlift_plan::{DataType, Interval, Value};

pub use self::coded::{Coded, spelled_type};
pub use self::foreign::Foreign;

/// The most digits that Arrow's 64-bit decimal holds.
const NARROW_PRECISION: u8 = 18;

const NANOS_PER_MICRO: i64 = 1000;

/// The metadata that marks a field of sixteen bytes as a UUID.
const UUID: (&str, &str) = ("ARROW:extension:name", "arrow.uuid");

/// An INTERVAL's third part counts microseconds, where Arrow means nanoseconds, so that no value
/// is out of range. A BYTEA, a UUID and an array are the text that holds them.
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
        DataType::Text
        | DataType::Varchar(_)
        | DataType::Char(_)
        | DataType::Bytea
        | DataType::Uuid
        | DataType::Array(_) => ArrowType::Utf8,
        DataType::Date => ArrowType::Date32,
        DataType::Timestamp => ArrowType::Timestamp(TimeUnit::Microsecond, None),
        DataType::TimestampTz => ArrowType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        DataType::Time => ArrowType::Time64(TimeUnit::Microsecond),
        DataType::Interval => ArrowType::Interval(IntervalUnit::MonthDayNano),
    }
}

/// The schema of batches inside the engine, whose columns go by position and may all be NULL.
pub fn schema(types: impl IntoIterator<Item = DataType>) -> SchemaRef {
    schema_of(types.into_iter().map(arrow_type))
}

/// As [`schema`], from Arrow's types.
pub fn schema_of(types: impl IntoIterator<Item = ArrowType>) -> SchemaRef {
    let fields = types.into_iter().map(|ty| Field::new("", ty, true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// An array's values by representation. Those of NULL rows are arbitrary.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    Bits(&'a BooleanBuffer),
    I16(&'a [i16]),
    I32(&'a [i32]),
    I64(&'a [i64]),
    I128(&'a [i128]),
    F32(&'a [f32]),
    F64(&'a [f64]),
    Intervals(&'a [IntervalMonthDayNano]),
    Texts(&'a StringArray),
}

impl<'a> Values<'a> {
    /// `array` must be of [`arrow_type`]`(ty)`.
    pub fn of(array: &'a dyn Array, ty: DataType) -> Self {
        fn slice<T: ArrowPrimitiveType>(array: &dyn Array) -> &[T::Native] {
            array.as_primitive::<T>().values()
        }
        match ty {
            DataType::Boolean => Self::Bits(array.as_boolean().values()),
            DataType::SmallInt => Self::I16(slice::<Int16Type>(array)),
            DataType::Integer => Self::I32(slice::<Int32Type>(array)),
            DataType::BigInt => Self::I64(slice::<Int64Type>(array)),
            DataType::Real => Self::F32(slice::<Float32Type>(array)),
            DataType::Double => Self::F64(slice::<Float64Type>(array)),
            DataType::Decimal { precision, .. } if precision <= NARROW_PRECISION => {
                Self::I64(slice::<Decimal64Type>(array))
            }
            DataType::Decimal { .. } => Self::I128(slice::<Decimal128Type>(array)),
            DataType::Text
            | DataType::Varchar(_)
            | DataType::Char(_)
            | DataType::Bytea
            | DataType::Uuid
            | DataType::Array(_) => Self::Texts(array.as_string()),
            DataType::Date => Self::I32(slice::<Date32Type>(array)),
            DataType::Time => Self::I64(slice::<Time64MicrosecondType>(array)),
            DataType::Timestamp | DataType::TimestampTz => {
                Self::I64(slice::<TimestampMicrosecondType>(array))
            }
            DataType::Interval => Self::Intervals(slice::<IntervalMonthDayNanoType>(array)),
        }
    }
}

/// The INTERVAL that an element of an array stands for.
pub fn interval(value: IntervalMonthDayNano) -> Interval {
    Interval { months: value.months, days: value.days, micros: value.nanoseconds }
}

/// One element of an array of [`arrow_type`]`(ty)`.
pub fn value_at(array: &dyn Array, row: usize, ty: DataType) -> Value {
    if array.is_null(row) {
        return Value::Null;
    }
    match Values::of(array, ty) {
        Values::Bits(values) => Value::Int(values.value(row).into()),
        Values::I16(values) => Value::Int(values[row].into()),
        Values::I32(values) => Value::Int(values[row].into()),
        Values::I64(values) => Value::Int(values[row].into()),
        Values::I128(values) => Value::Int(values[row]),
        Values::F32(values) => Value::Float(values[row].into()),
        Values::F64(values) => Value::Float(values[row]),
        Values::Intervals(values) => Value::Interval(interval(values[row])),
        Values::Texts(values) => Value::Text(values.value(row).into()),
    }
}

/// An array of [`arrow_type`]`(ty)`. The values must be of `ty`, and hold less than 2 GB of text.
pub fn array_of<'a>(values: impl Iterator<Item = &'a Value>, ty: DataType) -> ArrayRef {
    fn collect<T: ArrowPrimitiveType>(
        values: impl Iterator<Item = Option<T::Native>>,
        ty: DataType,
    ) -> ArrayRef {
        Arc::new(values.collect::<PrimitiveArray<T>>().with_data_type(arrow_type(ty)))
    }
    let i16_of = |value: &Value| value.as_int().map(|value| value as i16);
    let i32_of = |value: &Value| value.as_int().map(|value| value as i32);
    let i64_of = |value: &Value| value.as_int().map(|value| value as i64);
    let f64_of = |value: &Value| match value {
        Value::Float(value) => Some(*value),
        _ => None,
    };
    let f32_of = |value: &Value| f64_of(value).map(|value| value as f32);
    let interval_of = |value: &Value| match value {
        Value::Interval(it) => Some(IntervalMonthDayNano::new(it.months, it.days, it.micros)),
        _ => None,
    };
    match ty {
        DataType::Boolean => {
            Arc::new(values.map(|value| Some(value.as_int()? != 0)).collect::<BooleanArray>())
        }
        DataType::SmallInt => collect::<Int16Type>(values.map(i16_of), ty),
        DataType::Integer => collect::<Int32Type>(values.map(i32_of), ty),
        DataType::BigInt => collect::<Int64Type>(values.map(i64_of), ty),
        DataType::Real => collect::<Float32Type>(values.map(f32_of), ty),
        DataType::Double => collect::<Float64Type>(values.map(f64_of), ty),
        DataType::Decimal { precision, .. } if precision <= NARROW_PRECISION => {
            collect::<Decimal64Type>(values.map(i64_of), ty)
        }
        DataType::Decimal { .. } => collect::<Decimal128Type>(values.map(Value::as_int), ty),
        DataType::Text
        | DataType::Varchar(_)
        | DataType::Char(_)
        | DataType::Bytea
        | DataType::Uuid
        | DataType::Array(_) => Arc::new(values.map(Value::as_text).collect::<StringArray>()),
        DataType::Date => collect::<Date32Type>(values.map(i32_of), ty),
        DataType::Time => collect::<Time64MicrosecondType>(values.map(i64_of), ty),
        DataType::Timestamp | DataType::TimestampTz => {
            collect::<TimestampMicrosecondType>(values.map(i64_of), ty)
        }
        DataType::Interval => collect::<IntervalMonthDayNanoType>(values.map(interval_of), ty),
    }
}
