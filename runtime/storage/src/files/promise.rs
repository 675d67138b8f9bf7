//! Holds files to what their footers promise. Kernels are compiled on that word, so no value reaches
//! one before it has been checked here.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt16Array, make_array};
use arrow_buffer::{ArrowNativeType, Buffer};
use rustc_hash::FxHashMap;
use shardlift_builtins::arrow::Values;
use shardlift_builtins::simd::extremes;
use shardlift_plan::{Bounds, ColumnFacts, DataType, Error, Promised, Result, SqlState};

use super::location::Location;

pub const BROKEN_HINT: &str = "The option statistics => false reads a file without them.";

/// Checks one column.
pub struct Warden {
    name: String,
    ty: DataType,
    facts: ColumnFacts,
    /// Set if its texts are passed on as codes.
    codes: Option<FxHashMap<Arc<str>, u16>>,
}

impl Warden {
    pub fn new(promised: &Promised, name: &str, ty: DataType, is_coded: bool) -> Self {
        let entries = promised.dictionary.as_ref().filter(|_| is_coded);
        let codes = entries.map(|entries| entries.iter().cloned().zip(0..).collect());
        Self { name: name.to_owned(), ty, facts: promised.facts, codes }
    }

    pub fn codes(&self) -> bool {
        self.codes.is_some()
    }

    /// Texts as their codes if there is a dictionary, and anything else as it is.
    pub fn encode(&self, array: ArrayRef, file: &Location) -> Result<ArrayRef> {
        let Some((codes, texts)) = self.codes.as_ref().zip(array.as_string_opt::<i32>()) else {
            return Ok(array);
        };
        let coded = texts.iter().map(|text| text.map_or(Some(0), |text| codes.get(text).copied()));
        let coded = coded.collect::<Option<Vec<_>>>().ok_or_else(|| self.broken(file))?;
        Ok(Arc::new(UInt16Array::new(coded.into(), array.nulls().cloned())))
    }

    /// At least one row, in the form in which kernels may have it.
    pub fn admit(&self, array: ArrayRef, file: &Location) -> Result<ArrayRef> {
        if !self.facts.nullable && array.null_count() > 0 {
            return Err(self.broken(file));
        }
        let Some(bounds) = self.facts.bounds else { return self.encode(array, file) };
        let admitted = match Values::of(&array, self.ty) {
            Values::I16(values) => within(&array, values, bounds),
            Values::I32(values) => within(&array, values, bounds),
            Values::I64(values) => within(&array, values, bounds),
            Values::I128(values) => within(&array, values, bounds),
            _ => None,
        };
        admitted.ok_or_else(|| self.broken(file))
    }

    fn broken(&self, file: &Location) -> Error {
        let message =
            format!("the statistics of column \"{}\" in \"{}\" are wrong", self.name, file.name);
        let error = Error::new(SqlState::DATA_CORRUPTED, message).with_hint(BROKEN_HINT);
        file.check().err().unwrap_or(error)
    }
}

/// `None` if a value is out of bounds. What stands under a NULL is brought within them.
fn within<T>(array: &ArrayRef, values: &[T], bounds: Bounds) -> Option<ArrayRef>
where
    T: ArrowNativeType + Ord + TryFrom<i128>,
{
    let (least, greatest) = (T::try_from(bounds.min).ok()?, T::try_from(bounds.max).ok()?);
    let holds = |values: &[T]| {
        let (min, max) = extremes(values);
        least <= min && max <= greatest
    };
    if holds(values) {
        return Some(array.clone());
    }
    let values =
        values.iter().zip(array.nulls()?).map(|(&it, is_valid)| if is_valid { it } else { least });
    let values = Some(values.collect::<Vec<_>>()).filter(|values| holds(values))?;
    let data = array.to_data().into_builder().offset(0).buffers(vec![Buffer::from_vec(values)]);
    data.build().ok().map(make_array)
}
