//! The SQL types of other programs' Arrow columns, and the conversion of their values, which
//! changes none.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::LargeStringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowPrimitiveType, Date64Type, Decimal64Type, Decimal128Type, Int64Type,
    IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
    TimestampNanosecondType,
};
use arrow_array::{
    Array, ArrayRef, Decimal64Array, Decimal128Array, LargeListArray, PrimitiveArray,
};
use arrow_buffer::{Buffer, IntervalMonthDayNano};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType as ArrowType, Field, TimeUnit};
use shardlift_plan::{Bounds, DataType, Error, Interval, MAX_PRECISION, SqlState, power_of_ten};

use super::{NANOS_PER_MICRO, UUID, arrow_type, value_at};
use crate::simd::Simd;
use crate::{array, text_form};

/// `None` if SQL has no type for the field.
pub fn field_type(field: &Field) -> Option<DataType> {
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
        Duration(_) | Interval(_) => DataType::Interval,
        Dictionary(_, ref values) => sql_type(values)?,
        List(ref item) | LargeList(ref item) | FixedSizeList(ref item, _) => {
            field_type(item).filter(|item| !item.is_array())?.array()
        }
        _ => return None,
    })
}

/// The error for reading a column that has no SQL type.
pub fn unreadable(field: &Field, source: &str) -> Error {
    let (name, ty) = (field.name(), field.data_type().to_string().to_lowercase());
    let ty = ty.split('(').next().unwrap_or(&ty);
    Error::unsupported(format_args!("column \"{name}\" of \"{source}\", of type {ty},"))
        .with_hint("The other columns can be read.")
}

pub fn misfit(ty: DataType, name: &str, source: &str) -> Error {
    use DataType::{Interval, Time, Timestamp, TimestampTz};
    let overflow = matches!(ty, Timestamp | TimestampTz | Time | Interval);
    let code = if overflow { SqlState::DATETIME_OVERFLOW } else { SqlState::OUT_OF_RANGE };
    Error::new(code, format!("a value in column \"{name}\" of \"{source}\" does not fit type {ty}"))
}

/// Whether arrays of this layout are the engine's own, whatever their values.
pub fn is_plain(layout: &ArrowType) -> bool {
    use ArrowType::{Boolean, Date32, Float32, Float64, Int16, Int32, Int64, Utf8};
    matches!(layout, Boolean | Int16 | Int32 | Int64 | Float32 | Float64 | Date32 | Utf8)
}

/// Whether pipelines read arrays of this layout as a `ty`, though it is not the engine's own.
/// They check its values as they go.
pub fn is_read_in_place(layout: &ArrowType, ty: DataType) -> bool {
    use ArrowType::{Decimal128, Dictionary, LargeUtf8, Utf8, Utf8View};
    match *layout {
        LargeUtf8 | Utf8View => ty.is_text(),
        Dictionary(_, ref values) => {
            ty.is_text() && matches!(**values, Utf8 | LargeUtf8 | Utf8View)
        }
        Decimal128(precision, scale) => arrow_type(ty) == ArrowType::Decimal64(precision, scale),
        _ => false,
    }
}

pub fn cast(array: &dyn Array, to: &ArrowType) -> Option<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() }).ok()
}

/// The array as an [`arrow_type`]`(ty)`, unless a value does not fit. `ty` is its own SQL type.
pub fn normalize(array: &ArrayRef, ty: DataType) -> Option<ArrayRef> {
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
        ArrowType::Decimal128(..) if matches!(target, ArrowType::Decimal64(..)) => {
            let mut words = Vec::new();
            narrow(array.as_primitive(), 0..array.len(), &mut words).then(|| {
                let narrowed =
                    Decimal64Array::new(Buffer::from_vec(words).into(), array.nulls().cloned());
                Arc::new(narrowed.with_data_type(target)) as ArrayRef
            })
        }
        ArrowType::Decimal128(..) => {
            let values = array.as_primitive::<Decimal128Type>();
            all(values, |value| bounds.contains(value)).then(|| array.clone())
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
        ArrowType::Duration(unit) => durations(array, *unit),
        ArrowType::Interval(_) => {
            let in_micros = |it: IntervalMonthDayNano| {
                Ok(IntervalMonthDayNano {
                    nanoseconds: micros(it.nanoseconds, TimeUnit::Nanosecond).ok_or(())?,
                    ..it
                })
            };
            let intervals = cast(array, &target)?;
            let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>();
            Some(Arc::new(intervals.try_unary::<_, IntervalMonthDayNanoType, ()>(in_micros).ok()?))
        }
        _ if matches!(ty, DataType::Bytea | DataType::Uuid) => {
            let bytes = cast(array, &ArrowType::LargeBinary)?;
            texts(bytes.as_binary::<i64>().iter(), text_form::push_hex)
        }
        ArrowType::List(item) | ArrowType::LargeList(item) | ArrowType::FixedSizeList(item, _) => {
            let lists = cast(array, &ArrowType::LargeList(item.clone()))?;
            arrays(lists.as_list(), ty.element()?)
        }
        ArrowType::Date64 => {
            let is_whole_days = all(array.as_primitive::<Date64Type>(), |it| it % 86_400_000 == 0);
            cast(array, &target).filter(|_| is_whole_days)
        }
        same if *same == target => Some(array.clone()),
        _ => cast(array, &target),
    }
}

