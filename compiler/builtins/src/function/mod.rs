//! The table of scalar functions.
//!
//! A function is a safe Rust function and one line in its module's `FUNCTIONS`. Its SQL signature
//! and its [`Entry`] follow from the Rust types. Every function is NULL when an argument is.

mod array;
mod binary;
mod case;
mod cast;
mod catalog;
mod convert;
mod decimal;
mod element;
mod field;
mod format;
mod gathered;
mod host;
mod math;
mod memo;
mod pattern;
mod quote;
#[cfg(test)]
mod reference;
mod regexp;
mod series;
mod signature;
mod slot;
mod statistics;
#[cfg(test)]
mod tests;
mod text;
mod time;
mod zoned;

use std::any::Any;
use std::sync::{Arc, LazyLock};

pub(crate) use case::{as_lowered, with_lowered};
pub use cast::{cast, unrounded_cast};
pub use catalog::{dictionary, name_key, type_name};
pub use decimal::{Decimal, decimal_type, whole_digits};
pub use element::{element_at, singleton, singleton_unless_null, sole_number};
pub use gathered::order_letter;
pub use host::Host;
pub use math::negative_root;
pub use pattern::as_like;
pub use quote::{quoted_name, reserved_words};
use rustc_hash::FxHashMap;
use shardlift_plan::{DataType, Error, Expr, ExprKind, Function, Result, Value};
use signature::define;
pub use signature::{ANY_ARRAY, ANY_ELEMENT, ELEMENT_TYPE, NULLABLE_TEXT};
pub use slot::{from_slot, to_slot};
pub use text::{concatenate_all, is_concatenation};
pub use time::{now, zone};

use crate::call::{Context, Entry, Outcome, Slot};

/// One overload.
#[derive(Clone, Copy)]
pub struct Definition {
    pub name: &'static str,
    /// A decimal type stands for every decimal type, and TEXT for every text type.
    pub parameters: &'static [DataType],
    pub entry: Entry,
    /// Whether it can give NULL for arguments that are not.
    pub may_be_null: bool,
    pub may_fail: bool,
    /// Whether it has one argument, that and the result have bounds, and it never decreases.
    pub monotonic: bool,
    /// Whether its one argument is a timestamp of which only the day counts.
    pub is_by_day: bool,
    /// Whether SQL reaches it only through syntax, and not by its name.
    pub internal: bool,
    volatile: bool,
    returns: Returns,
    specialize: Option<fn(&Expr) -> Option<Specialized>>,
}

#[derive(Clone, Copy)]
enum Returns {
    Always(DataType),
    /// A decimal whose type follows from the arguments.
    Decimal(fn(&[Expr]) -> DataType),
}

impl Definition {
    const fn monotonic(self) -> Self {
        Self { monotonic: true, ..self }
    }

    const fn by_day(self) -> Self {
        Self { is_by_day: true, ..self }
    }

    const fn volatile(self) -> Self {
        Self { volatile: true, ..self }
    }

    const fn internal(self) -> Self {
        Self { internal: true, ..self }
    }

    /// The type must hold every result, unless it has all 38 digits.
    const fn returning(self, ty: fn(&[Expr]) -> DataType) -> Self {
        Self { returns: Returns::Decimal(ty), ..self }
    }

    const fn specialized_by(self, specialize: fn(&Expr) -> Option<Specialized>) -> Self {
        Self { specialize: Some(specialize), ..self }
    }
}

/// A call's entry once its constant arguments are prepared. It takes the usual slots and then one
/// whose `prepared` is the data pointer of the `Arc`.
pub struct Specialized {
    pub entry: Entry,
    pub prepared: Arc<dyn Any + Send + Sync>,
}

/// By the headings of the reference.
const MODULES: &[(&str, &[&[Definition]])] = &[
    ("Numbers", &[decimal::FUNCTIONS, math::FUNCTIONS, gathered::FUNCTIONS, statistics::FUNCTIONS]),
    ("Text", &[text::FUNCTIONS, quote::FUNCTIONS]),
    ("Patterns", &[pattern::FUNCTIONS, regexp::FUNCTIONS]),
    ("Bytes and UUIDs", &[binary::FUNCTIONS]),
    (
        "Dates and times",
        &[time::FUNCTIONS, field::FUNCTIONS, field::FIELDS.as_flattened(), field::TRUNCATIONS],
    ),
    ("Formatting", &[format::FUNCTIONS, catalog::FUNCTIONS, zoned::FUNCTIONS]),
    ("Arrays", &[array::FUNCTIONS, element::FUNCTIONS, series::FUNCTIONS]),
    ("Casts", &[cast::FUNCTIONS, convert::FUNCTIONS]),
];

static TABLE: LazyLock<Vec<Definition>> =
    LazyLock::new(|| MODULES.iter().flat_map(|(_, modules)| modules.concat()).collect());

