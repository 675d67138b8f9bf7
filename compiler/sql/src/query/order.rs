//! DISTINCT and ORDER BY.

use shardlift_plan::{
    Column, ColumnIds, Comparison, Error, Expr, Operator, Result, Sort, SortKey, SqlState,
};
use sqlparser::ast::{self, Distinct, OrderByExpr, OrderByKind, UnaryOperator};

use super::grouping::Grouping;
use super::items::{Item, Written};
use crate::binder::Binder;
use crate::error::error;
use crate::expr::at;
use crate::rows::Rows;
use crate::scope;
use crate::syntax::{direction, offset, unnested};
use crate::typing::integer;

/// What happens to a SELECT's rows once its expressions are computed. Those are named by their
/// index: first the outputs, then any that only ordering needs.
pub(super) struct Order {
    keys: Vec<Key>,
    distinct: bool,
    distinct_on: Vec<usize>,
}

struct Key {
    index: usize,
    descending: bool,
    nulls_first: bool,
}

pub(super) fn keys(clause: Option<&ast::OrderBy>) -> Result<&[OrderByExpr]> {
    match clause {
        None => Ok(&[]),
        Some(ast::OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => Ok(keys),
        Some(_) => Err(Error::unsupported("ORDER BY with INTERPOLATE")),
    }
}

/// The outputs that an entry of `clause` stands for, by position or by name.
pub(super) fn referenced_items(
    entry: &ast::Expr,
    items: &[Item],
    clause: &str,
) -> Result<Vec<usize>> {
    match entry {
        ast::Expr::Identifier(name) => {
            Ok((0..items.len()).filter(|&it| items[it].is_named(name)).collect())
        }
        ast::Expr::Value(ast::ValueWithSpan { value, span }) => {
            let number =
                if let ast::Value::Number(digits, _) = value { digits.parse().ok() } else { None };
            match number {
                Some(position) if (1..=items.len()).contains(&position) => Ok(vec![position - 1]),
                Some(position) => {
                    let message = format!("{clause} position {position} is not in select list");
                    Err(error(SqlState::INVALID_COLUMN_REFERENCE, offset(*span), message))
                }
                None => {
                    let message = format!("non-integer constant in {clause}");
                    Err(error(SqlState::SYNTAX_ERROR, offset(*span), message))
                }
            }
        }
        ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr }
            if let ast::Expr::Value(number) = &**expr
                && matches!(number.value, ast::Value::Number(..)) =>
        {
            let message = format!("{clause} position -{number} is not in select list");
            Err(error(SqlState::INVALID_COLUMN_REFERENCE, offset(number.span), message))
        }
        _ => Ok(Vec::new()),
    }
}

impl<'t> Binder<'t, '_, '_> {
    /// Appends to `exprs` the keys that are no outputs.
    pub(super) fn order(
        &mut self,
        list: &'t [OrderByExpr],
        distinct: Option<&'t Distinct>,
        items: &[Item<'t>],
        grouping: &Grouping<'t>,
        exprs: &mut Vec<Expr>,
    ) -> Result<Order> {
        let mut written: Vec<Written> = items.iter().map(|item| item.value).collect();
        let mut index_of = |entry: &'t ast::Expr, clause: &str| {
            let entry = unnested(entry);
            if let [first, ref others @ ..] = *referenced_items(entry, items, clause)? {
                return match entry {
                    ast::Expr::Identifier(name)
                        if others.iter().any(|&it| exprs[it] != exprs[first]) =>
                    {
                        Err(scope::ambiguous(name))
                    }
                    _ => Ok(first),
                };
            }
            if let Some(index) = written.iter().position(|it| *it == Written::Expr(entry)) {
                return Ok(index);
            }
            let expr = self.grouped_operand(Written::Expr(entry), grouping)?.expr;
            let index = exprs.iter().position(|known| *known == expr).unwrap_or_else(|| {
                exprs.push(expr);
                written.push(Written::Expr(entry));
                exprs.len() - 1
            });
            super::check_width(index).map(|()| index)
        };

        let mut order = Order { keys: Vec::new(), distinct: false, distinct_on: Vec::new() };
        match distinct {
            None | Some(Distinct::All) => {}
            Some(Distinct::Distinct) => order.distinct = true,
            Some(Distinct::On(list)) if list.is_empty() => {
                return Err(Error::new(SqlState::SYNTAX_ERROR, "DISTINCT ON needs an expression"));
            }
            Some(Distinct::On(list)) => {
                order.distinct_on =
                    list.iter().map(|it| index_of(it, "DISTINCT ON")).collect::<Result<_>>()?;
                order.distinct_on.sort_unstable();
                order.distinct_on.dedup();
            }
        }
        for key @ OrderByExpr { expr, .. } in list {
            let (descending, nulls_first) = direction(key).map_err(at(expr))?;
            let indices = match expr {
                ast::Expr::Identifier(ast::Ident { value, quote_style: None, .. })
                    if value == "all" && list.len() == 1 =>
                {
                    0..items.len()
                }
                _ => index_of(expr, "ORDER BY").map(|index| index..index + 1)?,
            };
            for index in indices {
                order.add(Key { index, descending, nulls_first }, items.len()).map_err(at(expr))?;
            }
        }
        Ok(order)
    }
}

impl Order {
    fn add(&mut self, key: Key, outputs: usize) -> Result<()> {
        if self.keys.iter().any(|known| known.index == key.index) {
            return Ok(());
        }
        let fault = if self.distinct && key.index >= outputs {
            "for SELECT DISTINCT, ORDER BY expressions must appear in select list"
        } else if self.keys.len() < self.distinct_on.len() && !self.distinct_on.contains(&key.index)
        {
            "SELECT DISTINCT ON expressions must match initial ORDER BY expressions"
        } else {
            self.keys.push(key);
            return Ok(());
        };
        Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, fault))
    }

    pub fn apply(self, mut rows: Rows, columns: &[Column], ids: &mut ColumnIds) -> Result<Rows> {
        let sort_key = |&Key { index, descending, nulls_first }| SortKey {
            column: columns[index],
            descending,
            nulls_first,
        };
        let mut keys: Vec<SortKey> = self.keys.iter().map(sort_key).collect();
        if self.distinct {
            rows = rows.distinct()?;
        }
        if !self.distinct_on.is_empty() {
            let partition = self.distinct_on.iter().map(|&index| columns[index]).collect();
            let within = keys.split_off(self.distinct_on.len().min(keys.len()));
            let (numbered, number) = rows.numbered(partition, within, ids)?;
            rows = numbered.filter(Expr::compare(Comparison::Equal, number.into(), integer(1)))?;
        }
        if keys.is_empty() {
            Ok(rows)
        } else {
            rows.then(Operator::Sort(Sort { keys, limit: None }))
        }
    }
}
