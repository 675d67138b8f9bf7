//! Sends a column with few different texts as one byte for each row, and each text once.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt8Type;
use arrow_array::{Array, ArrayRef, StringArray, UInt8Array};
use arrow_select::take::take;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// How often the texts must come on average.
const LEAST_REPEATS: usize = 8;
/// Keeps a small message from standing for a huge batch.
const LONGEST: usize = 1024;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Texts(Vec<String>);

/// The column's codes, if it has few enough texts.
pub(super) fn code(array: &dyn Array) -> Option<(ArrayRef, Texts)> {
    let array = array.as_string_opt::<i32>().filter(|array| array.len() >= 256)?;
    let most = (array.len() / LEAST_REPEATS).min(256);
    let (mut texts, mut known) = (Vec::new(), FxHashMap::default());
    let mut codes = Vec::with_capacity(array.len());
    for text in (0..array.len()).map(|row| array.value(row)) {
        codes.push(match known.get(text) {
            Some(&code) => code,
            None if texts.len() == most || text.len() > LONGEST => return None,
            None => {
                texts.push(text.to_owned());
                *known.entry(text).or_insert((texts.len() - 1) as u8)
            }
        });
    }
    Some((Arc::new(UInt8Array::new(codes.into(), array.nulls().cloned())), Texts(texts)))
}

impl Texts {
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|text| text.len() + 1).sum()
    }

    /// The column as it was, unless the codes cannot be its own.
    pub fn decode(&self, codes: &dyn Array) -> Option<ArrayRef> {
        let codes = codes.as_primitive_opt::<UInt8Type>()?;
        let greatest = codes.values().iter().copied().max().unwrap_or(0);
        let is_sound =
            usize::from(greatest) < self.0.len() && self.0.iter().all(|it| it.len() <= LONGEST);
        take(&StringArray::from_iter_values(is_sound.then_some(&self.0)?), codes, None).ok()
    }
}
