//! COPY, to and from files and clients.

use shardlift_plan::{ColumnDef, DataType, Error, FileOption, FileRequest, Result, SqlState};
use sqlparser::ast::{Ident, ObjectName};
use sqlparser::tokenizer::Token;

use super::insert::insertion;
use super::write::table_of;
use super::{finished, positions, starts_query};
use crate::Statement;
use crate::binder::{Binder, Shared};
use crate::error::unsupported;
use crate::query::Bound;
use crate::split::{Lexeme, counted_parsing_bytes, lexemes};
use crate::syntax::{self, Syntax};
use crate::typing::{convert, zone};

/// The options that PostgreSQL also takes without parentheses, and whether a string follows.
const BARE_OPTIONS: [(&str, bool); 6] = [
    ("header", false),
    ("delimiter", true),
    ("null", true),
    ("quote", true),
    ("escape", true),
    ("encoding", true),
];

/// Those that a list of columns follows.
const FORCED: [&str; 3] = ["force quote", "force not null", "force null"];

/// A COPY whose data travels over the client's connection.
#[derive(Clone, Debug)]
pub struct ClientCopy {
    pub is_import: bool,
    /// Gives the rows to send, or has the columns to fill.
    pub query: String,
    pub is_binary: bool,
    /// Of the text formats.
    pub options: Vec<FileOption>,
}

/// Reads `text` if it is a `COPY ... FROM STDIN` or `TO STDOUT`. Positions in the query that it
/// gives are those of `text`.
pub fn client_copy(text: &str) -> Result<Option<ClientCopy>> {
    let first = lexemes(text).find(|(lexeme, _)| *lexeme == Lexeme::Word);
    if !first.is_some_and(|(_, range)| text[range].eq_ignore_ascii_case("copy")) {
        return Ok(None);
    } else if counted_parsing_bytes(text) > 0 {
        return Err(Error::new(SqlState::LIMIT_EXCEEDED, "the text of a COPY is too long"));
    }
    // Binding finds the same mistakes.
    let Ok(Some((is_import, query, options))) = syntax::read(text, read_client_copy) else {
        return Ok(None);
    };
    let is_binary = options.iter().any(|option| *option == FileOption::new("format", "binary"));
    if is_binary && options.len() > 1 {
        return Err(Error::new(SqlState::SYNTAX_ERROR, "the binary format takes no other option"));
    }
    let options = if is_binary { Vec::new() } else { options };
    Ok(Some(ClientCopy { is_import, query, is_binary, options }))
}

fn read_client_copy(syntax: &mut Syntax) -> Result<Option<(bool, String, Vec<FileOption>)>> {
    if !syntax.eat("copy") {
        return Ok(None);
    }
    let is_query = syntax.eat_token(Token::LParen);
    if is_query && !starts_query(syntax, 0) {
        return Ok(None);
    }
    let query = if is_query {
        let (start, (_, query)) = (syntax.at(), syntax.with_text(Syntax::query)?);
        syntax.expect_token(Token::RParen).map(|()| " ".repeat(start) + query)?
    } else {
        let (_, table) = syntax.with_text(Syntax::object_name)?;
        let columns = match *syntax.peek(0) == Token::LParen {
            true => syntax.with_text(Syntax::names).map(|(_, it)| &it[1..it.len() - 1])?,
            false => "*",
        };
        format!("SELECT {columns} FROM {table}")
    };
    let is_import = !is_query && syntax.eat("from stdin");
    if !is_import && !syntax.eat("to stdout") {
        return Ok(None);
    }
    Ok(Some((is_import, query, options(syntax)?)))
}

