//! One column of the rows that a writer has taken and not yet made into a segment.

use arrow_array::Array;
use arrow_buffer::{ArrowNativeType, Buffer, IntervalMonthDayNano, NullBuffer, NullBufferBuilder};
use shardlift_builtins::arrow::{Values, arrow_type, interval};
use shardlift_builtins::column::{BLOCK_ROWS, Coding};
use shardlift_builtins::placement::{float_word, number_word};
use shardlift_plan::{DataType, Error, Result, Value};

use super::coder::ColumnCoder;
use super::encoded::Encoded;
use super::integers;
use super::texts::Texts;
use crate::statistics::{Distinct, sampled_text};

/// Its buffers serve one segment after another.
pub struct PendingColumn {
    ty: DataType,
    values: Pending,
    nulls: NullBufferBuilder,
}

enum Pending {
    Integers(Vec<i64>),
    Wide(Vec<i128>),
    Reals(Vec<f32>),
    Doubles(Vec<f64>),
    Intervals(Vec<IntervalMonthDayNano>),
    Texts(Texts),
}

impl PendingColumn {
    pub fn new(ty: DataType) -> Self {
        let values = match ty {
            DataType::Real => Pending::Reals(Vec::new()),
            DataType::Double => Pending::Doubles(Vec::new()),
            DataType::Interval => Pending::Intervals(Vec::new()),
            _ if ty.is_held_as_text() => Pending::Texts(Texts::new()),
            _ if arrow_type(ty).primitive_width() == Some(16) => Pending::Wide(Vec::new()),
            _ => Pending::Integers(Vec::new()),
        };
        Self { ty, values, nulls: NullBufferBuilder::new(0) }
    }

    pub fn append(&mut self, array: &dyn Array) -> Result<()> {
        use Pending::{Doubles, Integers, Intervals, Reals, Texts, Wide};
        match (&mut self.values, Values::of(array, self.ty)) {
            (Integers(own), Values::Bits(new)) => own.extend(new.iter().map(i64::from)),
            (Integers(own), Values::I16(new)) => own.extend(new.iter().map(|&v| i64::from(v))),
            (Integers(own), Values::I32(new)) => own.extend(new.iter().map(|&v| i64::from(v))),
            (Integers(own), Values::I64(new)) => own.extend_from_slice(new),
            (Wide(own), Values::I128(new)) => own.extend_from_slice(new),
            (Reals(own), Values::F32(new)) => own.extend_from_slice(new),
            (Doubles(own), Values::F64(new)) => own.extend_from_slice(new),
            (Intervals(own), Values::Intervals(new)) => own.extend_from_slice(new),
            (Texts(own), Values::Texts(new)) => own.append(new),
            _ => return Err(Error::internal(format_args!("no coding for type {}", self.ty))),
        }
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => self.nulls.append_buffer(nulls),
            None => self.nulls.append_n_non_nulls(array.len()),
        }
        Ok(())
    }

    /// Roughly the bytes held.
    pub fn size(&self) -> usize {
        match &self.values {
            Pending::Texts(texts) => texts.size(),
            _ => self.nulls.len() * size_of::<i64>(),
        }
    }

    /// One value, as a sample holds it.
    pub fn sample(&self, row: usize) -> Value {
        if !self.nulls.is_valid(row) {
            return Value::Null;
        }
        match &self.values {
            Pending::Integers(values) => Value::Int(values[row].into()),
            Pending::Wide(values) => Value::Int(values[row]),
            Pending::Reals(values) => Value::Float(values[row].into()),
            Pending::Doubles(values) => Value::Float(values[row]),
            Pending::Intervals(values) => Value::Interval(interval(values[row])),
            Pending::Texts(texts) => sampled_text(texts.get(row)),
        }
    }

    /// Codes the rows, of which there must be some, and forgets them.
    pub fn take(&mut self, coder: &ColumnCoder) -> (Encoded, Option<NullBuffer>) {
        let own_nulls = self.nulls.finish();
        let nulls = own_nulls.as_ref();
        let all_null = nulls.is_some_and(|nulls| nulls.null_count() == nulls.len());
        let encoded = match &mut self.values {
            Pending::Integers(values) => drain(values, nulls, |values| {
                integers::encode(values, all_null, self.ty, &coder.integers)
            }),
            Pending::Wide(values) => drain(values, nulls, |values| {
                integers::encode_wide(values, all_null, self.ty, &coder.integers)
            }),
            Pending::Reals(values) => {
                drain(values, nulls, |values| plain(values, |value| float_word(value.into())))
            }
            Pending::Doubles(values) => drain(values, nulls, |values| plain(values, float_word)),
            Pending::Intervals(values) => drain(values, nulls, |values| {
                plain(values, |value| number_word(interval(value).length(), 0))
            }),
            Pending::Texts(texts) => {
                let encoded = texts.encode(nulls, coder);
                texts.clear();
                encoded
            }
        };
        (encoded, own_nulls)
    }
}

fn drain<T: ArrowNativeType>(
    values: &mut Vec<T>,
    nulls: Option<&NullBuffer>,
    encode: impl FnOnce(&[T]) -> Encoded,
) -> Encoded {
    if let Some(nulls) = nulls {
        replace_nulls(values, nulls);
    }
    let encoded = encode(values);
    values.clear();
    encoded
}

/// Gives each NULL a value of its own block, or else of the segment, or else zero. Bounds and
/// distinct counts can then be taken without a look at which rows are NULL.
fn replace_nulls<T: ArrowNativeType>(values: &mut [T], nulls: &NullBuffer) {
    let fallback = nulls.valid_indices().next().map_or_else(T::default, |row| values[row]);
    for (block, values) in values.chunks_mut(BLOCK_ROWS).enumerate() {
        let valid = nulls.inner().slice(block * BLOCK_ROWS, values.len());
        let stand_in = valid.set_indices().next().map_or(fallback, |row| values[row]);
        (!&valid).set_indices().for_each(|row| values[row] = stand_in);
    }
}

fn plain<T: ArrowNativeType>(values: &[T], word: impl Fn(T) -> u64) -> Encoded {
    let distinct = Distinct::of(values.iter().map(|&value| word(value)));
    let coding = Coding::Plain { width: size_of::<T>() as u8 };
    Encoded::new(coding, Buffer::from_slice_ref(values), distinct)
}
