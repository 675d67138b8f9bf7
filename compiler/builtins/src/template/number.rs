//! Templates for numbers, such as `FM9,990.00`.

use std::io::Write;

use shardlift_plan::{Error, MAX_PRECISION, Result, SqlState, power_of_ten};

use super::{Token, ordinal_ending, tokenize};
use crate::function::Decimal;
use crate::text_form::{quoted, take};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    /// `9`, which is a blank where it is a leading zero.
    Digit,
    Zero,
    Point,
    Comma,
    /// `S`, which keeps close to the digits.
    AnchoredSign,
    Minus,
    Plus,
    Sign,
    /// `PR`, which puts a negative number in angle brackets.
    Brackets,
    Ordinal {
        upper: bool,
    },
    FillMode,
    Letter(char),
    Unsupported,
}

const KEYWORDS: &[(&str, Part)] = &[
    ("9", Part::Digit),
    ("0", Part::Zero),
    (".", Part::Point),
    ("D", Part::Point),
    (",", Part::Comma),
    ("G", Part::Comma),
    ("FM", Part::FillMode),
    ("MI", Part::Minus),
    ("PL", Part::Plus),
    ("PR", Part::Brackets),
    ("SG", Part::Sign),
    ("S", Part::AnchoredSign),
    ("TH", Part::Ordinal { upper: true }),
    // The C locale's currency symbol.
    ("L", Part::Letter(' ')),
    ("EEEE", Part::Unsupported),
    ("RN", Part::Unsupported),
    ("V", Part::Unsupported),
    ("B", Part::Unsupported),
    ("C", Part::Unsupported),
];

pub struct NumberTemplate {
    parts: Vec<Part>,
    /// The numbers of digits before and after the point.
    whole: usize,
    scale: usize,
    /// The digits before the point from this one on are never blank.
    first_zero: usize,
    /// So many digits after the point are never dropped.
    kept_scale: usize,
    padded: bool,
    /// What stands just before and just after the digits of other numbers, and of negative ones.
    signs: [[&'static str; 2]; 2],
}

/// A number as it is to be written.
struct Digits<'a> {
    negative: bool,
    /// At least a zero.
    whole: &'a [u8],
    fraction: &'a [u8],
}

fn malformed(message: &str) -> Error {
    Error::new(SqlState::SYNTAX_ERROR, message)
}

impl NumberTemplate {
    pub fn new(text: &str) -> Result<Self> {
        let parts = tokenize(text, KEYWORDS, |_| false)?.into_iter().map(|token| match token {
            Token::Keyword(Part::Unsupported, spelling) => {
                Err(Error::unsupported(format_args!("{spelling} in a template")))
            }
            Token::Keyword(Part::Ordinal { .. }, spelling) => {
                Ok(Part::Ordinal { upper: spelling == "TH" })
            }
            Token::Keyword(part, _) => Ok(part),
            Token::Letter { letter, .. } => Ok(Part::Letter(letter)),
        });
        let parts: Vec<Part> = parts.collect::<Result<_>>()?;
        let count = |wanted: &[Part]| parts.iter().filter(|part| wanted.contains(part)).count();
        let places: Vec<Part> = parts.iter().copied().filter(|part| part.is_place()).collect();
        let mut sides = places.split(|part| *part == Part::Point);
        let (whole, fraction) = (sides.next().unwrap_or(&[]), sides.next().unwrap_or(&[]));
        if sides.next().is_some() {
            return Err(malformed("multiple decimal points"));
        }
        if fraction.len() > MAX_PRECISION.into() {
            return Err(Error::unsupported("a template with more than 38 digits after the point"));
        }
        let anchored = count(&[Part::AnchoredSign, Part::Brackets]);
        if anchored > 0 && anchored + count(&[Part::Minus, Part::Plus, Part::Sign]) > 1 {
            return Err(malformed("cannot use \"S\" or \"PR\" together with another sign"));
        }
        let padded = count(&[Part::FillMode]) == 0;
        let blank = if padded { " " } else { "" };
        let sign_at = parts.iter().position(|part| *part == Part::AnchoredSign);
        let signs = match sign_at.map(|at| &parts[at..]) {
            Some(after)
                if after.iter().filter(|it| it.is_place()).count()
                    > fraction.len() + count(&[Part::Point]) =>
            {
                [["+", ""], ["-", ""]]
            }
            Some(_) => [["", "+"], ["", "-"]],
            None if anchored > 0 => [[blank, blank], ["<", ">"]],
            None if count(&[Part::Minus, Part::Sign]) > 0 => [["", ""], ["", ""]],
            None => [[blank, ""], ["-", ""]],
        };
        Ok(Self {
            whole: whole.len(),
            scale: fraction.len(),
            first_zero: whole.iter().position(|part| *part == Part::Zero).unwrap_or(usize::MAX),
            kept_scale: fraction
                .iter()
                .rposition(|part| *part == Part::Zero)
                .map_or(0, |at| at + 1),
            padded,
            signs,
            parts,
        })
    }

