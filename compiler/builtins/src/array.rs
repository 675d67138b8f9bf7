//! How an array is held: as text that is its elements' encodings, one after another.
//!
//! Joining two texts joins their arrays, and texts compare bytewise as PostgreSQL compares arrays,
//! so kernels, hash tables and storage need not know that they hold one. An element starts with a
//! tag that tells where it ends:
//!
//! | Element | Encoding |
//! |---|---|
//! | text | `TEXT`, the text with bytes 0 and 1 escaped, and a 0 |
//! | interval | `INTERVAL`, then its length, months and days as integers |
//! | integer | a tag for its sign and size, then seven bits to a byte, the highest first |
//! | float | the integer that sorts as it does; there is one zero and one NaN |
//! | NULL | [`NULL`], which sorts last |
//!
//! Equal elements have equal bytes, except intervals of one length and different fields.

use std::borrow::Cow;

use shardlift_plan::{DataType, Interval, Value};

use crate::row::{float_of_order, float_order};

/// The array of one NULL.
pub const NULL: &str = "\x7f";
const TEXT: u8 = 1;
const INTERVAL: u8 = 2;
/// The tag of zero. Those of other integers are one further from it for each byte that follows,
/// and -1 has the one below.
const ZERO: u8 = 0x40;

/// Eight groups of seven bits move to a byte each by being halved three times. For each step, the
/// bits of the lower halves, and the groups in one.
const HALVES: [(u64, u32); 3] =
    [(0x0000_0000_0fff_ffff, 4), (0x0000_3fff_0000_3fff, 2), (0x007f_007f_007f_007f, 1)];

pub fn push(array: &mut String, value: &Value) {
    match value {
        Value::Null => array.push_str(NULL),
        Value::Int(int) => push_int(array, *int),
        Value::Float(float) => push_float(array, *float),
        Value::Text(text) => push_text(array, text),
        Value::Interval(interval) => push_interval(array, *interval),
    }
}

/// Appends a value of any type with bounds.
#[inline]
pub fn push_int(array: &mut String, int: i128) {
    let Ok(int) = i64::try_from(int) else {
        let groups = (i128::BITS - (int ^ (int >> 127)).leading_zeros()).div_ceil(7) as u8;
        array.push(tag(int < 0, groups).into());
        return array
            .extend((0..groups).rev().map(|at| char::from((int >> (7 * at)) as u8 & 0x7f)));
    };
    let ((bytes, used), len) = (narrow_element(int), array.len());
    // SAFETY: every byte is ASCII. Appending all of them, and cutting, needs no call to copy.
    array.push_str(unsafe { str::from_utf8_unchecked(&bytes) });
    array.truncate(len + used);
}

fn tag(is_negative: bool, groups: u8) -> u8 {
    if is_negative { ZERO - 1 - groups } else { ZERO + groups }
}

/// The encoding of an integer followed by zeros, and its length.
#[inline(always)]
pub(crate) fn narrow_element(int: i64) -> ([u8; 16], usize) {
    // Most floats have all the groups, and a constant makes the shifts cheap.
    match int ^ (int >> 63) {
        bits if bits >> 56 != 0 => with_groups(int, 9),
        bits => with_groups(int, (i64::BITS - bits.leading_zeros()).div_ceil(7)),
    }
}

#[inline(always)]
fn with_groups(int: i64, groups: u32) -> ([u8; 16], usize) {
    let mut low = int as u64;
    for (lower, width) in HALVES {
        low = low & lower | (low >> (7 * width) & lower) << (8 * width);
    }
    let high = int >> 56 & 0x7f;
    let all = (high as u128) << 64 | u128::from(low);
    let bytes =
        all.unbounded_shl(128 - 8 * groups) >> 8 | u128::from(tag(int < 0, groups as u8)) << 120;
    (bytes.to_be_bytes(), 1 + groups as usize)
}

pub fn push_float(array: &mut String, float: f64) {
    push_int(array, float_order(float).into());
}

pub fn push_text(array: &mut String, mut text: &str) {
    array.push(TEXT.into());
    while let Some(at) = memchr::memchr2(0, 1, text.as_bytes()) {
        array.push_str(&text[..at]);
        array.extend(['\x01', char::from(text.as_bytes()[at] + 1)]);
        text = &text[at + 1..];
    }
    array.push_str(text);
    array.push('\0');
}

pub fn push_interval(array: &mut String, interval: Interval) {
    array.push(INTERVAL.into());
    for part in [interval.length(), interval.months.into(), interval.days.into()] {
        push_int(array, part);
    }
}

