//! Arrays: `{1,NULL,"a b"}`.

use std::borrow::Cow;

use shardlift_plan::{DataType, Error, Result, SqlState};

use super::{fit, parse, quoted, take, write};
use crate::array;

/// `truncate` says whether text that is too long for the element type is cut, or an error.
pub(crate) fn parse_array(text: &str, element: DataType, truncate: bool) -> Result<String> {
    let mut held = String::with_capacity(text.len());
    for item in split_array(text)? {
        match item {
            None => held.push_str(array::NULL),
            Some(item) if element.is_text() => {
                array::push_text(&mut held, fit(&item, element, truncate)?);
            }
            Some(item) => array::push(&mut held, &parse(&item, element)?),
        }
    }
    Ok(held)
}

/// The text forms of the elements in an array's text form, with `None` for NULL.
pub fn split_array(text: &str) -> Result<Vec<Option<Cow<'_, str>>>> {
    let malformed =
        || Error::new(SqlState::INVALID_TEXT, format!("malformed array literal: {}", quoted(text)));
    let mut rest = text.trim_matches(is_blank);
    if rest.starts_with('[') && rest.contains("]=") {
        return Err(Error::unsupported("an array with explicit bounds"));
    }
    rest = rest.strip_prefix('{').ok_or_else(malformed)?.trim_start_matches(is_blank);
    if rest.starts_with('{') {
        return Err(Error::unsupported("an array of more than one dimension"));
    }
    let mut items = Vec::new();
    while rest != "}" {
        if !items.is_empty() && !take(&mut rest, ',') {
            return Err(malformed());
        }
        items.push(take_item(&mut rest).ok_or_else(malformed)?);
    }
    Ok(items)
}

fn is_blank(letter: char) -> bool {
    letter.is_ascii_whitespace() || letter == '\x0b'
}

/// Splits off an element and the blanks around it.
fn take_item<'a>(text: &mut &'a str) -> Option<Option<Cow<'a, str>>> {
    *text = text.trim_start_matches(is_blank);
    let in_quotes = take(text, '"');
    let (mut letters, mut end) = (text.char_indices(), 0);
    let stop = loop {
        match letters.next()? {
            (_, '\\') => end = letters.next().map(|_| letters.offset())?,
            (at, '"') if in_quotes => break at + 1,
            (at, ',' | '}') if !in_quotes => break at,
            (_, '"' | '{') if !in_quotes => return None,
            (_, letter) if in_quotes || !is_blank(letter) => end = letters.offset(),
            _ => {}
        }
    };
    let item = &text[..end];
    *text = text[stop..].trim_start_matches(is_blank);
    match item {
        "" if !in_quotes => None,
        _ if !in_quotes && item.eq_ignore_ascii_case("null") => Some(None),
        _ if !item.contains('\\') => Some(Some(item.into())),
        _ => {
            let mut letters = item.chars();
            let unescaped = std::iter::from_fn(|| match letters.next()? {
                '\\' => letters.next(),
                plain => Some(plain),
            });
            Some(Some(unescaped.collect()))
        }
    }
}

pub(super) fn write_array(held: &str, element: DataType, out: &mut String) {
    let is_special = |letter| is_blank(letter) || matches!(letter, '{' | '}' | ',' | '"' | '\\');
    out.push('{');
    for (index, value) in array::values(held, element).enumerate() {
        if index > 0 {
            out.push(',');
        }
        let start = out.len();
        write(&value, element, out);
        let item = &out[start..];
        if value.is_null() {
            out.push_str("NULL");
        } else if item.is_empty() || item.eq_ignore_ascii_case("null") || item.contains(is_special)
        {
            let item = out.split_off(start);
            out.push('"');
            for letter in item.chars() {
                out.extend(matches!(letter, '"' | '\\').then_some('\\'));
                out.push(letter);
            }
            out.push('"');
        }
    }
    out.push('}');
}