    pub fn scale(&self) -> u8 {
        self.scale as u8
    }

    pub fn write_decimal(&self, number: Decimal, out: &mut String) -> Result<()> {
        let scale = number.scale.min(self.scale());
        let units = number.rescaled(scale)?;
        let (magnitude, unit) = (units.unsigned_abs(), power_of_ten(scale).unsigned_abs());
        let (scale, zeros) = (usize::from(scale), self.scale - usize::from(scale));
        self.write(units < 0, out, |digits| match scale {
            0 => write!(digits, "{magnitude}.{:0<zeros$}", ""),
            _ => write!(digits, "{}.{:0scale$}{:0<zeros$}", magnitude / unit, magnitude % unit, ""),
        })
    }

    /// Leaves out the digits after the point that go beyond the type's `precision`.
    pub fn write_float(&self, number: f64, precision: usize, out: &mut String) -> Result<()> {
        if !number.is_finite() {
            return Err(Error::unsupported("formatting NaN or an infinity"));
        }
        let whole = (number.abs().round_ties_even() as u64).checked_ilog10().unwrap_or(0) + 1;
        let scale = self.scale.min(precision.saturating_sub(whole as usize));
        self.write(number.is_sign_negative(), out, |digits| {
            write!(digits, "{:.scale$}", number.abs())
        })
    }

    fn write(
        &self,
        negative: bool,
        out: &mut String,
        print: impl FnOnce(&mut &mut [u8]) -> std::io::Result<()>,
    ) -> Result<()> {
        // The largest float has 309 digits.
        let mut room = [0; 320];
        let mut unused = &mut room[..];
        print(&mut unused).map_err(Error::internal)?;
        let unused = unused.len();
        let mut sides = room[..room.len() - unused].split(|&byte| byte == b'.');
        let (whole, fraction) = (sides.next().unwrap_or(b"0"), sides.next().unwrap_or(&[]));
        if whole.len() <= self.whole {
            self.lay_out(&Digits { negative, whole, fraction }, out);
        } else {
            let marks = vec![b'#'; self.whole.max(self.scale)];
            let (whole, fraction) = (&marks[..self.whole], &marks[..self.scale]);
            self.lay_out(&Digits { negative, whole, fraction }, out);
        }
        Ok(())
    }

    fn lay_out(&self, number: &Digits, out: &mut String) {
        let Digits { negative, whole, mut fraction } = *number;
        if !self.padded {
            let relevant = fraction.iter().rposition(|&digit| digit != b'0').map_or(0, |at| at + 1);
            fraction = &fraction[..relevant.max(self.kept_scale).min(fraction.len())];
        }
        // A lone zero before the point is left out too, unless nothing else would be written.
        let hides_zero = whole == b"0" && self.scale > 0 && (self.padded || !fraction.is_empty());
        let first_digit = self.whole - whole.len();
        let first_shown = (first_digit + usize::from(hides_zero)).min(self.first_zero);
        let [before, after] = self.signs[usize::from(negative)];
        let blank = if self.padded { " " } else { "" };
        let last_place = self.parts.iter().rposition(|part| part.is_place());
        let mut place = 0;
        for (index, &part) in self.parts.iter().enumerate() {
            if part.is_place() && place == first_shown {
                out.push_str(before);
            }
            match part {
                Part::Point if self.scale > 0 || whole.starts_with(b"#") => out.push('.'),
                Part::Digit | Part::Zero if place < first_shown => out.push_str(blank),
                Part::Digit | Part::Zero if place < first_digit => out.push('0'),
                Part::Digit | Part::Zero if place < self.whole => {
                    out.push(whole[place - first_digit].into())
                }
                Part::Digit | Part::Zero => {
                    out.extend(fraction.get(place - self.whole - 1).map(|&it| char::from(it)))
                }
                Part::Comma => out.push_str(if place > first_shown { "," } else { blank }),
                Part::Minus => out.push_str(if negative { "-" } else { blank }),
                Part::Plus => out.push_str(if negative { blank } else { "+" }),
                Part::Sign => out.push(if negative { '-' } else { '+' }),
                Part::Ordinal { upper } if !negative && !self.parts.contains(&Part::Point) => {
                    let last_two = &whole[whole.len().saturating_sub(2)..];
                    let number = str::from_utf8(last_two).ok().and_then(|it| it.parse().ok());
                    out.extend(number.map(|number| ordinal_ending(number, upper)));
                }
                Part::Letter(letter) => out.push(letter),
                _ => {}
            }
            place += usize::from(part.is_place());
            if Some(index) == last_place {
                out.push_str(after);
            }
        }
    }

