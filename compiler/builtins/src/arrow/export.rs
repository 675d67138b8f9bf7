//! The engine's columns in the Arrow types that other programs expect.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal64Type, Decimal128Type, IntervalMonthDayNanoType};
use arrow_array::{
    Array, ArrayRef, BinaryArray, FixedSizeBinaryArray, ListArray, RecordBatch, RecordBatchOptions,
};
use arrow_buffer::{IntervalMonthDayNano, OffsetBuffer};
use arrow_schema::{DataType as ArrowType, Field, SchemaRef};
use shardlift_plan::{DataType, Error, Result, SqlState};

use super::{NANOS_PER_MICRO, UUID, array_of, arrow_type};
use crate::array;

const UUID_BYTES: i32 = 16;

/// The field of a column that [`standard`] has converted.
pub fn field(name: &str, ty: DataType) -> Field {
    let field = |layout| Field::new(name, layout, true);
    match ty {
        // Most programs know no narrower decimals.
        DataType::Decimal { precision, scale } => {
            field(ArrowType::Decimal128(precision, scale as i8))
        }
        DataType::Bytea => field(ArrowType::Binary),
        DataType::Uuid => {
            let mark = std::collections::HashMap::from([(UUID.0.to_owned(), UUID.1.to_owned())]);
            field(ArrowType::FixedSizeBinary(UUID_BYTES)).with_metadata(mark)
        }
        DataType::Array(element) => field(ArrowType::List(item(element.ty()).into())),
        _ => field(arrow_type(ty)),
    }
}

fn item(ty: DataType) -> Field {
    field(Field::LIST_FIELD_DEFAULT_NAME, ty)
}

/// Converts a column of [`arrow_type`]`(ty)`. Most need nothing done.
pub fn standard(column: ArrayRef, ty: DataType) -> Result<ArrayRef> {
    Ok(match ty {
        DataType::Decimal { .. } => match column.as_primitive_opt::<Decimal64Type>() {
            Some(narrow) => {
                let wide = narrow.unary::<_, Decimal128Type>(i128::from);
                Arc::new(wide.with_data_type(item(ty).data_type().clone()))
            }
            None => column,
        },
        DataType::Bytea => binaries(&column),
        DataType::Uuid => {
            let uuids = column.as_string::<i32>().iter().map(|held| held.map(bytes));
            let uuids = FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, UUID_BYTES);
            Arc::new(uuids.map_err(Error::internal)?)
        }
        DataType::Interval => {
            let intervals = column.as_primitive::<IntervalMonthDayNanoType>();
            Arc::new(intervals.try_unary::<_, IntervalMonthDayNanoType, _>(in_nanoseconds)?)
        }
        DataType::Array(element) => {
            let (offsets, items) = elements(&column, element.ty());
            let (field, items) = (item(element.ty()), standard(items, element.ty())?);
            Arc::new(ListArray::new(field.into(), offsets, items, column.nulls().cloned()))
        }
        _ => column,
    })
}

/// Converts `rows` rows of these types. `schema` has their [fields](field).
pub fn batch(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
    types: impl Iterator<Item = DataType>,
) -> Result<RecordBatch> {
    let columns = columns.into_iter().zip(types).map(|(column, ty)| standard(column, ty));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &options)
        .map_err(Error::internal)
}

fn in_nanoseconds(held: IntervalMonthDayNano) -> Result<IntervalMonthDayNano> {
    let nanoseconds = held.nanoseconds.checked_mul(NANOS_PER_MICRO).ok_or_else(|| {
        Error::new(SqlState::DATETIME_OVERFLOW, "an interval has too many hours for Arrow's type")
            .with_hint(
                "Its hours must be under 292 years. Apply justify_hours, or cast it to text.",
            )
    })?;
    Ok(IntervalMonthDayNano { nanoseconds, ..held })
}

/// Of a column of BYTEA.
pub fn binaries(column: &dyn Array) -> ArrayRef {
    Arc::new(BinaryArray::from_iter(column.as_string::<i32>().iter().map(|held| held.map(bytes))))
}

fn bytes(hex: &str) -> Vec<u8> {
    let nibble = |digit: u8| (digit & 15) + 9 * (digit >> 6);
    hex.as_bytes().chunks_exact(2).map(|pair| nibble(pair[0]) << 4 | nibble(pair[1])).collect()
}

/// Where each of a column of arrays ends, and all their elements as an [`arrow_type`]`(element)`.
pub fn elements(column: &dyn Array, element: DataType) -> (OffsetBuffer<i32>, ArrayRef) {
    let mut items = Vec::new();
    let offsets = OffsetBuffer::from_lengths(column.as_string::<i32>().iter().map(|held| {
        let before = items.len();
        items.extend(array::values(held.unwrap_or(""), element));
        items.len() - before
    }));
    (offsets, array_of(items.iter(), element))
}
