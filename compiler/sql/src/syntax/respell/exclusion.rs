//! A window frame's EXCLUDE clause, which sqlparser lacks.
//!
//! The clause is taken out of the tokens and rides through the parser in the window's base name,
//! after a character that no name has.

use shardlift_plan::Exclusion;
use sqlparser::ast::Ident;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::syntax::tokens::word;

const SEPARATOR: char = '\0';
const CLAUSES: [(&str, Exclusion); 4] = [
    ("no others", Exclusion::Nothing),
    ("current row", Exclusion::CurrentRow),
    ("group", Exclusion::Group),
    ("ties", Exclusion::Ties),
];

pub fn respell(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    if !tokens.iter().any(|token| word(token) == Some("exclude")) {
        return tokens;
    }
    let (mut moved, mut open) = (Vec::<TokenWithSpan>::with_capacity(tokens.len()), Vec::new());
    for token in tokens {
        if token == Token::LParen {
            open.push(moved.len() + 1);
        } else if token == Token::RParen
            && let Some(first) = open.pop()
            && let Some((clause, length)) = final_clause(&moved[first..])
        {
            moved.truncate(moved.len() - length);
            let is_named = matches!(moved[first].token, Token::Word(_))
                && !matches!(
                    word(&moved[first]),
                    Some("partition" | "order" | "rows" | "range" | "groups")
                );
            let base = match is_named.then(|| moved.remove(first).token) {
                Some(Token::Word(name)) => name.value,
                _ => String::new(),
            };
            let name = Token::make_word(&format!("{base}{SEPARATOR}{clause}"), Some('"'));
            moved.insert(first, TokenWithSpan::new(name, token.span));
        }
        moved.push(token);
    }
    moved
}

/// The EXCLUDE clause that follows a frame at the end of `tokens`, and its number of tokens.
fn final_clause(tokens: &[TokenWithSpan]) -> Option<(&'static str, usize)> {
    CLAUSES.iter().find_map(|(clause, _)| {
        let mut before = tokens.iter().rev().map(word);
        let is_clause =
            clause.rsplit(' ').chain(["exclude"]).all(|wanted| before.next() == Some(Some(wanted)));
        let follows_frame = matches!(before.next(), Some(Some("preceding" | "following" | "row")));
        (is_clause && follows_frame).then(|| (*clause, 1 + clause.split(' ').count()))
    })
}

/// The window that a window is based on, and its frame's exclusion.
pub fn split_window_name(name: Option<&Ident>) -> (Option<&str>, Exclusion) {
    let name = name.map_or("", |name| &name.value);
    let (base, clause) = name.split_once(SEPARATOR).unwrap_or((name, ""));
    let exclusion = CLAUSES
        .iter()
        .find(|(known, _)| *known == clause)
        .map_or(Exclusion::Nothing, |found| found.1);
    (Some(base).filter(|base| !base.is_empty()), exclusion)
}
