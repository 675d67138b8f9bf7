//! SET, RESET and SHOW. What a setting's name and value mean is the engine's business.

use shardlift_plan::Result;
use sqlparser::tokenizer::Token;

use super::control;
use crate::Statement;
use crate::syntax::Syntax;

pub(super) fn set(syntax: &mut Syntax) -> Result<Statement> {
    if syntax.eat("session characteristics as transaction") {
        let (name, value) = match control::modes(syntax)? {
            Some(is_read_only) => ("default_transaction_read_only", Some(is_read_only.to_string())),
            None => ("default_transaction_isolation", None),
        };
        return syntax.finish().map(|()| Statement::Set {
            name: name.into(),
            value,
            is_local: false,
        });
    }
    let is_local = !syntax.eat("session") && syntax.eat("local");
    let is_zone = syntax.peek_word(0) == Some("time");
    let name = name(syntax)?;
    if !is_zone && !syntax.eat_token(Token::Eq) {
        syntax.expect("to")?;
    }
    let value = match () {
        _ if syntax.eat("default") || is_zone && syntax.eat("local") => None,
        _ if name == "search_path" => Some(syntax.list(quoted)?.join(", ")),
        _ if name == "datestyle" => Some(syntax.list(value)?.join(", ")),
        _ => Some(value(syntax)?),
    };
    syntax.finish()?;
    Ok(Statement::Set { name, value, is_local })
}

pub(super) fn name_or_all(syntax: &mut Syntax) -> Result<Option<String>> {
    let name = if syntax.eat("all") { None } else { Some(name(syntax)?) };
    syntax.finish()?;
    Ok(name)
}

fn name(syntax: &mut Syntax) -> Result<String> {
    if syntax.eat("time zone") {
        return Ok("timezone".into());
    } else if syntax.eat("transaction isolation level") {
        return Ok("transaction_isolation".into());
    }
    Ok(syntax.parse(|parser| parser.parse_identifier())?.value.to_ascii_lowercase())
}

/// An item of a list, in the quotes that keep it one.
fn quoted(syntax: &mut Syntax) -> Result<String> {
    Ok(format!("\"{}\"", value(syntax)?.replace('"', "\"\"")))
}

fn value(syntax: &mut Syntax) -> Result<String> {
    syntax.eat_token(Token::Plus);
    let sign = if syntax.eat_token(Token::Minus) { "-" } else { "" };
    let value = match syntax.peek(0) {
        Token::Number(text, false) | Token::SingleQuotedString(text) => [sign, text].concat(),
        Token::Word(word) => [sign, &word.value].concat(),
        _ => return Err(syntax.unexpected()),
    };
    syntax.next();
    Ok(value)
}
