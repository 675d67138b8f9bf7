//! Integers, decimals and floats.

use std::fmt::{self, Write};
use std::num::IntErrorKind;

use shardlift_plan::{DataType, Error, MAX_PRECISION, Result, SqlState, Value, power_of_ten};

use super::{malformed, quoted, take, take_minus, take_while};

fn out_of_range(text: &str, ty: impl fmt::Display) -> Error {
    let message = format!("value {} is out of range for type {ty}", quoted(text));
    Error::new(SqlState::OUT_OF_RANGE, message)
}

pub(crate) fn parse_integer(text: &str, ty: DataType) -> Result<i64> {
    match text.trim_ascii().parse::<i64>().map_err(|error| *error.kind()) {
        Ok(value) if ty.bounds().is_some_and(|bounds| bounds.contains(value.into())) => Ok(value),
        Ok(_) | Err(IntErrorKind::PosOverflow | IntErrorKind::NegOverflow) => {
            Err(out_of_range(text, ty))
        }
        Err(_) => Err(malformed(SqlState::INVALID_TEXT, ty, text)),
    }
}

pub(crate) fn parse_float(text: &str, ty: DataType) -> Result<f64> {
    let parsed = match ty {
        DataType::Real => text.trim_ascii().parse::<f32>().map(f64::from),
        _ => text.trim_ascii().parse(),
    };
    let value = parsed.map_err(|_| malformed(SqlState::INVALID_TEXT, ty, text))?;
    let is_nonzero = |numeral: Numeral| numeral.digits().any(|digit| digit != 0);
    if (value == 0.0 || value.is_infinite()) && Numeral::read(text).is_ok_and(is_nonzero) {
        return Err(out_of_range(text, ty));
    }
    Ok(value)
}

/// Units of the scale, rounded half away from zero.
pub(crate) fn parse_decimal(text: &str, precision: u8, scale: u8) -> Result<i128> {
    let units =
        Numeral::read(text)?.units(scale).filter(|units| units.abs() < power_of_ten(precision));
    units.ok_or_else(|| out_of_range(text, DataType::Decimal { precision, scale }))
}

/// Like [`parse_decimal`], but an error where that would round.
pub(crate) fn parse_unrounded(text: &str, precision: u8, scale: u8) -> Result<i128> {
    let numeral = Numeral::read(text)?;
    if numeral.digits().skip(numeral.digits_kept(scale).max(0) as usize).any(|digit| digit != 0) {
        let message =
            format!("value {} has more than {scale} digits after the point", quoted(text));
        let hint = "Round it, or use NUMERIC(precision, scale).";
        return Err(Error::new(SqlState::OUT_OF_RANGE, message).with_hint(hint));
    }
    parse_decimal(text, precision, scale)
}

/// Reads a decimal at the scale that it is written in, with the least precision that holds it.
pub fn parse_exact(text: &str) -> Result<(Value, DataType)> {
    let numeral = Numeral::read(text)?;
    let too_long = || out_of_range(text, "numeric").with_detail("A decimal has at most 38 digits.");
    let scale = u8::try_from((numeral.fraction.len() as i64 - numeral.exponent).max(0)).ok();
    let scale = scale.filter(|&scale| scale <= MAX_PRECISION).ok_or_else(too_long)?;
    let units = numeral.units(scale).filter(|units| units.abs() < power_of_ten(MAX_PRECISION));
    let units = units.ok_or_else(too_long)?;
    let digits = units.abs().checked_ilog10().unwrap_or(0) as u8 + 1;
    Ok((Value::Int(units), DataType::Decimal { precision: digits.max(scale), scale }))
}

/// `whole.fraction` times 10 to the `exponent`.
struct Numeral<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: i64,
}

