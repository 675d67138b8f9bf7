//! Casts between numbers, and between booleans and integers.

use shardlift_builtins::helpers;
use shardlift_builtins::row::{Domain, NARROW};
use shardlift_plan::{Arithmetic, Bounds, Comparison, DataType, Value, power_of_ten};

use super::arithmetic::{call_helper, constrain, exact, out_of_range};
use super::float;
use super::text::MANY_ROWS;
use crate::emitter::{Emitter, Word};
use crate::value::{Val, WIDE};

pub fn apply(e: &mut Emitter, value: &Val, from: DataType, to: DataType) -> Val {
    match (from.is_float(), to.is_float()) {
        _ if to == DataType::Boolean => {
            let flag = e.is_nonzero(value.word);
            Val::boolean(e, flag)
        }
        (false, false) => rescale(e, value, from.scale(), to),
        (false, true) => {
            let double = to_double(e, value, from.scale());
            Val::new(
                if to == DataType::Real { e.round_to_real(double) } else { double },
                Domain::Float,
            )
        }
        (true, true) if to == DataType::Real => float::to_real(e, value.word),
        (true, true) => Val::new(value.word, Domain::Float),
        (true, false) if to.is_decimal() => {
            let entry = if from == DataType::Real {
                helpers::real_to_decimal
            } else {
                helpers::double_to_decimal
            };
            let scale = e.int(to.scale().into());
            let result = call_helper(e, entry, value.word, scale);
            let word = e.load(result, 0, 16);
            constrain(e, word, WIDE, to)
        }
        (true, false) => {
            let rounded = e.round_to_even(value.word);
            let (least, too_large) = (e.float(i64::MIN as f64), e.float(-(i64::MIN as f64)));
            let from_least = e.compare(Comparison::GreaterOrEqual, rounded, least);
            let below_largest = e.compare(Comparison::Less, rounded, too_large);
            let fits = e.and(from_least, below_largest);
            let misfit = e.not(fits);
            e.fail_if(misfit, out_of_range(to));
            let word = e.float_to_int(rounded);
            constrain(e, word, NARROW, to)
        }
    }
}

/// Dropped digits round half away from zero.
fn rescale(e: &mut Emitter, value: &Val, scale: u8, to: DataType) -> Val {
    let digits = scale.abs_diff(to.scale());
    let (unit, bounds) = (power_of_ten(digits), value.bounds());
    if digits == 0 {
        return constrain(e, value.word, bounds, to);
    } else if scale < to.scale() {
        let unit = Val::literal(e, &Value::Int(unit), to);
        return exact(e, Arithmetic::Multiply, value, &unit, to);
    }
    if let Some(rounded) = drop_digits(e, value, digits, Rounding::Nearest, to) {
        return rounded;
    }
    let (wide, digits) = (e.resize(value.word, true), e.int(digits.into()));
    let result = call_helper(e, helpers::drop_digits, wide, digits);
    let word = e.load(result, 0, 16);
    constrain(e, word, quotient_bounds(value.bounds(), unit), to)
}

#[derive(Clone, Copy)]
pub enum Rounding {
    /// Half away from zero.
    Nearest,
    Down,
    Up,
    ToZero,
}

/// An exact number without its last digits. `None` unless 64 bits are enough for the work.
pub fn drop_digits(
    e: &mut Emitter,
    value: &Val,
    digits: u8,
    rounding: Rounding,
    to: DataType,
) -> Option<Val> {
    let (unit, has_room) = (power_of_ten(digits), Bounds::new(NARROW.min / 2, NARROW.max / 2));
    if !value.bounds().within(has_room) || !has_room.contains(unit) {
        return None;
    }
    // Division rounds towards zero, after a negative or another number has been pushed so far.
    let (of_negative, of_other) = match rounding {
        Rounding::Nearest => (-unit / 2, unit / 2),
        Rounding::Down => (1 - unit, 0),
        Rounding::Up => (0, unit - 1),
        Rounding::ToZero => (0, 0),
    };
    let [zero, of_negative, of_other, divisor] =
        [0, of_negative, of_other, unit].map(|number| e.int(number as i64));
    let is_negative = e.compare(Comparison::Less, value.word, zero);
    let push = e.select(is_negative, of_negative, of_other);
    let pushed = e.add(value.word, push);
    let word = e.div(pushed, divisor);
    Some(constrain(e, word, quotient_bounds(value.bounds(), unit), to))
}

fn quotient_bounds(bounds: Bounds, unit: i128) -> Bounds {
    Bounds::new(bounds.min / unit - 1, bounds.max / unit + 1)
}

/// The nearest double.
fn to_double(e: &mut Emitter, value: &Val, scale: u8) -> Word {
    // A quotient is the nearest double if both of its operands are exact.
    const EXACT: Bounds = Bounds::new(-(1 << 53), 1 << 53);
    let quotient = |e: &mut Emitter| {
        let units = e.resize(value.word, false);
        let (units, unit) = (e.int_to_float(units), e.float(power_of_ten(scale) as f64));
        e.float_arithmetic(Arithmetic::Divide, units, unit)
    };
    let call = |e: &mut Emitter| {
        let (wide, scale) = (e.resize(value.word, true), e.int(scale.into()));
        let result = call_helper(e, helpers::decimal_to_float, wide, scale);
        e.load_float(result, 0, 8)
    };
    if scale == 0 && !e.is_wide(value.word) {
        e.int_to_float(value.word)
    } else if scale <= 22 && value.bounds().within(EXACT) {
        quotient(e)
    } else if scale <= 22 && e.expected_rows >= MANY_ROWS {
        let is_large = e.outside(value.word, EXACT);
        let is_exact = e.not(is_large);
        let as_bits = |e: &mut Emitter, make: &dyn Fn(&mut Emitter) -> Word| {
            let double = make(e);
            [e.reinterpret(double)]
        };
        let [bits] = e.usually(&[is_exact], |e| as_bits(e, &quotient), |e| as_bits(e, &call));
        e.reinterpret(bits)
    } else {
        call(e)
    }
}
