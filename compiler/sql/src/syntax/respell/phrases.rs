//! Short phrases that sqlparser would take for names, or of which it would drop a part.

use shardlift_plan::Result;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::conveniences::{AFTER_FROM, SET_OPERATORS};
use crate::error::unsupported;
use crate::syntax::offset;
use crate::syntax::tokens::{is_among, word};

const FIRST_WORDS: &[&str] = &["asymmetric", "interval", "isnull", "symmetric", "table"];

/// The units that SQL has after an interval's text, and those that only DuckDB has.
const FIELDS: [&str; 6] = ["year", "month", "day", "hour", "minute", "second"];
const OTHER_UNITS: [&str; 3] = ["week", "millisecond", "microsecond"];

pub fn respell(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    if !tokens.iter().any(|token| is_among(token, FIRST_WORDS)) {
        return Ok(tokens);
    }
    let mut respelled: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut rest = tokens.into_iter();
    while let Some(token) = rest.next() {
        let (before, after, span) = (respelled.last(), rest.as_slice(), token.span);
        let is_name = before.is_none_or(|it| *it == Token::Period || word(it) == Some("as"));
        let follows_between = before.and_then(word) == Some("between");
        let here = |new| TokenWithSpan::new(new, span);
        match word(&token) {
            Some("isnull") if !is_name => {
                respelled.extend(["is", "null"].map(Token::make_keyword).map(here));
            }
            Some("asymmetric") if follows_between => {}
            Some("symmetric") if follows_between => {
                return Err(unsupported(offset(span), "BETWEEN SYMMETRIC"));
            }
            Some("table") if is_whole_table(&respelled, after) => {
                let query =
                    [Token::make_keyword("select"), Token::Mul, Token::make_keyword("from")];
                respelled.extend(query.map(here));
            }
            Some("interval") if has_precision(after) => {
                return Err(unsupported(offset(span), "a precision of an interval's seconds"));
            }
            Some("interval") if let Some((text, length)) = quantity(after) => {
                let span = after[0].span.union(&after[length - 1].span);
                respelled
                    .extend([token, TokenWithSpan::new(Token::SingleQuotedString(text), span)]);
                rest.nth(length - 1);
            }
            _ => respelled.push(token),
        }
    }
    Ok(respelled)
}

/// Whether the word between these is that of the query `TABLE name`.
fn is_whole_table(before: &[TokenWithSpan], after: &[TokenWithSpan]) -> bool {
    let is_word = |it: &TokenWithSpan| matches!(it.token, Token::Word(_));
    let rest = match after {
        [schema, dot, name, rest @ ..]
            if is_word(schema) && *dot == Token::Period && is_word(name) =>
        {
            rest
        }
        [name, rest @ ..] if is_word(name) => rest,
        _ => return false,
    };
    let is_explained = before.first().and_then(word) == Some("explain");
    let may_start = |it: &TokenWithSpan| {
        matches!(it.token, Token::LParen | Token::RParen)
            || is_among(it, SET_OPERATORS)
            || is_among(it, &["all", "as", "distinct", "explain", "for"])
            || is_explained && is_among(it, &["analyse", "analyze", "performance", "verbose"])
    };
    let follows_target = match before {
        [.., into, _, dot, _] if *dot == Token::Period => word(into) == Some("into"),
        [.., into, _] => word(into) == Some("into"),
        _ => false,
    };
    (before.last().is_none_or(may_start) || follows_target) && rest.first().is_none_or(ends_clause)
}

/// Whether it is the end of a query, or may start a clause that follows FROM.
pub(super) fn ends_clause(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::RParen | Token::SemiColon)
        || is_among(token, AFTER_FROM)
        || is_among(token, SET_OPERATORS)
}

/// `(0) 'text'`
fn has_precision(after: &[TokenWithSpan]) -> bool {
    matches!(after, [open, _, close, text, ..] if *open == Token::LParen
        && *close == Token::RParen
        && matches!(text.token, Token::SingleQuotedString(_)))
}

pub(super) fn is_unit(token: &TokenWithSpan) -> bool {
    let singular = word(token).map(|it| it.strip_suffix('s').unwrap_or(it));
    singular.is_some_and(|it| FIELDS.contains(&it) || OTHER_UNITS.contains(&it))
}

/// DuckDB's `-2 days` or `'2' week` as an interval's text, and its number of tokens. The parser would
/// read seconds, and take the unit for an alias.
fn quantity(tokens: &[TokenWithSpan]) -> Option<(String, usize)> {
    let sign = if *tokens.first()? == Token::Minus { "-" } else { "" };
    let [amount, unit, ..] = &tokens[sign.len()..] else { return None };
    let (Token::Number(amount, false) | Token::SingleQuotedString(amount)) = &amount.token else {
        return None;
    };
    let unit = word(unit).filter(|it| is_unit(unit) && !FIELDS.contains(it))?;
    amount.parse::<f64>().is_ok().then(|| (format!("{sign}{amount} {unit}"), sign.len() + 2))
}
