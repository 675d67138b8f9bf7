//! Exact arithmetic. The operands' bounds give the result's, which choose its width and show which
//! overflow checks cannot fire.

use shardlift_builtins::call::Entry;
use shardlift_builtins::helpers;
use shardlift_builtins::row::NARROW;
use shardlift_plan::{Arithmetic, Bounds, DataType, Error, SqlState};

use crate::bounds::{bounds_of, corners};
use crate::emitter::{Emitter, Word};
use crate::value::{Val, WIDE};

pub fn apply(e: &mut Emitter, operation: Arithmetic, a: &Val, b: &Val, ty: DataType) -> Val {
    match operation {
        Arithmetic::Divide | Arithmetic::Remainder => divide(e, operation, a, b, ty),
        _ => exact(e, operation, a, b, ty),
    }
}

pub fn out_of_range(ty: DataType) -> Error {
    let message = match ty {
        DataType::Decimal { .. } => "numeric field overflow".to_string(),
        DataType::Real | DataType::Double => "value out of range: overflow".to_string(),
        _ => format!("{ty} out of range"),
    };
    Error::new(SqlState::OUT_OF_RANGE, message)
}

pub fn division_by_zero() -> Error {
    Error::new(SqlState::DIVISION_BY_ZERO, "division by zero")
}

/// The integer `word`, known to be within `bounds`, as a `ty`. Fails if it does not fit.
pub fn constrain(e: &mut Emitter, word: Word, bounds: Bounds, ty: DataType) -> Val {
    let limit = ty.bounds().unwrap_or(WIDE);
    let allowed = bounds.intersection(limit);
    if allowed != Some(bounds) {
        let outside = match allowed {
            Some(allowed) => e.outside(word, allowed),
            None => e.flag(true),
        };
        e.fail_if_rarely(outside, out_of_range(ty));
    }
    Val::int(e, word, allowed.unwrap_or(Bounds::point(0)))
}

/// Calls a helper that cannot fail, and returns the address of its result.
pub fn call_helper(e: &mut Emitter, entry: Entry, a: Word, b: Word) -> Word {
    e.call_entry(entry, &[vec![a], vec![b]], false).0
}

/// Adds, subtracts or multiplies integers or decimals.
pub fn exact(e: &mut Emitter, operation: Arithmetic, a: &Val, b: &Val, ty: DataType) -> Val {
    let known = bounds_of(operation, a.bounds(), b.bounds());
    let bounds = known.unwrap_or(WIDE);
    if !e.is_wide(a.word) && !e.is_wide(b.word) {
        if bounds.within(NARROW) {
            let word = e.int_arithmetic(operation, a.word, b.word);
            return constrain(e, word, bounds, ty);
        } else if ty.bounds().is_some_and(|limit| limit.within(NARROW)) {
            let (word, overflow) = e.overflowing(operation, a.word, b.word);
            e.fail_if_rarely(overflow, out_of_range(ty));
            return constrain(e, word, bounds.intersection(NARROW).unwrap_or(NARROW), ty);
        }
    }
    let (a, b) = (e.resize(a.word, true), e.resize(b.word, true));
    // A sum of two 38-digit numbers that wraps has 39 digits, so the check below sees it.
    let word = if known.is_none() && operation == Arithmetic::Multiply {
        let result = call_helper(e, helpers::multiply_wide, a, b);
        e.load(result, 0, 16)
    } else {
        e.int_arithmetic(operation, a, b)
    };
    constrain(e, word, bounds, ty)
}

fn divide(e: &mut Emitter, operation: Arithmetic, a: &Val, b: &Val, ty: DataType) -> Val {
    let (dividend, divisor) = (a.bounds(), b.bounds());
    let largest = |bounds: Bounds| bounds.min.saturating_abs().max(bounds.max.saturating_abs());
    let bounds = if operation == Arithmetic::Remainder {
        let most = (largest(divisor) - 1).max(0);
        Bounds::new(dividend.min.clamp(-most, 0), dividend.max.clamp(0, most))
    } else {
        let known = corners(dividend, divisor, i128::checked_div).filter(|_| !divisor.contains(0));
        known.unwrap_or(Bounds::new(-largest(dividend), largest(dividend)))
    };
    if divisor.contains(0) {
        let is_zero = e.equals_int(b.word, 0);
        e.fail_if(is_zero, division_by_zero());
    }
    if e.is_wide(a.word) || e.is_wide(b.word) {
        let (a, b) = (e.resize(a.word, true), e.resize(b.word, true));
        let result = call_helper(e, helpers::remainder_wide, a, b);
        let word = e.load(result, 0, 16);
        return constrain(e, word, bounds, ty);
    }
    let is_safe_constant = divisor.span() == 0 && !matches!(divisor.min, -1 | 0);
    let safe_divisor = if is_safe_constant {
        e.int(divisor.min as i64)
    } else {
        // Even a divisor whose bounds exclude them may be 0 or -1 under a NULL.
        let (shifted, one, two) = (e.add_int(b.word, 1), e.int(1), e.int(2));
        let would_trap = e.below(shifted, two);
        e.select(would_trap, one, b.word)
    };
    let mut word = match operation {
        Arithmetic::Remainder => e.rem(a.word, safe_divisor),
        _ => e.div(a.word, safe_divisor),
    };
    if operation == Arithmetic::Divide && divisor.contains(-1) {
        let (negates, zero) = (e.equals_int(b.word, -1), e.int(0));
        let (negated, overflow) = e.overflowing(Arithmetic::Subtract, zero, a.word);
        e.masked(Some(negates), |e| e.fail_if(overflow, out_of_range(ty)));
        word = e.select(negates, negated, word);
    }
    constrain(e, word, bounds.intersection(NARROW).unwrap_or(NARROW), ty)
}
