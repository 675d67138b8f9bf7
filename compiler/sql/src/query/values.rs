//! VALUES. Literals are data. A cell that is none is computed above them, by its row's number.

use std::sync::Arc;

use shardlift_plan::{
    Column, ColumnDef, Comparison, DataType, Error, Expr, ExprKind, Result, SqlState, Value,
};
use sqlparser::ast;

use super::{Bound, check_width};
use crate::binder::Binder;
use crate::error::error;
use crate::expr::{Step, at};
use crate::rows::Rows;
use crate::syntax::{is_default, offset};
use crate::typing::{Operand, assign, common_type, convert, integer};

/// A cell that is no literal, and the number of its row.
type Computed = (usize, Expr);

impl<'t> Binder<'t, '_, '_> {
    /// With `targets`, which are at least as many as a row's cells, each cell is assigned to its own.
    pub fn values(
        &mut self,
        values: &'t ast::Values,
        targets: Option<&[&ColumnDef]>,
    ) -> Result<Bound> {
        let ast::Values { rows: written, explicit_row: false, value_keyword: false } = values
        else {
            return Err(Error::unsupported("ROW in VALUES"));
        };
        let width = written.first().map_or(0, |row| row.content.len());
        check_width(width)?;
        if let Some(row) = written.iter().find(|row| row.content.len() != width) {
            let message = "VALUES lists must all be the same length";
            return Err(error(SqlState::SYNTAX_ERROR, offset(row.opening_token.0.span), message));
        }
        let mut data: Vec<Vec<Value>> = written.iter().map(|_| Vec::with_capacity(width)).collect();
        let (mut columns, mut computed) = (Vec::new(), Vec::new());
        let steps = self.in_level(|this| {
            this.level().bans_aggregates = Some("VALUES");
            for index in 0..width {
                let cells = written.iter().map(|row| &row.content[index]);
                let (cells, ty) = this.cells(cells, targets.map(|targets| targets[index]))?;
                columns.push(this.new_column(format!("column{}", index + 1), ty));
                computed.push(store_literals(cells, &mut data));
            }
            Ok(this.take_steps())
        })?;

        let names: Vec<Arc<str>> =
            columns.iter().map(|it| self.shared.ids.name(it.id).clone()).collect();
        let mut exprs: Vec<Expr> = columns.iter().copied().map(Expr::from).collect();
        if computed.iter().any(|cells| !cells.is_empty()) {
            let number = self.new_column("row", DataType::Integer);
            data.iter_mut().zip(0..).for_each(|(row, number)| row.push(Value::Int(number)));
            for ((expr, &stored), cells) in exprs.iter_mut().zip(&columns).zip(computed) {
                *expr = choose(cells, 0..data.len(), number, stored);
            }
            columns.push(number);
        }
        let rows = Step::apply_all(steps, Rows::values(columns, data))?;
        self.projected(rows, names.into_iter().zip(exprs).collect())
    }

    /// One column's cells, all of one type.
    fn cells(
        &mut self,
        written: impl Iterator<Item = &'t ast::Expr> + Clone,
        target: Option<&ColumnDef>,
    ) -> Result<(Vec<Expr>, DataType)> {
        if let Some(ColumnDef { name, ty, .. }) = target {
            let assigned = written.map(|cell| {
                let operand = if is_default(cell) {
                    Operand::untyped(Value::Null)
                } else {
                    self.operand(cell)?
                };
                assign(operand, name, *ty).map_err(at(cell))
            });
            return Ok((assigned.collect::<Result<_>>()?, *ty));
        }
        let operands = self.operands(written.clone())?;
        let ty = common_type("VALUES", operands.iter())?;
        let converted =
            operands.into_iter().zip(written).map(|(it, cell)| convert(it, ty).map_err(at(cell)));
        Ok((converted.collect::<Result<_>>()?, ty))
    }
}

/// Appends a column to `data`, with NULL in place of the cells that it gives back.
fn store_literals(cells: Vec<Expr>, data: &mut [Vec<Value>]) -> Vec<Computed> {
    let mut computed = Vec::new();
    for (number, (cell, row)) in cells.into_iter().zip(data).enumerate() {
        match cell.kind {
            ExprKind::Literal(value) => row.push(value),
            _ => {
                row.push(Value::Null);
                computed.push((number, cell));
            }
        }
    }
    computed
}

/// A column's value in any of `rows`, found by halving them.
fn choose(
    mut cells: Vec<Computed>,
    rows: std::ops::Range<usize>,
    number: Column,
    stored: Column,
) -> Expr {
    let case = |test, row: usize, then, otherwise| {
        let condition = Expr::compare(test, number.into(), integer(row as i128));
        Expr::new(ExprKind::Case, vec![condition, then, otherwise], stored.ty)
    };
    match cells.len() {
        0 => stored.into(),
        1 if rows.len() == 1 => cells.remove(0).1,
        1 => case(Comparison::Equal, cells[0].0, cells.remove(0).1, stored.into()),
        count => {
            let later = cells.split_off(count / 2);
            let middle = later[0].0;
            let earlier = choose(cells, rows.start..middle, number, stored);
            case(Comparison::Less, middle, earlier, choose(later, middle..rows.end, number, stored))
        }
    }
}
