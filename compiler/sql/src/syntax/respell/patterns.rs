//! sqlparser gives `~` and its kin the precedence of `=`, and PostgreSQL that of `||`. They become
//! operators that have the latter. For `~` that is `@@`, which can also be a prefix.

use sqlparser::ast::BinaryOperator;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::syntax::tokens::is_among;

pub fn respell(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    use Token::*;
    for next in 1..tokens.len() {
        // `OPERATOR(~)` needs the name, and the parser takes no stand-in before ANY.
        if tokens[next] == RParen || is_among(&tokens[next], &["all", "any", "some"]) {
            continue;
        }
        let token = &mut tokens[next - 1].token;
        match token {
            Tilde => *token = AtAt,
            AtAt
            | TildeAsterisk
            | ExclamationMarkTilde
            | ExclamationMarkTildeAsterisk
            | DoubleTilde
            | DoubleTildeAsterisk
            | ExclamationMarkDoubleTilde
            | ExclamationMarkDoubleTildeAsterisk => {
                *token = CustomBinaryOperator(token.to_string())
            }
            _ => {}
        }
    }
    tokens
}

/// The infix operator that was written where the parser has read this one.
pub fn written_operator(operator: &BinaryOperator) -> &BinaryOperator {
    use BinaryOperator::*;
    match operator {
        AtAt => &PGRegexMatch,
        Custom(symbol) => match &**symbol {
            "~*" => &PGRegexIMatch,
            "!~" => &PGRegexNotMatch,
            "!~*" => &PGRegexNotIMatch,
            "~~" => &PGLikeMatch,
            "~~*" => &PGILikeMatch,
            "!~~" => &PGNotLikeMatch,
            "!~~*" => &PGNotILikeMatch,
            _ => operator,
        },
        _ => operator,
    }
}
