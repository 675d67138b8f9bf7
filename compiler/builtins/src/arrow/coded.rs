//! Texts that keep their dictionary's codes between pipelines, so that an exchange need not hash,
//! copy and compare each row's text.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt16Type;
use arrow_array::{Array, ArrayRef, DictionaryArray, StringArray, UInt16Array};
use arrow_schema::DataType as ArrowType;

/// Every code names an entry, even under a NULL. No entry is NULL.
#[derive(Clone, Copy)]
pub struct Coded<'a> {
    pub codes: &'a UInt16Array,
    pub entries: &'a StringArray,
}

impl<'a> Coded<'a> {
    /// Each batch hashes all entries, and each parcel carries them.
    pub const MOST_ENTRIES: usize = 1024;
    /// In bytes. It keeps a small message from standing for a huge batch.
    pub const LONGEST_ENTRY: usize = 1024;

    pub fn data_type() -> ArrowType {
        ArrowType::Dictionary(ArrowType::UInt16.into(), ArrowType::Utf8.into())
    }

    /// Of another program's array only the types may be used, because it may have any code under a NULL.
    pub fn of(array: &'a dyn Array) -> Option<Self> {
        let array = array.as_dictionary_opt::<UInt16Type>()?;
        Some(Self { codes: array.keys(), entries: array.values().as_string_opt()? })
    }

    /// `None` unless every code names an entry.
    pub fn array(codes: UInt16Array, entries: Arc<StringArray>) -> Option<ArrayRef> {
        let is_sound = codes.is_empty()
            || usize::from(crate::simd::extremes(codes.values()).1) < entries.len();
        // SAFETY: the codes have just been checked.
        is_sound.then(|| Arc::new(unsafe { DictionaryArray::new_unchecked(codes, entries) }) as _)
    }

    pub fn texts(self) -> impl ExactSizeIterator<Item = &'a str> {
        (0..self.entries.len()).map(|code| self.entries.value(code))
    }

    /// For each row, the item of `table` that belongs to its entry.
    pub fn look_up<T: Copy>(self, table: &[T]) -> impl Iterator<Item = T> {
        self.codes.values().iter().map(|&code| table[usize::from(code)])
    }
}

/// The type that an array would have without codes.
pub fn spelled_type(array: &dyn Array) -> &ArrowType {
    Coded::of(array).map_or(array.data_type(), |coded| coded.entries.data_type())
}
