//! sqlparser knows a type only without its schema. So that is taken off, as is the schema of the one
//! function in `information_schema`.

use shardlift_plan::POSTGRES_TYPES;
use sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use crate::pg_catalog::{Alias, is_system_schema};
use crate::syntax::tokens::word;

pub fn respell(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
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
