//! SELECT: its clauses, in the order in which they apply.

use std::sync::Arc;

use shardlift_plan::{Column, Result};
use sqlparser::ast::{self, Distinct};

use super::grouping::Grouping;
use super::items::Item;
use super::{Bound, Output, Projection};
use crate::binder::Binder;
use crate::error::refuse;
use crate::expr::Step;
use crate::rows::Rows;
use crate::syntax::offset;

fn refuse_foreign_clauses(select: &ast::Select) -> Result<()> {
    let ast::Select {
        select_token,
        optimizer_hints: _,
        distinct: _,
        select_modifiers,
        top,
        top_before_distinct: _,
        projection: _,
        exclude,
        into,
        from: _,
        lateral_views,
        prewhere,
        selection: _,
        connect_by,
        group_by: _,
        cluster_by,
        distribute_by,
        sort_by,
        having: _,
        named_window: _,
        qualify: _,
        window_before_qualify: _,
        value_table_mode,
        flavor,
    } = select;
    let clauses = [
        (select_modifiers.is_some() || value_table_mode.is_some(), "this modifier of SELECT"),
        (top.is_some(), "TOP"),
        (exclude.is_some(), "EXCLUDE"),
        (into.is_some(), "SELECT INTO"),
        (!lateral_views.is_empty(), "LATERAL VIEW"),
        (prewhere.is_some(), "PREWHERE"),
        (!connect_by.is_empty(), "CONNECT BY"),
        (!cluster_by.is_empty(), "CLUSTER BY"),
        (!distribute_by.is_empty(), "DISTRIBUTE BY in a query"),
        (!sort_by.is_empty(), "SORT BY"),
        (*flavor != ast::SelectFlavor::Standard, "FROM before SELECT"),
    ];
    refuse(offset(select_token.0.span), clauses)
}

impl<'t> Binder<'t, '_, '_> {
    pub(super) fn select(
        &mut self,
        select: &'t ast::Select,
        order: &'t [ast::OrderByExpr],
    ) -> Result<Bound> {
        refuse_foreign_clauses(select)?;
        let mut rows = self.in_clause("FROM", |this| this.from(&select.from))?;
        if let Some(predicate) = &select.selection {
            let predicate = self.in_clause("WHERE", |this| this.condition(predicate, "WHERE"))?;
            rows = Step::apply_all(self.take_steps(), rows)?.filter(predicate)?;
        }
        self.level().mentions.clear();
        let items = self.items(&select.projection)?;
        let outer = std::mem::replace(&mut self.named_windows, &select.named_window);
        let mut grouping = self.group_by(&select.group_by, &items)?;
        let rows = Step::apply_all(self.take_steps(), rows)?;
        let rows = self.with_series(rows)?;
        if let Some(having) = &select.having {
            self.level().bans_windows = Some("HAVING");
            grouping.having = Some((self.condition(having, "HAVING")?, self.take_steps()));
            self.level().bans_windows = None;
        }
        let bound = self.output(
            rows,
            &items,
            grouping,
            select.qualify.as_ref(),
            select.distinct.as_ref(),
            order,
        );
        self.named_windows = outer;
        bound
    }

    /// ORDER BY after anything but a SELECT, which sees only the outputs.
    pub(super) fn sorted(&mut self, bound: Bound, order: &'t [ast::OrderByExpr]) -> Result<Bound> {
        let rows = self.bring_into_scope(bound, None, None)?;
        let mut items = Vec::new();
        self.expand(None, 0, &mut items);
        self.in_clause("this ORDER BY", |this| {
            this.output(rows, &items, Grouping::default(), None, None, order)
        })
    }

    /// Everything from grouping on.
    fn output(
        &mut self,
        rows: Rows,
        items: &[Item<'t>],
        grouping: Grouping<'t>,
        qualify: Option<&'t ast::Expr>,
        distinct: Option<&'t Distinct>,
        order: &'t [ast::OrderByExpr],
    ) -> Result<Bound> {
        let (mut exprs, mut untyped) = (Vec::new(), Vec::new());
        for item in items {
            let operand = self.grouped_operand(item.value, &grouping)?;
            untyped.push(
                (operand.untyped && operand.expr.as_literal().is_some()).then(|| operand.clone()),
            );
            exprs.push(operand.expr);
        }
        let order = self.order(order, distinct, items, &grouping, &mut exprs)?;
        if let Some(qualify) = qualify {
            self.level().aliases =
                items.iter().map(|item| item.name.clone()).zip(exprs.clone()).collect();
            exprs.push(self.condition(qualify, "QUALIFY")?);
        }
        let mut rows = self.group(rows, grouping, items, &mut exprs)?;
        if let Some(condition) = exprs.pop_if(|_| qualify.is_some()) {
            rows = rows.filter(condition)?;
        }

        let rows = self.with_series(rows)?;
        let mut projection = Projection::over(&rows);
        let hidden: Arc<str> = "sort_key".into();
        let names = items.iter().map(|item| &item.name).chain(std::iter::repeat(&hidden));
        let columns: Vec<Column> =
            names.zip(exprs).map(|(name, expr)| projection.add(name, expr, self)).collect();
        let rows =
            order.apply(rows.project(projection.columns)?, &columns, &mut self.shared.ids)?;

        let outputs = items.iter().zip(columns).zip(untyped).map(|((item, column), untyped)| {
            Output { name: item.name.clone(), column, untyped, any_case: item.any_case }
        });
        let outputs: Vec<Output> = outputs.collect();
        Ok(Bound { rows: rows.keep(outputs.iter().map(|output| output.column))?, outputs })
    }
}
