//! Functions of regular expressions.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use shardlift_plan::{Error, Result, SqlState};

use super::memo::Memo;
use super::signature::{TextArray, buffer};
use super::text::{check_length, length};
use super::{Definition, define};
use crate::array;
use crate::regex::{Flags, Groups, Regex, similar_to_regex};
use crate::text_form::char_offset;

pub(super) const FUNCTIONS: &[Definition] = &[
    define("~", |text, pattern| is_match(text, pattern, "")),
    define("~*", |text, pattern| is_match(text, pattern, "i")),
    define("regexp_like", |text, pattern| is_match(text, pattern, "")),
    define("regexp_like", is_match),
    define("regexp_count", |text, pattern| count(text, pattern, 1, "")),
    define("regexp_count", |text, pattern, start| count(text, pattern, start, "")),
    define("regexp_count", count),
    define("regexp_instr", |text, pattern| instr(text, pattern, 1, 1, 0, "", 0)),
    define("regexp_instr", |text, pattern, start| instr(text, pattern, start, 1, 0, "", 0)),
    define("regexp_instr", |text, it, start, n| instr(text, it, start, n, 0, "", 0)),
    define("regexp_instr", |text, it, start, n, end| instr(text, it, start, n, end, "", 0)),
    define("regexp_instr", |text, it, at, n, end, flags| instr(text, it, at, n, end, flags, 0)),
    define("regexp_instr", instr),
    define("regexp_substr", |text, pattern| substr(text, pattern, 1, 1, "", 0)),
    define("regexp_substr", |text, pattern, start| substr(text, pattern, start, 1, "", 0)),
    define("regexp_substr", |text, pattern, start, n| substr(text, pattern, start, n, "", 0)),
    define("regexp_substr", |text, it, start, n, flags| substr(text, it, start, n, flags, 0)),
    define("regexp_substr", substr),
    define("regexp_match", |text, pattern| groups_of_match(text, pattern, "")),
    define("regexp_match", groups_of_match),
    define("regexp_replace", |text, pattern, new| replace(text, pattern, new, 1, None, "")),
    define("regexp_replace", |text, it, new, flags| replace(text, it, new, 1, None, flags)),
    define("regexp_replace", |text, it, new, start| replace(text, it, new, start, None, "")),
    define("regexp_replace", |text, it, new, start, n| replace(text, it, new, start, Some(n), "")),
    define("regexp_replace", |text, it, new, at, n, how| replace(text, it, new, at, Some(n), how)),
    define("regexp_split_to_array", |text, pattern| split(text, pattern, "")),
    define("regexp_split_to_array", split),
    define("all_matches", |text, pattern| all_matches(text, pattern, "")).internal(),
    define("all_matches", all_matches).internal(),
    define("substring", substring),
    define("similar_to_escape", |pattern| similar_to_escape(pattern, "\\")),
    define("similar_to_escape", similar_to_escape),
];

thread_local! {
    static COMPILED: Memo<Regex, Flags> = Memo::new();
}

fn compiled(pattern: &str, flags: Flags) -> Result<Rc<Regex>> {
    COMPILED.with(|memo| memo.get(pattern, flags, || Regex::new(pattern, flags), Regex::bytes))
}

/// For the functions that do not take the flag `g`.
fn single(pattern: &str, flags: &str) -> Result<Rc<Regex>> {
    match Flags::parse(flags)? {
        (flags, false) => compiled(pattern, flags),
        (_, true) => {
            let message = "this function does not support the \"global\" option";
            Err(Error::new(SqlState::INVALID_PARAMETER, message))
        }
    }
}

fn invalid_parameter(name: &str, value: i32) -> Error {
    let message = format!("invalid value for parameter \"{name}\": {value}");
    Error::new(SqlState::INVALID_PARAMETER, message)
}

/// By how much a parameter exceeds its least value.
fn above(least: i32, name: &str, value: i32) -> Result<usize> {
    if value < least { Err(invalid_parameter(name, value)) } else { Ok((value - least) as usize) }
}

/// The offset of a position, which is beyond any match if the text is too short.
fn start_offset(text: &str, start: i32) -> Result<usize> {
    let skipped = above(1, "start", start)?;
    let is_beyond = skipped > 0 && skipped > length(text) as usize;
    Ok(if is_beyond { usize::MAX } else { char_offset(text, skipped) })
}

fn is_match(text: &str, pattern: &str, flags: &str) -> Result<bool> {
    Ok(single(pattern, flags)?.is_match(text))
}

fn count(text: &str, pattern: &str, start: i32, flags: &str) -> Result<i32> {
    let (mut from, regex) = (start_offset(text, start)?, single(pattern, flags)?);
    Groups::with(0, |groups| {
        let mut count = 0;
        while regex.next(text, &mut from, groups)?.is_some() {
            count += 1;
        }
        Ok(count)
    })
}

/// Where a group of the `n`th match is. In a pattern without groups, the first is the whole.
fn locate(
    text: &str,
    regex: &Regex,
    start: i32,
    n: i32,
    group: i32,
) -> Result<Option<Range<usize>>> {
    let (mut from, skipped) = (start_offset(text, start)?, above(1, "n", n)?);
    let group = match above(0, "subexpr", group)? {
        1 if regex.groups() == 0 => 0,
        group => group,
    };
    Groups::with(group.min(regex.groups()), |groups| {
        for _ in 0..=skipped {
            if regex.next(text, &mut from, groups)?.is_none() {
                return Ok(None);
            }
        }
        Ok(groups.range(group))
    })
}

