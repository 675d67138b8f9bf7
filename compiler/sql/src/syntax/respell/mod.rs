//! sqlparser lacks some of our grammar, and has some that we must not. Each pass here rewrites the
//! tokens of one such form, so that the parser reads what PostgreSQL or DuckDB would.

mod conveniences;
mod exclusion;
mod grouping;
mod keywords;
mod parentheses;
mod patterns;
mod phrases;
mod schemas;

pub use conveniences::excluding;
pub use exclusion::split_window_name;
pub use grouping::distinct_keys;
pub use patterns::written_operator;
use shardlift_plan::Result;
use sqlparser::tokenizer::TokenWithSpan;

pub fn all(mut tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    keywords::demote(&mut tokens);
    let passes = [
        exclusion::respell,
        schemas::respell,
        grouping::respell,
        conveniences::respell,
        parentheses::respell,
        patterns::respell,
    ];
    Ok(passes.into_iter().fold(phrases::respell(tokens)?, |tokens, pass| pass(tokens)))
}
