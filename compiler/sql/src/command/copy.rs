//! COPY, to and from files.

use shardlift_plan::{FileOption, FileRequest, Result, SqlState};
use sqlparser::ast::{Ident, ObjectName};
use sqlparser::tokenizer::Token;

use super::insert::insertion;
use super::write::table_of;
use super::{finished, positions};
use crate::Statement;
use crate::binder::{Binder, Shared};
use crate::error::{error, unsupported};
use crate::query::Bound;
use crate::syntax::Syntax;

/// The options that PostgreSQL also takes without parentheses, and whether a string follows.
const BARE_OPTIONS: [(&str, bool); 6] = [
    ("header", false),
    ("delimiter", true),
    ("null", true),
    ("quote", true),
    ("escape", true),
    ("encoding", true),
];

pub(super) fn copy(syntax: &mut Syntax, mut shared: Shared) -> Result<Statement> {
    if syntax.eat_token(Token::LParen) {
        let query = syntax.query()?;
        if !(syntax.eat_token(Token::RParen) && syntax.eat("to")) {
            return Err(syntax.unexpected());
        }
        let (path, options) = file(syntax)?;
        let bound = Binder::new(&mut shared).query(&query)?;
        return Ok(Statement::Export { query: finished(bound, shared), path, options });
    }
    let name = syntax.object_name()?;
    let listed = if *syntax.peek(0) == Token::LParen { syntax.names()? } else { Vec::new() };
    if syntax.eat("from") {
        return import(syntax, shared, &name, &listed);
    }
    syntax.expect("to")?;
    let (path, options) = file(syntax)?;
    let mut binder = Binder::new(&mut shared);
    let mut bound = binder.stored(&name, None)?;
    if !listed.is_empty() {
        let Bound { rows, outputs } = bound;
        let chosen = positions(&listed, outputs.iter().map(|output| &*output.name))?.into_iter();
        let chosen = chosen.map(|at| (outputs[at].name.clone(), outputs[at].column.into()));
        bound = binder.projected(rows, chosen.collect())?;
    }
    Ok(Statement::Export { query: finished(bound, shared), path, options })
}

fn import(
    syntax: &mut Syntax,
    mut shared: Shared,
    name: &ObjectName,
    listed: &[Ident],
) -> Result<Statement> {
    let at = syntax.at();
    let (path, options) = file(syntax)?;
    let definition = table_of(&mut shared, name, "COPY into")?;
    let columns = &definition.table.columns;
    let positions = match listed {
        [] => (0..columns.len()).collect(),
        _ => positions(listed, columns.iter().map(|column| &*column.name))?,
    };
    let columns = Some(positions.iter().map(|&position| columns[position].clone()).collect());
    let request = FileRequest { paths: vec![path], options, columns };
    let bound = Binder::new(&mut shared).files(&request, None).map_err(|error| error.at(at))?;
    insertion(shared, definition, &positions, bound, at).map(Statement::Import)
}

/// `'path' [WITH] [(option [value], ...)]`, to the statement's end.
fn file(syntax: &mut Syntax) -> Result<(String, Vec<FileOption>)> {
    if let Some(end @ ("stdin" | "stdout" | "program")) = syntax.peek_word(0) {
        let refusal = unsupported(syntax.at(), format_args!("COPY with {}", end.to_uppercase()));
        return Err(refusal.with_hint("Name a file. Piped data can be read from '/dev/stdin'."));
    }
    let (path, mut options) = (string(syntax)?, Vec::new());
    syntax.eat("with");
    if syntax.eat_token(Token::LParen) {
        options = syntax.list(option)?;
        close(syntax)?;
    } else {
        while let Some(option) = bare_option(syntax)? {
            options.push(option);
        }
    }
    syntax.finish().map(|()| (path, options))
}

fn option(syntax: &mut Syntax) -> Result<FileOption> {
    let name = value(syntax)?.to_lowercase();
    let values = match syntax.peek(0) {
        Token::Comma | Token::RParen => Vec::new(),
        Token::LParen => {
            syntax.next();
            let values = syntax.list(value)?;
            close(syntax).map(|()| values)?
        }
        _ => vec![value(syntax)?],
    };
    Ok(FileOption { name, values })
}

fn bare_option(syntax: &mut Syntax) -> Result<Option<FileOption>> {
    if syntax.eat("csv") {
        return Ok(Some(FileOption::new("format", "csv")));
    }
    let Some((name, has_value)) = BARE_OPTIONS.into_iter().find(|(name, _)| syntax.eat(name))
    else {
        return Ok(None);
    };
    if !has_value {
        return Ok(Some(FileOption::new(name, "true")));
    }
    syntax.eat("as");
    Ok(Some(FileOption::new(name, &string(syntax)?)))
}

fn value(syntax: &mut Syntax) -> Result<String> {
    let text = match syntax.peek(0) {
        Token::Word(word) => word.value.clone(),
        Token::Number(digits, _) => digits.clone(),
        Token::Mul => "*".to_owned(),
        _ => return string(syntax),
    };
    syntax.next();
    Ok(text)
}

fn string(syntax: &mut Syntax) -> Result<String> {
    let at = syntax.at();
    match syntax.next() {
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => Ok(text),
        _ => Err(error(
            SqlState::SYNTAX_ERROR,
            at,
            "syntax error: expected a string in single quotes",
        )),
    }
}

fn close(syntax: &mut Syntax) -> Result<()> {
    if syntax.eat_token(Token::RParen) { Ok(()) } else { Err(syntax.unexpected()) }
}
