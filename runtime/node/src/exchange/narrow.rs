//! Sends a column of integers as small offsets from its least value. The network costs several
//! times more for each byte than that does.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{UInt8Type, UInt16Type, UInt32Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, FixedSizeBinaryArray, PrimitiveArray, make_array,
};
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
    /// The low two bytes of all rows, and then the third of each, which vectors can handle.
    Three,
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
        let offset = move |value: &T| N::Native::usize_as(value.offset_from(base) as usize);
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
        0x1_0000..=0xff_ffff => (planes(&values, min, array), Width::Three),
        0x100_0000..=0xffff_ffff if size_of::<T>() > 4 => {
            (offsets::<T, UInt32Type>(&values, min, array), Width::Four)
        }
        _ => return None,
    };
    Some((array, Offsets { base: min.into(), width }))
}

fn planes<T: Integer>(values: &[T], base: T, array: &dyn Array) -> ArrayRef {
    let mut bytes = vec![0; 3 * values.len()];
    let (low, high) = bytes.split_at_mut(2 * values.len());
    let places = low.as_chunks_mut::<2>().0.iter_mut().zip(high);
    Simd::detect().run(
        #[inline(always)]
        move || {
            for ((low, high), value) in places.zip(values) {
                let offset = value.offset_from(base);
                (*low, *high) = ((offset as u16).to_le_bytes(), (offset >> 16) as u8);
            }
        },
    );
    Arc::new(FixedSizeBinaryArray::new(3, Buffer::from_vec(bytes), array.nulls().cloned()))
}

fn from_planes<T: Integer>(base: T, array: &FixedSizeBinaryArray) -> Option<Vec<T>> {
    let (low, high) = array.value_data().get(..3 * array.len())?.split_at(2 * array.len());
    let offsets = low.as_chunks::<2>().0.iter().zip(high);
    let value =
        move |(&low, &high)| base.plus(u32::from(u16::from_le_bytes(low)) | u32::from(high) << 16);
    Some(Simd::detect().run(
        #[inline(always)]
        move || offsets.map(value).collect(),
    ))
}

impl Offsets {
    /// The type of the narrowed column.
    pub fn data_type(self) -> DataType {
        match self.width {
            Width::One => DataType::UInt8,
            Width::Two => DataType::UInt16,
            Width::Three => DataType::FixedSizeBinary(3),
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
                move || offsets.iter().map(move |&offset| base.plus(offset.into())).collect(),
            )
        }
        let base = T::try_from(self.base).ok()?;
        Some(Buffer::from_vec(match self.width {
            Width::One => add(base, array.as_primitive_opt::<UInt8Type>()?.values()),
            Width::Two => add(base, array.as_primitive_opt::<UInt16Type>()?.values()),
            Width::Three => from_planes(base, array.as_fixed_size_binary_opt()?)?,
            Width::Four => add(base, array.as_primitive_opt::<UInt32Type>()?.values()),
        }))
    }
}
