//! GROUP BY and HAVING.
//!
//! What comes after grouping is first bound over the ungrouped rows. Then each part of it that
//! equals a key is replaced by the key's column, and no ungrouped column may remain.

use rustc_hash::FxHashSet;
use shardlift_plan::{Column, ColumnId, Error, Expr, Result, SqlState};
use sqlparser::ast::{self, GroupByExpr};

use super::Projection;
use super::order::referenced_items;
use super::select::{Item, Written};
use crate::binder::Binder;
use crate::expr::Step;
use crate::rows::Rows;
use crate::scope;
use crate::syntax::unnested;
use crate::typing::Operand;

#[derive(Default)]
pub(super) struct Grouping<'t> {
    keys: Vec<(Written<'t>, Expr)>,
    /// The condition, and the steps that it needs.
    pub having: Option<(Expr, Vec<Step>)>,
}

impl<'t> Binder<'t, '_, '_> {
    pub(super) fn group_by(
        &mut self,
        clause: &'t GroupByExpr,
        items: &[Item<'t>],
    ) -> Result<Grouping<'t>> {
        let list = match clause {
            GroupByExpr::Expressions(list, modifiers) if modifiers.is_empty() => list,
            GroupByExpr::Expressions(..) => return Err(Error::unsupported("WITH after GROUP BY")),
            GroupByExpr::All(_) => return Err(Error::unsupported("GROUP BY ALL")),
        };
        let list = list.iter().flat_map(|entry| match entry {
            ast::Expr::Tuple(entries) if !entries.is_empty() => entries,
            _ => std::slice::from_ref(entry),
        });
        let mut keys = Vec::new();
        for entry in list.map(unnested) {
            // Here, unlike in ORDER BY, a column of the input wins over an output of its name.
            let fields = self.level().scope.visible();
            let referenced = match entry {
                ast::Expr::Identifier(name) if scope::find(fields, None, name)?.is_some() => {
                    Vec::new()
                }
                _ => referenced_items(entry, items, "GROUP BY")?,
            };
            let written =
                referenced.first().map_or(Written::Expr(entry), |&index| items[index].value);
            if let ast::Expr::Identifier(name) = entry
                && referenced.iter().any(|&it| items[it].value != written)
            {
                return Err(scope::ambiguous(name));
            }
            keys.push((
                written,
                self.in_clause("GROUP BY", |this| this.written_operand(written))?.expr,
            ));
            super::check_width(keys.len())?;
        }
        Ok(Grouping { keys, having: None })
    }

    /// Binds an expression that is evaluated after grouping. One written just as a key is that key,
    /// even if it holds a subquery, which never binds to the same column twice.
    pub(super) fn grouped_operand(
        &mut self,
        written: Written<'t>,
        grouping: &Grouping<'t>,
    ) -> Result<Operand> {
        match grouping.keys.iter().find(|(key, _)| *key == written) {
            Some((_, key)) => Ok(key.clone().into()),
            None => self.written_operand(written),
        }
    }

    /// Groups the rows if anything asks for that, and makes them ready for `exprs`.
    pub(super) fn group(
        &mut self,
        rows: Rows,
        grouping: Grouping<'t>,
        items: &[Item<'t>],
        exprs: &mut [Expr],
    ) -> Result<Rows> {
        let Grouping { keys, mut having } = grouping;
        let (mut steps, level) = (self.take_steps(), self.level());
        if keys.is_empty() && having.is_none() && level.aggregates.is_empty() {
            return Step::apply_all(steps, rows);
        }
        let calls = std::mem::take(&mut level.aggregates);
        let rows = Step::apply_all(std::mem::take(&mut level.aggregate_steps), rows)?;
        let mut projection = Projection::over(&rows);
        for (written, key) in keys {
            if projection.columns.iter().all(|(_, known)| *known != key) {
                let item = items.iter().find(|item| item.value == written);
                projection.add(&item.map_or_else(|| "key".into(), |it| it.name.clone()), key, self);
            }
        }
        let Projection { columns: keys, unused } = projection;

        let mut check = Check { keys: &keys, ungrouped: unused, offender: None };
        exprs.iter_mut().for_each(|expr| check.expr(expr));
        steps.iter_mut().for_each(|step| check.step(step));
        if let Some((condition, steps)) = &mut having {
            check.expr(condition);
            steps.iter_mut().for_each(|step| check.step(step));
        }
        if let Some(column) = check.offender {
            return Err(self.ungrouped(column));
        }

        let mut rows = rows.aggregate(keys, calls)?;
        if let Some((condition, steps)) = having {
            rows = Step::apply_all(steps, rows)?.filter(condition)?;
        }
        Step::apply_all(steps, rows)
    }

    fn ungrouped(&mut self, id: ColumnId) -> Error {
        let level = self.level();
        let field = level.scope.fields.iter().find(|field| field.column.id == id);
        let message = format!(
            "column \"{}\" must appear in the GROUP BY clause or be used in an aggregate function",
            field.map_or("?", |field| &field.name)
        );
        let error = Error::new(SqlState::GROUPING_ERROR, message);
        match level.mentions.iter().rfind(|(mentioned, _)| *mentioned == id) {
            Some((_, at)) => error.at(*at),
            None => error,
        }
    }
}

/// Replaces keys by their columns, and notes the first ungrouped column that is left.
struct Check<'a> {
    keys: &'a [(Column, Expr)],
    ungrouped: FxHashSet<ColumnId>,
    offender: Option<ColumnId>,
}

impl Check<'_> {
    fn expr(&mut self, expr: &mut Expr) {
        self.replace_keys(expr);
        expr.for_each_column(&mut |column| self.column(column));
    }

    /// A subquery may mention only keys that are columns, and those keep their ids.
    fn step(&mut self, step: &mut Step) {
        step.own_exprs().iter_mut().for_each(|expr| self.replace_keys(expr));
        step.for_each_column(|column| self.column(column));
    }

    fn column(&mut self, column: Column) {
        if self.ungrouped.contains(&column.id) {
            self.offender.get_or_insert(column.id);
        }
    }

    fn replace_keys(&self, expr: &mut Expr) {
        match self.keys.iter().find(|(_, key)| key == expr && key.as_literal().is_none()) {
            Some((column, _)) => *expr = (*column).into(),
            None => expr.args.iter_mut().for_each(|arg| self.replace_keys(arg)),
        }
    }
}