    /// Each place of the template takes one character, and ignores it if it is no digit or point.
    /// An empty template gives NULL.
    pub fn read(&self, text: &str) -> Result<Option<Decimal>> {
        if self.parts.is_empty() {
            return Ok(None);
        }
        let (mut rest, mut negative) = (text, false);
        let (mut units, mut scale) = (None::<i128>, None::<u8>);
        let has_point = self.parts.contains(&Part::Point);
        let is_data = |letter| matches!(letter, '0'..='9' | '.' | ',' | '+' | '-');
        for &part in &self.parts {
            match part {
                Part::Digit | Part::Zero | Part::Point => {
                    take(&mut rest, ' ');
                    if units.is_none() && !take(&mut rest, '+') {
                        negative |=
                            take(&mut rest, '-') || self.signs[1][0] == "<" && take(&mut rest, '<');
                    }
                    let mut letters = rest.chars();
                    match letters.next().map(|letter| (letter, letter.to_digit(10))) {
                        Some((_, Some(digit))) if scale != Some(self.scale()) => {
                            let more = units
                                .unwrap_or(0)
                                .checked_mul(10)
                                .and_then(|it| it.checked_add(digit.into()));
                            units = Some(more.ok_or_else(overflow)?);
                            scale = scale.map(|scale| scale + 1);
                        }
                        Some(('.', _)) if has_point => scale = scale.or(Some(0)),
                        Some(('-', _)) if self.has_trailing_sign() => negative = true,
                        _ => {}
                    }
                    rest = letters.as_str();
                }
                Part::Comma => _ = take(&mut rest, ','),
                Part::Minus | Part::Sign | Part::Plus => {
                    negative |= part != Part::Plus && rest.starts_with('-');
                    rest =
                        rest.strip_prefix(|it| !is_data(it) || "+-".contains(it)).unwrap_or(rest);
                }
                Part::AnchoredSign => negative |= units.is_some() && rest.starts_with('-'),
                Part::Letter(_) => rest = rest.strip_prefix(|it| !is_data(it)).unwrap_or(rest),
                _ => {}
            }
        }
        let units = units.ok_or_else(|| {
            let message = format!("invalid input syntax for type numeric: {}", quoted(text));
            Error::new(SqlState::INVALID_TEXT, message)
        })?;
        let scale = scale.unwrap_or(0);
        if units.checked_ilog10().is_some_and(|log| log as usize >= self.whole + usize::from(scale))
        {
            return Err(overflow());
        }
        Ok(Some(Decimal { units: if negative { -units } else { units }, scale }))
    }

    fn has_trailing_sign(&self) -> bool {
        self.parts
            .iter()
            .any(|part| matches!(part, Part::AnchoredSign | Part::Minus | Part::Sign | Part::Plus))
    }
}

impl Part {
    /// Whether it stands for a digit or the point.
    fn is_place(self) -> bool {
        matches!(self, Self::Digit | Self::Zero | Self::Point)
    }
}

fn overflow() -> Error {
    Error::new(SqlState::OUT_OF_RANGE, "numeric field overflow")
}
