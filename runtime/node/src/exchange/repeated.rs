//! Sends a column with few different texts as a code for each row, and each text once.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{UInt8Type, UInt16Type};
use arrow_array::{Array, ArrayRef, StringArray, UInt8Array};
use arrow_schema::{ArrowError, DataType};
use arrow_select::take::take;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use shardlift_builtins::arrow::Coded;

/// How often the texts must come on average.
const LEAST_REPEATS: usize = 8;
/// With so many, a code takes one byte.
const FEW_TEXTS: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Texts(Vec<String>);

/// The column as it is, unless it has codes in place of its texts.
pub(super) fn spelled_out(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    Coded::of(array).map_or_else(|| Ok(array.clone()), |it| take(it.entries, it.codes, None))
}

/// The codes that a column has already, if its rows are enough to be worth all their entries.
pub(super) fn keep_codes(array: &dyn Array) -> Option<(ArrayRef, Texts)> {
    let coded = Coded::of(array).filter(|it| it.entries.len() * LEAST_REPEATS <= array.len())?;
    let texts = Texts(coded.texts().map(str::to_owned).collect());
    let codes: ArrayRef = match texts.data_type() {
        DataType::UInt8 => Arc::new(coded.codes.unary::<_, UInt8Type>(|code| code as u8)),
        _ => Arc::new(coded.codes.clone()),
    };
    Some((codes, texts))
}

/// Makes codes for a column, if it has few enough texts.
pub(super) fn code(array: &dyn Array) -> Option<(ArrayRef, Texts)> {
    let array = array.as_string_opt::<i32>().filter(|array| array.len() >= 256)?;
    let most = (array.len() / LEAST_REPEATS).min(FEW_TEXTS);
    let (mut texts, mut known) = (Vec::new(), FxHashMap::default());
    let mut codes = Vec::with_capacity(array.len());
    for text in (0..array.len()).map(|row| array.value(row)) {
        codes.push(match known.get(text) {
            Some(&code) => code,
            None if texts.len() == most || text.len() > Coded::LONGEST_ENTRY => return None,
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

    /// Of the codes.
    pub fn data_type(&self) -> DataType {
        if self.0.len() <= FEW_TEXTS { DataType::UInt8 } else { DataType::UInt16 }
    }

    /// The column as [`Coded`], unless the codes cannot be its own.
    pub fn decode(&self, codes: &dyn Array) -> Option<ArrayRef> {
        let codes = match codes.as_primitive_opt::<UInt8Type>() {
            Some(codes) => codes.unary(u16::from),
            None => codes.as_primitive_opt::<UInt16Type>()?.clone(),
        };
        let is_sound = self.0.len() <= Coded::MOST_ENTRIES
            && self.0.iter().all(|text| text.len() <= Coded::LONGEST_ENTRY);
        Coded::array(codes, StringArray::from_iter_values(is_sound.then_some(&self.0)?).into())
    }
}
