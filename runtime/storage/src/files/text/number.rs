//! Numbers as people and programs write them. A type takes only those that it holds unchanged.

use shardlift_plan::{MAX_PRECISION, power_of_ten};

/// So many digits survive a trip through a DOUBLE PRECISION.
const FLOAT_DIGITS: u8 = 15;
/// After a plus sign, so many digits are a telephone number.
const PHONE_DIGITS: u8 = 7;
/// What may stand between thousands, besides the point or the comma.
const GROUP_MARKS: [char; 4] = ['\u{a0}', '\u{202f}', '\'', '’'];

/// `units` times ten to the power of `exponent - scale`.
#[derive(Clone, Copy)]
pub struct Number {
    is_negative: bool,
    units: u128,
    /// The digits before the decimal separator, and after it.
    pub whole: u8,
    pub scale: u8,
    exponent: Option<i16>,
}

impl Number {
    /// Codes that merely consist of digits, such as `007`, are not numbers.
    #[inline(always)]
    pub fn read(text: &str, decimal_comma: bool) -> Option<Self> {
        match Self::read_plain(text.as_bytes(), decimal_comma) {
            None => Self::read_any(text, decimal_comma),
            plain => plain,
        }
    }

    /// The usual case: a sign, at most 18 digits, and a separator.
    #[inline(always)]
    fn read_plain(text: &[u8], decimal_comma: bool) -> Option<Self> {
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        if digits.len() > 18 {
            return None;
        }
        let (separator, mut units, mut whole) =
            (if decimal_comma { b',' } else { b'.' }, 0, digits.len());
        for (at, &byte) in digits.iter().enumerate() {
            match byte.wrapping_sub(b'0') {
                digit @ 0..10 => units = units * 10 + u64::from(digit),
                _ if byte == separator && whole == digits.len() && at + 1 < whole => whole = at,
                _ => return None,
            }
        }
        let (is_negative, scale) =
            (digits.len() < text.len(), digits.len().saturating_sub(whole + 1) as u8);
        (whole == 1 || whole > 1 && digits[0] != b'0').then_some(Self {
            is_negative,
            units: units.into(),
            whole: whole as u8,
            scale,
            exponent: None,
        })
    }

    #[inline(never)]
    fn read_any(text: &str, decimal_comma: bool) -> Option<Self> {
        let (separator, grouping) = if decimal_comma { (',', '.') } else { ('.', ',') };
        let unsigned = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
        if !unsigned.starts_with(|first: char| first.is_ascii_digit() || first == separator) {
            return None;
        }
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, Some(exponent.parse().ok()?)),
            None => (unsigned, None),
        };
        let (whole, fraction) = match mantissa.split_once(separator) {
            Some((_, "")) => return None,
            parts => parts.unwrap_or((mantissa, "")),
        };
        // Digits with blanks between them are a number only if they have a fraction.
        let is_mark =
            |it| it == grouping || GROUP_MARKS.contains(&it) || it == ' ' && !fraction.is_empty();
        let groups = whole.split(is_mark);
        let first = groups.clone().next()?;
        let is_grouped = first.len() < whole.len();
        if whole.len() > 1 && whole.starts_with('0')
            || is_grouped
                && !((1..=3).contains(&first.len())
                    && groups.clone().skip(1).all(|it| it.len() == 3))
        {
            return None;
        }
        let mut digits = groups.clone().chain([fraction]).flat_map(str::chars);
        let append = |units: u128, digit: char| {
            units.checked_mul(10)?.checked_add(digit.to_digit(10)?.into())
        };
        let number = Self {
            is_negative: text.starts_with(['-', '−']),
            units: digits.try_fold(0, append)?,
            whole: groups.map(str::len).sum::<usize>().try_into().ok()?,
            scale: fraction.len().try_into().ok()?,
            exponent,
        };
        let is_phone = text.starts_with('+') && number.is_whole() && number.whole >= PHONE_DIGITS;
        (!is_phone).then_some(number)
    }

    fn is_whole(self) -> bool {
        self.scale == 0 && self.exponent.is_none()
    }

    #[inline]
    pub fn integer(self) -> Option<i64> {
        let units = i128::try_from(self.units).ok().filter(|_| self.is_whole())?;
        (if self.is_negative { -units } else { units }).try_into().ok()
    }

    #[inline]
    pub fn decimal(self, precision: u8, scale: u8) -> Option<i128> {
        let missing = scale.checked_sub(self.scale).filter(|_| self.exponent.is_none())?;
        let units = i128::try_from(self.units).ok()?.checked_mul(POWERS[usize::from(missing)])?;
        (units < POWERS[usize::from(precision)]).then_some(if self.is_negative {
            -units
        } else {
            units
        })
    }

    pub fn is_decimal(self) -> bool {
        self.exponent.is_none() && self.whole.saturating_add(self.scale) <= MAX_PRECISION
    }

    /// The float that gives these digits when it is printed.
    #[inline(always)]
    pub fn float(self) -> Option<f64> {
        let magnitude =
            if self.exponent.is_none() && self.whole.saturating_add(self.scale) <= FLOAT_DIGITS {
                // Both are exact, so the quotient is rounded correctly.
                self.units as i64 as f64 / POWERS[usize::from(self.scale)] as i64 as f64
            } else {
                self.long_float()?
            };
        Some(if self.is_negative { -magnitude } else { magnitude })
    }

    #[inline(never)]
    fn long_float(self) -> Option<f64> {
        let exponent = i32::from(self.exponent.unwrap_or(0)) - i32::from(self.scale);
        let written = format!("{}e{exponent}", self.units);
        let (value, digits): (f64, _) =
            (written.parse().ok()?, written.split_once('e')?.0.trim_end_matches('0'));
        let has_digits = |printed: String| {
            printed
                .bytes()
                .take_while(|&it| it != b'e')
                .filter(u8::is_ascii_digit)
                .eq(digits.bytes())
        };
        let is_unchanged = digits.is_empty()
            || value.is_normal() && digits.len() <= FLOAT_DIGITS.into()
            || has_digits(format!("{value:e}"))
            // A long integer is an identifier, even if some float happens to equal it.
            || !self.is_whole() && has_digits(format!("{value:.*e}", digits.len() - 1));
        is_unchanged.then_some(value)
    }
}

static POWERS: [i128; MAX_PRECISION as usize + 1] = {
    let (mut powers, mut digits) = ([0; _], 0);
    while digits <= MAX_PRECISION {
        powers[digits as usize] = power_of_ten(digits);
        digits += 1;
    }
    powers
};

/// The floats that have no digits.
pub fn special_float(text: &str) -> Option<f64> {
    match text {
        "NaN" | "nan" => Some(f64::NAN),
        "Infinity" | "Inf" | "inf" => Some(f64::INFINITY),
        "-Infinity" | "-Inf" | "-inf" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}