fn instr(
    text: &str,
    pattern: &str,
    start: i32,
    n: i32,
    end: i32,
    flags: &str,
    group: i32,
) -> Result<i32> {
    if !matches!(end, 0 | 1) {
        return Err(invalid_parameter("endoption", end));
    }
    let found = locate(text, &*single(pattern, flags)?, start, n, group)?;
    Ok(found.map_or(0, |found| length(&text[..if end == 0 { found.start } else { found.end }]) + 1))
}

fn substr<'a>(
    text: &'a str,
    pattern: &str,
    start: i32,
    n: i32,
    flags: &str,
    group: i32,
) -> Result<Option<&'a str>> {
    Ok(locate(text, &*single(pattern, flags)?, start, n, group)?.map(|found| &text[found]))
}

fn substring<'a>(text: &'a str, pattern: &str) -> Result<Option<&'a str>> {
    substr(text, pattern, 1, 1, "", 1)
}

/// Appends the groups of the next match as an array, or the whole match if there are none.
fn push_next_match(
    regex: &Regex,
    text: &str,
    from: &mut usize,
    parts: &mut String,
) -> Result<bool> {
    Groups::with(regex.groups(), |groups| {
        if regex.next(text, from, groups)?.is_none() {
            return Ok(false);
        }
        for group in regex.groups().min(1)..=regex.groups() {
            match groups.range(group) {
                Some(part) => array::push_text(parts, &text[part]),
                None => parts.push_str(array::NULL),
            }
            check_length(parts.len())?;
        }
        Ok(true)
    })
}

fn groups_of_match(text: &str, pattern: &str, flags: &str) -> Result<Option<TextArray<String>>> {
    let mut parts = buffer();
    let found = push_next_match(&*single(pattern, flags)?, text, &mut 0, &mut parts)?;
    Ok(found.then_some(TextArray(parts)))
}

/// The rows of `regexp_matches`, each as the text that holds its array.
fn all_matches(text: &str, pattern: &str, flags: &str) -> Result<TextArray<String>> {
    let (flags, global) = Flags::parse(flags)?;
    let (regex, mut from) = (compiled(pattern, flags)?, 0);
    let (mut matches, mut parts) = (buffer(), String::new());
    while (global || matches.is_empty()) && push_next_match(&regex, text, &mut from, &mut parts)? {
        array::push_text(&mut matches, &parts);
        check_length(matches.len())?;
        parts.clear();
    }
    Ok(TextArray(matches))
}

/// Replaces the `n`th match, or every match if that is 0.
fn replace<'a>(
    text: &'a str,
    pattern: &str,
    new: &str,
    start: i32,
    n: Option<i32>,
    flags: &str,
) -> Result<Cow<'a, str>> {
    let (flags, global) = Flags::parse(flags)?;
    let (mut from, n) = (start_offset(text, start)?, above(0, "n", n.unwrap_or((!global).into()))?);
    let regex = compiled(pattern, flags)?;
    Groups::with(if new.contains('\\') { regex.groups().min(9) } else { 0 }, |groups| {
        let (mut result, mut copied, mut seen) = (None, 0, 0);
        while (n == 0 || seen < n)
            && let Some(found) = regex.next(text, &mut from, groups)?
        {
            seen += 1;
            if seen >= n {
                let out = result.get_or_insert_with(buffer);
                out.push_str(&text[copied..found.start]);
                expand(new, text, groups, out)?;
                copied = found.end;
            }
        }
        Ok(result.map_or(text.into(), |out| Cow::Owned(out + &text[copied..])))
    })
}

/// Appends a replacement, with its `\1` to `\9` and `\&` filled in.
fn expand(mut new: &str, text: &str, groups: &Groups, out: &mut String) -> Result<()> {
    let group = |number: u8| groups.range(number.into()).map_or("", |part| &text[part]);
    while let Some(at) = new.bytes().position(|byte| byte == b'\\') {
        let (plain, rest) = (&new[..at], &new[at + 1..]);
        let (part, used) = match rest.bytes().next() {
            Some(digit @ b'1'..=b'9') => (group(digit - b'0'), 1),
            Some(b'&') => (group(0), 1),
            next => ("\\", usize::from(next == Some(b'\\'))),
        };
        out.extend([plain, part]);
        check_length(out.len())?;
        new = &rest[used..];
    }
    out.push_str(new);
    check_length(out.len())
}

/// Empty matches at either end of the text, or just after another match, do not split it.
fn split(text: &str, pattern: &str, flags: &str) -> Result<TextArray<String>> {
    let regex = single(pattern, flags)?;
    Groups::with(0, |groups| {
        let (mut parts, mut from, mut start) = (buffer(), 0, 0);
        while let Some(found) = regex.next(text, &mut from, groups)? {
            if found.start < text.len() && found.end > start {
                array::push_text(&mut parts, &text[start..found.start]);
                start = found.end;
            }
        }
        array::push_text(&mut parts, &text[start..]);
        check_length(parts.len()).map(|()| TextArray(parts))
    })
}

fn similar_to_escape(pattern: &str, escape: &str) -> Result<String> {
    let mut regex = buffer();
    similar_to_regex(pattern, escape, &mut regex).map(|()| regex)
}
