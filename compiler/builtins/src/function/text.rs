//! Functions of text. Positions and lengths count characters, from 1.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use shardlift_plan::{DataType, Error, Expr, ExprKind, Result, SqlState};

use super::case::{Cased, recased};
use super::signature::buffer;
use super::{Definition, define, definition};
use crate::call::{Context, Outcome, Slot, TextView};
use crate::text_form::char_offset;

pub(super) const FUNCTIONS: &[Definition] = &[
    define("||", concatenate),
    define("length", length),
    define("char_length", length),
    define("character_length", length),
    define("octet_length", |text: &str| text.len() as i32),
    define("bit_length", |text: &str| bits(text.len() as i32)),
    define("upper", upper),
    define("lower", lower),
    define("initcap", initcap),
    define("substring", substring_from),
    define("substring", substring),
    define("substr", substring_from),
    define("substr", substring),
    define("left", left),
    define("right", right),
    define("btrim", |text| btrim(text, " ")),
    define("btrim", btrim),
    define("ltrim", |text| ltrim(text, " ")),
    define("ltrim", ltrim),
    define("rtrim", |text| rtrim(text, " ")),
    define("rtrim", rtrim),
    define("lpad", |text, width| lpad(text, width, " ")),
    define("lpad", lpad),
    define("rpad", |text, width| rpad(text, width, " ")),
    define("rpad", rpad),
    define("strpos", strpos),
    define("starts_with", |text: &str, prefix: &str| text.starts_with(prefix)),
    define("replace", replace),
    define("translate", translate),
    define("overlay", |text, new, start| overlay(text, new, start, length(new))),
    define("overlay", overlay),
    define("split_part", split_part),
    define("repeat", repeat),
    define("reverse", reverse),
    define("ascii", |text: &str| text.chars().next().map_or(0, |first| first as i32)),
    define("chr", chr),
    define("to_hex", |int: i32| format!("{int:x}")),
    define("to_hex", |int: i64| format!("{int:x}")),
];

/// The most bytes in a computed text.
const MAX_LENGTH: usize = 256 << 20;

/// Comes before a text of so many bytes is built.
#[inline]
pub(super) fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_LENGTH {
        let message = format!("text would be longer than {} MB", MAX_LENGTH >> 20);
        return Err(Error::new(SqlState::LIMIT_EXCEEDED, message));
    }
    crate::account::reserve(bytes)
}

fn concatenate<'a>(first: &'a str, second: &'a str) -> [&'a str; 2] {
    [first, second]
}

/// Whether it is `||` of two texts, or of two parts of a record.
pub fn is_concatenation(expr: &Expr) -> bool {
    let ExprKind::Call(function) = expr.kind else { return false };
    matches!(
        definition(function),
        Definition { name: "||" | "record", parameters: [DataType::Text, DataType::Text], .. }
    )
}

/// # Safety
/// The first slot must hold a count, and so many texts must follow.
pub unsafe extern "C" fn concatenate_all(context: &mut Context, slots: *mut Slot) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe {
        let pieces = std::slice::from_raw_parts(slots.add(1), (*slots).int as usize);
        match joined(pieces.iter().map(|piece| piece.text.as_str()), context) {
            Ok(text) => (*slots).text = text,
            Err(error) => {
                context.error = Some(error);
                return Outcome::Failed;
            }
        }
    }
    Outcome::Value
}

#[inline]
pub(super) fn joined<'a>(
    pieces: impl Iterator<Item = &'a str> + Clone,
    context: &mut Context,
) -> Result<TextView> {
    // A plain sum is vectorized, and its wide loads wait for the kernel's narrow stores to land.
    let len = pieces.clone().map(str::len).fold(0, usize::saturating_add);
    check_length(len)?;
    let bytes = context.scratch.room(len)?;
    pieces.fold(bytes, |end, piece| {
        // SAFETY: the room is new, and as long as all the pieces.
        unsafe { TextView::new(piece).copy_to(end) };
        end.wrapping_add(piece.len())
    });
    Ok(TextView { bytes, len })
}

fn collected(letters: impl Iterator<Item = char>) -> String {
    let mut text = buffer();
    text.extend(letters);
    text
}

