//! `format`, and the quoting of names and literals.

use std::borrow::Cow;

use shardlift_plan::{Error, Result, SqlState};

use super::signature::{TextArray, buffer};
use super::text::{check_length, length};
use super::{Definition, define};
use crate::array::elements;
use crate::text_form::{take, take_while};

pub(super) const FUNCTIONS: &[Definition] = &[
    define("quote_ident", |name| quoted(|out| push_name(name, out))),
    define("quote_literal", |text| quoted(|out| push_literal(Some(text), out))),
    define("quote_nullable", |text: Option<Cow<str>>| {
        quoted(|out| push_literal(text.as_deref(), out))
    }),
    define("format_array", format).internal(),
];

/// The words that PostgreSQL does not take for a name everywhere.
const KEYWORDS: &str = "\
    all analyse analyze and any array as asc asymmetric authorization between bigint binary bit \
    boolean both case cast char character check coalesce collate collation column concurrently \
    constraint create cross current_catalog current_date current_role current_schema \
    current_time current_timestamp current_user dec decimal default deferrable desc distinct do \
    else end except exists extract false fetch float for foreign freeze from full grant greatest \
    group grouping having ilike in initially inner inout int integer intersect interval into is \
    isnull join lateral leading least left like limit localtime localtimestamp national natural \
    nchar none normalize not notnull null nullif numeric offset on only or order out outer \
    overlaps overlay placing position precision primary real references returning right row \
    select session_user setof similar smallint some substring symmetric table tablesample then \
    time timestamp to trailing treat trim true union unique user using values varchar variadic \
    verbose when where window with xmlattributes xmlconcat xmlelement xmlexists xmlforest \
    xmlnamespaces xmlparse xmlpi xmlroot xmlserialize xmltable";

pub fn reserved_words() -> impl Iterator<Item = &'static str> {
    KEYWORDS.split(' ')
}

/// In quotes if it needs them.
pub fn quoted_name(name: &str) -> String {
    let mut out = String::new();
    push_name(name, &mut out);
    out
}

fn quoted(push: impl FnOnce(&mut String)) -> Result<String> {
    let mut out = buffer();
    push(&mut out);
    check_length(out.len()).map(|()| out)
}

fn push_doubling(text: &str, quote: char, doubled: &[char], out: &mut String) {
    out.push(quote);
    for letter in text.chars() {
        out.extend(std::iter::repeat_n(letter, 1 + usize::from(doubled.contains(&letter))));
    }
    out.push(quote);
}

fn push_name(name: &str, out: &mut String) {
    let is_plain = name.starts_with(|first| matches!(first, 'a'..='z' | '_'))
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !reserved_words().any(|keyword| keyword == name);
    if is_plain { out.push_str(name) } else { push_doubling(name, '"', &['"'], out) }
}

fn push_literal(text: Option<&str>, out: &mut String) {
    let Some(text) = text else { return out.push_str("NULL") };
    out.extend(text.contains('\\').then_some('E'));
    push_doubling(text, '\'', &['\'', '\\'], out);
}

fn invalid(message: &str) -> Error {
    Error::new(SqlState::INVALID_PARAMETER, message)
}

fn take_number(text: &mut &str) -> Option<usize> {
    let digits = take_while(text, u8::is_ascii_digit);
    (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
}

/// Fills each `%[position$][-][width]type` from the text forms of the arguments.
fn format(mut template: &str, arguments: TextArray<&str>) -> Result<String> {
    let (arguments, mut out, mut next) = (Vec::from_iter(elements(arguments.0)), buffer(), 0);
    while let Some((plain, rest)) = template.split_once('%') {
        out.push_str(plain);
        template = rest;
        if take(&mut template, '%') {
            out.push('%');
            continue;
        }
        match take_number(&mut template).filter(|_| take(&mut template, '$')) {
            Some(0) => return Err(invalid("format() numbers its arguments from 1")),
            Some(position) => next = position - 1,
            None => template = rest,
        }
        let pads_after = !take_while(&mut template, |&byte| byte == b'-').is_empty();
        let width = take_number(&mut template).unwrap_or(0);
        let (kind, start) = (template.chars().next(), out.len());
        let argument = arguments.get(next).map(|item| item.text());
        match (kind, argument) {
            (Some('*'), _) => return Err(Error::unsupported("a width of * in format()")),
            (Some('s' | 'I' | 'L'), None) => return Err(invalid("too few arguments for format()")),
            (Some('s'), Some(text)) => out.extend(text),
            (Some('L'), Some(text)) => push_literal(text.as_deref(), &mut out),
            (Some('I'), Some(Some(name))) => push_name(&name, &mut out),
            (Some('I'), Some(None)) => {
                let message = "null values cannot be formatted as an SQL identifier";
                return Err(Error::new(SqlState::NULL_NOT_ALLOWED, message));
            }
            _ => {
                let error = invalid("unrecognized format() type specifier");
                return Err(error.with_hint("For a single \"%\" use \"%%\"."));
            }
        }
        let blanks = width.saturating_sub(length(&out[start..]) as usize);
        check_length(out.len().saturating_add(blanks))?;
        out.insert_str(if pads_after { out.len() } else { start }, &" ".repeat(blanks));
        (template, next) = (&template[1..], next + 1);
    }
    Ok(out + template)
}
