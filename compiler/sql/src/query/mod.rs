//! Binds queries.

mod files;
mod from;
mod full_join;
mod grouping;
mod grouping_sets;
mod items;
mod join;
mod limit;
mod order;
mod recursion;
mod select;
mod set_operation;
mod stored;
mod values;
mod with;

use std::sync::Arc;

use rustc_hash::FxHashSet;
use shardlift_plan::{Column, ColumnId, Error, Expr, Result, SqlState};
use sqlparser::ast::{self, SetExpr};
pub use with::Cte;

use crate::binder::{Binder, MAX_COLUMNS};
use crate::rows::Rows;
use crate::typing::Operand;

/// What a query, or a relation in its FROM clause, counts for beside its columns and expressions.
const RELATION_SIZE: usize = 10;

/// A bound query.
pub struct Bound {
    /// Has exactly the columns of `outputs`, which are all different.
    pub rows: Rows,
    pub outputs: Vec<Output>,
}

#[derive(Clone)]
pub struct Output {
    pub name: Arc<str>,
    pub column: Column,
    /// The string or NULL literal that it is, which a set operation or INSERT may yet give a type.
    pub untyped: Option<Operand>,
    /// See [`Field::any_case`](crate::scope::Field::any_case).
    pub any_case: bool,
}

impl Output {
    pub fn new(name: Arc<str>, column: Column) -> Self {
        Self { name, column, untyped: None, any_case: false }
    }

    pub fn operand(&self) -> Operand {
        self.untyped.clone().unwrap_or_else(|| Expr::from(self.column).into())
    }
}

/// A projection being put together.
pub struct Projection {
    pub columns: Vec<(Column, Expr)>,
    /// The input's columns that have not passed through yet. Any other gets a new id, because a
    /// column of an outer query, or one that is output twice, must not be defined again.
    unused: FxHashSet<ColumnId>,
}

impl Projection {
    pub fn over(input: &Rows) -> Self {
        let mut unused = FxHashSet::default();
        input.plan.for_each_output(&mut |column| _ = unused.insert(column.id));
        Self { columns: Vec::new(), unused }
    }

    pub fn add(&mut self, name: &Arc<str>, expr: Expr, binder: &mut Binder) -> Column {
        let passing = expr.as_column().filter(|column| self.unused.remove(&column.id));
        let column = passing.unwrap_or_else(|| binder.new_column(name.clone(), expr.ty));
        self.columns.push((column, expr));
        column
    }
}

pub fn check_width(columns: usize) -> Result<()> {
    if columns > MAX_COLUMNS {
        let message = format!("a table or query can have at most {MAX_COLUMNS} columns");
        return Err(Error::new(SqlState::TOO_MANY_COLUMNS, message));
    }
    Ok(())
}

impl<'t> Binder<'t, '_, '_> {
    pub fn query(&mut self, query: &'t ast::Query) -> Result<Bound> {
        let ast::Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        if !locks.is_empty() {
            return Err(Error::unsupported("FOR UPDATE or FOR SHARE"));
        }
        if for_clause.is_some()
            || settings.is_some()
            || format_clause.is_some()
            || !pipe_operators.is_empty()
        {
            return Err(Error::unsupported("this clause after a query"));
        }
        self.nested(|this| {
            let outer_ctes = this.ctes.len();
            this.define_ctes(with.as_ref())?;
            let Bound { rows, outputs } = this.ordered(body, order::keys(order_by.as_ref())?)?;
            let rows =
                this.limit(rows, limit_clause.as_ref(), fetch.as_ref(), order_by.is_some())?;
            this.ctes.truncate(outer_ctes);
            Ok(Bound { rows, outputs })
        })
    }

    fn ordered(&mut self, body: &'t SetExpr, order: &'t [ast::OrderByExpr]) -> Result<Bound> {
        self.spend(RELATION_SIZE)?;
        let unordered = match body {
            SetExpr::Select(select) => return self.in_level(|this| this.select(select, order)),
            SetExpr::Query(query) => match bare_body(query) {
                Some(body) => return self.nested(|this| this.ordered(body, order)),
                None => self.query(query)?,
            },
            SetExpr::SetOperation { .. } => self.nested(|this| this.set_operations(body))?,
            SetExpr::Values(values) => self.values(values, None)?,
            SetExpr::Table(_) => return Err(Error::unsupported("TABLE in this place")),
            _ => return Err(Error::unsupported("a change of data inside a query")),
        };
        if order.is_empty() {
            Ok(unordered)
        } else {
            self.in_level(|this| this.sorted(unordered, order))
        }
    }

    /// A query that outputs these named expressions over `rows`.
    pub fn projected(&mut self, rows: Rows, exprs: Vec<(Arc<str>, Expr)>) -> Result<Bound> {
        let mut projection = Projection::over(&rows);
        let output = |(name, expr): (Arc<str>, Expr)| {
            let column = projection.add(&name, expr, self);
            Output::new(name, column)
        };
        let outputs = exprs.into_iter().map(output).collect();
        Ok(Bound { rows: rows.project(projection.columns)?, outputs })
    }
}

/// The body of a query that has no other clause.
pub fn bare_body(query: &ast::Query) -> Option<&SetExpr> {
    (query.with.is_none() && has_only_with(query)).then_some(&query.body)
}

fn has_only_with(query: &ast::Query) -> bool {
    matches!(query, ast::Query {
        with: _, body: _, order_by: None, limit_clause: None, fetch: None, locks,
        for_clause: None, settings: None, format_clause: None, pipe_operators,
    } if locks.is_empty() && pipe_operators.is_empty())
}
