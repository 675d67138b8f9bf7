//! INSERT.

use shardlift_plan::{ColumnDef, Expr, Result, SqlState};
use sqlparser::ast::SetExpr;
use sqlparser::tokenizer::Token;

use super::{finished, positions, starts_query};
use crate::binder::{Binder, Shared};
use crate::error::{error, unsupported};
use crate::query::{Bound, bare_body, find_relation};
use crate::rows::Rows;
use crate::syntax::{Syntax, offset};
use crate::typing::{assign, null};
use crate::{Relation, Statement};

pub(super) fn insert(syntax: &mut Syntax, mut shared: Shared) -> Result<Statement> {
    syntax.expect("into")?;
    let name = syntax.relation_name()?;
    let has_list = *syntax.peek(0) == Token::LParen && !starts_query(syntax, 1);
    let listed = if has_list { syntax.names()? } else { Vec::new() };
    let at = syntax.at();
    let query = match () {
        _ if starts_query(syntax, 0) => Some(syntax.query()?),
        _ if !has_list && syntax.eat("default values") => None,
        _ => return Err(syntax.unexpected()),
    };
    syntax.finish()?;

    let Relation::Table(table) = find_relation(shared.catalog, &name)? else {
        return Err(unsupported(offset(name.span), "INSERT into a view"));
    };
    let positions = match has_list {
        true => positions(&listed, table.columns.iter().map(|column| &*column.name))?,
        false => (0..table.columns.len()).collect(),
    };
    let targets: Vec<&ColumnDef> =
        positions.iter().map(|&position| &table.columns[position]).collect();
    let check_width = |width: usize| {
        let message = match width.cmp(&targets.len()) {
            std::cmp::Ordering::Greater => "INSERT has more expressions than target columns",
            std::cmp::Ordering::Less if has_list => {
                "INSERT has more target columns than expressions"
            }
            _ => return Ok(()),
        };
        Err(error(SqlState::SYNTAX_ERROR, at, message))
    };

    let mut binder = Binder::new(&mut shared);
    let Bound { rows, outputs } = match query.as_deref().map(|query| (query, bare_body(query))) {
        Some((_, Some(SetExpr::Values(values)))) => {
            check_width(values.rows.first().map_or(0, |row| row.content.len()))?;
            binder.values(values, Some(&targets))?
        }
        Some((query, _)) => binder.query(query)?,
        None => Bound { rows: Rows::values(Vec::new(), vec![Vec::new()]), outputs: Vec::new() },
    };
    check_width(outputs.len())?;
    let mut exprs: Vec<Expr> = table.columns.iter().map(|column| null(column.ty)).collect();
    for ((output, target), position) in outputs.iter().zip(&targets).zip(&positions) {
        exprs[*position] =
            assign(output.operand(), &target.name, target.ty).map_err(|it| it.at(at))?;
    }
    let names = table.columns.iter().map(|column| column.name.as_str().into());
    let bound = binder.projected(rows, names.zip(exprs).collect())?;
    Ok(Statement::Insert { query: finished(bound, shared), table })
}
