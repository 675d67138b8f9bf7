//! The SQL types of a file's columns, and the conversion of their values, which changes none.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowPrimitiveType, Decimal64Type, Decimal128Type, Int64Type, Time64MicrosecondType,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_array::{Array, ArrayRef, ListArray, PrimitiveArray};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{DataType as ArrowType, Field, TimeUnit};
use parquet::basic::{LogicalType, Type as PhysicalType};
use parquet::schema::types::Type as StoredType;
use shardlift_builtins::arrow::{arrow_type, value_at};
use shardlift_builtins::{array, text_form};
use shardlift_plan::{Bounds, DataType, Error, Interval, MAX_PRECISION, Result, SqlState};

const NANOS_PER_MICRO: i64 = 1000;
const NANOS_PER_DAY: i64 = Interval::MICROS_PER_DAY * NANOS_PER_MICRO;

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
        ArrowType::Time32(_) | ArrowType::Time64(_) => DataType::Time,
        ArrowType::FixedSizeBinary(16)
            if leaf(stored).get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid) =>
        {
            DataType::Uuid
        }
        ArrowType::Binary | ArrowType::FixedSizeBinary(_) => DataType::Bytea,
        ArrowType::List(ref element) => match sql_type(element, leaf(stored), path) {
            Ok(element) if !element.is_array() => element.array(),
            _ => return lacking("list"),
        },
        // The library would wrap distant dates around, or else drop nanoseconds.
        ArrowType::Timestamp(..) if physical_type(stored) == Some(PhysicalType::INT96) => {
            return lacking("96-bit timestamp");
        }
        ArrowType::Timestamp(_, None) => DataType::Timestamp,
        ArrowType::Timestamp(_, Some(_)) => DataType::TimestampTz,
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

/// The first of the primitive types in a nested one.
fn leaf(mut stored: &StoredType) -> &StoredType {
    while stored.is_group()
        && let Some(first) = stored.get_fields().first()
    {
        stored = first;
    }
    stored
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
                let converted = values.unary::<_, TimestampMicrosecondType>(micros);
                Arc::new(converted.with_data_type(target)) as ArrayRef
            })
        }
        ArrowType::Time32(unit) | ArrowType::Time64(unit) => times(array, *unit),
        ArrowType::Binary => Some(hexadecimal(array.as_binary::<i32>().iter())),
        ArrowType::FixedSizeBinary(_) => Some(hexadecimal(array.as_fixed_size_binary().iter())),
        ArrowType::List(_) => {
            let (lists, element) = (array.as_list::<i32>(), ty.element().unwrap_or(ty));
            Some(arrays(lists, &convert(lists.values(), element, name, path)?, element))
        }
        same if *same == target => Some(array.clone()),
        _ => {
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            cast_with_options(array, &target, &strict).ok()
        }
    };
    converted.ok_or_else(|| {
        let overflow = matches!(ty, DataType::Time | DataType::Timestamp | DataType::TimestampTz);
        let code = if overflow { SqlState::DATETIME_OVERFLOW } else { SqlState::OUT_OF_RANGE };
        Error::new(
            code,
            format!("a value in column \"{name}\" of \"{path}\" does not fit type {ty}"),
        )
    })
}

fn times(array: &ArrayRef, unit: TimeUnit) -> Option<ArrayRef> {
    let nanos_per_unit = match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => NANOS_PER_MICRO,
        TimeUnit::Nanosecond => 1,
    };
    let counts = match array.data_type() {
        ArrowType::Time32(_) => cast(&cast(array, &ArrowType::Int32).ok()?, &ArrowType::Int64),
        _ => cast(array, &ArrowType::Int64),
    };
    let micros = |count: i64| match count.checked_mul(nanos_per_unit) {
        Some(nanos @ 0..=NANOS_PER_DAY) if nanos % NANOS_PER_MICRO == 0 => {
            Ok(nanos / NANOS_PER_MICRO)
        }
        _ => Err(()),
    };
    let times =
        counts.ok()?.as_primitive::<Int64Type>().try_unary::<_, Time64MicrosecondType, _>(micros);
    Some(Arc::new(times.ok()?))
}

/// The texts that `write` makes of the values that are not NULL.
fn texts<T>(values: impl Iterator<Item = Option<T>>, write: impl Fn(T, &mut String)) -> ArrayRef {
    let (mut texts, mut text) = (StringBuilder::new(), String::new());
    for value in values {
        text.clear();
        texts.append_option(value.map(|value| write(value, &mut text)).map(|()| &text));
    }
    Arc::new(texts.finish())
}

fn hexadecimal<'a>(values: impl Iterator<Item = Option<&'a [u8]>>) -> ArrayRef {
    texts(values, text_form::push_hex)
}

fn arrays(lists: &ListArray, elements: &ArrayRef, ty: DataType) -> ArrayRef {
    let spans = lists.offsets().windows(2).enumerate();
    let spans = spans.map(|(row, ends)| lists.is_valid(row).then_some(ends[0]..ends[1]));
    texts(spans, |span, held| {
        span.for_each(|at| array::push(held, &value_at(elements, at as usize, ty)));
    })
}

/// Whether every value that is not NULL passes.
fn all<T: ArrowPrimitiveType>(array: &PrimitiveArray<T>, test: impl Fn(T::Native) -> bool) -> bool {
    // The first pass has no branches, and nearly always settles it.
    array.values().iter().fold(true, |passed, &value| passed & test(value))
        || array.iter().flatten().all(test)
}
