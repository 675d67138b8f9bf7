//! The text forms of common values, straight from an array into bytes.

use shardlift_plan::DataType;

use super::number::plain_float;
use crate::arrow::Values;
use crate::datetime::{Civil, DAY, HOUR, MINUTE, SECOND};

/// Appends the text form of a cell that is not NULL, if there is a quick way to it. Says whether
/// there was. A TIMESTAMPTZ is written in UTC.
#[inline]
pub fn push_quickly(values: Values, row: usize, ty: DataType, out: &mut Vec<u8>) -> bool {
    match (values, ty) {
        (Values::Texts(texts), DataType::Text | DataType::Varchar(_)) => {
            out.extend_from_slice(texts.value(row).as_bytes());
        }
        (Values::Texts(texts), DataType::Char(length)) => {
            let text = texts.value(row);
            out.extend_from_slice(text.as_bytes());
            out.resize(out.len() + (length as usize).saturating_sub(text.chars().count()), b' ');
        }
        (Values::Bits(bits), _) => out.push(if bits.value(row) { b't' } else { b'f' }),
        (Values::I16(values), _) => push_exact(values[row].into(), 0, out),
        (Values::I32(days), DataType::Date) => return push_date(days[row].into(), out),
        (Values::I32(values), _) => push_exact(values[row].into(), 0, out),
        (Values::I64(micros), DataType::Time) => push_clock(micros[row], out),
        (Values::I64(micros), DataType::Timestamp | DataType::TimestampTz) => {
            if !push_date(micros[row].div_euclid(DAY), out) {
                return false;
            }
            out.push(b' ');
            push_clock(micros[row].rem_euclid(DAY), out);
            out.extend_from_slice(if ty == DataType::TimestampTz { b"+00" } else { b"" });
        }
        (Values::I64(values), _) => push_exact(values[row], ty.scale(), out),
        (Values::I128(values), _) if let Ok(units) = i64::try_from(values[row]) => {
            push_exact(units, ty.scale(), out);
        }
        (Values::F64(values), _) => return push_float(values[row], out),
        _ => return false,
    }
    true
}

#[inline]
fn push_exact(units: i64, scale: u8, out: &mut Vec<u8>) {
    out.extend_from_slice(super::exact_text(units, scale, &mut [0; _]).as_bytes());
}

fn push_float(value: f64, out: &mut Vec<u8>) -> bool {
    let room = &mut zmij::Buffer::new();
    plain_float(value, DataType::Double, room).map(|it| out.extend(it.as_bytes())).is_some()
}

fn two_digits(number: i64) -> [u8; 2] {
    [b'0' + number as u8 / 10, b'0' + number as u8 % 10]
}

fn push_date(days: i64, out: &mut Vec<u8>) -> bool {
    date_text(Civil::of_days(days)).map(|text| out.extend_from_slice(&text)).is_some()
}

/// For the years that have four digits.
pub(super) fn date_text(civil: Civil) -> Option<[u8; 10]> {
    let Civil { year: year @ 1..=9999, month, day } = civil else { return None };
    let [a, b, c, d] = [year / 100, year % 100, month, day].map(two_digits);
    Some([a[0], a[1], b[0], b[1], b'-', c[0], c[1], b'-', d[0], d[1]])
}

fn push_clock(micros: i64, out: &mut Vec<u8>) {
    let [h, m, s] = [micros / HOUR, micros / MINUTE % 60, micros / SECOND % 60].map(two_digits);
    out.extend_from_slice(&[h[0], h[1], b':', m[0], m[1], b':', s[0], s[1]]);
    if let fraction @ 1.. = micros % SECOND {
        let [a, b, c] = [fraction / 10_000, fraction / 100 % 100, fraction % 100].map(two_digits);
        out.extend_from_slice(&[b'.', a[0], a[1], b[0], b[1], c[0], c[1]]);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}
