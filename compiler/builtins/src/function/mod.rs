//! The table of scalar functions.

use std::any::Any;
use std::sync::Arc;

use shardlift_plan::{DataType, Expr, Function, Result, Value};

use crate::call::{Entry, Slot, TextView};
use crate::like::Like;

/// One overload.
#[derive(Clone, Copy)]
pub struct Definition {
    pub name: &'static str,
    pub entry: Entry,
    /// Whether it can give NULL for arguments that are not.
    pub may_be_null: bool,
    pub may_fail: bool,
    /// Whether it has one argument, that and the result have bounds, and it never decreases.
    pub monotonic: bool,
}

/// A call's entry once its constant arguments are prepared. It takes the usual slots and then one
/// whose `prepared` is the data pointer of the `Arc`.
pub struct Specialized {
    pub entry: Entry,
    pub prepared: Arc<dyn Any + Send + Sync>,
}

static TABLE: &[Definition] = &[];

pub fn definition(function: Function) -> &'static Definition {
    &TABLE[usize::from(function.index)]
}

/// Prepares a call's constant arguments, if its function gains by that.
pub fn specialize(_call: &Expr) -> Result<Option<Specialized>> {
    Ok(None)
}

/// The operand and pattern of a case-sensitive LIKE with a constant pattern.
pub fn as_like(_expr: &Expr) -> Option<(&Expr, Like)> {
    None
}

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
            _ if ty.is_text() => Value::Text(slot.text.as_str().into()),
            _ => Value::Int(slot.int.into()),
        }
    }
}
