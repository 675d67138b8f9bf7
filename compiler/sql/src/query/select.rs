//! SELECT: its clauses, in the order in which they apply.

use std::sync::Arc;

use shardlift_plan::{Column, Error, Expr, Result, SqlState};
use sqlparser::ast::{self, Distinct, SelectItem, SelectItemQualifiedWildcardKind};

use super::grouping::Grouping;
use super::{Bound, Output, Projection, check_width};
use crate::binder::Binder;
use crate::error::{error, refuse};
use crate::expr::Step;
use crate::rows::Rows;
use crate::scope::{self, matches_in_any_case};
use crate::syntax::{
    column_name, excluding, offset, position, relation_name, simple_name, unnested,
};
use crate::typing::Operand;

/// An entry of the select list, once `*` is expanded.
pub(super) struct Item<'t> {
    pub name: Arc<str>,
    pub value: Written<'t>,
    pub any_case: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Written<'t> {
    Expr(&'t ast::Expr),
    /// One of the columns that `*` stands for.
    Column(Column),
}

impl Item<'_> {
    pub fn is_named(&self, name: &ast::Ident) -> bool {
        *self.name == name.value || self.any_case && matches_in_any_case(&self.name, name)
    }
}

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

    pub(super) fn written_operand(&mut self, written: Written<'t>) -> Result<Operand> {
        match written {
            Written::Expr(expr) => self.operand(expr),
            Written::Column(column) => Ok(Expr::from(column).into()),
        }
    }

    fn items(&mut self, list: &'t [SelectItem]) -> Result<Vec<Item<'t>>> {
        let mut items = Vec::new();
        let item = |name: &str, expr| Item {
            name: name.into(),
            value: Written::Expr(unnested(expr)),
            any_case: false,
        };
        for entry in list {
            match entry {
                SelectItem::UnnamedExpr(expr) if let Some((table, names)) = excluding(expr) => {
                    self.expand_without(table, &names, position(expr).unwrap_or(0), &mut items)?;
                }
                SelectItem::UnnamedExpr(expr) => items.push(item(&column_name(expr), expr)),
                SelectItem::ExprWithAlias { expr, alias } => {
                    items.push(item(simple_name(alias)?, expr))
                }
                SelectItem::Wildcard(options) => {
                    let at = wildcard_position(options)?;
                    if !self.expand(None, at, &mut items) {
                        let message = "SELECT * with no tables specified is not valid";
                        return Err(error(SqlState::SYNTAX_ERROR, at, message));
                    }
                }
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    options,
                ) => {
                    let table = relation_name(name)?;
                    if !self.expand(Some(table), wildcard_position(options)?, &mut items) {
                        return Err(scope::unknown_table(table, self.level().scope.fields.iter()));
                    }
                }
                _ => return Err(Error::unsupported("this kind of entry in a select list")),
            }
            check_width(items.len())?;
        }
        self.spend(items.len())?;
        Ok(items)
    }

    /// Appends the columns of `table.* EXCLUDE (names)`.
    fn expand_without(
        &mut self,
        table: Option<&ast::Ident>,
        names: &[&ast::Expr],
        at: usize,
        items: &mut Vec<Item<'t>>,
    ) -> Result<()> {
        let mut all = Vec::new();
        if let (false, Some(table)) = (self.expand(table, at, &mut all), table) {
            return Err(scope::unknown_table(table, self.level().scope.fields.iter()));
        }
        for name in names {
            let before = all.len();
            let name = match name {
                ast::Expr::Identifier(name) => {
                    all.retain(|item| !item.is_named(name));
                    name
                }
                ast::Expr::CompoundIdentifier(parts) if let [table, name] = &parts[..] => {
                    let column = Written::Column(self.resolve(Some(table), name)?);
                    all.retain(|item| item.value != column);
                    name
                }
                _ => {
                    return Err(error(
                        SqlState::SYNTAX_ERROR,
                        at,
                        "EXCLUDE takes names of columns",
                    ));
                }
            };
            if all.len() == before {
                return Err(scope::unknown_column(name, all.iter().map(|item| &*item.name)));
            }
        }
        items.extend(all);
        Ok(())
    }

    /// Appends the columns of `*` or `table.*`, and tells whether there is such a table.
    fn expand(&mut self, table: Option<&ast::Ident>, at: usize, items: &mut Vec<Item<'t>>) -> bool {
        self.shared.names.note_unnamed_columns();
        let mut levels = self.levels.iter_mut().rev();
        let Some(level) =
            levels.find(|level| table.is_none_or(|table| level.scope.has_table(table)))
        else {
            return false;
        };
        for field in level.scope.visible().iter().filter(|field| field.is_of(table)) {
            level.mentions.push((field.column.id, at));
            let value = Written::Column(field.column);
            items.push(Item { name: field.name.clone(), value, any_case: field.any_case });
        }
        !level.scope.fields.is_empty()
    }
}

fn wildcard_position(options: &ast::WildcardAdditionalOptions) -> Result<usize> {
    // Tokens take no part in a comparison of syntax trees.
    let (at, is_plain) = (offset(options.wildcard_token.0.span), *options == Default::default());
    refuse(at, [(!is_plain, "a clause after *")])?;
    Ok(at)
}
