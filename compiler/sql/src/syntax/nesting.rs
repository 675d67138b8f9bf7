//! How deeply a statement's tokens nest, which must be known before the parser recurses over them.

use shardlift_plan::{MAX_DEPTH, Result};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use super::offset;
use super::tokens::word;
use crate::error::too_deep;

/// The most operators and keywords on a way from a statement into its innermost parentheses.
const MAX_HEIGHT: usize = 500_000;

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
            return Err(too_deep().at(offset(*span)));
        }
    }
    let height: usize =
        outer.iter().chain([&group]).map(|it| it.links + it.highest_inner + 1).sum();
    if height > MAX_HEIGHT { Err(too_deep()) } else { Ok(height) }
}

/// Refuses the nesting that the parser does not count. It recurses without a limit through
/// `a JOIN b JOIN c ...`, and takes one `NOT` too many for a name.
pub fn check_uncounted(tokens: &[TokenWithSpan]) -> Result<()> {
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
            return Err(too_deep().at(offset(token.span)));
        }
    }
    Ok(())
}
