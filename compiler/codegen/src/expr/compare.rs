//! Comparisons and IN lists.

use std::sync::Arc;

use shardlift_builtins::helpers::{self, ValueSet};
use shardlift_builtins::memory::Address;
use shardlift_builtins::row::Domain;
use shardlift_builtins::scan::TextTest;
use shardlift_plan::{Bounds, Comparison, DataType, Expr, Value};

use super::float;
use super::logic::Truth;
use super::text::{LONGEST_INLINE_TEXT, is_text};
use crate::emitter::{Emitter, Flag};
use crate::row::Row;
use crate::value::Val;

/// Longer lists are searched by hashing.
const LONGEST_CHAIN: usize = 8;

impl Row {
    pub(super) fn compare(
        &mut self,
        e: &mut Emitter,
        comparison: Comparison,
        left: &Expr,
        right: &Expr,
    ) -> Truth {
        let a = self.evaluate(e, left);
        let is_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
        let (holds, null) = match right.as_literal().and_then(Value::as_text) {
            Some(text) if is_equality && text.len() <= LONGEST_INLINE_TEXT => {
                let same = e.unless(a.null, |e| is_text(e, &a, text));
                (if comparison == Comparison::Equal { same } else { e.not(same) }, a.null)
            }
            _ => {
                let b = self.evaluate(e, right);
                let null = e.either(a.null, b.null);
                (e.unless(null, |e| holds(e, comparison, &a, &b)), null)
            }
        };
        Truth::new(e, holds, null)
    }

    /// Tests a coded column against constants by testing each entry of its dictionary now.
    pub(super) fn test_by_code(&mut self, e: &mut Emitter, expr: &Expr) -> Option<Truth> {
        let operand =
            self.get(e, expr.args.first().filter(|arg| arg.ty.is_held_as_text())?.as_column()?.id);
        let Domain::Coded(dictionary) = &operand.domain else { return None };
        let (_, test) = TextTest::of(expr)?;
        let answers: Vec<u8> =
            dictionary.entries().map(|entry| test.passes(entry).into()).collect();
        let mut passing = (0..answers.len()).filter(|&code| answers[code] == 1);
        let holds = match (passing.next(), passing.next()) {
            (Some(only), None) => e.equals_int(operand.word, only as i64),
            _ => {
                let answer = e.look_up(answers, operand.word);
                e.is_nonzero(answer)
            }
        };
        Some(Truth::new(e, holds, operand.null))
    }
}

/// Compares two values whose NULLs the mask excludes.
fn holds(e: &mut Emitter, comparison: Comparison, a: &Val, b: &Val) -> Flag {
    let is_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
    let (a, b) = match (&a.domain, &b.domain) {
        (Domain::Coded(x), Domain::Coded(y)) if is_equality && Arc::ptr_eq(x, y) => {
            (a.word, b.word)
        }
        (Domain::Float, Domain::Float) => return float::holds(e, comparison, a.word, b.word),
        _ if a.is_text() => {
            let ((a, a_len), (b, b_len)) = (a.view(e), b.view(e));
            if is_equality {
                let same_len = e.compare(Comparison::Equal, a_len, b_len);
                (e.masked(Some(same_len), |e| e.call(helpers::SAME_BYTES, [a, b, a_len])), e.int(1))
            } else {
                (e.call(helpers::COMPARE_TEXT, [a, a_len, b, b_len]), e.int(0))
            }
        }
        _ => (a.comparable(e).word, b.comparable(e).word),
    };
    e.compare(comparison, a, b)
}

/// Whether `a = b` is true or, if `null_safe`, whether they are not distinct.
pub fn equal(e: &mut Emitter, a: &Val, b: &Val, null_safe: bool) -> Flag {
    let null = e.either(a.null, b.null);
    let same = e.unless(null, |e| holds(e, Comparison::Equal, a, b));
    let same = e.and_not(same, null);
    let both_null = a.null.zip(b.null).filter(|_| null_safe).map(|(a, b)| e.and(a, b));
    both_null.map_or(same, |both_null| e.or(same, both_null))
}

pub fn in_list(e: &mut Emitter, operand: &Val, values: &[Value], ty: DataType) -> Truth {
    let is_short =
        |value: &Value| value.as_text().is_none_or(|text| text.len() <= LONGEST_INLINE_TEXT);
    let found = e.unless(operand.null, |e| {
        let operand = operand.decoded(e).comparable(e);
        if values.len() <= LONGEST_CHAIN && values.iter().all(is_short) {
            let none = e.flag(false);
            return values.iter().fold(none, |found, value| {
                let same = match value.as_text() {
                    Some(text) => is_text(e, &operand, text),
                    None => {
                        let value = Val::literal(e, value, ty);
                        holds(e, Comparison::Equal, &operand, &value)
                    }
                };
                e.or(found, same)
            });
        }
        if let Some(found) = ty.bounds().and_then(|_| in_bitmap(e, &operand, values)) {
            return found;
        }
        let set = Arc::new(ValueSet::new(values));
        let set = e.address_in(Arc::as_ptr(&set) as Address, set);
        let (helper, (a, b)) = match operand.is_text() {
            true => (helpers::TEXT_IN_SET, operand.view(e)),
            false => (helpers::NUMBER_IN_SET, e.halves(operand.word)),
        };
        let found = e.call(helper, [set, a, b]);
        e.is_nonzero(found)
    });
    Truth::new(e, found, operand.null)
}

/// Whether an integer is among the values, unless those lie too far apart.
fn in_bitmap(e: &mut Emitter, operand: &Val, values: &[Value]) -> Option<Flag> {
    const MOST_BITS: f64 = (1 << 20) as f64;
    let possible = operand.domain.narrow_bounds()?;
    let values = values.iter().filter_map(Value::as_int).filter(|&it| possible.contains(it));
    let bounds = values.clone().map(Bounds::point).reduce(Bounds::union)?;
    if bounds.span() as f64 > (64.0 * e.expected_rows).min(MOST_BITS) {
        return None;
    }
    // The bit after the last stands for all other integers.
    let outside = bounds.span() as usize + 1;
    let mut words = vec![0_u64; outside / 64 + 1];
    values.map(|it| (it - bounds.min) as usize).for_each(|bit| words[bit / 64] |= 1 << (bit % 64));
    let (offset, outside) =
        (e.add_int(operand.word, (bounds.min as i64).wrapping_neg()), e.int(outside as i64));
    let position = e.least_unsigned(offset, outside);
    let index = e.shift_right(position, 6);
    let word = e.look_up(words, index);
    let shifted = e.shift_right_by(word, position);
    let bit = e.mask(shifted, 1);
    Some(e.is_nonzero(bit))
}
