//! INSERT.

use std::sync::Arc;

use shardlift_plan::{ColumnDef, Result, SqlState, TableDefinition};
use sqlparser::ast::{self, SetExpr};
use sqlparser::tokenizer::Token;

use super::write::table_of;
use super::{finished, positions, rules, starts_query};
use crate::binder::{Binder, Shared};
use crate::error::error;
use crate::query::{Bound, bare_body};
use crate::rows::Rows;
use crate::syntax::{Syntax, is_default};
use crate::typing::assign;
use crate::{Statement, Write, WriteKind};

pub(super) fn insert(
    syntax: &mut Syntax,
    mut shared: Shared,
    with: Option<&ast::With>,
) -> Result<Statement> {
    syntax.expect("into")?;
    let name = syntax.object_name()?;
    let has_list = *syntax.peek(0) == Token::LParen && !starts_query(syntax, 1);
    let listed = if has_list { syntax.names()? } else { Vec::new() };
    let at = syntax.at();
    let mut query = match () {
        _ if starts_query(syntax, 0) => Some(syntax.query()?),
        _ if !has_list && syntax.eat("default values") => None,
        _ => return Err(syntax.unexpected()),
    };
    syntax.finish()?;

    let definition = table_of(&mut shared, &name, "INSERT into")?;
    let table = &definition.table;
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

    if let Some(SetExpr::Values(values)) = query.as_mut().map(|query| &mut *query.body) {
        fill_defaults(values, &definition, &positions)?;
    }
    let mut binder = Binder::new(&mut shared);
    binder.define_ctes(with)?;
    let bound = match query.as_deref().map(|query| (query, bare_body(query))) {
        Some((_, Some(SetExpr::Values(values)))) => {
            check_width(values.rows.first().map_or(0, |row| row.content.len()))?;
            binder.values(values, Some(&targets))?
        }
        Some((query, _)) => binder.query(query)?,
        None => Bound { rows: Rows::one(), outputs: Vec::new() },
    };
    check_width(bound.outputs.len())?;
    insertion(shared, definition.clone(), &positions, bound, at).map(Statement::Write)
}

/// Writes the outputs to the columns at `positions`, and defaults to the others.
pub(super) fn insertion(
    mut shared: Shared,
    definition: Arc<TableDefinition>,
    positions: &[usize],
    Bound { rows, outputs }: Bound,
    at: usize,
) -> Result<Write> {
    let table = &definition.table;
    let mut exprs = vec![None; table.columns.len()];
    for (output, position) in outputs.iter().zip(positions) {
        let target = &table.columns[*position];
        let value = assign(output.operand(), &target.name, target.ty).map_err(|it| it.at(at))?;
        exprs[*position] = Some(value);
    }
    let exprs = exprs.into_iter().enumerate().map(|(position, given)| {
        given.map_or_else(|| rules::default(&mut shared, &definition, position), Ok)
    });
    let exprs = exprs.collect::<Result<_>>()?;
    let bound = rules::checked(&mut shared, &definition, rows, exprs, None)?;
    let query = finished(bound, shared);
    Ok(Write { kind: WriteKind::Insert, table: definition, query })
}

/// Replaces the word DEFAULT in columns that have one. In the others it stands for NULL.
fn fill_defaults(
    values: &mut ast::Values,
    of: &TableDefinition,
    positions: &[usize],
) -> Result<()> {
    for (index, &position) in positions.iter().enumerate() {
        let cells = values.rows.iter_mut().filter_map(|row| row.content.get_mut(index));
        let mut cells = cells.filter(|cell| is_default(cell)).peekable();
        if of.defaults[position].is_some() && cells.peek().is_some() {
            let default = rules::written_default(of, position)?;
            cells.for_each(|cell| *cell = default.clone());
        }
    }
    Ok(())
}