static BY_NAME: LazyLock<FxHashMap<&str, Vec<Function>>> = LazyLock::new(|| {
    let mut by_name = FxHashMap::<_, Vec<_>>::default();
    for (index, Definition { name, volatile, .. }) in (0..).zip(TABLE.iter().copied()) {
        by_name.entry(name).or_default().push(Function { index, volatile });
    }
    by_name
});

pub fn definition(function: Function) -> &'static Definition {
    if function == host::FUNCTION { &host::DEFINITION } else { &TABLE[usize::from(function.index)] }
}

pub fn definitions() -> &'static [Definition] {
    &TABLE
}

/// The functions of this name. An operator's name is its symbol.
pub fn overloads(name: &str) -> &'static [Function] {
    BY_NAME.get(name).map_or(&[], Vec::as_slice)
}

/// A call. Each argument must fill a slot as its parameter's type does, and lie within that type.
///
/// A slot does not know its scale, so a decimal argument is followed by a literal that does. If
/// the scale of the result depends on the arguments, it comes last.
pub fn call(function: Function, args: Vec<Expr>) -> Expr {
    let (ty, last) = match definition(function).returns {
        Returns::Always(ty) => (ty, None),
        Returns::Decimal(derive) => (derive(&args), Some(derive(&args).scale())),
    };
    let mut slots = Vec::with_capacity(args.len());
    for arg in args {
        let scale = arg.ty.is_decimal().then(|| integer(arg.ty.scale()));
        slots.push(arg);
        slots.extend(scale);
    }
    slots.extend(last.map(integer));
    Expr::new(ExprKind::Call(function), slots, ty)
}

/// A call of the function `name`, which has no overloads, as an expression of type `ty`.
/// The caller answers for the types of the arguments and of the result.
pub fn call_as(name: &str, args: Vec<Expr>, ty: DataType) -> Expr {
    debug_assert_eq!(overloads(name).len(), 1, "{name}");
    let call = Expr { ty, ..call(overloads(name)[0], args) };
    debug_assert!(is_well_formed(overloads(name)[0], &call.args, ty), "{call:?}");
    call
}

/// Whether these are slots that [`call`] could have made for a function of the table, and `ty`
/// reads its result. The entry takes both on trust.
pub fn is_well_formed(function: Function, args: &[Expr], ty: DataType) -> bool {
    let Some(definition) = TABLE.get(usize::from(function.index)) else { return false };
    let slot = |ty: DataType| (ty.held(), ty.is_decimal());
    let (scale, mut given) = (slot(DataType::Integer), args.iter().map(|arg| slot(arg.ty)));
    let mut takes = |wanted| given.next() == Some(wanted);
    let takes_all = definition.parameters.iter().all(|&parameter| match parameter {
        ELEMENT_TYPE => takes(slot(DataType::BigInt)),
        _ => takes(slot(parameter)) && (!parameter.is_decimal() || takes(scale)),
    });
    let gives = match definition.returns {
        Returns::Always(own) => slot(own) == slot(ty),
        Returns::Decimal(_) => takes(scale) && ty.is_decimal(),
    };
    takes_all && gives && given.next().is_none() && function.volatile == definition.volatile
}

/// A type as the argument of a call.
pub fn type_code(ty: DataType) -> Expr {
    Expr::literal(Value::Int(ty.code().into()), DataType::BigInt)
}

fn integer(value: impl Into<i128>) -> Expr {
    Expr::literal(Value::Int(value.into()), DataType::Integer)
}

/// Prepares a call's constant arguments, if its function gains by that.
pub fn specialize(call: &Expr) -> Result<Option<Specialized>> {
    let ExprKind::Call(function) = call.kind else { return Ok(None) };
    debug_assert!(function == host::FUNCTION || is_well_formed(function, &call.args, call.ty));
    Ok(definition(function).specialize.and_then(|specialize| specialize(call)))
}

/// The value of a call whose arguments are all literals, and `None` for any other expression.
/// This is how a literal becomes one of another type.
pub fn apply_to_literals(call: &Expr) -> Option<Result<Value>> {
    let ExprKind::Call(function @ Function { volatile: false, .. }) = call.kind else {
        return None;
    };
    let slot = |arg: &Expr| Some(to_slot(arg.as_literal()?, arg.ty));
    let mut slots: Vec<Slot> = call.args.iter().map(slot).collect::<Option<_>>()?;
    if call.args.iter().any(|arg| arg.as_literal() == Some(&Value::Null)) {
        return Some(Ok(Value::Null));
    }
    slots.resize(slots.len().max(1), Slot { wide: 0 });
    let mut context = Context::default();
    // SAFETY: the slots are filled from the call's arguments, as a kernel fills them.
    Some(match unsafe { (definition(function).entry)(&mut context, slots.as_mut_ptr()) } {
        // SAFETY: the result has the call's type, and its text lives in `call` or `context`.
        Outcome::Value => Ok(unsafe { from_slot(slots[0], call.ty) }),
        Outcome::Null => Ok(Value::Null),
        Outcome::Failed => Err(context.error.unwrap_or_else(|| Error::internal("a call failed"))),
    })
}