fn reverse(text: &str) -> String {
    if !crate::bytes::is_ascii(text.as_bytes()) {
        return collected(text.chars().rev());
    }
    let mut reversed = buffer();
    // SAFETY: ASCII is UTF-8 in any order.
    unsafe { reversed.as_mut_vec() }.extend(text.bytes().rev());
    reversed
}

pub(super) fn bits(bytes: i32) -> Result<i32> {
    bytes.checked_mul(8).ok_or_else(|| super::math::out_of_range("integer"))
}

#[inline]
pub(super) fn length(text: &str) -> i32 {
    (if crate::bytes::is_ascii(text.as_bytes()) { text.len() } else { text.chars().count() }) as i32
}

fn upper(text: &str) -> Cased<'_, true> {
    Cased(text)
}

fn lower(text: &str) -> Cased<'_, false> {
    Cased(text)
}

fn initcap(text: &str) -> String {
    let mut in_word = false;
    let mut starts_word = |it: char| !std::mem::replace(&mut in_word, it.is_alphanumeric());
    collected(text.chars().map(|letter| recased(letter, starts_word(letter))))
}

/// Splits after so many characters, or as near to that as possible.
#[inline]
fn split(text: &str, chars: i64) -> (&str, &str) {
    text.split_at(char_offset(text, chars.max(0) as usize))
}

pub(super) fn substring_from(text: &str, start: i32) -> &str {
    split(text, i64::from(start) - 1).1
}

fn negative_length() -> Error {
    Error::new(SqlState::SUBSTRING_ERROR, "negative substring length not allowed")
}

#[inline]
pub(super) fn substring(text: &str, start: i32, count: i32) -> Result<&str> {
    if count < 0 {
        return Err(negative_length());
    }
    Ok(substring_from(split(text, i64::from(start) + i64::from(count) - 1).0, start))
}

/// A negative count leaves so many off the other end.
fn left(text: &str, count: i32) -> &str {
    split(text, if count < 0 { length(text) + count } else { count }.into()).0
}

fn right(text: &str, count: i32) -> &str {
    // Only the end needs to be read.
    if let Some(start) = usize::try_from(count).ok().and_then(|it| text.len().checked_sub(it))
        && crate::bytes::is_ascii(&text.as_bytes()[start..])
    {
        return &text[start..];
    }
    split(text, if count < 0 { -i64::from(count) } else { (length(text) - count).into() }).1
}

fn btrim<'a>(text: &'a str, set: &str) -> &'a str {
    ltrim(rtrim(text, set), set)
}

fn ltrim<'a>(text: &'a str, set: &str) -> &'a str {
    match *set.as_bytes() {
        [byte] => &text[text.bytes().take_while(|&it| it == byte).count()..],
        _ => text.trim_start_matches(|letter| set.contains(letter)),
    }
}

fn rtrim<'a>(text: &'a str, set: &str) -> &'a str {
    match *set.as_bytes() {
        [byte] => &text[..text.len() - text.bytes().rev().take_while(|&it| it == byte).count()],
        _ => text.trim_end_matches(|letter| set.contains(letter)),
    }
}

/// Appends what `text` lacks of `width` characters, made of `fill`.
fn pad(mut out: String, text: &str, width: i32, fill: &str) -> Result<String> {
    let missing = width.saturating_sub(length(text)).max(0);
    let Some(times) = missing.checked_div(length(fill)) else { return Ok(out) };
    check_length(fill.len().saturating_mul(times as usize))?;
    match *fill.as_bytes() {
        // SAFETY: a text of one byte is ASCII.
        [byte] => unsafe { out.as_mut_vec() }.extend(std::iter::repeat_n(byte, times as usize)),
        _ => out.extend([&fill.repeat(times as usize), left(fill, missing % length(fill))]),
    }
    Ok(out)
}

fn lpad(text: &str, width: i32, fill: &str) -> Result<String> {
    Ok(pad(buffer(), text, width, fill)? + left(text, width.max(0)))
}

fn rpad(text: &str, width: i32, fill: &str) -> Result<String> {
    pad(buffer() + left(text, width.max(0)), text, width, fill)
}

