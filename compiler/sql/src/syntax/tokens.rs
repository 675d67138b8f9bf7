//! The pass over a statement's tokens that runs in front of the parser.

use shardlift_plan::{Error, MAX_DEPTH, POSTGRES_TYPES, Result, SqlState};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer, Word};

use super::DIALECT;
use crate::error::{error, too_deep, unsupported};
use crate::pg_catalog::{Alias, is_system_schema};

const MAX_STATEMENT_BYTES: usize = 64 << 20;

/// The most operators and keywords on a way from a statement into its innermost parentheses.
const MAX_HEIGHT: usize = 500_000;

/// Drops blanks and comments, and folds unquoted words to lower case. Every location is put on
/// line 1, with its byte offset as the column, so that any node of the tree knows its position.
pub fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    if text.len() > MAX_STATEMENT_BYTES {
        let message = format!("statement is longer than {} MB", MAX_STATEMENT_BYTES >> 20);
        return Err(Error::new(SqlState::LIMIT_EXCEEDED, message));
    }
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
    super::keywords::demote(&mut tokens);
    respell(without_own_schemas(super::exclusion::move_into_names(tokens)))
}

/// sqlparser knows a type only without its schema. It is taken off, as is that of the one function
/// in `information_schema`.
fn without_own_schemas(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let is_schema = |it: &TokenWithSpan| word(it).is_some_and(is_system_schema);
    if !tokens.iter().any(is_schema) {
        return tokens;
    }
    let is_own = |it: &TokenWithSpan| {
        matches!(&it.token, Token::Word(Word { value, .. })
        if value == "_pg_expandarray" || Alias::named(value).is_some()
            || POSTGRES_TYPES.iter().any(|ty| ty.name == value))
    };
    let mut is_dropped = vec![false; tokens.len()];
    for (at, three) in tokens.windows(3).enumerate() {
        if is_schema(&three[0]) && three[1] == Token::Period && is_own(&three[2]) {
            is_dropped[at..at + 2].fill(true);
        }
    }
    let mut is_dropped = is_dropped.into_iter();
    tokens.retain(|_| is_dropped.next() == Some(false));
    tokens
}

/// Deals with the words of PostgreSQL that sqlparser would take for names.
fn respell(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    if !tokens.iter().any(|token| matches!(word(token), Some("isnull" | "symmetric"))) {
        return Ok(tokens);
    }
    let mut respelled: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for token in tokens {
        let before = respelled.last();
        let is_name = before.is_none_or(|it| *it == Token::Period || word(it) == Some("as"));
        match word(&token) {
            Some("isnull") if !is_name => {
                let spelled = |word| TokenWithSpan::new(Token::make_keyword(word), token.span);
                respelled.extend(["is", "null"].map(spelled));
            }
            Some("symmetric") if before.and_then(word) == Some("between") => {
                return Err(unsupported(super::offset(token.span), "BETWEEN SYMMETRIC"));
            }
            _ => respelled.push(token),
        }
    }
    Ok(respelled)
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

/// A bound on the height of the syntax tree. The parser limits its own recursion, but it builds
/// chains such as `a + a + ...` in a loop, and dropping those recurses.
pub fn height(tokens: &[TokenWithSpan]) -> Result<usize> {
    #[derive(Default)]
    struct Group {
        links: usize,
        highest_inner: usize,
    }
    let (mut outer, mut group) = (Vec::new(), Group::default());
    for TokenWithSpan { token, span } in tokens {
        match token {
            Token::LParen | Token::Word(Word { keyword: Keyword::CASE, .. }) => {
                outer.push(std::mem::take(&mut group))
            }
            Token::RParen | Token::Word(Word { keyword: Keyword::END, .. }) => {
                let inner = std::mem::replace(&mut group, outer.pop().unwrap_or_default());
                group.highest_inner =
                    group.highest_inner.max(inner.links + inner.highest_inner + 1);
            }
            Token::Word(word) if word.keyword == Keyword::NoKeyword => {}
            Token::Comma | Token::Number(..) | Token::SingleQuotedString(_) => {}
            _ => group.links += 1,
        }
        if outer.len() > MAX_DEPTH || group.links + group.highest_inner > MAX_HEIGHT {
            return Err(too_deep().at(super::offset(*span)));
        }
    }
    let height: usize =
        outer.iter().chain([&group]).map(|it| it.links + it.highest_inner + 1).sum();
    if height > MAX_HEIGHT { Err(too_deep()) } else { Ok(height) }
}

/// Refuses the nesting that the parser does not count. It recurses without a limit through
/// `a JOIN b JOIN c ...`, and takes one `NOT` too many for a name.
pub fn check_nesting(tokens: &[TokenWithSpan]) -> Result<()> {
    // The joins so far of the queries that are open, and how many there were at each parenthesis.
    let (mut joins, mut outer, mut negations, mut before) = (0, Vec::new(), 0, None);
    for token in tokens {
        match (&token.token, before, word(token)) {
            (Token::LParen, ..) => outer.push(joins),
            (Token::RParen, ..) => joins = outer.pop().unwrap_or(0),
            (_, _, Some("join")) => joins += 1,
            (_, Some("union" | "intersect" | "except" | "all" | "distinct"), Some("select")) => {
                joins = outer.last().copied().unwrap_or(0);
            }
            _ => {}
        }
        before = word(token);
        negations = if before == Some("not") { negations + 1 } else { 0 };
        if joins.max(negations) >= MAX_DEPTH {
            return Err(too_deep().at(super::offset(token.span)));
        }
    }
    Ok(())
}

/// Takes out a clause that sqlparser does not know: the tokens outside all parentheses whose
/// number `length` gives at the first of them.
pub fn extract_clause(
    tokens: &mut Vec<TokenWithSpan>,
    length: impl Fn(&[TokenWithSpan]) -> Option<usize>,
) -> Option<Vec<TokenWithSpan>> {
    let mut depth = 0;
    let clause = (0..tokens.len()).find_map(|start| {
        depth +=
            i32::from(tokens[start] == Token::LParen) - i32::from(tokens[start] == Token::RParen);
        length(&tokens[start..]).filter(|_| depth == 0).map(|length| start..start + length)
    })?;
    Some(tokens.drain(clause).collect())
}

/// The token's text in lower case, if it is an unquoted word.
pub fn word(token: &TokenWithSpan) -> Option<&str> {
    match &token.token {
        Token::Word(word) if word.quote_style.is_none() => Some(&word.value),
        _ => None,
    }
}
