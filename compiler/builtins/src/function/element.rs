//! Puts a value into an array and takes one out, with a function for each way of filling a slot.

use std::borrow::Cow;

use shardlift_plan::{DataType, Expr, ExprKind, Result, Value};

use super::decimal::{Decimal, Fixed};
use super::signature::{Array, Output, Slots, buffer};
use super::{Definition, call_as, define, definition};
use crate::array::{self, Item, elements};
use crate::call::{Context, Outcome, TextView};
use crate::row::{NARROW, float_order};

pub(super) const FUNCTIONS: &[Definition] = &[
    define("array_of_int", Narrow).internal(),
    define("array_of_decimal", |it: Decimal| built(array::push_int, it.units)).internal(),
    define("array_of_float", |float| Narrow(float_order(float))).internal(),
    define("array_of_text", |text: &str| built(array::push_text, text)).internal(),
    define("array_of_interval", |interval| built(array::push_interval, interval)).internal(),
    define("element_int", |array, index| Some(at(array, index)?.int()? as i64)).internal(),
    define("element_decimal", |array, index| at(array, index)?.int().map(Fixed::<38, 0>))
        .internal(),
    define("element_float", |array, index| at(array, index)?.float()).internal(),
    define("element_text", element_text).internal(),
    define("element_interval", |array, index| at(array, index)?.interval()).internal(),
];

/// Which member of a family of functions handles elements of this type.
fn for_type(family: &str, ty: DataType) -> String {
    let kind = match ty {
        DataType::Decimal { .. } => "decimal",
        DataType::Interval => "interval",
        _ if ty.is_float() => "float",
        _ if ty.is_held_as_text() => "text",
        _ => "int",
    };
    format!("{family}_{kind}")
}

/// `ARRAY[element]`, which is never NULL. An array is taken for the text that holds it.
pub fn singleton(element: Expr) -> Expr {
    let ty = element.ty.array();
    if let Some(value) = element.as_literal() {
        return Expr::literal(array::of([value]), ty);
    }
    let of_value = singleton_unless_null(element, ty);
    let of_null = Expr::literal(array::of([&Value::Null]), ty);
    Expr::new(ExprKind::Coalesce, vec![of_value, of_null], ty)
}

/// `ARRAY[element]` as a `ty`, or NULL if the element is.
pub fn singleton_unless_null(element: Expr, ty: DataType) -> Expr {
    call_as(&for_type("array_of", element.ty), vec![element], ty)
}

/// The number of up to 64 bits of which `array` is the [`singleton_unless_null`], if it is one.
pub fn sole_number(array: &Expr) -> Option<&Expr> {
    let ExprKind::Call(function) = array.kind else { return None };
    let is_narrow = |number: &&Expr| number.ty.bounds().is_none_or(|it| it.within(NARROW));
    let name = definition(function).name;
    array
        .args
        .first()
        .filter(|_| matches!(name, "array_of_int" | "array_of_decimal" | "array_of_float"))
        .filter(is_narrow)
}

/// `array[index]`, for an integer index and elements of type `ty`.
pub fn element_at(array: Expr, index: Expr, ty: DataType) -> Expr {
    call_as(&for_type("element", ty), vec![array, index], ty)
}

/// The array of one integer, which is written where it will stay.
struct Narrow(i64);

impl Output for Narrow {
    const TYPE: DataType = super::ANY_ARRAY;

    #[inline(always)]
    fn store(self, slots: &mut Slots, context: &mut Context) -> Result<Outcome> {
        let (element, len) = array::narrow_element(self.0);
        let bytes = context.scratch.room(element.len())?;
        // SAFETY: the room is new, and large enough.
        unsafe { *bytes.cast() = element };
        Ok(slots.give_text(TextView { bytes, len }))
    }
}

fn built<T>(push: impl Fn(&mut String, T), element: T) -> Array<String> {
    let mut array = buffer();
    push(&mut array, element);
    Array(array)
}

fn at(array: Array<&str>, index: i64) -> Option<Item<'_>> {
    elements(array.0).nth(usize::try_from(index).ok()?.checked_sub(1)?)
}

fn element_text(array: Array<&str>, index: i64) -> Option<Cow<'_, str>> {
    at(array, index)?.text()
}
