//! CREATE TABLE and CREATE VIEW.

use rustc_hash::FxHashSet;
use shardlift_plan::{ColumnDef, Distribution, Error, Result, SqlState};
use sqlparser::ast::{self, ColumnOption, Ident};
use sqlparser::tokenizer::Token;

use super::{duplicate_column, finished, positions};
use crate::binder::{Binder, Shared};
use crate::error::{error, unsupported};
use crate::query::{Bound, Output, check_width};
use crate::syntax::{DistributionClause, Syntax, offset, simple_name};
use crate::typing::data_type;
use crate::{CreateTable, Query, Statement, View, WhenExists};

pub(super) fn create(syntax: &mut Syntax, shared: Shared) -> Result<Statement> {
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
    let name = syntax.relation_name()?.value;
    if is_view {
        return Ok(Statement::CreateView { view: view(syntax, shared, name)?, when_exists });
    }
    let has_types =
        *syntax.peek(0) == Token::LParen && !matches!(syntax.peek(2), Token::Comma | Token::RParen);
    let (columns, query) = match has_types {
        true => (column_definitions(syntax)?, None),
        false => table_query(syntax, shared)?,
    };
    if columns.is_empty() {
        return Err(Error::unsupported("a table without columns"));
    }
    let names = columns.iter().map(|column| &*column.name);
    check_names(names.clone())?;
    let distribution = match distribution {
        Some(DistributionClause::Hash(keys)) => Distribution::Hash(positions(&keys, names)?),
        Some(DistributionClause::Replicated) => Distribution::Replicated,
        Some(DistributionClause::Random) | None => Distribution::Random,
    };
    Ok(Statement::CreateTable(CreateTable { name, columns, distribution, when_exists, query }))
}

fn check_names<'a>(mut names: impl ExactSizeIterator<Item = &'a str>) -> Result<()> {
    check_width(names.len())?;
    let mut seen = FxHashSet::default();
    names.find(|name| !seen.insert(*name)).map_or(Ok(()), |name| Err(duplicate_column(name)))
}

fn column_definitions(syntax: &mut Syntax) -> Result<Vec<ColumnDef>> {
    let at = syntax.at();
    if syntax.peek_word(1) == Some("like") {
        return Err(unsupported(at, "CREATE TABLE with LIKE"));
    }
    let (columns, constraints) = syntax.parse(|parser| parser.parse_columns())?;
    syntax.finish()?;
    if let Some(constraint) = constraints.first() {
        return Err(unsupported(at, format_args!("the constraint {:.60}", constraint.to_string())));
    }
    columns
        .iter()
        .map(|it| column_definition(it).map_err(|error| error.at(offset(it.name.span))))
        .collect()
}

fn column_definition(
    ast::ColumnDef { name, data_type: ty, options }: &ast::ColumnDef,
) -> Result<ColumnDef> {
    let (mut null, mut not_null) = (false, false);
    for ast::ColumnOptionDef { option, name: _ } in options {
        match option {
            ColumnOption::Null => null = true,
            ColumnOption::NotNull => not_null = true,
            _ => {
                return Err(Error::unsupported(format_args!(
                    "{:.60} on a column",
                    option.to_string()
                )));
            }
        }
    }
    if null && not_null {
        let message = format!("column \"{}\" is declared both NULL and NOT NULL", name.value);
        return Err(Error::new(SqlState::SYNTAX_ERROR, message));
    }
    Ok(ColumnDef { name: simple_name(name)?.into(), ty: data_type(ty)?, not_null })
}

/// `[(names)] AS query`: the bound query, and its text.
fn named_query<'a>(syntax: &mut Syntax<'a>, shared: &mut Shared) -> Result<(Bound, &'a str)> {
    let names: Vec<Ident> =
        if *syntax.peek(0) == Token::LParen { syntax.names()? } else { Vec::new() };
    syntax.expect("as")?;
    let (start, query) = (syntax.at(), syntax.query()?);
    let text = syntax
        .text
        .get(start..syntax.end())
        .ok_or_else(|| Error::internal("a query has no text"))?;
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

fn view(syntax: &mut Syntax, mut shared: Shared, name: String) -> Result<View> {
    // A view that replaces another must not reach its own name.
    shared.views.push(name.clone());
    let (bound, text) = named_query(syntax, &mut shared)?;
    check_names(bound.outputs.iter().map(|output| &*output.name))?;
    let columns = bound.outputs.iter().map(|output| output.name.to_string()).collect();
    Ok(View { name, query: text.into(), columns })
}
