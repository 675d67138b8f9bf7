//! Points a driver's slots into Arrow arrays, a block of rows at a time.
//!
//! Values and the bytes of texts are read where they lie. What Arrow holds in another form than
//! kernels read goes through buffers of one block, which stay in the processor's cache.

use std::hint::select_unpredictable;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, GenericStringArray, OffsetSizeTrait, StringArray, StringViewArray,
    downcast_dictionary_array, downcast_primitive_array,
};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_schema::DataType;
use shardlift_builtins::arrow::import::{is_read_in_place, narrow};
use shardlift_builtins::arrow::{Coded, arrow_type, spelled_type};
use shardlift_builtins::call::TextView;
use shardlift_builtins::column::{BLOCK_ROWS, Dictionary};
use shardlift_builtins::memory::Address;
use shardlift_builtins::row::{Domain, Packing};
use shardlift_codegen::Vector;
use shardlift_plan::{Column, Error, Result, SqlState};

use crate::bits::spread;

pub(crate) struct BatchReader<'a> {
    vectors: &'a [Option<Vector>],
    buffers: Vec<Buffers>,
    /// Each with its NULLs, if it has any. They are let go when they have been read.
    arrays: Vec<(ArrayRef, Option<NullBuffer>)>,
    unread: Range<usize>,
}

#[derive(Default)]
struct Buffers {
    nulls: Vec<u64>,
    /// Booleans, narrowed decimals, or a dictionary's keys or codes.
    words: Vec<u64>,
    views: Vec<TextView>,
    /// For each entry of the array's dictionary, its code in the kernel's. Empty until it is needed.
    translation: Vec<u16>,
}

static NO_NULLS: [u8; BLOCK_ROWS] = [0; _];

impl<'a> BatchReader<'a> {
    pub fn new(vectors: &'a [Option<Vector>]) -> Self {
        let buffers = vectors.iter().map(|_| Buffers::default()).collect();
        Self { vectors, buffers, arrays: Vec::new(), unread: 0..0 }
    }

    /// Whether the arrays have `rows` rows, and layouts in which the pipeline's columns can be read.
    pub fn takes(&self, arrays: &[ArrayRef], rows: usize, columns: &[Column]) -> bool {
        let fits = |((array, column), vector): ((&ArrayRef, &Column), &Option<Vector>)| {
            let layout = spelled_type(array);
            array.len() == rows
                && match vector.as_ref().map(|vector| &vector.packing.domain) {
                    None => true,
                    Some(Domain::Coded(_)) => matches!(layout, DataType::UInt16 | DataType::Utf8),
                    _ => *layout == arrow_type(column.ty) || is_read_in_place(layout, column.ty),
                }
        };
        arrays.len() == columns.len() && arrays.iter().zip(columns).zip(self.vectors).all(fits)
    }

    /// It must [take](Self::takes) the arrays.
    pub fn push(&mut self, arrays: impl Iterator<Item = ArrayRef>, rows: usize) {
        self.arrays.clear();
        self.arrays.extend(arrays.map(|array| {
            let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
            (array, nulls)
        }));
        self.buffers.iter_mut().for_each(|buffers| buffers.translation.clear());
        self.unread = 0..rows;
    }

    pub fn next(&mut self, slots: &mut [usize]) -> Result<Option<usize>> {
        if self.unread.is_empty() {
            self.arrays.clear();
            return Ok(None);
        }
        let rows = self.unread.start..self.unread.end.min(self.unread.start + BLOCK_ROWS);
        let columns = self.vectors.iter().zip(&mut self.buffers).zip(&self.arrays);
        for ((vector, buffers), (array, nulls)) in columns {
            let Some(vector) = vector else { continue };
            slots[vector.values.0] = buffers.values(&**array, rows.clone(), &vector.packing)?;
            if let Some(slot) = vector.nulls {
                slots[slot.0] = nulls.as_ref().map_or(NO_NULLS.as_ptr() as Address, |nulls| {
                    spread(nulls.inner(), rows.clone(), false, &mut buffers.nulls);
                    buffers.nulls.as_ptr() as Address
                });
            }
        }
        self.unread.start = rows.end;
        Ok(Some(rows.len()))
    }
}

impl Buffers {
    /// The address of these rows' values, as `packing` has them.
    fn values(
        &mut self,
        array: &dyn Array,
        rows: Range<usize>,
        packing: &Packing,
    ) -> Result<Address> {
        let Self { words, views, translation, .. } = self;
        views.clear();
        match array.data_type() {
            DataType::Boolean => spread(array.as_boolean().values(), rows, true, words),
            &DataType::Decimal128(precision, scale) if packing.width == 8 => {
                if !narrow(array.as_primitive(), rows, words) {
                    return Err(beyond_precision(precision, scale));
                }
            }
            DataType::Utf8 if let Domain::Coded(dictionary) = &packing.domain => {
                encode(array.as_string(), rows, dictionary, words)?;
            }
            DataType::Dictionary(..)
                if let (Domain::Coded(dictionary), Some(coded)) =
                    (&packing.domain, Coded::of(array)) =>
            {
                if translation.is_empty() {
                    *translation = translate(coded, dictionary)?;
                }
                words.resize(rows.len().div_ceil(4), 0);
                let codes = bytemuck::cast_slice_mut(words).iter_mut();
                let theirs = &coded.codes.values()[rows];
                codes.zip(theirs).for_each(|(code, &it)| *code = translation[usize::from(it)]);
            }
            DataType::Utf8 => consecutive::<i32>(array.as_string(), rows, views),
            DataType::LargeUtf8 => consecutive::<i64>(array.as_string(), rows, views),
            DataType::Utf8View => viewed(array.as_string_view(), rows, views),
            DataType::Dictionary(..) => decode(array, rows, words, views),
            _ => {
                return downcast_primitive_array!(
                    array => Ok(array.values()[rows].as_ptr() as Address),
                    other => Err(Error::internal(format!("a pipeline was given {other}")))
                );
            }
        }
        Ok(if views.is_empty() { words.as_ptr() as Address } else { views.as_ptr() as Address })
    }
}

