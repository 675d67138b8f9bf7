//! Words that are ordinary names in PostgreSQL, but that sqlparser would take for keywords.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::word;

/// What may follow the number in `INTERVAL -1 DAY`.
const UNITS: [&str; 9] =
    ["year", "month", "week", "day", "hour", "minute", "second", "millisecond", "microsecond"];

/// Takes the keyword off those that stand as names.
pub fn demote(tokens: &mut [TokenWithSpan]) {
    for at in 1..tokens.len() {
        let (before, [token, after @ ..]) = tokens.split_at_mut(at) else { continue };
        if let Token::Word(word) = &mut token.token
            && is_name(word.keyword, &before[at - 1], after)
        {
            word.keyword = Keyword::NoKeyword;
        }
    }
}

fn is_name(keyword: Keyword, before: &TokenWithSpan, after: &[TokenWithSpan]) -> bool {
    use Keyword::*;
    let is_call = || after.first().is_some_and(|next| *next == Token::LParen);
    match keyword {
        // They start clauses of other databases.
        TOP | CONNECT | FORMAT | OPEN | OUTPUT | PREWHERE | SETTINGS => true,
        GLOBAL => word(before) != Some("create"),
        TRIM | UNNEST => !is_call(),
        INTERVAL => *before != Token::DoubleColon && follows_a_column(after),
        _ => false,
    }
}

/// Whether these can follow a column, but neither a type nor the start of a literal.
fn follows_a_column(after: &[TokenWithSpan]) -> bool {
    use Token::*;
    let is_unit = |it| word(it).is_some_and(|it| UNITS.contains(&it.trim_end_matches('s')));
    after.first().is_some_and(|next| match next.token {
        Plus | Minus => !after.get(2).is_some_and(is_unit),
        Eq | Neq | Lt | LtEq | Gt | GtEq => true,
        _ => matches!(
            word(next),
            Some("as" | "asc" | "between" | "desc" | "from" | "group" | "in" | "is" | "order")
        ),
    })
}
