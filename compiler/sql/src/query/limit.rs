//! LIMIT, OFFSET and FETCH.

use shardlift_plan::{
    Comparison, DataType, Error, Expr, Limit, Operator, Result, Sort, SqlState, Value, Window,
    WindowFunction,
};
use sqlparser::ast::{self, LimitClause};

use crate::binder::Binder;
use crate::expr::at;
use crate::rows::{Rows, expose_order};
use crate::typing::{bigint, convert};

impl<'t> Binder<'t, '_, '_> {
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
        let most = bigint(count.min(i64::MAX as u64).into());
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
