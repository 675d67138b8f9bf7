//! Values to slots and back.

use shardlift_plan::{DataType, Value};

use crate::call::{Slot, TextView};

/// The slot of a value that is not NULL. A text's borrows from `value`.
pub fn to_slot(value: &Value, ty: DataType) -> Slot {
    match value {
        Value::Null => Slot { wide: 0 },
        Value::Int(wide) if ty.is_decimal() => Slot { wide: *wide },
        Value::Int(int) => Slot { int: *int as i64 },
        Value::Float(float) => Slot { float: *float },
        Value::Text(text) => Slot { text: TextView::new(text) },
        Value::Interval(interval) => Slot { interval: *interval },
    }
}

/// # Safety
/// `slot` must hold a value of type `ty`, and any text that it points to must be alive.
pub unsafe fn from_slot(slot: Slot, ty: DataType) -> Value {
    // SAFETY: the caller's promise.
    unsafe {
        match ty {
            DataType::Decimal { .. } => Value::Int(slot.wide),
            DataType::Interval => Value::Interval(slot.interval),
            _ if ty.is_float() => Value::Float(slot.float),
            _ if ty.is_held_as_text() => Value::Text(slot.text.as_str().into()),
            _ => Value::Int(slot.int.into()),
        }
    }
}
