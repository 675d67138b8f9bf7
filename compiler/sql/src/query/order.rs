//! DISTINCT, ORDER BY and LIMIT.

use shardlift_plan::{
    Column, ColumnIds, Comparison, DataType, Error, Expr, Limit, Operator, Result, Sort, SortKey,
    SqlState, Value, Window, WindowFunction,
};
use sqlparser::ast::{self, Distinct, LimitClause, OrderByExpr, OrderByKind, OrderBySort};

use super::grouping::Grouping;
use super::select::{Item, Written};
use crate::binder::Binder;
use crate::error::error;
use crate::expr::at;
use crate::rows::{Rows, expose_order};
use crate::scope;
use crate::syntax::{offset, unnested};
use crate::typing::{convert, integer};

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
        for OrderByExpr { expr, options, with_fill } in list {
            if with_fill.is_some() || matches!(options.sort, Some(OrderBySort::Using(_))) {
                return Err(at(expr)(Error::unsupported("ORDER BY with USING or FILL")));
            }
            let descending = matches!(options.sort, Some(OrderBySort::Desc));
            let nulls_first = options.nulls_first.unwrap_or(descending);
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

    pub(super) fn limit(
        &mut self,
        rows: Rows,
        clause: Option<&'t LimitClause>,
        fetch: Option<&'t ast::Fetch>,
        is_ordered: bool,
    ) -> Result<Rows> {
        let (count, offset) = match clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(_) => return Err(Error::unsupported("this form of LIMIT")),
        };
        let count = match (count, fetch) {
            (_, None) => self.row_count(count, "LIMIT", SqlState::INVALID_LIMIT)?,
            (None, Some(ast::Fetch { quantity, with_ties: _, percent: false })) => self
                .row_count(quantity.as_ref(), "FETCH", SqlState::INVALID_LIMIT)?
                .or(quantity.is_none().then_some(1)),
            (None, Some(_)) => return Err(Error::unsupported("FETCH with PERCENT")),
            (Some(_), Some(_)) => {
                return Err(Error::new(
                    SqlState::SYNTAX_ERROR,
                    "a query cannot have both LIMIT and FETCH",
                ));
            }
        };
        let offset = self.row_count(offset, "OFFSET", SqlState::INVALID_OFFSET)?.unwrap_or(0);
        let (rows, count) = match (fetch.is_some_and(|fetch| fetch.with_ties), count) {
            (true, _) if !is_ordered => {
                return Err(Error::new(
                    SqlState::SYNTAX_ERROR,
                    "WITH TIES needs an ORDER BY clause",
                ));
            }
            (true, None) if !self.shared.is_trial => {
                let message = "the row count of FETCH ... WITH TIES must not be null";
                return Err(Error::new(SqlState::INVALID_LIMIT, message));
            }
            (true, Some(count @ 1..)) => (self.leading_with_ties(rows, offset + count)?, None),
            _ => (rows, count),
        };
        match (offset, count) {
            (0, None) => Ok(rows),
            _ => rows.then(Operator::Limit(Limit { offset, count })),
        }
    }

    /// A row is among the first `count`, or ties with one of them, just if its rank is no greater.
    fn leading_with_ties(&mut self, mut rows: Rows, count: u64) -> Result<Rows> {
        let (columns, rank) = (rows.plan.columns(), self.new_column("rank", DataType::BigInt));
        let keys = expose_order(&mut rows.plan);
        let mut window = Window::numbering(Vec::new(), keys.clone(), rank);
        window.calls[0].1.function = WindowFunction::Rank;
        let most = Expr::literal(Value::Int(count.min(i64::MAX as u64).into()), DataType::BigInt);
        let test = Expr::compare(Comparison::LessOrEqual, rank.into(), most);
        let rows = rows.then(Operator::Window(window))?.filter(test)?;
        rows.then(Operator::Sort(Sort { keys, limit: None }))?.keep(columns)
    }

    /// `None` if it is absent or NULL.
    fn row_count(
        &mut self,
        expr: Option<&'t ast::Expr>,
        clause: &'static str,
        if_negative: SqlState,
    ) -> Result<Option<u64>> {
        let Some(expr) = expr else { return Ok(None) };
        let count = self.in_level(|this| this.in_clause(clause, |this| this.operand(expr)))?;
        if !count.untyped && !count.ty().is_numeric() {
            let message =
                format!("argument of {clause} must be type bigint, not type {}", count.ty());
            return Err(at(expr)(Error::new(SqlState::TYPE_MISMATCH, message)));
        }
        let count =
            convert(count, DataType::BigInt).and_then(|count| self.constant(&count, clause));
        match count.map_err(at(expr))? {
            Value::Int(count @ 0..) => Ok(Some(count as u64)),
            Value::Int(_) => {
                Err(at(expr)(Error::new(if_negative, format!("{clause} must not be negative"))))
            }
            _ => Ok(None),
        }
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