fn find(text: &str, wanted: &str) -> Option<usize> {
    crate::bytes::find(text.as_bytes(), wanted.as_bytes())
}

fn strpos(text: &str, wanted: &str) -> i32 {
    let offset = find(text, wanted);
    offset.map_or(0, |offset| length(&text[..offset]) + 1)
}

fn replace<'a>(text: &'a str, from: &str, to: &str) -> Result<Cow<'a, str>> {
    if to.len() > from.len() && !from.is_empty() {
        let growth = |count: usize| count.saturating_mul(to.len() - from.len());
        // Counting takes a search of its own, which a short result does not need.
        let is_short = growth(text.len()) < 1 << 16;
        let count = if is_short { text.len() } else { text.matches(from).count() };
        check_length(growth(count).saturating_add(text.len()))?;
    }
    let (mut result, mut rest) = (None, text);
    while let Some(at) = find(rest, from).filter(|_| !from.is_empty()) {
        let result = result.get_or_insert_with(buffer);
        result.extend([&rest[..at], to]);
        rest = &rest[at + from.len()..];
    }
    Ok(result.map_or(text.into(), |result| Cow::Owned(result + rest)))
}

/// A character of `from` without a counterpart in `to` is dropped.
fn translate(text: &str, from: &str, to: &str) -> String {
    const LONGEST_SEARCHED: usize = 256;
    if from.len() > LONGEST_SEARCHED {
        let mut counterparts = FxHashMap::default();
        let mut to = to.chars();
        from.chars().for_each(|letter| _ = counterparts.entry(letter).or_insert(to.next()));
        return collected(
            text.chars().filter_map(|it| *counterparts.get(&it).unwrap_or(&Some(it))),
        );
    }
    if from.is_ascii() && to.is_ascii() && text.is_ascii() {
        let counterpart = |byte| match memchr::memchr(byte, from.as_bytes()) {
            Some(at) => to.as_bytes().get(at).copied(),
            None => Some(byte),
        };
        return collected(text.bytes().filter_map(counterpart).map(char::from));
    }
    collected(text.chars().filter_map(|letter| match from.chars().position(|it| it == letter) {
        Some(at) => to.chars().nth(at),
        None => Some(letter),
    }))
}

fn overlay<'a>(text: &'a str, new: &'a str, start: i32, count: i32) -> Result<[&'a str; 3]> {
    if start <= 0 {
        return Err(negative_length());
    }
    Ok([left(text, start - 1), new, substring_from(text, start.saturating_add(count))])
}

/// A negative position counts from the end.
fn split_part<'a>(text: &'a str, separator: &str, position: i32) -> Result<&'a str> {
    let Some(skipped) = (position.unsigned_abs() as usize).checked_sub(1) else {
        return Err(Error::new(SqlState::INVALID_PARAMETER, "field position must not be zero"));
    };
    let part = match (separator.as_bytes(), position) {
        ([], _) => (skipped == 0).then_some(text),
        // A searcher for text takes longer to set up than a short search does.
        (&[byte], 1..) => {
            let mut ends = memchr::memchr_iter(byte, text.as_bytes());
            let start = skipped.checked_sub(1).map_or(Some(0), |it| Some(ends.nth(it)? + 1));
            start.map(|start| &text[start..ends.next().unwrap_or(text.len())])
        }
        (&[byte], _) => text.rsplit(char::from(byte)).nth(skipped),
        (_, 1..) => text.split(separator).nth(skipped),
        _ => {
            let mut parts = text.split(separator);
            parts.clone().count().checked_sub(skipped + 1).and_then(|index| parts.nth(index))
        }
    };
    Ok(part.unwrap_or(""))
}

fn repeat(text: &str, times: i32) -> Result<String> {
    let times = times.max(0) as usize;
    check_length(text.len().saturating_mul(times))?;
    Ok(text.repeat(times))
}

fn chr(code: i32) -> Result<String> {
    let letter = char::from_u32(code as u32).filter(|&letter| letter != '\0');
    letter.map(String::from).ok_or_else(|| {
        let state = if code < 0 { SqlState::INVALID_PARAMETER } else { SqlState::LIMIT_EXCEEDED };
        Error::new(state, format!("{code} is not the code of a character"))
    })
}
