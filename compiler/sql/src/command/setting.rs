//! SET, RESET and SHOW. What a setting's name and value mean is the engine's business.

use shardlift_plan::Result;
use sqlparser::tokenizer::Token;

use crate::Statement;
use crate::error::refuse;
use crate::syntax::Syntax;

pub(super) fn set(syntax: &mut Syntax) -> Result<Statement> {
    let at = syntax.at();
    refuse(at, [(syntax.eat("local"), "SET LOCAL")])?;
    syntax.eat("session");
    let is_zone = syntax.peek_word(0) == Some("time");
    let name = name(syntax)?;
    if !is_zone && !syntax.eat_token(Token::Eq) {
        syntax.expect("to")?;
    }
    let value = match () {
        _ if syntax.eat("default") => None,
        _ if name == "search_path" => Some(syntax.list(quoted)?.join(", ")),
        _ => Some(value(syntax)?),
    };
    syntax.finish()?;
    Ok(Statement::Set { name, value })
}

pub(super) fn name_or_all(syntax: &mut Syntax) -> Result<Option<String>> {
    let name = if syntax.eat("all") { None } else { Some(name(syntax)?) };
    syntax.finish()?;
    Ok(name)
}

fn name(syntax: &mut Syntax) -> Result<String> {
    if syntax.eat("time zone") {
        return Ok("timezone".into());
    }
    Ok(syntax.parse(|parser| parser.parse_identifier())?.value.to_ascii_lowercase())
}

/// An item of a list, in the quotes that keep it one.
fn quoted(syntax: &mut Syntax) -> Result<String> {
    Ok(format!("\"{}\"", value(syntax)?.replace('"', "\"\"")))
}

fn value(syntax: &mut Syntax) -> Result<String> {
    let sign = if syntax.eat_token(Token::Minus) { "-" } else { "" };
    let value = match syntax.peek(0) {
        Token::Number(text, false) | Token::SingleQuotedString(text) => [sign, text].concat(),
        Token::Word(word) => [sign, &word.value].concat(),
        _ => return Err(syntax.unexpected()),
    };
    syntax.next();
    Ok(value)
}
