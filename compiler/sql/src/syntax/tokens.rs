//! A statement's text as tokens, cut where PostgreSQL would cut it.

use std::borrow::Cow;

use shardlift_plan::{Error, Result, SqlState};
use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use super::{DIALECT, offset};
use crate::error::error;
use crate::split::{Lexeme, lexemes};

const MAX_STATEMENT_BYTES: usize = 64 << 20;

/// Drops blanks and comments, and folds unquoted words to lower case. Every location is put on
/// line 1, with its byte offset as the column, so that any node of the tree knows its position.
pub fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    if text.len() > MAX_STATEMENT_BYTES {
        let message = format!("statement is longer than {} MB", MAX_STATEMENT_BYTES >> 20);
        return Err(Error::new(SqlState::LIMIT_EXCEEDED, message));
    }
    let text = &*without_comments_in_operators(text);
    let mut cursor = Cursor { text, location: Location::new(1, 1), offset: 0 };
    let mut tokens = Vec::with_capacity(text.len().min(4096));
    if let Err(fault) = Tokenizer::new(&DIALECT, text).tokenize_with_location_into_buf(&mut tokens)
    {
        let start = tokens.last().map_or(cursor.location, |last| last.span.end);
        let message = format!("syntax error: {}", fault.message.to_lowercase());
        return Err(error(SqlState::SYNTAX_ERROR, cursor.seek(start), message));
    }
    tokens.retain_mut(|token| {
        match &mut token.token {
            Token::Whitespace(_) => return false,
            Token::Word(word) if word.quote_style.is_none() => word.value.make_ascii_lowercase(),
            _ => {}
        }
        let mut located = |location| Location::new(1, cursor.seek(location) as u64);
        token.span = Span::new(located(token.span.start), located(token.span.end));
        true
    });
    if tokens.iter().any(|token| signed_operator(token).is_some()) {
        tokens = tokens.into_iter().flat_map(with_signs_apart).collect();
    }
    Ok(tokens)
}

/// sqlparser would take the start of a comment for more of an operator that it follows. Such a
/// comment becomes blanks, or at the end follows one, so that all tokens' positions stay.
fn without_comments_in_operators(text: &str) -> Cow<'_, str> {
    let mut blanked = Cow::Borrowed(text);
    if !text.contains("--") && !text.contains("/*") {
        return blanked;
    }
    for (_, range) in lexemes(text).filter(|(lexeme, _)| *lexeme == Lexeme::Comment) {
        if !text[..range.start].ends_with(|it| DIALECT.is_custom_operator_part(it)) {
            continue;
        } else if range.end == text.len() {
            // It may never be closed, which must still be reported.
            blanked.to_mut().insert(range.start, ' ');
        } else {
            blanked.to_mut().replace_range(range.clone(), &" ".repeat(range.len()));
        }
    }
    blanked
}

/// sqlparser takes the `>=-` of `a>=-1` for one operator. Gives that and its signs.
fn signed_operator(token: &TokenWithSpan) -> Option<(&str, &str)> {
    let Token::CustomBinaryOperator(symbol) = &token.token else { return None };
    Some(symbol.split_at(symbol.trim_end_matches(['+', '-']).len())).filter(|it| !it.1.is_empty())
}

fn with_signs_apart(token: TokenWithSpan) -> Vec<TokenWithSpan> {
    let Some((operator, signs)) = signed_operator(&token) else { return vec![token] };
    let Ok(operators) = Tokenizer::new(&DIALECT, operator).tokenize() else { return vec![token] };
    let located = |new, from: usize, to: usize| {
        let [from, to] = [from, to].map(|at| Location::new(1, (offset(token.span) + at) as u64));
        TokenWithSpan::new(new, Span::new(from, to))
    };
    let signs = signs.bytes().zip(operator.len()..).map(|(sign, at)| {
        located(if sign == b'+' { Token::Plus } else { Token::Minus }, at, at + 1)
    });
    operators.into_iter().map(|it| located(it, 0, operator.len())).chain(signs).collect()
}

/// Turns ascending lines and columns into byte offsets.
struct Cursor<'a> {
    text: &'a str,
    location: Location,
    offset: usize,
}

impl Cursor<'_> {
    fn seek(&mut self, target: Location) -> usize {
        let mut chars = self.text[self.offset..].chars();
        while self.location < target
            && let Some(next) = chars.next()
        {
            let Location { line, column } = self.location;
            self.location = if next == '\n' {
                Location::new(line + 1, 1)
            } else {
                Location::new(line, column + 1)
            };
            self.offset += next.len_utf8();
        }
        self.offset
    }
}

/// The token's text in lower case, if it is an unquoted word.
pub fn word(token: &TokenWithSpan) -> Option<&str> {
    match &token.token {
        Token::Word(word) if word.quote_style.is_none() => Some(&word.value),
        _ => None,
    }
}

pub fn is_among(token: &TokenWithSpan, words: &[&str]) -> bool {
    word(token).is_some_and(|word| words.contains(&word))
}
