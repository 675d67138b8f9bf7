//! sqlparser takes `((SELECT ...) UNION (SELECT ...))` for a query only where nothing else could
//! stand. Elsewhere it is respelled as `(SELECT * FROM ((SELECT ...) UNION (SELECT ...)))`, and so
//! is the `(VALUES ...)` after ANY or ALL.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::syntax::tokens::{is_among, word};

pub fn respell(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let (mut open, mut wrapped) = (Vec::new(), Vec::new());
    // Whether the last token but for opening parentheses can only be followed by a query.
    let mut expects_query = true;
    for (index, token) in tokens.iter().enumerate() {
        match (&token.token, word(token)) {
            (Token::LParen, _) => {
                let is_ambiguous =
                    !expects_query && tokens.get(index + 1).is_some_and(|it| *it == Token::LParen);
                let is_values = index > 0
                    && is_among(&tokens[index - 1], &["all", "any", "some"])
                    && matches!(&tokens[index + 1..], [first, row, ..] if word(first) == Some("values") && *row == Token::LParen);
                open.push((index, is_ambiguous || is_values, is_values));
                continue;
            }
            (Token::RParen, _) => {
                if let Some((start, true, true)) = open.pop() {
                    wrapped.extend([start, index]);
                }
            }
            (_, Some("union" | "intersect" | "except")) => {
                open.last_mut().into_iter().for_each(|(_, _, is_query)| *is_query = true);
            }
            _ => {}
        }
        expects_query =
            matches!(word(token), Some("as" | "materialized" | "from" | "join" | "lateral"));
    }
    if wrapped.is_empty() {
        return tokens;
    }
    wrapped.sort_unstable();
    let mut respelled = Vec::with_capacity(tokens.len() + 3 * wrapped.len());
    for (index, token) in tokens.into_iter().enumerate() {
        if wrapped.binary_search(&index).is_ok() {
            let added = match token.token {
                Token::LParen => vec![
                    Token::LParen,
                    Token::make_keyword("select"),
                    Token::Mul,
                    Token::make_keyword("from"),
                ],
                _ => vec![Token::RParen],
            };
            respelled.extend(added.into_iter().map(|new| TokenWithSpan::new(new, token.span)));
        }
        respelled.push(token);
    }
    respelled
}
