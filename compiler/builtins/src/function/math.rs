//! Functions of integers and floats.

use std::f64::consts::PI;

use shardlift_plan::{Error, Result, SqlState};

use super::{Definition, define};

pub(super) const FUNCTIONS: &[Definition] = &[
    define("abs", |x: i16| x.checked_abs().ok_or_else(|| out_of_range("smallint"))),
    define("abs", |x: i32| x.checked_abs().ok_or_else(|| out_of_range("integer"))),
    define("abs", |x: i64| x.checked_abs().ok_or_else(|| out_of_range("bigint"))),
    define("abs", f32::abs),
    define("abs", f64::abs),
    define("sign", |x: f64| f64::from(i8::from(x > 0.0) - i8::from(x < 0.0))),
    define("ceil", f64::ceil),
    define("ceiling", f64::ceil),
    define("floor", f64::floor),
    define("round", f64::round),
    define("round", |x, digits| at_digits(x, digits, f64::round)),
    define("trunc", f64::trunc),
    define("trunc", |x, digits| at_digits(x, digits, f64::trunc)),
    define("%", |x: f64, y: f64| if y == 0.0 { Err(division_by_zero()) } else { Ok(x % y) }),
    define("sqrt", sqrt),
    define("cbrt", f64::cbrt),
    define("exp", |x: f64| in_range(x.exp(), !x.is_finite())),
    define("ln", |x| positive(x).map(f64::ln)),
    define("log", |x| positive(x).map(f64::log10)),
    define("log10", |x| positive(x).map(f64::log10)),
    define("log", log),
    define("power", power),
    define("pow", power),
    define("^", power),
    define("pi", || PI),
    define("degrees", |x: f64| in_range(x / (PI / 180.0), x == 0.0 || !x.is_finite())),
    define("radians", |x: f64| x * (PI / 180.0)),
    define("sin", |x| in_domain(x, f64::sin)),
    define("cos", |x| in_domain(x, f64::cos)),
    define("tan", |x| in_domain(x, f64::tan)),
    define("asin", |x| in_domain(x, f64::asin)),
    define("acos", |x| in_domain(x, f64::acos)),
    define("atan", f64::atan),
    define("atan2", f64::atan2),
    define("sind", |x| in_domain(x, sin_degrees)),
    define("cosd", |x| in_domain(x, cos_degrees)),
    define("tand", |x| in_domain(x, |x| sin_degrees(x) / cos_degrees(x) + 0.0)),
    define("asind", |x| in_domain(x, asin_degrees)),
    define("acosd", |x| in_domain(x, acos_degrees)),
    define("atand", |x: f64| x.atan().to_degrees()),
    define("atan2d", |y: f64, x| y.atan2(x).to_degrees()),
    define("cot", |x| in_domain(x, |x| 1.0 / x.tan())),
    define("sinh", f64::sinh),
    define("cosh", f64::cosh),
    define("tanh", f64::tanh),
    define("asinh", f64::asinh),
    define("acosh", |x| in_domain(x, f64::acosh)),
    define("atanh", |x| in_domain(x, f64::atanh)),
    define("gcd", |a: i32, b: i32| fitted::<i32>(gcd(a.into(), b.into()), "integer")),
    define("gcd", |a: i64, b: i64| fitted::<i64>(gcd(a, b), "bigint")),
    define("lcm", |a: i32, b: i32| fitted::<i32>(lcm(a.into(), b.into()), "integer")),
    define("lcm", |a: i64, b: i64| fitted::<i64>(lcm(a, b), "bigint")),
    define("width_bucket", width_bucket),
    define("random", rand::random::<f64>).volatile(),
    define("&", |a: i32, b: i32| a & b),
    define("&", |a: i64, b: i64| a & b),
    define("|", |a: i32, b: i32| a | b),
    define("|", |a: i64, b: i64| a | b),
    define("#", |a: i32, b: i32| a ^ b),
    define("#", |a: i64, b: i64| a ^ b),
    define("~", |a: i32| !a),
    define("~", |a: i64| !a),
    define("<<", |a: i32, bits: i32| a.wrapping_shl(bits as u32)),
    define("<<", |a: i64, bits: i32| a.wrapping_shl(bits as u32)),
    define(">>", |a: i32, bits: i32| a.wrapping_shr(bits as u32)),
    define(">>", |a: i64, bits: i32| a.wrapping_shr(bits as u32)),
];

pub(super) fn division_by_zero() -> Error {
    Error::new(SqlState::DIVISION_BY_ZERO, "division by zero")
}

pub(super) fn out_of_range(what: &str) -> Error {
    Error::new(SqlState::OUT_OF_RANGE, format!("{what} out of range"))
}

/// A result of zero or infinity is an underflow or overflow, unless the arguments explain it.
#[inline]
fn in_range(result: f64, explained: bool) -> Result<f64> {
    match explained || result != 0.0 && !result.is_infinite() {
        true => Ok(result),
        false => Err(out_of_range("value")),
    }
}

