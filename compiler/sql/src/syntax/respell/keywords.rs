//! Words that are ordinary names in PostgreSQL, but that sqlparser would take for keywords.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::phrases::{ends_clause, is_unit};
use crate::syntax::tokens::{is_among, word};

const AFTER_COLUMNS: &[&str] = &[
    "and", "as", "asc", "between", "desc", "else", "end", "from", "group", "in", "is", "or",
    "order", "then",
];

/// Takes the keyword off those that stand as names.
pub fn demote(tokens: &mut [TokenWithSpan]) {
    for at in 1..tokens.len() {
        let (before, [token, after @ ..]) = tokens.split_at_mut(at) else { continue };
        if let Token::Word(word) = &mut token.token
            && is_name(word.keyword, before, after)
        {
            word.keyword = Keyword::NoKeyword;
        }
    }
}

fn is_name(keyword: Keyword, before: &[TokenWithSpan], after: &[TokenWithSpan]) -> bool {
    use Keyword::*;
    let (last, next) = (&before[before.len() - 1], after.first());
    let precedes = |words| next.is_some_and(|next| is_among(next, words));
    let is_call = next.is_some_and(|next| *next == Token::LParen);
    match keyword {
        // They start clauses of other databases.
        TOP | CONNECT | FORMAT | OPEN | OUTPUT | PREWHERE | SETTINGS => true,
        GLOBAL => word(last) != Some("create"),
        MATCH_CONDITION | MATCH_RECOGNIZE | PIVOT | TRIM | UNNEST | UNPIVOT => !is_call,
        PARTITION => !is_call && !precedes(&["by", "of"]),
        // As an alias it would silently turn DuckDB's join into another, so that is refused.
        ANTI | ASOF | SEMI => !precedes(&["join", "left"]),
        // They are operators or clauses of other databases, unless they end an output.
        CLUSTER | DISTRIBUTE | DIV | EXCLUDE | EXPLAIN | GLOB | MATCH | MEMBER | MINUS
        | OPERATOR | REGEXP | RLIKE | SORT | VALUES | VIEW | XOR => {
            next.is_none_or(|it| *it == Token::Comma || ends_clause(it)) || precedes(&["from"])
        }
        EXISTS => !is_call && !before.iter().rev().take(2).any(|it| word(it) == Some("if")),
        INTERVAL => *last != Token::DoubleColon && follows_a_column(after),
        _ => false,
    }
}

/// Whether these can follow a column, but neither a type nor the start of a literal.
fn follows_a_column(after: &[TokenWithSpan]) -> bool {
    use Token::*;
    after.first().is_some_and(|next| match next.token {
        Plus | Minus => !after.get(2).is_some_and(is_unit),
        Eq | Neq | Lt | LtEq | Gt | GtEq => true,
        _ => is_among(next, AFTER_COLUMNS),
    })
}
