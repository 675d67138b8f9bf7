//! `GROUP BY DISTINCT` and nested `GROUPING SETS`, respelled in forms that sqlparser reads.

use sqlparser::ast::Expr;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::syntax::tokens::word;

/// DISTINCT becomes the first key: a name with quotes that nobody can write.
const MARK: char = '[';

/// What an open parenthesis belongs to.
#[derive(Clone, Copy, PartialEq)]
enum Opened {
    Sets,
    /// Sets directly inside others, which are just more entries of those.
    InnerSets,
    Other,
}

pub fn respell(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    if !tokens.iter().any(|token| matches!(word(token), Some("distinct" | "sets"))) {
        return tokens;
    }
    let (mut respelled, mut open) = (Vec::<TokenWithSpan>::with_capacity(tokens.len()), Vec::new());
    for token in tokens {
        let after = |first, second| matches!(&respelled[..], [.., a, b] if word(a) == Some(first) && word(b) == Some(second));
        match token.token {
            Token::Word(_) if word(&token) == Some("distinct") && after("group", "by") => {
                let mark = [Token::make_word("distinct", Some(MARK)), Token::Comma];
                respelled.extend(mark.map(|new| TokenWithSpan::new(new, token.span)));
                continue;
            }
            Token::LParen if !after("grouping", "sets") => open.push(Opened::Other),
            Token::LParen if open.last().is_some_and(|&it| it != Opened::Other) => {
                open.push(Opened::InnerSets);
                respelled.truncate(respelled.len() - 2);
                continue;
            }
            Token::LParen => open.push(Opened::Sets),
            Token::RParen if open.pop() == Some(Opened::InnerSets) => continue,
            _ => {}
        }
        respelled.push(token);
    }
    respelled
}

/// Whether the keys followed DISTINCT, and the keys themselves.
pub fn distinct_keys(keys: &[Expr]) -> (bool, &[Expr]) {
    match keys {
        [Expr::Identifier(name), rest @ ..] if name.quote_style == Some(MARK) => (true, rest),
        _ => (false, keys),
    }
}
