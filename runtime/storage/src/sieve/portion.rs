//! Some rows of a column, whose values need not have been looked up yet.

use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_select::take::take;
use shardlift_plan::{Error, Result};

pub enum Portion {
    Values(ArrayRef),
    /// The place of each row's value in a pool, which is not empty. A NULL has place 0.
    Places {
        pool: ArrayRef,
        places: UInt32Array,
        is_dictionary: bool,
    },
}

impl Portion {
    /// The values of the `wanted` rows, or of all.
    pub fn values(&self, wanted: Option<&UInt32Array>) -> Result<ArrayRef> {
        let pick =
            |array: &dyn Array, rows: &dyn Array| take(array, rows, None).map_err(Error::internal);
        match (self, wanted) {
            (Self::Values(values), None) => Ok(values.clone()),
            (Self::Values(values), Some(wanted)) => pick(values, wanted),
            (Self::Places { pool, places, .. }, None) => pick(pool, places),
            (Self::Places { pool, places, .. }, Some(wanted)) => pick(pool, &pick(places, wanted)?),
        }
    }
}
