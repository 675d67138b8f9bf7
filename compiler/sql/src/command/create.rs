//! CREATE TABLE, VIEW and SCHEMA.

use rustc_hash::FxHashSet;
use shardlift_plan::{ColumnDef, Error, RelationName, Result, SqlState, ViewDefinition};
use sqlparser::ast::Ident;
use sqlparser::tokenizer::Token;

use super::definition::{Builder, starts_constraint};
use super::{duplicate_column, finished};
use crate::binder::{Binder, Shared};
use crate::error::{error, unsupported};
use crate::pg_catalog::is_system_schema;
use crate::query::{Bound, Output, check_width};
use crate::syntax::{Syntax, offset, simple_name};
use crate::{CreateTable, Query, Statement, WhenExists};

pub(super) fn create(syntax: &mut Syntax, mut shared: Shared) -> Result<Statement> {
    if syntax.eat("schema") {
        let (if_not_exists, name) = (syntax.eat("if not exists"), syntax.name()?.value);
        if is_system_schema(&name) {
            let message = format!("schema name \"{name}\" is reserved");
            return Err(Error::new(SqlState::RESERVED_NAME, message));
        }
        return syntax.finish().map(|()| Statement::CreateSchema { name, if_not_exists });
    }
    let replace = syntax.eat("or replace");
    let is_view = syntax.eat("view");
    let distribution = if is_view { None } else { syntax.take_distribution()? };
    if !is_view {
        syntax.expect("table")?;
    }
    let when_exists = match (replace, syntax.at(), syntax.eat("if not exists")) {
        (false, _, false) => WhenExists::Fail,
        (false, _, true) => WhenExists::Skip,
        (true, _, false) => WhenExists::Replace,
        (true, at, true) => {
            return Err(error(SqlState::SYNTAX_ERROR, at, "OR REPLACE contradicts IF NOT EXISTS"));
        }
    };
    let name = shared.names.new_name(&syntax.object_name()?)?;
    if is_view {
        return Ok(Statement::CreateView { view: view(syntax, shared, name)?, when_exists });
    }
    let has_types =
        *syntax.peek(0) == Token::LParen && !matches!(syntax.peek(2), Token::Comma | Token::RParen);
    let (mut builder, query) = if has_types {
        (elements(syntax, &mut shared, name)?, None)
    } else {
        let (columns, query) = table_query(syntax, shared)?;
        check_names(columns.iter().map(|column| &*column.name))?;
        (Builder::new(name, columns), query)
    };
    if builder.table().columns.is_empty() {
        return Err(Error::unsupported("a table without columns"));
    }
    builder.distribute(distribution)?;
    Ok(Statement::CreateTable(CreateTable { definition: builder.definition, when_exists, query }))
}

fn check_names<'a>(mut names: impl ExactSizeIterator<Item = &'a str>) -> Result<()> {
    check_width(names.len())?;
    let mut seen = FxHashSet::default();
    names.find(|name| !seen.insert(*name)).map_or(Ok(()), |name| Err(duplicate_column(name)))
}

/// `(column or constraint, ...)`
fn elements(syntax: &mut Syntax, shared: &mut Shared, name: RelationName) -> Result<Builder> {
    let mut builder = Builder::new(name, Vec::new());
    syntax.expect_token(Token::LParen)?;
    if syntax.peek_word(0) == Some("like") {
        return Err(unsupported(syntax.at(), "CREATE TABLE with LIKE"));
    } else if *syntax.peek(0) != Token::RParen {
        syntax.list(|syntax| {
            if starts_constraint(syntax) {
                return builder.constraint(syntax, None);
            }
            let name = syntax.name()?;
            builder.column(syntax, shared, name)
        })?;
    }
    syntax.expect_token(Token::RParen)?;
    syntax.finish()?;
    builder.settle(shared).map(|_| builder)
}

/// `[(names)] AS query`: the bound query, and its text.
fn named_query<'a>(syntax: &mut Syntax<'a>, shared: &mut Shared) -> Result<(Bound, &'a str)> {
    let names: Vec<Ident> =
        if *syntax.peek(0) == Token::LParen { syntax.names()? } else { Vec::new() };
    syntax.expect("as")?;
    let (query, text) = syntax.with_text(Syntax::query)?;
    syntax.finish()?;
    let mut bound = Binder::new(shared).query(&query)?;
    if let Some(extra) = names.get(bound.outputs.len()) {
        let message = "there are more column names than the query has columns";
        return Err(error(SqlState::SYNTAX_ERROR, offset(extra.span), message));
    }
    for (output, name) in bound.outputs.iter_mut().zip(&names) {
        *output = Output::new(simple_name(name)?.into(), output.column);
    }
    Ok((bound, text))
}

fn table_query(syntax: &mut Syntax, mut shared: Shared) -> Result<(Vec<ColumnDef>, Option<Query>)> {
    let (bound, _) = named_query(syntax, &mut shared)?;
    // The names that reached a file's columns must reach the table's, so those are folded as
    // unquoted names are, unless two would become one.
    let folded = |output: &Output| output.name.to_ascii_lowercase();
    let can_fold =
        check_names(Vec::from_iter(bound.outputs.iter().map(folded)).iter().map(|it| &**it))
            .is_ok();
    let column = |output: &Output| {
        let name =
            if output.any_case && can_fold { folded(output) } else { output.name.to_string() };
        ColumnDef { name, ty: output.column.ty, not_null: false }
    };
    Ok((bound.outputs.iter().map(column).collect(), Some(finished(bound, shared))))
}

fn view(syntax: &mut Syntax, mut shared: Shared, name: RelationName) -> Result<ViewDefinition> {
    let words = syntax.words();
    shared.names.defining = Some(name.clone());
    let (bound, text) = named_query(syntax, &mut shared)?;
    check_names(bound.outputs.iter().map(|output| &*output.name))?;
    let columns = bound.outputs.iter().map(|output| output.name.to_string()).collect();
    Ok(ViewDefinition { name, columns, sql: text.into(), uses: shared.names.into_uses(&words) })
}
