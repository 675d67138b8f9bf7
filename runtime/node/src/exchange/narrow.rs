//! Sends a column of integers as small offsets from its least value. The network costs several
//! times more for each byte than that does.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{UInt8Type, UInt16Type, UInt32Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, make_array};
use arrow_buffer::{ArrowNativeType, Buffer, ScalarBuffer};
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};
use shardlift_builtins::simd::{Simd, extremes};

/// Fewer rows would save less than the work costs.
const LEAST_ROWS: usize = 256;

/// How a column was narrowed.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Offsets {
    base: i128,
    width: Width,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Width {
    One,
    Two,
    Four,
}

trait Integer: ArrowNativeType + Ord + Into<i128> + TryFrom<i128> {
    /// The low bits of `self - base`.
    fn offset_from(self, base: Self) -> u32;
    fn plus(self, offset: u32) -> Self;
}

macro_rules! integers {
    ($($int:ty),+) => {$(
        impl Integer for $int {
            fn offset_from(self, base: Self) -> u32 {
                self.wrapping_sub(base) as u32
            }

            fn plus(self, offset: u32) -> Self {
                self.wrapping_add(offset as Self)
            }
        }
    )+};
}

integers!(i32, i64, i128);

/// The bytes of a type that is an integer underneath and may be worth narrowing.
fn integer_width(ty: &DataType) -> Option<usize> {
    let is_integer = !ty.is_floating() && !matches!(ty, DataType::Interval(_));
    ty.primitive_width().filter(|&width| is_integer && width >= 4)
}

/// The narrowed column, if that is smaller.
pub(super) fn narrow(array: &dyn Array) -> Option<(ArrayRef, Offsets)> {
    match integer_width(array.data_type()).filter(|_| array.len() >= LEAST_ROWS)? {
        4 => narrow_as::<i32>(array),
        8 => narrow_as::<i64>(array),
        _ => narrow_as::<i128>(array),
    }
}

fn narrow_as<T: Integer>(array: &dyn Array) -> Option<(ArrayRef, Offsets)> {
    fn offsets<T: Integer, N: ArrowPrimitiveType>(
        values: &[T],
        base: T,
        array: &dyn Array,
    ) -> ArrayRef {
        let offset = |value: &T| N::Native::usize_as(value.offset_from(base) as usize);
        let offsets: Vec<_> = Simd::detect().run(
            #[inline(always)]
            || values.iter().map(offset).collect(),
        );
        Arc::new(PrimitiveArray::<N>::new(offsets.into(), array.nulls().cloned()))
    }
    let data = array.to_data();
    let values = ScalarBuffer::<T>::new(data.buffers()[0].clone(), data.offset(), data.len());
    let (min, max) = extremes(&values);
    let (array, width) = match max.into().abs_diff(min.into()) {
        ..=0xff => (offsets::<T, UInt8Type>(&values, min, array), Width::One),
        0x100..=0xffff => (offsets::<T, UInt16Type>(&values, min, array), Width::Two),
        0x1_0000..=0xffff_ffff if size_of::<T>() > 4 => {
            (offsets::<T, UInt32Type>(&values, min, array), Width::Four)
        }
        _ => return None,
    };
    Some((array, Offsets { base: min.into(), width }))
}

impl Offsets {
    /// The type of the narrowed column.
    pub fn data_type(self) -> DataType {
        match self.width {
            Width::One => DataType::UInt8,
            Width::Two => DataType::UInt16,
            Width::Four => DataType::UInt32,
        }
    }

    /// The column as it was, unless it cannot have been of type `ty`.
    pub fn widen(self, array: &dyn Array, ty: &DataType) -> Option<ArrayRef> {
        let values = match integer_width(ty)? {
            4 => self.values::<i32>(array),
            8 => self.values::<i64>(array),
            _ => self.values::<i128>(array),
        };
        let data = array.to_data().into_builder().data_type(ty.clone()).offset(0);
        data.buffers(vec![values?]).build().ok().map(make_array)
    }

    fn values<T: Integer>(self, array: &dyn Array) -> Option<Buffer> {
        fn add<T: Integer, N: Copy + Into<u32>>(base: T, offsets: &[N]) -> Vec<T> {
            Simd::detect().run(
                #[inline(always)]
                || offsets.iter().map(|&offset| base.plus(offset.into())).collect(),
            )
        }
        let base = T::try_from(self.base).ok()?;
        Some(Buffer::from_vec(match self.width {
            Width::One => add(base, array.as_primitive_opt::<UInt8Type>()?.values()),
            Width::Two => add(base, array.as_primitive_opt::<UInt16Type>()?.values()),
            Width::Four => add(base, array.as_primitive_opt::<UInt32Type>()?.values()),
        }))
    }
}