/// The array of these values.
pub fn of<'a>(values: impl IntoIterator<Item = &'a Value>) -> Value {
    let mut array = String::new();
    values.into_iter().for_each(|value| push(&mut array, value));
    Value::Text(array.into())
}

pub fn elements(array: &str) -> Elements<'_> {
    Elements(array)
}

/// The elements of an array of `element`.
pub fn values(array: &str, element: DataType) -> impl Iterator<Item = Value> {
    elements(array).map(move |item| item.value(element))
}

#[derive(Clone)]
pub struct Elements<'a>(&'a str);

impl<'a> Elements<'a> {
    /// The array of the elements yet to come.
    pub fn rest(&self) -> &'a str {
        self.0
    }
}

impl<'a> Iterator for Elements<'a> {
    type Item = Item<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Item<'a>> {
        let bytes = self.0.as_bytes();
        // Most floats have this length. A branch lets the next element be read without waiting.
        if let Some((item, rest)) = self.0.split_at_checked(10).filter(|_| bytes[0] == ZERO + 9) {
            self.0 = rest;
            return Some(Item(item));
        }
        let length = match *bytes.first()? {
            0x7f => 1,
            TEXT => memchr::memchr(0, bytes)? + 1,
            INTERVAL => (0..3).try_fold(1, |at, _| Some(at + int_length(*bytes.get(at)?)))?,
            tag => int_length(tag),
        };
        let item;
        (item, self.0) = self.0.split_at_checked(length)?;
        Some(Item(item))
    }
}

fn int_length(tag: u8) -> usize {
    1 + usize::from(if tag < ZERO { ZERO - 1 - tag } else { tag - ZERO })
}

/// One element. Its order is the element's, with NULL last. The readers give `None` for NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Item<'a>(&'a str);

impl<'a> Item<'a> {
    /// The array of just this element.
    pub fn encoded(self) -> &'a str {
        self.0
    }

    pub fn is_null(self) -> bool {
        self.0 == NULL
    }

    /// Whether it is an integer, a float or NULL.
    pub fn is_number(self) -> bool {
        !matches!(self.0.as_bytes(), [TEXT | INTERVAL, ..])
    }

    /// Bytes that compare exactly as SQL compares the elements, also for intervals.
    pub fn key(self) -> &'a str {
        match self.0.as_bytes() {
            [INTERVAL, tag, ..] => &self.0[..1 + int_length(*tag)],
            _ => self.0,
        }
    }

    #[inline(always)]
    pub fn int(self) -> Option<i128> {
        let (&tag, groups) = self.0.as_bytes().split_first().filter(|_| !self.is_null())?;
        let append = |int: i128, &group: &u8| int << 7 | i128::from(group);
        let sign = -i128::from(tag < ZERO);
        let Some((high, low)) = groups.split_last_chunk() else {
            return Some(groups.iter().fold(sign, append));
        };
        let mut low = u64::from_be_bytes(*low);
        for (lower, width) in HALVES.into_iter().rev() {
            low = low & lower | (low >> (8 * width) & lower) << (7 * width);
        }
        Some(high.iter().fold(sign, append) << 56 | i128::from(low))
    }

    #[inline]
    pub fn float(self) -> Option<f64> {
        Some(float_of_order(self.int()? as i64))
    }

    pub fn text(self) -> Option<Cow<'a, str>> {
        let text = self.0.strip_prefix(char::from(TEXT))?.strip_suffix('\0')?;
        if memchr::memchr(1, text.as_bytes()).is_none() {
            return Some(text.into());
        }
        let mut chars = text.chars();
        let unescaped = std::iter::from_fn(|| match chars.next()? {
            '\x01' => Some(if chars.next()? == '\x01' { '\0' } else { '\x01' }),
            plain => Some(plain),
        });
        Some(unescaped.collect())
    }

    pub fn interval(self) -> Option<Interval> {
        let mut parts = elements(self.0.strip_prefix(char::from(INTERVAL))?).filter_map(Item::int);
        let (length, months, days) = (parts.next()?, parts.next()? as i32, parts.next()? as i32);
        let whole_days = Interval { months, days, micros: 0 };
        Some(Interval { micros: (length - whole_days.length()) as i64, ..whole_days })
    }

    /// The element, which is of type `ty`.
    pub fn value(self, ty: DataType) -> Value {
        let value = match ty {
            DataType::Interval => self.interval().map(Value::Interval),
            _ if ty.is_float() => self.float().map(Value::Float),
            _ if ty.is_held_as_text() => self.text().map(|text| Value::Text(text.into())),
            _ => self.int().map(Value::Int),
        };
        value.unwrap_or(Value::Null)
    }
}
