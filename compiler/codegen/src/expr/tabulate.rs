//! Calls of a value that has far fewer possibilities than there are rows, such as a date or a
//! dictionary's code. The function is called once for each now, and the kernel looks its result up.
//! The table also gives the result's exact bounds, or a dictionary of its own.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use shardlift_builtins::call::{Context, Entry, Outcome, Slot};
use shardlift_builtins::column::Dictionary;
use shardlift_builtins::function::{self, Specialized};
use shardlift_builtins::row::Domain;
use shardlift_plan::{Bounds, Expr, ExprKind, Value};

use crate::emitter::{Emitter, Word};
use crate::row::Row;
use crate::value::Val;

/// Each entry of a table must stand in for this many rows.
const ROWS_PER_ENTRY: f64 = 32.0;
const MOST_ENTRIES: u128 = Dictionary::MAX_ENTRIES as u128;
const LONGEST_TEXT: usize = 256;

/// A call whose arguments but one are literals.
struct Link {
    entry: Entry,
    slots: Vec<Slot>,
    operand: usize,
    _prepared: Option<Specialized>,
}

impl Link {
    fn of(call: &Expr) -> Option<(Self, &Expr)> {
        let ExprKind::Call(function @ shardlift_plan::Function { volatile: false, .. }) = call.kind
        else {
            return None;
        };
        let mut operands = call
            .args
            .iter()
            .enumerate()
            .filter(|(_, arg)| arg.as_literal().is_none_or(Value::is_null));
        let (operand, expr) = operands.next().filter(|_| operands.next().is_none())?;
        let slot = |arg: &Expr| function::to_slot(arg.as_literal().unwrap_or(&Value::Null), arg.ty);
        let (mut slots, mut entry): (Vec<_>, _) =
            (call.args.iter().map(slot).collect(), function::definition(function).entry);
        let prepared = function::specialize(call).ok()?;
        if let Some(specialized) = &prepared {
            entry = specialized.entry;
            slots.push(Slot { prepared: Arc::as_ptr(&specialized.prepared).cast() });
        }
        Some((Self { entry, slots, operand, _prepared: prepared }, expr))
    }
}

impl Row {
    /// `None` if it does not pay, or if the function fails or is NULL for a possible operand.
    pub(super) fn tabulated(&mut self, e: &mut Emitter, call: &Expr) -> Option<Val> {
        if e.expected_rows < 256.0 * ROWS_PER_ENTRY {
            return None;
        }
        let (mut links, mut column) = (Vec::new(), call);
        while let Some((link, operand)) = Link::of(column).filter(|_| links.len() < 8) {
            links.push(link);
            column = operand;
        }
        let operand = self.get(e, column.as_column()?.id);
        let bounds = operand.domain.narrow_bounds()?;
        if bounds.span() >= MOST_ENTRIES || bounds.span() as f64 * ROWS_PER_ENTRY > e.expected_rows
        {
            return None;
        }
        let (mut context, mut slots) = (Context::default(), Vec::new());
        let mut result_for = |code: i128| {
            context.scratch.clear();
            let mut value = match &operand.domain {
                Domain::Coded(dictionary) => Slot { text: dictionary.views()[code as usize] },
                _ => function::to_slot(&Value::Int(code), column.ty),
            };
            for link in links.iter().rev() {
                slots.clone_from(&link.slots);
                slots[link.operand] = value;
                // SAFETY: the slots are filled from the call's arguments, as a kernel fills them.
                (unsafe { (link.entry)(&mut context, slots.as_mut_ptr()) } == Outcome::Value)
                    .then_some(())?;
                value = slots[0];
            }
            // SAFETY: the result has the call's type, and its text is still alive.
            Some(unsafe { function::from_slot(value, call.ty) })
                .filter(|it| it.as_text().is_none_or(|text| text.len() <= LONGEST_TEXT))
        };
        let results: Vec<Value> =
            (bounds.min..=bounds.max).map(&mut result_for).collect::<Option<_>>()?;
        let code = e.add_int(operand.word, (bounds.min as i64).wrapping_neg());
        // Under a NULL, or in the row that stands for no match, the operand may be anything.
        let last = e.int(bounds.span() as i64);
        let index = e.least_unsigned(code, last);
        Some(look_up(e, &results, index)?.with_null(operand.null))
    }
}

fn look_up(e: &mut Emitter, results: &[Value], index: Word) -> Option<Val> {
    match results[0] {
        Value::Int(_) => {
            let table: Vec<i64> = results
                .iter()
                .map(|value| value.as_int()?.try_into().ok())
                .collect::<Option<_>>()?;
            let bounds =
                table.iter().map(|&value| Bounds::point(value.into())).reduce(Bounds::union)?;
            Some(Val::new(e.look_up(table, index), Domain::Int(bounds)))
        }
        Value::Float(_) => {
            let bits =
                |value: &Value| if let Value::Float(float) = value { float.to_bits() } else { 0 };
            let word = e.look_up(results.iter().map(bits).collect(), index);
            Some(Val::new(e.reinterpret(word), Domain::Float))
        }
        Value::Text(_) => {
            let (mut entries, mut codes) = (Vec::new(), FxHashMap::default());
            let table = results.iter().filter_map(Value::as_text).map(|text| {
                *codes.entry(text).or_insert_with(|| {
                    entries.push(text);
                    (entries.len() - 1) as u16
                })
            });
            let code = e.look_up(table.collect(), index);
            Some(Val::new(code, Domain::Coded(Arc::new(Dictionary::new(entries.iter().copied())))))
        }
        _ => None,
    }
}