/// Sets `words` to these rows of decimals of up to 18 digits, and says whether they keep to their
/// precision. Kernels rely on that, and Arrow does not hold its values to it.
pub fn narrow(array: &Decimal128Array, rows: Range<usize>, words: &mut Vec<u64>) -> bool {
    const LOW: usize = cfg!(target_endian = "big") as usize;
    // Loops over integers of 128 bits are not vectorized.
    let values: &[[u64; 2]] = bytemuck::cast_slice(&array.values()[rows.clone()]);
    let most = power_of_ten(array.precision()) as u64 - 1;
    // Nor is one that must read `most` through a reference after each store.
    let misfit = move |value: [u64; 2]| {
        let (low, high) = (value[LOW], value[1 - LOW]);
        high.wrapping_add(low >> 63) | (low.wrapping_add(most) | most.wrapping_sub(low)) >> 63
    };
    words.clear();
    words.reserve(values.len());
    let places = words.spare_capacity_mut();
    let misfits = Simd::detect().run(
        #[inline(always)]
        move || {
            let mut misfits = 0;
            for (place, &value) in places.iter_mut().zip(values) {
                place.write(value[LOW]);
                misfits |= misfit(value);
            }
            misfits
        },
    );
    // SAFETY: a word has been written for each value.
    unsafe { words.set_len(values.len()) };
    misfits == 0 || rows.zip(values).all(|(row, &it)| misfit(it) == 0 || array.is_null(row))
}

/// `None` unless it is a whole number of them that fits.
fn micros(count: i64, unit: TimeUnit) -> Option<i64> {
    match unit {
        TimeUnit::Second => count.checked_mul(1_000_000),
        TimeUnit::Millisecond => count.checked_mul(1000),
        TimeUnit::Microsecond => Some(count),
        TimeUnit::Nanosecond => (count % NANOS_PER_MICRO == 0).then_some(count / NANOS_PER_MICRO),
    }
}

fn durations(array: &ArrayRef, unit: TimeUnit) -> Option<ArrayRef> {
    let interval = |count| Ok(IntervalMonthDayNano::new(0, 0, micros(count, unit).ok_or(())?));
    let counts = cast(array, &ArrowType::Int64)?;
    let counts = counts.as_primitive::<Int64Type>();
    Some(Arc::new(counts.try_unary::<_, IntervalMonthDayNanoType, ()>(interval).ok()?))
}

fn times(array: &ArrayRef, unit: TimeUnit) -> Option<ArrayRef> {
    let counts = match array.data_type() {
        ArrowType::Time32(_) => cast(&cast(array, &ArrowType::Int32)?, &ArrowType::Int64),
        _ => cast(array, &ArrowType::Int64),
    };
    let time = |count| {
        micros(count, unit).filter(|it| (0..=Interval::MICROS_PER_DAY).contains(it)).ok_or(())
    };
    let times = counts?.as_primitive::<Int64Type>().try_unary::<_, Time64MicrosecondType, _>(time);
    Some(Arc::new(times.ok()?))
}

/// The texts that `write` makes of the values that are not NULL, if they fit 2 GB.
fn texts<T>(
    values: impl Iterator<Item = Option<T>>,
    write: impl Fn(T, &mut String),
) -> Option<ArrayRef> {
    let (mut texts, mut text) = (LargeStringBuilder::new(), String::new());
    for value in values {
        text.clear();
        texts.append_option(value.map(|value| write(value, &mut text)).map(|()| &text));
    }
    cast(&texts.finish(), &ArrowType::Utf8)
}

fn arrays(lists: &LargeListArray, ty: DataType) -> Option<ArrayRef> {
    // A slice of lists still has all the elements.
    let (first, last) = (lists.offsets()[0], lists.offsets()[lists.len()]);
    let elements = normalize(&lists.values().slice(first as usize, (last - first) as usize), ty)?;
    let spans = lists.offsets().windows(2).enumerate();
    let spans = spans.map(|(row, ends)| lists.is_valid(row).then_some(ends[0]..ends[1]));
    texts(spans, |span, held| {
        span.for_each(|at| array::push(held, &value_at(&elements, (at - first) as usize, ty)));
    })
}

/// Whether every value that is not NULL passes.
fn all<T: ArrowPrimitiveType>(array: &PrimitiveArray<T>, test: impl Fn(T::Native) -> bool) -> bool {
    // The first pass has no branches, and nearly always settles it.
    Simd::detect().run(
        #[inline(always)]
        || array.values().iter().fold(true, |passed, &value| passed & test(value)),
    ) || array.iter().flatten().all(test)
}
