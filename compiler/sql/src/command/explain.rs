//! EXPLAIN and its options, and ANALYZE.

use shardlift_plan::{Result, SqlState};
use sqlparser::tokenizer::Token;

use super::{drop, starts_query, statement};
use crate::binder::Shared;
use crate::error::{error, unsupported};
use crate::syntax::Syntax;
use crate::{CreateTable, Explain, ExplainFormat, Statement};

pub(super) fn explain(syntax: &mut Syntax, shared: Shared) -> Result<Statement> {
    let (mut runs, mut format) = (false, ExplainFormat::Text);
    if *syntax.peek(0) == Token::LParen && !starts_query(syntax, 1) {
        syntax.optional_list(|syntax| option(syntax, &mut runs, &mut format))?;
    } else {
        runs = ["analyze", "analyse", "performance"].iter().any(|word| syntax.eat(word));
        // Everything is always shown.
        syntax.eat("verbose");
        if syntax.peek_word(0) == Some("format") {
            option(syntax, &mut runs, &mut format)?;
        }
    }
    let at = syntax.at();
    match statement(syntax, shared)? {
        statement @ (Statement::Query(_)
        | Statement::Write(_)
        | Statement::CreateTable(CreateTable { query: Some(_), .. })) => {
            let text = syntax.text[at..].to_owned();
            Ok(Statement::Explain(Box::new(Explain { statement, runs, format, text })))
        }
        _ => {
            Err(error(SqlState::SYNTAX_ERROR, at, "only a statement with a query can be explained"))
        }
    }
}

fn option(syntax: &mut Syntax, runs: &mut bool, format: &mut ExplainFormat) -> Result<()> {
    let at = syntax.at();
    let name = syntax.name()?.value;
    match name.as_str() {
        "analyze" | "analyse" | "performance" => *runs = switch(syntax),
        "verbose" => _ = switch(syntax),
        "costs" | "timing" | "summary" if switch(syntax) => {}
        "format" => {
            *format = match syntax.name()?.value.as_str() {
                "text" => ExplainFormat::Text,
                "json" => ExplainFormat::Json,
                "html" => ExplainFormat::Html,
                other => return Err(unsupported(at, format!("EXPLAIN in the format {other}"))),
            }
        }
        "costs" | "timing" | "summary" => {
            return Err(unsupported(at, format!("EXPLAIN without {name}")));
        }
        _ => return Err(unsupported(at, format!("the EXPLAIN option \"{name}\""))),
    }
    Ok(())
}

/// An option's value, which is true if it has none.
fn switch(syntax: &mut Syntax) -> bool {
    let mut eats = |words: [&str; 2], digit: &str| {
        words.iter().any(|word| syntax.eat(word))
            || syntax.eat_token(Token::Number(digit.into(), false))
    };
    eats(["true", "on"], "1") || !eats(["false", "off"], "0")
}

pub(super) fn analyze(syntax: &mut Syntax, mut shared: Shared) -> Result<Statement> {
    syntax.eat("verbose");
    let is_bare = matches!(syntax.peek(0), Token::EOF | Token::SemiColon);
    let names = (!is_bare).then(|| syntax.list(Syntax::object_name)).transpose()?;
    if *syntax.peek(0) == Token::LParen {
        return Err(unsupported(syntax.at(), "ANALYZE of only some columns"));
    }
    syntax.finish()?;
    names.map(|names| drop::tables(&names, &mut shared)).transpose().map(Statement::Analyze)
}
