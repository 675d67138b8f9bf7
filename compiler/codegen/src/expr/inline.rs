//! Functions that take fewer instructions than a call of them would.

use shardlift_builtins::function::{Definition, definition, negative_root};
use shardlift_builtins::row::{Domain, NARROW};
use shardlift_plan::{Arithmetic, Bounds, Comparison, DataType, Expr, Function, power_of_ten};

use super::cast::Rounding;
use super::float::is_finite;
use super::{cast, clock};
use crate::emitter::{Emitter, Word};
use crate::value::Val;

/// The value of a call with these arguments, if it is of such a function.
pub fn apply(e: &mut Emitter, function: Function, call: &Expr, args: &[Val]) -> Option<Val> {
    let (Definition { name, parameters, .. }, first) = (definition(function), args.first()?);
    let is_scale =
        |arg: &Expr| arg.as_literal().and_then(|it| it.as_int()) == Some(call.ty.scale().into());
    Some(match (*name, parameters) {
        ("abs", [DataType::Double]) => float(e.magnitude(first.word)),
        ("floor", [DataType::Double]) => float(e.round_down(first.word)),
        ("ceil" | "ceiling", [DataType::Double]) => float(e.round_up(first.word)),
        ("trunc", [DataType::Double]) => float(e.round_to_zero(first.word)),
        ("round", [DataType::Double]) => round(e, first.word),
        ("round", [DataType::Double, _])
            if let Some(digits @ 0..=22) = call.args[1].as_literal()?.as_int() =>
        {
            round_to_digits(e, first.word, digits as u8)
        }
        ("sqrt", [DataType::Double]) => square_root(e, first.word),
        // Its type has the digits to keep, unless they became a literal only after binding.
        ("round", [DataType::Decimal { .. }, ..]) if call.args[2..].iter().all(is_scale) => {
            cast::apply(e, first, call.args[0].ty, call.ty)
        }
        ("floor" | "ceil" | "ceiling" | "trunc", [DataType::Decimal { .. }, ..])
            if call.args[2..].iter().all(is_scale) =>
        {
            let rounding = match *name {
                "floor" => Rounding::Down,
                "trunc" => Rounding::ToZero,
                _ => Rounding::Up,
            };
            let digits =
                call.args[0].ty.scale().checked_sub(call.ty.scale()).filter(|&it| it > 0)?;
            cast::drop_digits(e, first, digits, rounding, call.ty)?
        }
        ("sign", [DataType::Double]) => sign(e, first.word),
        ("abs", _) if !call.ty.is_float() && !e.is_wide(first.word) => {
            magnitude(e, first, call.ty)?
        }
        ("+" | "-", [DataType::Date, DataType::Integer | DataType::Date]) => {
            clock::days(e, name, call, args)?
        }
        ("&", [_, _]) if call.ty.is_integer() => mask(e, call, args),
        ("|" | "#", [_, _]) if call.ty.is_integer() => either_bits(e, name, call, args)?,
        ("<<" | ">>", [_, _]) if call.ty.is_integer() => shift(e, name, call, first)?,
        ("octet_length", [DataType::Text]) => {
            Val::new(first.view(e).1, Domain::Int(Bounds::new(0, i32::MAX.into())))
        }
        (_, [DataType::Timestamp, ..]) => clock::apply(e, name, call, args)?,
        _ => return None,
    })
}

fn float(word: Word) -> Val {
    Val::new(word, Domain::Float)
}

/// Half away from zero. Adding a whole half would carry the greatest number below a half to 1.
fn round(e: &mut Emitter, number: Word) -> Val {
    let nearly_half = e.float(0.5_f64.next_down());
    let step = e.with_sign_of(nearly_half, number);
    let pushed = e.add(number, step);
    float(e.round_to_zero(pushed))
}

/// A number too large to scale has no digits to lose.
fn round_to_digits(e: &mut Emitter, number: Word, digits: u8) -> Val {
    let factor = e.float(power_of_ten(digits) as f64);
    let scaled = e.float_arithmetic(Arithmetic::Multiply, number, factor);
    let whole = round(e, scaled).word;
    let (rounded, is_fine) =
        (e.float_arithmetic(Arithmetic::Divide, whole, factor), is_finite(e, whole));
    float(e.select(is_fine, rounded, number))
}

fn square_root(e: &mut Emitter, number: Word) -> Val {
    let zero = e.float(0.0);
    let is_negative = e.compare(Comparison::Less, number, zero);
    e.fail_if_rarely(is_negative, negative_root());
    float(e.square_root(number))
}

/// `None` if it may overflow.
fn magnitude(e: &mut Emitter, number: &Val, ty: DataType) -> Option<Val> {
    let (Bounds { min, max }, limit) = (number.bounds(), ty.bounds()?.intersection(NARROW)?);
    let bounds =
        Some(Bounds::new(0, min.saturating_abs().max(max))).filter(|it| it.within(limit))?;
    let sign = e.shift_right_signed(number.word, 63);
    let flipped = e.bit_xor(number.word, sign);
    Some(Val::new(e.sub(flipped, sign), Domain::Int(bounds)))
}

/// An operand that is never negative bounds the result.
fn mask(e: &mut Emitter, call: &Expr, args: &[Val]) -> Val {
    let masks = args.iter().map(Val::bounds).filter(|bounds| bounds.min >= 0);
    let bounds = masks.map(|it| it.max).min().map(|max| Bounds::new(0, max)).or(call.ty.bounds());
    Val::new(e.bit_and(args[0].word, args[1].word), Domain::Int(bounds.unwrap_or(NARROW)))
}

/// OR or XOR. Operands that are never negative set no bit above their highest.
fn either_bits(e: &mut Emitter, name: &str, call: &Expr, args: &[Val]) -> Option<Val> {
    let both = args[0].bounds().union(args[1].bounds());
    let bounds = match both.min {
        0.. => Bounds::new(0, (both.max as u128 + 1).next_power_of_two() as i128 - 1),
        _ => call.ty.bounds()?,
    };
    let (a, b) = (args[0].word, args[1].word);
    Some(Val::new(if name == "|" { e.bit_or(a, b) } else { e.bit_xor(a, b) }, Domain::Int(bounds)))
}

/// `None` unless the distance is a small constant, and no bit is lost at the top.
fn shift(e: &mut Emitter, name: &str, call: &Expr, number: &Val) -> Option<Val> {
    let distance = call.args[1].as_literal()?.as_int().filter(|it| (0..32).contains(it))? as i64;
    let Bounds { min, max } = number.bounds();
    let (word, bounds) = match name {
        "<<" => {
            (e.shift_left(number.word, distance), Bounds::new(min << distance, max << distance))
        }
        _ => (
            e.shift_right_signed(number.word, distance),
            Bounds::new(min >> distance, max >> distance),
        ),
    };
    bounds.within(call.ty.bounds()?).then(|| Val::new(word, Domain::Int(bounds)))
}

fn sign(e: &mut Emitter, number: Word) -> Val {
    let zero = e.float(0.0);
    let [above, below] = [Comparison::Greater, Comparison::Less].map(|comparison| {
        let holds = e.compare(comparison, number, zero);
        e.flag_to_int(holds)
    });
    let sign = e.sub(above, below);
    float(e.int_to_float(sign))
}