pub(super) fn copy(syntax: &mut Syntax, mut shared: Shared) -> Result<Statement> {
    if syntax.eat_token(Token::LParen) {
        let query = syntax.query()?;
        syntax.expect_token(Token::RParen)?;
        syntax.expect("to")?;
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
    let (path, options) = match shared.catalog.client_file().filter(|_| syntax.eat("stdin")) {
        Some(path) => (path.to_owned(), client_options(syntax)?),
        None => file(syntax)?,
    };
    let definition = table_of(&mut shared, name, "COPY into")?;
    let columns = &definition.table.columns;
    let positions = match listed {
        [] => (0..columns.len()).collect(),
        _ => positions(listed, columns.iter().map(|column| &*column.name))?,
    };
    // The readers of files know no zone but UTC, so in another the binder reads the times.
    let as_read = |&position: &usize| match &columns[position] {
        it if zone::decides(DataType::Text, it.ty) => {
            ColumnDef { ty: DataType::Text, ..it.clone() }
        }
        it => it.clone(),
    };
    let request = FileRequest {
        paths: vec![path],
        options,
        columns: Some(positions.iter().map(as_read).collect()),
    };
    let mut binder = Binder::new(&mut shared);
    let Bound { rows, outputs } = binder.files(&request, None).map_err(|error| error.at(at))?;
    let typed = outputs.iter().zip(&positions).map(|(output, &position)| {
        Ok((output.name.clone(), convert(output.operand(), columns[position].ty)?))
    });
    let bound = binder.projected(rows, typed.collect::<Result<_>>()?)?;
    insertion(shared, definition, &positions, bound, at).map(Statement::Import)
}

/// `'path' [WITH] [(option [value], ...)]`, to the statement's end.
fn file(syntax: &mut Syntax) -> Result<(String, Vec<FileOption>)> {
    if let Some(end @ ("stdin" | "stdout" | "program")) = syntax.peek_word(0) {
        let refusal = unsupported(syntax.at(), format_args!("COPY with {}", end.to_uppercase()));
        return Err(refusal
            .with_hint("Name a file, or use psql with a server. Piped data is in '/dev/stdin'."));
    }
    Ok((syntax.string()?, options(syntax)?))
}

/// Neither a name nor the data decides the format. What was binary is text by now.
fn client_options(syntax: &mut Syntax) -> Result<Vec<FileOption>> {
    let mut options = options(syntax)?;
    options.retain(|option| *option != FileOption::new("format", "binary"));
    if options.iter().all(|option| option.name != "format") {
        options.push(FileOption::new("format", "text"));
    }
    Ok(options)
}

fn options(syntax: &mut Syntax) -> Result<Vec<FileOption>> {
    syntax.eat("with");
    let mut options = syntax.optional_list(option)?;
    if options.is_empty() {
        while let Some(option) = bare_option(syntax)? {
            options.push(option);
        }
    }
    syntax.finish().map(|()| options)
}

fn option(syntax: &mut Syntax) -> Result<FileOption> {
    let name = value(syntax)?.to_lowercase();
    let values = match syntax.peek(0) {
        Token::Comma | Token::RParen => Vec::new(),
        Token::LParen => syntax.optional_list(value)?,
        _ => vec![value(syntax)?],
    };
    Ok(FileOption { name, values })
}

fn bare_option(syntax: &mut Syntax) -> Result<Option<FileOption>> {
    if let Some(format) = ["csv", "binary"].into_iter().find(|format| syntax.eat(format)) {
        return Ok(Some(FileOption::new("format", format)));
    } else if let Some(words) = FORCED.into_iter().find(|words| syntax.eat(words)) {
        return Ok(Some(FileOption { name: words.replace(' ', "_"), values: syntax.list(value)? }));
    }
    let Some((name, has_value)) = BARE_OPTIONS.into_iter().find(|(name, _)| syntax.eat(name))
    else {
        return Ok(None);
    };
    if !has_value {
        return Ok(Some(FileOption::new(name, "true")));
    }
    syntax.eat("as");
    Ok(Some(FileOption::new(name, &syntax.string()?)))
}

fn value(syntax: &mut Syntax) -> Result<String> {
    let text = match syntax.peek(0) {
        Token::Word(word) => word.value.clone(),
        Token::Number(digits, _) => digits.clone(),
        Token::Mul => "*".to_owned(),
        _ => return syntax.string(),
    };
    syntax.next();
    Ok(text)
}
