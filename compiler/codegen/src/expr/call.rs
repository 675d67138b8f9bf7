//! Calls to the functions of the builtins' table.

use std::sync::Arc;

use shardlift_builtins::call::{Context, Outcome};
use shardlift_builtins::function::{self, Definition};
use shardlift_builtins::memory::Address;
use shardlift_builtins::row::{Domain, Packing};
use shardlift_plan::{Bounds, DataType, Expr, Function, Value};

use crate::emitter::{Emitter, Word};
use crate::value::Val;

pub fn apply(e: &mut Emitter, function: Function, call: &Expr, args: &[Val]) -> Val {
    let definition = function::definition(function);
    let mut slots: Vec<_> =
        args.iter().zip(&call.args).map(|(arg, expr)| slot(e, arg, expr.ty)).collect();
    let mut entry = definition.entry;
    // A constant that cannot be prepared fails in the general entry, and only if a row reaches it.
    if let Ok(Some(specialized)) = function::specialize(call) {
        entry = specialized.entry;
        let prepared = Arc::as_ptr(&specialized.prepared).cast::<()>() as Address;
        slots.push(vec![e.address_in(prepared, specialized.prepared)]);
    }
    // Any function fails when memory runs out or its query is stopped.
    let (result, is_null) = e.call_entry(entry, &slots, true);
    let bounds = monotonic_bounds(definition, call, args);
    let domain = bounds.map_or(Domain::of(call.ty), Domain::Int);
    let is_wide = call.ty.is_decimal() || call.ty == DataType::Interval;
    let value = Val::load(e, result, 0, &Packing::plain(domain, if is_wide { 16 } else { 8 }));
    value.with_null(definition.may_be_null.then_some(is_null))
}

/// The words of an argument's [`Slot`](shardlift_builtins::call::Slot).
fn slot(e: &mut Emitter, value: &Val, ty: DataType) -> Vec<Word> {
    match value.domain {
        Domain::Text { .. } | Domain::Coded(_) => <[Word; 2]>::from(value.view(e)).into(),
        Domain::Int(_) => vec![e.resize(value.word, ty.is_decimal())],
        Domain::Float | Domain::Interval => vec![value.word],
    }
}

/// A function that never decreases takes its argument's bounds to its result's.
fn monotonic_bounds(definition: &Definition, call: &Expr, args: &[Val]) -> Option<Bounds> {
    let bounds = args.first().filter(|_| definition.monotonic)?.bounds();
    let at = |argument| {
        let mut slot = function::to_slot(&Value::Int(argument), call.args[0].ty);
        // SAFETY: the slot holds the function's one argument, and then its result.
        unsafe {
            let outcome = (definition.entry)(&mut Context::default(), &mut slot);
            (outcome == Outcome::Value).then(|| function::from_slot(slot, call.ty))?.as_int()
        }
    };
    Some(Bounds::new(at(bounds.min)?, at(bounds.max)?))
}
