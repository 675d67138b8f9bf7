//! PostgreSQL's binary forms of values. Those that arrive are turned into text forms, which the
//! engine checks as it does any literal.

use std::fmt::Write;

use shardlift::{DataType, Error, Result, SqlState};
use shardlift_builtins::datetime::DAY;
use shardlift_builtins::{array, text_form};
use shardlift_plan::{Interval, Value};

use crate::wire::text_of;

/// PostgreSQL counts from 2000, and we from 1970.
const EPOCH_DAYS: i64 = 10_957;

/// Of the type `oid`, which has four bytes and no sign.
const OID: u32 = 26;

const NEGATIVE: u16 = 0x4000;

/// Appends what `write` does after its length, or the length that stands for NULL.
#[inline]
pub fn push_field(is_null: bool, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(&(-1_i32).to_be_bytes());
    if !is_null {
        let start = out.len();
        write(out);
        let length = (out.len() - start) as i32;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
}

pub fn push(value: &Value, ty: DataType, out: &mut Vec<u8>) {
    match (value, ty) {
        (Value::Null, _) => {}
        (Value::Int(int), _) => push_int(*int, ty, out),
        (Value::Float(float), DataType::Real) => out.extend((*float as f32).to_be_bytes()),
        (Value::Float(float), _) => out.extend(float.to_be_bytes()),
        (Value::Interval(Interval { months, days, micros }), _) => {
            out.extend(micros.to_be_bytes());
            out.extend([days, months].into_iter().flat_map(|part| part.to_be_bytes()));
        }
        (Value::Text(digits), DataType::Bytea | DataType::Uuid) => {
            let half = |digit: u8| char::from(digit).to_digit(16).unwrap_or(0) as u8;
            out.extend(digits.as_bytes().chunks_exact(2).map(|it| half(it[0]) << 4 | half(it[1])));
        }
        (Value::Text(held), DataType::Array(element)) => push_array(held, element.ty(), out),
        (Value::Text(_), _) => out.extend(text_form::to_string(value, ty).bytes()),
    }
}

/// Appends a value of any type that is an integer underneath.
#[inline]
pub fn push_int(int: i128, ty: DataType, out: &mut Vec<u8>) {
    match ty {
        DataType::Boolean => out.push(int as u8),
        DataType::SmallInt => out.extend((int as i16).to_be_bytes()),
        DataType::Integer => out.extend((int as i32).to_be_bytes()),
        DataType::Date => out.extend(((int as i64 - EPOCH_DAYS) as i32).to_be_bytes()),
        DataType::Timestamp | DataType::TimestampTz => {
            out.extend((int as i64 - EPOCH_DAYS * DAY).to_be_bytes());
        }
        DataType::Decimal { scale, .. } => push_decimal(int, scale, out),
        _ => out.extend((int as i64).to_be_bytes()),
    }
}

/// Digits of base 10,000, with the point between two of them and no zero at either end.
fn push_decimal(units: i128, scale: u8, out: &mut Vec<u8>) {
    let (mut digits, mut count) = ([0_u16; 11], 0);
    let padding = u32::from(scale.next_multiple_of(4) - scale);
    let (mut rest, mut base) = (units.unsigned_abs(), 10_u16.pow(4 - padding));
    while rest > 0 {
        let higher = rest / u128::from(base);
        digits[count] = (rest - higher * u128::from(base)) as u16 * (10_000 / base);
        (rest, base, count) = (higher, 10_000, count + 1);
    }
    let weight = if count == 0 { 0 } else { count as i16 - i16::from(scale.div_ceil(4)) - 1 };
    let digits = &digits[digits.iter().position(|&digit| digit != 0).unwrap_or(0)..count];
    let sign = if units < 0 { NEGATIVE } else { 0 };
    let header = [digits.len() as u16, weight as u16, sign, scale.into()];
    out.extend(header.iter().chain(digits.iter().rev()).flat_map(|part| part.to_be_bytes()));
}

fn push_array(held: &str, element: DataType, out: &mut Vec<u8>) {
    let count = array::elements(held).count() as u32;
    let has_null = array::elements(held).any(|item| item.is_null());
    let header = [count.min(1), has_null.into(), element.oid(), count, 1];
    // An empty array has no dimensions.
    out.extend(header[..if count == 0 { 3 } else { 5 }].iter().flat_map(|it| it.to_be_bytes()));
    for value in array::values(held, element) {
        push_field(value.is_null(), out, |out| push(&value, element, out));
    }
}

fn malformed() -> Error {
    Error::new(SqlState::INVALID_BINARY, "incorrect binary data format")
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (taken, rest) = bytes.split_first_chunk().ok_or_else(malformed)?;
    *bytes = rest;
    Ok(*taken)
}

/// The text form of a value of the type with this OID.
pub fn read(bytes: &[u8], oid: u32) -> Result<String> {
    let mut text = String::new();
    let ty = DataType::of_oid(oid, -1).ok_or_else(malformed)?;
    match ty {
        DataType::BigInt if oid == OID => {
            text = u32::from_be_bytes(bytes.try_into().map_err(|_| malformed())?).to_string();
        }
        _ => read_into(bytes, ty, &mut text)?,
    }
    Ok(text)
}

/// Appends the text form of a value of type `ty`.
pub fn read_into(mut bytes: &[u8], ty: DataType, text: &mut String) -> Result<()> {
    let rest = &mut bytes;
    match ty {
        DataType::Decimal { .. } => read_decimal(rest, text)?,
        DataType::Array(element) => read_array(rest, element.ty(), text)?,
        DataType::Bytea => {
            text.push_str("\\x");
            text_form::push_hex(std::mem::take(rest), text);
        }
        DataType::Uuid => text_form::push_hex(&take::<16>(rest)?, text),
        _ if ty.is_text() => text.push_str(text_of(std::mem::take(rest))?),
        _ => text_form::write(&read_fixed(rest, ty)?, ty, text),
    }
    if rest.is_empty() { Ok(()) } else { Err(malformed()) }
}

fn read_fixed(bytes: &mut &[u8], ty: DataType) -> Result<Value> {
    let int: i128 = match ty {
        DataType::Real => return Ok(Value::Float(f32::from_be_bytes(take(bytes)?).into())),
        DataType::Double => return Ok(Value::Float(f64::from_be_bytes(take(bytes)?))),
        DataType::Interval => {
            let micros = i64::from_be_bytes(take(bytes)?);
            let [days, months] = [take(bytes)?, take(bytes)?].map(i32::from_be_bytes);
            return Ok(Value::Interval(Interval { months, days, micros }));
        }
        DataType::Boolean => (take(bytes)? != [0]).into(),
        DataType::SmallInt => i16::from_be_bytes(take(bytes)?).into(),
        DataType::Integer | DataType::Date => i32::from_be_bytes(take(bytes)?).into(),
        _ => i64::from_be_bytes(take(bytes)?).into(),
    };
    let epoch = match ty {
        DataType::Date => EPOCH_DAYS,
        DataType::Timestamp | DataType::TimestampTz => EPOCH_DAYS * DAY,
        _ => 0,
    };
    let int = int + i128::from(epoch);
    let fits = ty.bounds().is_some_and(|bounds| bounds.contains(int));
    let out_of_range = || Error::new(SqlState::DATETIME_OVERFLOW, format!("{ty} out of range"));
    fits.then_some(Value::Int(int)).ok_or_else(out_of_range)
}

fn read_decimal(bytes: &mut &[u8], text: &mut String) -> Result<()> {
    let mut next = || take(bytes).map(u16::from_be_bytes);
    let (count, weight, sign, scale) = (next()?, i32::from(next()? as i16), next()?, next()?);
    let digits = (0..count).map(|_| next()).collect::<Result<Vec<_>>>()?;
    if sign & !NEGATIVE != 0 {
        return Err(Error::unsupported("a numeric that is NaN or infinite"));
    } else if digits.iter().any(|&digit| digit >= 10_000) || scale >= NEGATIVE {
        return Err(malformed());
    } else if weight > 250 || scale > 1000 {
        // Eight bytes must not become pages of zeros.
        return Err(Error::new(SqlState::OUT_OF_RANGE, "numeric field overflow"));
    }
    let digit = |power: i32| usize::try_from(weight - power).ok().and_then(|at| digits.get(at));
    text.extend((sign == NEGATIVE).then_some('-'));
    for power in (-i32::from(scale.div_ceil(4))..=weight.max(0)).rev() {
        text.extend((power == -1).then_some('.'));
        _ = write!(text, "{:04}", digit(power).unwrap_or(&0));
    }
    text.truncate(text.len() - usize::from(scale.next_multiple_of(4) - scale));
    Ok(())
}

fn read_array(bytes: &mut &[u8], element: DataType, text: &mut String) -> Result<()> {
    let mut next = || take(bytes).map(u32::from_be_bytes);
    let (dimensions, _has_null, oid) = (next()?, next()?, next()?);
    let count = match dimensions {
        0 => 0,
        1 => match (next()?, next()?) {
            (count @ 0, _) | (count, 1) => count,
            _ => return Err(Error::unsupported("an array that is not counted from 1")),
        },
        _ => return Err(Error::unsupported("an array of more than one dimension")),
    };
    let is_like = |ty: DataType| ty.oid() == element.oid() || ty.is_text() && element.is_text();
    if !DataType::of_oid(oid, -1).is_some_and(is_like) {
        let message =
            format!("a binary array has elements of OID {oid}, and not of type {element}");
        return Err(Error::new(SqlState::TYPE_MISMATCH, message));
    }
    let mut held = String::new();
    for _ in 0..count {
        match i32::from_be_bytes(take(bytes)?) {
            -1 => held.push_str(array::NULL),
            length => {
                let item = bytes.split_off(..length as usize).ok_or_else(malformed)?;
                array::push_text(&mut held, &read(item, oid)?);
            }
        }
    }
    text_form::write(&Value::Text(held.into()), DataType::Text.array(), text);
    Ok(())
}