impl<'a> Numeral<'a> {
    fn read(text: &'a str) -> Result<Self> {
        let mut rest = text.trim_ascii();
        let negative = take_minus(&mut rest);
        if ["nan", "inf", "infinity"].iter().any(|word| rest.eq_ignore_ascii_case(word)) {
            return Err(Error::unsupported(format_args!("the numeric value {}", quoted(text))));
        }
        let whole = take_while(&mut rest, u8::is_ascii_digit);
        let fraction =
            if take(&mut rest, '.') { take_while(&mut rest, u8::is_ascii_digit) } else { "" };
        let exponent = match rest.strip_prefix(['e', 'E']) {
            Some(exponent) => exponent.parse::<i32>().ok(),
            None => rest.is_empty().then_some(0),
        };
        match exponent {
            Some(exponent) if whole.len() + fraction.len() > 0 => {
                Ok(Self { negative, whole, fraction, exponent: exponent.into() })
            }
            _ => Err(malformed(SqlState::INVALID_TEXT, "numeric", text)),
        }
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes()).map(|digit| digit - b'0')
    }

    /// How many leading digits count whole units of the scale.
    fn digits_kept(&self, scale: u8) -> i64 {
        self.whole.len() as i64 + self.exponent + i64::from(scale)
    }

    fn units(&self, scale: u8) -> Option<i128> {
        let Ok(kept) = usize::try_from(self.digits_kept(scale)) else { return Some(0) };
        let mut digits = self.digits();
        let append = |units: i128, digit: u8| units.checked_mul(10)?.checked_add(digit.into());
        let mut units = digits.by_ref().take(kept).try_fold(0, append)?;
        if units != 0 {
            let written = self.whole.len() + self.fraction.len();
            units = (written..kept).try_fold(units, |units, _| append(units, 0))?;
        }
        units = units.checked_add(digits.next().is_some_and(|digit| digit >= 5).into())?;
        Some(if self.negative { -units } else { units })
    }
}

/// A sign, a zero, a point and the digits of the largest scale.
pub(crate) const EXACT_BYTES: usize = 3 + MAX_PRECISION as usize;

/// Writes an integer or decimal at the end of `room`.
#[inline(always)]
pub(crate) fn exact_text(units: i64, scale: u8, room: &mut [u8; EXACT_BYTES]) -> &str {
    let (mut rest, mut start) = (units.unsigned_abs(), room.len());
    let mut put = |byte: u8| {
        start -= 1;
        room[start] = byte;
    };
    for _ in 0..scale {
        put(b'0' + (rest % 10) as u8);
        rest /= 10;
    }
    if scale > 0 {
        put(b'.');
    }
    while rest >= 10 {
        put(b'0' + (rest % 10) as u8);
        rest /= 10;
    }
    put(b'0' + rest as u8);
    if units < 0 {
        put(b'-');
    }
    // SAFETY: all of these bytes were just written, and are ASCII.
    unsafe { str::from_utf8_unchecked(&room[start..]) }
}

pub(super) fn write_decimal(units: i128, scale: u8, out: &mut String) -> fmt::Result {
    if let Ok(units) = units.try_into() {
        return out.write_str(exact_text(units, scale, &mut [0; _]));
    }
    if units < 0 {
        out.push('-');
    }
    write!(out, "{:01$}", units.unsigned_abs(), usize::from(scale) + 1)?;
    if scale > 0 {
        out.insert(out.len() - usize::from(scale), '.');
    }
    Ok(())
}

/// The shortest digits that read back as the same value.
pub(super) fn write_float(value: f64, ty: DataType, out: &mut String) -> fmt::Result {
    match ty {
        _ if value.is_nan() => out.write_str("NaN"),
        _ if value.is_infinite() => {
            out.write_str(if value < 0.0 { "-Infinity" } else { "Infinity" })
        }
        _ if let Some(text) = plain_float(value, ty, &mut zmij::Buffer::new()) => {
            out.write_str(text)
        }
        DataType::Real => write_finite(value as f32, 6, out),
        _ => write_finite(value, 15, out),
    }
}

/// The text of a float of everyday size, which has no exponent.
#[inline]
pub(super) fn plain_float(value: f64, ty: DataType, room: &mut zmij::Buffer) -> Option<&str> {
    let text = match ty {
        DataType::Real if (1e-4..1e6).contains(&value.abs()) => room.format_finite(value as f32),
        DataType::Double if (1e-4..1e15).contains(&value.abs()) => room.format_finite(value),
        _ => return None,
    };
    Some(text.strip_suffix(".0").unwrap_or(text))
}

fn write_finite(
    value: impl fmt::Display + fmt::LowerExp,
    plain_digits: i32,
    out: &mut String,
) -> fmt::Result {
    let start = out.len();
    write!(out, "{value:e}")?;
    let mark = out.rfind('e').ok_or(fmt::Error)?;
    let exponent: i32 = out[mark + 1..].parse().map_err(|_| fmt::Error)?;
    if (-4..plain_digits).contains(&exponent) {
        out.truncate(start);
        write!(out, "{value}")
    } else {
        out.truncate(mark);
        write!(out, "e{exponent:+03}")
    }
}
