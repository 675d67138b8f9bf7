//! The SQL types of Arrow's columns, and the conversion of their values, which changes none.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowPrimitiveType, Decimal64Type, Decimal128Type, Int64Type, Time64MicrosecondType,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_array::{Array, ArrayRef, LargeListArray, PrimitiveArray};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType as ArrowType, Field, TimeUnit};
use shardlift_builtins::arrow::{array_of, arrow_type, value_at};
use shardlift_builtins::simd::Simd;
use shardlift_builtins::{array, text_form};
use shardlift_plan::{Bounds, DataType, Error, Interval, MAX_PRECISION, Result, SqlState, Value};

const NANOS_PER_MICRO: i64 = 1000;
const NANOS_PER_DAY: i64 = Interval::MICROS_PER_DAY * NANOS_PER_MICRO;

/// The metadata that marks a field of sixteen bytes as a UUID.
const UUID: (&str, &str) = ("ARROW:extension:name", "arrow.uuid");

pub fn column_type(field: &Field, file: &str) -> Result<DataType> {
    field_type(field).ok_or_else(|| {
        let (name, ty) = (field.name(), field.data_type().to_string().to_lowercase());
        let ty = ty.split('(').next().unwrap_or(&ty);
        Error::unsupported(format_args!("column \"{name}\" of \"{file}\", of type {ty},"))
            .with_hint("The other columns can be read.")
    })
}

fn field_type(field: &Field) -> Option<DataType> {
    let is_uuid = field.metadata().get(UUID.0).is_some_and(|name| name == UUID.1);
    match field.data_type() {
        ArrowType::FixedSizeBinary(16) if is_uuid => Some(DataType::Uuid),
        other => sql_type(other),
    }
}

fn sql_type(ty: &ArrowType) -> Option<DataType> {
    use ArrowType::*;
    Some(match *ty {
        Boolean => DataType::Boolean,
        Int8 | UInt8 | Int16 => DataType::SmallInt,
        UInt16 | Int32 => DataType::Integer,
        UInt32 | Int64 => DataType::BigInt,
        UInt64 => DataType::Decimal { precision: 20, scale: 0 },
        Float16 | Float32 => DataType::Real,
        Float64 => DataType::Double,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale) => {
            let is_valid = (1..=MAX_PRECISION).contains(&precision) && scale as u8 <= precision;
            is_valid.then_some(DataType::Decimal { precision, scale: scale as u8 })?
        }
        Utf8 | LargeUtf8 | Utf8View | Null => DataType::Text,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => DataType::Bytea,
        Date32 | Date64 => DataType::Date,
        Time32(_) | Time64(_) => DataType::Time,
        Timestamp(_, None) => DataType::Timestamp,
        Timestamp(_, Some(_)) => DataType::TimestampTz,
        Dictionary(_, ref values) => sql_type(values)?,
        List(ref item) | LargeList(ref item) | FixedSizeList(ref item, _) => {
            field_type(item).filter(|item| !item.is_array())?.array()
        }
        _ => return None,
    })
}

/// The type that holds every value of two others.
pub fn common_type(a: DataType, b: DataType) -> Option<DataType> {
    let whole_digits = |ty| match ty {
        DataType::SmallInt => Some(5),
        DataType::Integer => Some(10),
        DataType::BigInt => Some(19),
        DataType::Decimal { precision, scale } => Some(precision - scale),
        _ => None,
    };
    let is_pair = |one, other| (a, b) == (one, other) || (a, b) == (other, one);
    match () {
        _ if a == b => Some(a),
        _ if a.is_integer() && b.is_integer() => {
            [a, b].into_iter().max_by_key(|&it| whole_digits(it))
        }
        _ if [a, b].iter().all(|ty| ty.is_float() || ty.is_integer()) => Some(DataType::Double),
        _ if is_pair(DataType::Date, DataType::Timestamp) => Some(DataType::Timestamp),
        _ => {
            let scale = a.scale().max(b.scale());
            let precision = whole_digits(a)?.max(whole_digits(b)?) + scale;
            (precision <= MAX_PRECISION).then_some(DataType::Decimal { precision, scale })
        }
    }
}

fn misfit(ty: DataType, name: &str, file: &str) -> Error {
    let overflow = matches!(ty, DataType::Timestamp | DataType::TimestampTz | DataType::Time);
    let code = if overflow { SqlState::DATETIME_OVERFLOW } else { SqlState::OUT_OF_RANGE };
    Error::new(code, format!("a value in column \"{name}\" of \"{file}\" does not fit type {ty}"))
}

/// A decoded column in the Arrow type of `ty`, which is its own SQL type.
pub fn convert(array: &ArrayRef, ty: DataType, name: &str, file: &str) -> Result<ArrayRef> {
    normalize(array, ty).ok_or_else(|| misfit(ty, name, file))
}

