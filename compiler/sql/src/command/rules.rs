//! DEFAULT and CHECK expressions, which a table keeps as text and each write binds anew.

use std::sync::Arc;

use shardlift_plan::{
    Column, Constraint, DataType, Error, Expr, ExprKind, Result, Rule, TableDefinition,
};
use sqlparser::ast;
use sqlparser::parser::Parser;

use crate::binder::{Binder, Shared};
use crate::expr::Step;
use crate::query::Bound;
use crate::rows::Rows;
use crate::scope::Field;
use crate::syntax;
use crate::typing::{assign, integer, not, null};

fn parse(sql: &str) -> Result<ast::Expr> {
    syntax::read(sql, |syntax| syntax.parse(Parser::parse_expr))
}

/// What stands for the word DEFAULT in the column at `position`.
pub(super) fn written_default(definition: &TableDefinition, position: usize) -> Result<ast::Expr> {
    parse(definition.defaults[position].as_deref().unwrap_or("null"))
}

pub(super) fn default(shared: &mut Shared, of: &TableDefinition, position: usize) -> Result<Expr> {
    let column = &of.table.columns[position];
    if of.defaults[position].is_none() {
        return Ok(null(column.ty));
    }
    let written = written_default(of, position)?;
    let bound = Binder::new(shared).in_level(|this| {
        let operand = this.in_clause("a DEFAULT expression", |this| this.operand(&written))?;
        if !this.take_steps().is_empty() {
            return Err(Error::unsupported("a subquery in a DEFAULT expression"));
        }
        assign(operand, &column.name, column.ty)
    });
    bound.map_err(Error::without_position)
}

/// A CHECK's condition, what it needs computed first, and which of its columns it mentions.
pub(super) struct Check {
    condition: Expr,
    steps: Vec<Step>,
    pub mentioned: Vec<usize>,
}

pub(super) fn check(
    shared: &mut Shared,
    sql: &str,
    table: &str,
    columns: &[(&str, Column)],
) -> Result<Check> {
    let written = parse(sql)?;
    let bound = Binder::new(shared).in_level(|this| {
        let field = |&(name, column): &(&str, _)| Field {
            table: Some(table.into()),
            ..Field::new(name.into(), column)
        };
        this.level().scope.fields.extend(columns.iter().map(field));
        let condition = this.in_clause("a CHECK", |this| this.condition(&written, "CHECK"))?;
        let (steps, mentions) = (this.take_steps(), &this.level().mentions);
        if !steps.iter().all(|step| matches!(step, Step::Compute(..))) {
            return Err(Error::unsupported("a subquery in a CHECK"));
        }
        let is_mentioned = |&at: &usize| mentions.iter().any(|(id, _)| *id == columns[at].1.id);
        Ok(Check { condition, steps, mentioned: (0..columns.len()).filter(is_mentioned).collect() })
    });
    bound.map_err(Error::without_position)
}

/// The rows to write: `values`, one for each column; the position of a CHECK that they violate, if
/// the table has any; and `row_id`.
pub(super) fn checked(
    shared: &mut Shared,
    definition: &TableDefinition,
    rows: Rows,
    values: Vec<Expr>,
    row_id: Option<Column>,
) -> Result<Bound> {
    let names = definition.table.columns.iter().map(|column| Arc::from(&*column.name));
    let row_id = row_id.map(|id| ("row id".into(), id.into()));
    let bound = Binder::new(shared).projected(rows, names.zip(values).chain(row_id).collect())?;
    if definition.checks().next().is_none() {
        return Ok(bound);
    }
    let Bound { rows, outputs } = bound;
    let (mut arms, mut steps) = (Vec::new(), Vec::new());
    for (number, Constraint { columns, rule, .. }) in (0..).zip(definition.checks()) {
        let Rule::Check { sql, table, names } = rule else { continue };
        let columns = names.iter().zip(columns).map(|(name, &at)| (&**name, outputs[at].column));
        let check = check(shared, sql, table, &columns.collect::<Vec<_>>())?;
        arms.extend([not(check.condition), integer(number)]);
        steps.extend(check.steps);
    }
    arms.push(null(DataType::Integer));
    let violated = Expr::new(ExprKind::Case, arms, DataType::Integer);
    let mut exprs: Vec<_> = outputs.into_iter().map(|it| (it.name, it.column.into())).collect();
    exprs.insert(definition.table.columns.len(), ("violated check".into(), violated));
    Binder::new(shared).projected(Step::apply_all(steps, rows)?, exprs)
}