fn beyond_precision(precision: u8, scale: i8) -> Error {
    let message = format!("a value does not fit its column's type numeric({precision},{scale})");
    Error::new(SqlState::OUT_OF_RANGE, message)
}

/// Looks up each text's code, of two bytes.
fn encode(
    texts: &StringArray,
    rows: Range<usize>,
    dictionary: &Dictionary,
    words: &mut Vec<u64>,
) -> Result<()> {
    words.resize(rows.len().div_ceil(4), 0);
    for (code, row) in bytemuck::cast_slice_mut::<_, u16>(words).iter_mut().zip(rows) {
        *code = match dictionary.find(texts.value(row)) {
            Some(found) => found as u16,
            None if texts.is_null(row) => 0,
            None => return Err(missing_text()),
        };
    }
    Ok(())
}

/// Each entry's code in `dictionary`, which need not have those that no row uses.
fn translate(coded: Coded, dictionary: &Dictionary) -> Result<Vec<u16>> {
    let found: Vec<_> = coded.texts().map(|text| dictionary.find(text)).collect();
    if found.contains(&None)
        && coded.codes.iter().flatten().any(|code| found[usize::from(code)].is_none())
    {
        return Err(missing_text());
    }
    Ok(found.iter().map(|code| code.unwrap_or(0) as u16).collect())
}

fn missing_text() -> Error {
    Error::internal("a text is missing from its column's dictionary")
}

fn consecutive<O: OffsetSizeTrait>(
    texts: &GenericStringArray<O>,
    rows: Range<usize>,
    views: &mut Vec<TextView>,
) {
    let (first, offsets) = (texts.value_data().as_ptr(), texts.value_offsets());
    let spans = offsets[rows.clone()].iter().zip(&offsets[rows.start + 1..=rows.end]);
    views.extend(spans.map(move |(&start, &end)| between(first, start, end)));
}

/// The texts at these places.
fn scattered<O: OffsetSizeTrait>(
    texts: &GenericStringArray<O>,
    rows: impl Iterator<Item = usize>,
    views: &mut Vec<TextView>,
) {
    let (first, offsets) = (texts.value_data().as_ptr(), texts.value_offsets());
    views.extend(rows.map(move |row| between(first, offsets[row], offsets[row + 1])));
}

#[inline(always)]
fn between<O: OffsetSizeTrait>(first: *const u8, start: O, end: O) -> TextView {
    // No offset is negative, and vectors widen faster without a sign.
    let widen = |it: O| it.as_usize() & usize::MAX >> (usize::BITS as usize - 8 * size_of::<O>());
    TextView { bytes: first.wrapping_add(widen(start)), len: widen(end - start) }
}

/// Short texts lie in their view and long ones in a buffer, in no order that could be foreseen.
fn viewed(texts: &StringViewArray, rows: impl Iterator<Item = usize>, views: &mut Vec<TextView>) {
    const LONGEST_INLINE: usize = 12;
    let (all, buffers) = (&texts.views()[..], texts.data_buffers());
    views.extend(rows.map(|row| {
        let view = &all[row];
        let [len, buffer, offset] = [0, 64, 96].map(|shift| (view >> shift) as u32 as usize);
        let (is_inline, inline) = (len <= LONGEST_INLINE, std::ptr::from_ref(view).cast::<u8>());
        let buffer = buffers.get(select_unpredictable(is_inline, 0, buffer));
        let outside = buffer.map_or(inline, |buffer| buffer.as_ptr()).wrapping_add(offset);
        TextView { bytes: select_unpredictable(is_inline, inline.wrapping_add(4), outside), len }
    }));
}

/// Looks up a dictionary's texts. The key under a NULL may be anything.
fn decode(array: &dyn Array, rows: Range<usize>, keys: &mut Vec<u64>, views: &mut Vec<TextView>) {
    let entries = array.as_any_dictionary().values();
    let Some(last) = entries.len().checked_sub(1) else {
        return views.resize(rows.len(), TextView::new(""));
    };
    keys.clear();
    downcast_dictionary_array!(
        array => keys.extend(array.keys().values()[rows].iter().map(|key| key.as_usize().min(last) as u64)),
        _ => unreachable!("it is a dictionary")
    );
    let keys = keys.iter().map(|&key| key as usize);
    match (entries.as_string_opt::<i32>(), entries.as_string_opt::<i64>()) {
        (Some(texts), _) => scattered(texts, keys, views),
        (_, Some(texts)) => scattered(texts, keys, views),
        _ => viewed(entries.as_string_view(), keys, views),
    }
}
