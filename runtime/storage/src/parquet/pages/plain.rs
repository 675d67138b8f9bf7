//! Parquet's plain encoding, which dictionaries have too, as Arrow arrays.

use std::sync::Arc;

use arrow_array::{ArrayRef, Decimal64Array, Decimal128Array, Int32Array, StringArray, make_array};
use arrow_buffer::{Buffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType as ArrowType;
use bytes::Bytes;
use parquet::basic::Type as PhysicalType;
use parquet::schema::types::ColumnDescriptor;

/// How a column's values are read.
#[derive(Clone)]
pub enum Plain {
    /// They have this type's own bytes.
    Same(ArrowType, usize),
    /// Integers of a narrower type, in 32 bits.
    Int32,
    Decimal32(ArrowType),
    /// Decimals of so many bytes, the highest first.
    BigEndian(ArrowType, usize),
    Text,
}

impl Plain {
    /// `None` for a column that is left to the library, which would give it as `ty`.
    pub fn of(column: &ColumnDescriptor, ty: &ArrowType) -> Option<Self> {
        use ArrowType::*;
        Some(match (column.physical_type(), ty, column.type_length()) {
            _ if column.max_rep_level() > 0 || column.max_def_level() > 1 => return None,
            (PhysicalType::INT32, Int32 | UInt32 | Date32, _)
            | (PhysicalType::FLOAT, Float32, _) => Self::Same(ty.clone(), 4),
            (PhysicalType::INT64, Int64 | UInt64 | Decimal64(..) | Timestamp(..), _)
            | (PhysicalType::DOUBLE, Float64, _) => Self::Same(ty.clone(), 8),
            (PhysicalType::INT32, Int8 | UInt8 | Int16 | UInt16, _) => Self::Int32,
            (PhysicalType::INT32, Decimal64(..), _) => Self::Decimal32(ty.clone()),
            (PhysicalType::FIXED_LEN_BYTE_ARRAY, Decimal128(..), width @ 1..=16) => {
                Self::BigEndian(ty.clone(), width as usize)
            }
            (PhysicalType::BYTE_ARRAY, Utf8, _) => Self::Text,
            _ => return None,
        })
    }

    /// The values in `bytes`, of which there are at most `most`. `None` if they are damaged.
    pub fn array(&self, bytes: Bytes, most: usize) -> Option<ArrayRef> {
        let ints = || bytes.as_chunks().0.iter().take(most).map(|&int| i32::from_le_bytes(int));
        Some(match self {
            Self::Same(ty, width) => {
                let data = ArrayData::builder(ty.clone()).len(most.min(bytes.len() / width));
                make_array(data.add_buffer(Buffer::from(bytes)).align_buffers(true).build().ok()?)
            }
            Self::Int32 => Arc::new(Int32Array::from_iter_values(ints())),
            Self::Decimal32(ty) => Arc::new(
                Decimal64Array::from_iter_values(ints().map(i64::from)).with_data_type(ty.clone()),
            ),
            Self::BigEndian(ty, width) => {
                let values = bytes.chunks_exact(*width).take(most).map(|value| {
                    value[1..].iter().fold(i128::from(value[0] as i8), |high, &byte| {
                        high << 8 | i128::from(byte)
                    })
                });
                Arc::new(Decimal128Array::from_iter_values(values).with_data_type(ty.clone()))
            }
            Self::Text => Arc::new(texts(&bytes, most)?),
        })
    }
}

fn texts(mut bytes: &[u8], most: usize) -> Option<StringArray> {
    /// Most texts are copied with one move of this many bytes, and the excess is cut off.
    const SHORT: usize = 64;
    i32::try_from(bytes.len()).ok()?;
    let (mut ends, mut text) = (
        Vec::with_capacity(1 + most.min(bytes.len() / 4)),
        Vec::with_capacity(bytes.len() + SHORT),
    );
    ends.push(0);
    while let Some((len, rest)) = bytes.split_first_chunk().filter(|_| ends.len() <= most) {
        let (len, start) = (u32::from_le_bytes(*len) as usize, text.len());
        match rest.first_chunk::<SHORT>() {
            Some(window) if len <= SHORT => text.extend_from_slice(window),
            _ => text.extend_from_slice(rest.get(..len)?),
        }
        text.truncate(start + len);
        ends.push(text.len() as i32);
        bytes = &rest[len..];
    }
    StringArray::try_new(OffsetBuffer::new(ends.into()), text.into(), None).ok()
}
