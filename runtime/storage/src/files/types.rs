//! The SQL types of files' columns, and those that several files' columns have in common.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_schema::Field;
use shardlift_builtins::arrow::import::{cast, field_type, misfit, normalize, unreadable};
use shardlift_builtins::arrow::{array_of, arrow_type};
use shardlift_builtins::text_form;
use shardlift_plan::{DataType, MAX_PRECISION, Result, Value};

pub fn column_type(field: &Field, file: &str) -> Result<DataType> {
    // The reader of Parquet would drop an interval's months.
    let is_read = |ty: &DataType| ty.element().unwrap_or(*ty) != DataType::Interval;
    field_type(field).filter(is_read).ok_or_else(|| unreadable(field, file))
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
