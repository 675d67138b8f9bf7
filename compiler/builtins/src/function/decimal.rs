//! Exact functions of decimals.

use shardlift_plan::{DataType, Error, Expr, MAX_PRECISION, Result, SqlState, Value, power_of_ten};

use super::math::{bucket, division_by_zero};
use super::{Definition, define};

pub(super) const FUNCTIONS: &[Definition] = &[
    define("abs", |x: Decimal| Decimal { units: x.units.abs(), ..x }).returning(|args| args[0].ty),
    define("sign", |x: Decimal| Fixed::<1, 0>(x.units.signum())),
    define("ceil", ceil).returning(rounded_type),
    define("ceiling", ceil).returning(rounded_type),
    define("floor", floor).returning(rounded_type),
    define("round", |x| round(x, 0)).returning(rounded_type),
    define("round", round).returning(rounded_type),
    define("trunc", |x| trunc(x, 0)).returning(rounded_type),
    define("trunc", trunc).returning(rounded_type),
    define("%", remainder).returning(remainder_type),
    define("div", quotient),
    define("factorial", factorial),
    define("width_bucket", width_bucket),
];

/// A count of units of 10^-scale.
#[derive(Clone, Copy, Debug)]
pub struct Decimal {
    pub units: i128,
    pub scale: u8,
}

/// A result that always has the same decimal type.
pub(super) struct Fixed<const PRECISION: u8, const SCALE: u8>(pub i128);

/// The decimal type with so many digits before and after the point, as far as 38 go.
pub fn decimal_type(whole_digits: u8, scale: u8) -> DataType {
    DataType::Decimal { precision: (whole_digits + scale).clamp(1, MAX_PRECISION), scale }
}

/// The most digits before the point in a value of an integer or decimal type.
pub fn whole_digits(ty: DataType) -> u8 {
    match ty {
        DataType::Decimal { precision, scale } => precision - scale,
        DataType::SmallInt => 5,
        DataType::Integer => 10,
        _ => 19,
    }
}

fn overflow() -> Error {
    Error::new(SqlState::OUT_OF_RANGE, "numeric value needs more than 38 digits")
}

/// `units` times 10 to the `digits`.
#[inline]
fn shifted(units: i128, digits: u32) -> Result<i128> {
    let shifted = match digits {
        _ if digits == 0 || units == 0 => Some(units),
        ..=38 => units.checked_mul(power_of_ten(digits as u8)),
        _ => None,
    };
    shifted.filter(|units| units.abs() < power_of_ten(MAX_PRECISION)).ok_or_else(overflow)
}

impl Decimal {
    /// Units of another scale, rounded half away from zero.
    pub fn rescaled(self, scale: u8) -> Result<i128> {
        let rounded = round(self, scale.into())?;
        shifted(rounded.units, (scale - rounded.scale).into())
    }

    /// Keeps so many digits after the point. `step` is given the dropped units and the number of
    /// them in a kept one, and says what to add.
    fn cut(self, digits: i32, step: impl Fn(i128, i128) -> i128) -> Result<Self> {
        let scale = digits.clamp(0, self.scale.into()) as u8;
        let units = match i64::from(self.scale) - i64::from(digits) {
            ..=0 => self.units,
            39.. => 0,
            dropped => {
                let unit = power_of_ten(dropped as u8);
                let whole = self.units / unit;
                let kept = whole + step(self.units - whole * unit, unit);
                shifted(kept, digits.min(0).unsigned_abs())?
            }
        };
        Ok(Self { units, scale })
    }
}

fn round(x: Decimal, digits: i32) -> Result<Decimal> {
    x.cut(digits, |rest, unit| if rest.abs() >= unit / 2 { rest.signum() } else { 0 })
}

fn trunc(x: Decimal, digits: i32) -> Result<Decimal> {
    x.cut(digits, |_, _| 0)
}

fn ceil(x: Decimal) -> Result<Decimal> {
    x.cut(0, |rest, _| rest.signum().max(0))
}

fn floor(x: Decimal) -> Result<Decimal> {
    x.cut(0, |rest, _| rest.signum().min(0))
}

/// A type has one scale, so where the number of digits is no literal the argument's scale stays.
fn rounded_type(args: &[Expr]) -> DataType {
    let scale = match args.get(1).map(Expr::as_literal) {
        None => 0,
        Some(Some(Value::Int(digits))) => (*digits).clamp(0, MAX_PRECISION.into()) as u8,
        Some(_) => args[0].ty.scale(),
    };
    decimal_type(whole_digits(args[0].ty) + 1, scale)
}

fn remainder(x: Decimal, divisor: Decimal) -> Result<Decimal> {
    let scale = x.scale.max(divisor.scale);
    let units = x.rescaled(scale)?.checked_rem(divisor.rescaled(scale)?);
    Ok(Decimal { units: units.ok_or_else(division_by_zero)?, scale })
}

fn remainder_type(args: &[Expr]) -> DataType {
    let (x, divisor) = (args[0].ty, args[1].ty);
    decimal_type(whole_digits(x).min(whole_digits(divisor)), x.scale().max(divisor.scale()))
}

fn quotient(x: Decimal, divisor: Decimal) -> Result<Fixed<38, 0>> {
    let scale = x.scale.max(divisor.scale);
    let quotient = x.rescaled(scale)?.checked_div(divisor.rescaled(scale)?);
    quotient.map(Fixed).ok_or_else(division_by_zero)
}

fn factorial(n: i64) -> Result<Fixed<38, 0>> {
    if n < 0 {
        let message = "factorial of a negative number is undefined";
        return Err(Error::new(SqlState::OUT_OF_RANGE, message));
    }
    (1..=i128::from(n)).try_fold(1, i128::checked_mul).map(Fixed).ok_or_else(overflow)
}

fn width_bucket(x: Decimal, first: Decimal, last: Decimal, count: i32) -> Result<i32> {
    let scale = x.scale.max(first.scale).max(last.scale);
    let (x, first, last) = (x.rescaled(scale)?, first.rescaled(scale)?, last.rescaled(scale)?);
    bucket([x, first, last], count, || {
        let scaled = x.abs_diff(first).checked_mul(count as u128).ok_or_else(overflow)?;
        Ok((scaled / last.abs_diff(first)) as i32)
    })
}
