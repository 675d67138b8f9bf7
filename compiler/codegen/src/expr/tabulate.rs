//! Calls of columns that have far fewer possible values than there are rows, such as dates or
//! dictionaries' codes. The result for each combination is computed now, and the kernel looks it up.
//! The table also gives the result's exact bounds, or a dictionary of its own.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use shardlift_builtins::call::{Context, Entry, Outcome, Slot};
use shardlift_builtins::column::Dictionary;
use shardlift_builtins::function::{self, Specialized};
use shardlift_builtins::row::Domain;
use shardlift_plan::{Bounds, Column, Expr, ExprKind, Value};

use crate::emitter::{Emitter, Word};
use crate::row::Row;
use crate::value::Val;

/// Each entry of a table must stand in for this many rows.
const ROWS_PER_ENTRY: f64 = 32.0;
const LONGEST_TEXT: usize = 256;

/// Nested calls of columns and literals.
enum Formula {
    /// By its position among the operands.
    Operand(usize),
    Literal(Slot),
    Call {
        entry: Entry,
        args: Vec<Formula>,
        specialized: Option<Specialized>,
    },
}

impl Formula {
    /// `operands` has all of its columns.
    fn of(expr: &Expr, operands: &[Operand]) -> Option<Self> {
        Some(match &expr.kind {
            ExprKind::Column(id) => {
                Self::Operand(operands.iter().position(|it| it.column.id == *id)?)
            }
            ExprKind::Literal(value) if !value.is_null() => {
                Self::Literal(function::to_slot(value, expr.ty))
            }
            ExprKind::Call(function) => {
                let args =
                    expr.args.iter().map(|arg| Self::of(arg, operands)).collect::<Option<_>>()?;
                let specialized = function::specialize(expr).ok()?;
                let entry = specialized
                    .as_ref()
                    .map_or(function::definition(*function).entry, |it| it.entry);
                Self::Call { entry, args, specialized }
            }
            _ => return None,
        })
    }

    /// Pushes its value for combination `number`, if it has one.
    fn push(
        &self,
        operands: &[Operand],
        number: usize,
        stack: &mut Vec<Slot>,
        context: &mut Context,
    ) -> Outcome {
        let (entry, args, specialized) = match self {
            Self::Call { entry, args, specialized } => (entry, args, specialized),
            Self::Operand(position) => {
                stack.push(operands[*position].slot(number));
                return Outcome::Value;
            }
            Self::Literal(slot) => {
                stack.push(*slot);
                return Outcome::Value;
            }
        };
        let (first, mut has_null) = (stack.len(), false);
        for arg in args {
            match arg.push(operands, number, stack, context) {
                Outcome::Failed => return Outcome::Failed,
                outcome => has_null |= outcome == Outcome::Null,
            }
        }
        if has_null {
            return Outcome::Null;
        }
        // A call without arguments needs this slot for its result.
        let prepared = specialized.as_ref().map(|it| Arc::as_ptr(&it.prepared).cast());
        stack.push(Slot { prepared: prepared.unwrap_or(std::ptr::null()) });
        // SAFETY: the slots are filled from the call's arguments, as a kernel fills them.
        let outcome = unsafe { entry(context, stack[first..].as_mut_ptr()) };
        stack.truncate(first + 1);
        outcome
    }
}

/// A column, whose possible values are one digit of a combination's number.
struct Operand {
    column: Column,
    value: Val,
    bounds: Bounds,
    /// The combinations of the operands before it.
    weight: usize,
}

impl Operand {
    fn slot(&self, number: usize) -> Slot {
        let digit = number / self.weight % (self.bounds.span() as usize + 1);
        match &self.value.domain {
            Domain::Coded(dictionary) => Slot { text: dictionary.views()[digit] },
            _ => function::to_slot(&Value::Int(self.bounds.min + digit as i128), self.column.ty),
        }
    }

    /// What the row's value adds to the number of its combination.
    fn share(&self, e: &mut Emitter) -> Word {
        let code = e.add_int(self.value.word, (self.bounds.min as i64).wrapping_neg());
        // Under a NULL, or in the row that stands for no match, the value may be anything.
        let last = e.int(self.bounds.span() as i64);
        let digit = e.least_unsigned(code, last);
        e.mul_int(digit, self.weight as i64)
    }
}

impl Row {
    /// The columns of a call and the number of their combinations, if those are few enough.
    fn operands(&mut self, e: &mut Emitter, call: &Expr) -> Option<(Vec<Operand>, usize)> {
        let mut columns = Vec::new();
        let has_others = call.any(&mut |expr| {
            columns.extend(expr.as_column().filter(|column| !columns.contains(column)));
            !matches!(expr.kind, ExprKind::Column(_) | ExprKind::Literal(_) | ExprKind::Call(_))
        });
        if has_others || columns.is_empty() {
            return None;
        }
        let most = (e.expected_rows / ROWS_PER_ENTRY).min(Dictionary::MAX_ENTRIES as f64);
        let (mut operands, mut weight) = (Vec::new(), 1);
        for column in columns {
            let value = self.get(e, column.id);
            let bounds = value.domain.narrow_bounds();
            let bounds = bounds.filter(|it| (it.span() + 1) as f64 * weight as f64 <= most)?;
            operands.push(Operand { column, value, bounds, weight });
            weight *= bounds.span() as usize + 1;
        }
        Some((operands, weight))
    }

    /// `None` if it does not pay, or if a function fails for a possible combination.
    pub(super) fn tabulated(&mut self, e: &mut Emitter, call: &Expr) -> Option<Val> {
        if e.expected_rows < 256.0 * ROWS_PER_ENTRY || !super::is_remembered(call) {
            return None;
        }
        let (operands, combinations) = self.operands(e, call)?;
        let formula = Formula::of(call, &operands)?;
        let (mut context, mut stack) = (Context::default(), Vec::new());
        let result_for = |number| {
            context.scratch.clear();
            stack.clear();
            match formula.push(&operands, number, &mut stack, &mut context) {
                // SAFETY: the result has the call's type, and its text is still alive.
                Outcome::Value => Some(unsafe { function::from_slot(stack[0], call.ty) })
                    .filter(|it| it.as_text().is_none_or(|text| text.len() <= LONGEST_TEXT)),
                Outcome::Null => Some(Value::Null),
                Outcome::Failed => None,
            }
        };
        let mut results: Vec<Value> = (0..combinations).map(result_for).collect::<Option<_>>()?;
        let nulls = Vec::from_iter(results.iter().map(Value::is_null));
        let stand_in = results.iter().find(|it| !it.is_null())?.clone();
        results.iter_mut().filter(|it| it.is_null()).for_each(|it| *it = stand_in.clone());

        let (mut index, mut null) = (e.int(0), None);
        for operand in &operands {
            let share = operand.share(e);
            (index, null) = (e.add(index, share), e.either(null, operand.value.null));
        }
        if nulls.contains(&true) {
            let byte = e.look_up(nulls, index);
            let gives_null = e.is_nonzero(byte);
            null = e.either(null, Some(gives_null));
        }
        Some(look_up(e, &results, index)?.with_null(null))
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