/// A converted column as one of a [`common_type`], or of any type if it is text.
pub fn widen(
    array: ArrayRef,
    own: DataType,
    ty: DataType,
    name: &str,
    file: &str,
) -> Result<ArrayRef> {
    if own == ty {
        return Ok(array);
    }
    if let Some(texts) = array.as_string_opt::<i32>() {
        let values =
            texts.iter().map(|it| it.map_or(Ok(Value::Null), |it| text_form::parse(it, ty)));
        let values = values.collect::<Result<Vec<_>>>();
        let values = values.map_err(|error| {
            error.with_detail(format!("It is in column \"{name}\" of \"{file}\"."))
        })?;
        return Ok(array_of(values.iter(), ty));
    }
    let wider = cast(&array, &arrow_type(ty));
    // A large integer may have no float.
    let is_exact =
        |wider: &ArrayRef| cast(wider, array.data_type()).is_some_and(|back| *back == *array);
    wider
        .filter(|wider| own != DataType::BigInt || is_exact(wider))
        .ok_or_else(|| misfit(ty, name, file))
}

fn cast(array: &dyn Array, to: &ArrowType) -> Option<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() }).ok()
}

/// `ty` is the array's own SQL type.
fn normalize(array: &ArrayRef, ty: DataType) -> Option<ArrayRef> {
    let (target, bounds) = (arrow_type(ty), ty.bounds().unwrap_or(Bounds::point(0)));
    match array.data_type() {
        ArrowType::Dictionary(_, values) => normalize(&cast(array, values)?, ty),
        &ArrowType::Decimal32(precision, scale) => {
            normalize(&cast(array, &ArrowType::Decimal128(precision, scale))?, ty)
        }
        ArrowType::Decimal64(..) => {
            let fits = |value: i64| value.unsigned_abs() <= bounds.max as u64;
            all(array.as_primitive::<Decimal64Type>(), fits).then(|| array.clone())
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
                let micros = values.unary::<_, TimestampMicrosecondType>(|it| it / NANOS_PER_MICRO);
                Arc::new(micros.with_data_type(target)) as ArrayRef
            })
        }
        // An instant is the same in every zone, so only its unit is converted.
        ArrowType::Timestamp(unit, Some(_)) => {
            let plain = cast(&cast(array, &ArrowType::Int64)?, &ArrowType::Timestamp(*unit, None))?;
            let micros = cast(&plain, &arrow_type(DataType::Timestamp))?;
            let micros = micros.as_primitive::<TimestampMicrosecondType>().clone();
            Some(Arc::new(micros.with_data_type(target)))
        }
        ArrowType::Time32(unit) | ArrowType::Time64(unit) => times(array, *unit),
        _ if matches!(ty, DataType::Bytea | DataType::Uuid) => {
            let bytes = cast(array, &ArrowType::LargeBinary)?;
            Some(texts(bytes.as_binary::<i64>().iter(), text_form::push_hex))
        }
        ArrowType::List(item) | ArrowType::LargeList(item) | ArrowType::FixedSizeList(item, _) => {
            let lists = cast(array, &ArrowType::LargeList(item.clone()))?;
            arrays(lists.as_list(), ty.element()?)
        }
        same if *same == target => Some(array.clone()),
        _ => cast(array, &target),
    }
}

fn times(array: &ArrayRef, unit: TimeUnit) -> Option<ArrayRef> {
    let nanos_per_unit = match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => NANOS_PER_MICRO,
        TimeUnit::Nanosecond => 1,
    };
    let counts = match array.data_type() {
        ArrowType::Time32(_) => cast(&cast(array, &ArrowType::Int32)?, &ArrowType::Int64),
        _ => cast(array, &ArrowType::Int64),
    };
    let micros = |count: i64| match count.checked_mul(nanos_per_unit) {
        Some(nanos @ 0..=NANOS_PER_DAY) if nanos % NANOS_PER_MICRO == 0 => {
            Ok(nanos / NANOS_PER_MICRO)
        }
        _ => Err(()),
    };
    let times =
        counts?.as_primitive::<Int64Type>().try_unary::<_, Time64MicrosecondType, _>(micros);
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

fn arrays(lists: &LargeListArray, ty: DataType) -> Option<ArrayRef> {
    // A slice of lists still has all the elements.
    let (first, last) = (lists.offsets()[0], lists.offsets()[lists.len()]);
    let elements = normalize(&lists.values().slice(first as usize, (last - first) as usize), ty)?;
    let spans = lists.offsets().windows(2).enumerate();
    let spans = spans.map(|(row, ends)| lists.is_valid(row).then_some(ends[0]..ends[1]));
    Some(texts(spans, |span, held| {
        span.for_each(|at| array::push(held, &value_at(&elements, (at - first) as usize, ty)));
    }))
}

/// Whether every value that is not NULL passes.
fn all<T: ArrowPrimitiveType>(array: &PrimitiveArray<T>, test: impl Fn(T::Native) -> bool) -> bool {
    // The first pass has no branches, and nearly always settles it.
    Simd::detect().run(
        #[inline(always)]
        || array.values().iter().fold(true, |passed, &value| passed & test(value)),
    ) || array.iter().flatten().all(test)
}