#[inline]
fn in_domain(x: f64, function: fn(f64) -> f64) -> Result<f64> {
    let result = function(x);
    if result.is_nan() && !x.is_nan() { Err(out_of_range("input is")) } else { Ok(result) }
}

/// Exact where the result is 0, a half or 1.
fn sin_degrees(x: f64) -> f64 {
    let within_half_turn = x.abs() % 180.0;
    let sine = match within_half_turn.min(180.0 - within_half_turn) {
        30.0 => 0.5,
        acute => acute.to_radians().sin(),
    };
    (if (x < 0.0) == (x.abs() % 360.0 < 180.0) { -sine } else { sine }) + 0.0
}

fn cos_degrees(x: f64) -> f64 {
    sin_degrees(90.0 - x.abs() % 360.0)
}

fn asin_degrees(x: f64) -> f64 {
    if x.abs() == 0.5 { 60.0 * x } else { x.asin().to_degrees() }
}

fn acos_degrees(x: f64) -> f64 {
    if x.abs() == 0.5 { 90.0 - asin_degrees(x) } else { x.acos().to_degrees() }
}

#[inline]
fn at_digits(x: f64, digits: i32, to_whole: fn(f64) -> f64) -> f64 {
    let factor = 10_f64.powf(digits.unsigned_abs().into());
    let result = match digits {
        0.. => to_whole(x * factor) / factor,
        _ if factor.is_infinite() && x.is_finite() => 0.0,
        _ => to_whole(x / factor) * factor,
    };
    // A number too large to scale has no digits to lose.
    if result.is_finite() { result } else { x }
}

fn invalid_power(message: &str) -> Error {
    Error::new(SqlState::INVALID_POWER_ARGUMENT, message)
}

pub fn negative_root() -> Error {
    invalid_power("cannot take square root of a negative number")
}

fn sqrt(x: f64) -> Result<f64> {
    if x < 0.0 {
        return Err(negative_root());
    }
    Ok(x.sqrt())
}

#[inline]
fn power(base: f64, exponent: f64) -> Result<f64> {
    if base == 0.0 && exponent < 0.0 {
        return Err(invalid_power("zero raised to a negative power is undefined"));
    }
    if base < 0.0 && exponent.is_finite() && exponent.fract() != 0.0 {
        return Err(invalid_power("a negative number has no non-integer power"));
    }
    let result = if exponent == 2.0 { base * base } else { base.powf(exponent) };
    in_range(result, base == 0.0 || base.is_infinite() || exponent.is_infinite())
}

#[inline]
fn positive(x: f64) -> Result<f64> {
    if x <= 0.0 {
        let what = if x == 0.0 { "zero" } else { "a negative number" };
        let message = format!("cannot take logarithm of {what}");
        return Err(Error::new(SqlState::INVALID_LOG_ARGUMENT, message));
    }
    Ok(x)
}

fn log(base: f64, x: f64) -> Result<f64> {
    let (base, x) = (positive(base)?, positive(x)?);
    match base {
        1.0 => Err(division_by_zero()),
        10.0 => Ok(x.log10()),
        _ => Ok(x.log2() / base.log2()),
    }
}

fn fitted<T: TryFrom<u128>>(value: u128, ty: &str) -> Result<T> {
    value.try_into().map_err(|_| out_of_range(ty))
}

fn gcd(a: i64, b: i64) -> u128 {
    let (mut a, mut b) = (a.unsigned_abs(), b.unsigned_abs());
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a.into()
}

fn lcm(a: i64, b: i64) -> u128 {
    (i128::from(a) * i128::from(b)).unsigned_abs().checked_div(gcd(a, b)).unwrap_or(0)
}

/// Which of `count` equal parts of the way from `first` to `last` holds `x`, counted from 1.
/// `within` counts the parts before an `x` that is on that way.
pub(super) fn bucket<T: PartialOrd + Copy>(
    [x, first, last]: [T; 3],
    count: i32,
    within: impl FnOnce() -> Result<i32>,
) -> Result<i32> {
    let rises = first < last;
    if count <= 0 || !(rises || first > last) || x.partial_cmp(&first).is_none() {
        Err(invalid_buckets())
    } else if if rises { x < first } else { x > first } {
        Ok(0)
    } else if if rises { x >= last } else { x <= last } {
        count.checked_add(1).ok_or_else(|| out_of_range("integer"))
    } else {
        Ok(within()?.min(count - 1) + 1)
    }
}

fn invalid_buckets() -> Error {
    let message = "width_bucket needs a number, two different finite bounds and a positive count";
    Error::new(SqlState::INVALID_BUCKET_ARGUMENT, message)
}

fn width_bucket(x: f64, first: f64, last: f64, count: i32) -> Result<i32> {
    if !(last - first).is_finite() {
        return Err(invalid_buckets());
    }
    bucket([x, first, last], count, || {
        Ok((f64::from(count) * ((x - first) / (last - first))) as i32)
    })
}
