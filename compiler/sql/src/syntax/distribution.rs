//! The distribution clause of CREATE TABLE, as Greenplum, GaussDB and StarRocks spell it.

use shardlift_plan::Result;
use sqlparser::ast::Ident;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Syntax;
use super::tokens::word;
use crate::error::unsupported;

pub enum DistributionClause {
    Hash(Vec<Ident>),
    Replicated,
    Random,
}

/// Takes out the first such clause that stands outside all parentheses.
pub(super) fn extract(tokens: &mut Vec<TokenWithSpan>) -> Option<Vec<TokenWithSpan>> {
    let mut depth = 0;
    let clause = (0..tokens.len()).find_map(|start| {
        depth +=
            i32::from(tokens[start] == Token::LParen) - i32::from(tokens[start] == Token::RParen);
        length(&tokens[start..]).filter(|_| depth == 0).map(|length| start..start + length)
    })?;
    Some(tokens.drain(clause).collect())
}

/// How many tokens the clause has, if they start with one.
fn length(tokens: &[TokenWithSpan]) -> Option<usize> {
    let word_at = |index: usize| tokens.get(index).and_then(word);
    let length = match (word_at(0)?, word_at(1)?, word_at(2)) {
        ("distributed", "replicated" | "randomly", _) => 2,
        ("distributed" | "distribute", "by", Some("replication" | "roundrobin" | "random")) => 3,
        ("distributed" | "distribute", "by", _) => tokens
            .iter()
            .position(|token| *token == Token::RParen)
            .map_or(tokens.len(), |at| at + 1),
        _ => return None,
    };
    Some(length + usize::from(word_at(length) == Some("buckets")))
}

pub(super) fn parse(mut clause: Syntax) -> Result<DistributionClause> {
    clause.parser.advance_token();
    let distribution = if clause.eat("replicated") || clause.eat("by replication") {
        DistributionClause::Replicated
    } else if clause.eat("randomly") || clause.eat("by roundrobin") || clause.eat("by random") {
        DistributionClause::Random
    } else {
        clause.expect("by")?;
        clause.eat("hash");
        if let Some(method @ ("range" | "list" | "modulo")) = clause.peek_word(0) {
            return Err(unsupported(clause.at(), format!("distribution by {method}")));
        }
        DistributionClause::Hash(clause.names()?)
    };
    match clause.peek_word(0) {
        Some("buckets") => Err(unsupported(clause.at(), "BUCKETS")),
        _ => Ok(distribution),
    }
}
