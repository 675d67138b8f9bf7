//! Binds expressions.
//!
//! A plan's expressions hold neither subqueries nor aggregates. Each becomes a column, and what
//! computes it waits in the current [`Level`](crate::binder::Level) for the clause to finish.

mod aggregate;
mod aggregate_table;
mod array;
mod call;
mod conditional;
mod frame;
mod function;
mod gate;
mod literal;
mod operator;
mod over;
mod predicate;
mod row;
mod series;
mod step;
mod subquery;
mod text;
mod time;
mod window;

pub use series::Series;
use shardlift_plan::{Error, Expr, Result, SqlState};
use sqlparser::ast;
pub use step::{Guard, Step};

use crate::binder::Binder;
use crate::syntax::{plain_call, position};
use crate::typing::{Operand, not, not_if};

/// Points an error at `expr`, unless it points somewhere more precise.
pub fn at(expr: &ast::Expr) -> impl Fn(Error) -> Error {
    move |error| match error.position().or_else(|| position(expr)) {
        Some(position) => error.at(position),
        None => error,
    }
}

impl<'t> Binder<'t, '_, '_> {
    pub fn operand(&mut self, expr: &'t ast::Expr) -> Result<Operand> {
        self.nested(|this| match expr {
            ast::Expr::Nested(inner) => this.operand(inner),
            ast::Expr::Value(literal) => this.literal(&literal.value),
            _ => this.typed_expr(expr).map(Operand::from),
        })
        .map_err(at(expr))
    }

    pub fn operands(
        &mut self,
        exprs: impl IntoIterator<Item = &'t ast::Expr>,
    ) -> Result<Vec<Operand>> {
        exprs.into_iter().map(|expr| self.operand(expr)).collect()
    }

    /// Binds the argument of `clause`, which wants a truth value.
    pub fn condition(&mut self, expr: &'t ast::Expr, clause: &str) -> Result<Expr> {
        self.operand(expr)?.boolean(clause).map_err(at(expr))
    }

    fn typed_expr(&mut self, expr: &'t ast::Expr) -> Result<Expr> {
        use ast::Expr::*;
        if let Some(test) = self.row_test(expr)? {
            return Ok(test);
        }
        match expr {
            Identifier(name) => self.column_or_alias(name),
            CompoundIdentifier(names) => self.qualified_column(names),
            TypedString(literal) => self.typed_literal(literal),
            Interval(literal) => self.interval(literal),
            Cast { kind, expr, data_type, format: None } => self.cast(kind, expr, data_type),
            UnaryOp { op, expr } => self.unary(op, expr),
            BinaryOp { left, op, right } => self.binary(left, op, right),
            IsNull(expr) => self.is_null(expr),
            IsNotNull(expr) => self.is_null(expr).map(not),
            IsTrue(expr) => self.is(expr, Some(true)),
            IsNotTrue(expr) => self.is(expr, Some(true)).map(not),
            IsFalse(expr) => self.is(expr, Some(false)),
            IsNotFalse(expr) => self.is(expr, Some(false)).map(not),
            IsUnknown(expr) => self.is(expr, None),
            IsNotUnknown(expr) => self.is(expr, None).map(not),
            IsDistinctFrom(left, right) => self.not_distinct(left, right).map(not),
            IsNotDistinctFrom(left, right) => self.not_distinct(left, right),
            Between { expr, negated, low, high } => self.between(expr, *negated, low, high),
            In { expr, target, negated, global: false } => {
                Ok(not_if(*negated, self.is_in(expr, target)?))
            }
            Like { negated, any, expr: text, pattern, escape_char }
            | ILike { negated, any, expr: text, pattern, escape_char } => {
                let any_case = matches!(expr, ILike { .. });
                match (escape_char.as_deref(), call::all_of(pattern)) {
                    (escape, None) if !any => {
                        Ok(not_if(*negated, self.like(text, pattern, escape, any_case)?))
                    }
                    (None, all) => {
                        let operator = operator::like_operator(any_case, *negated);
                        self.quantified(text, &operator, all.unwrap_or(pattern), !any)
                    }
                    (Some(_), _) => Err(Error::unsupported("LIKE ANY or ALL with ESCAPE")),
                }
            }
            Collate { expr, collation } => self.collate(expr, collation),
            SimilarTo { negated, expr, pattern, escape_char } => {
                Ok(not_if(*negated, self.similar(expr, pattern, escape_char.as_deref())?))
            }
            Array(array) => self.array(array, None),
            CompoundFieldAccess { root, access_chain } => self.subscript(root, access_chain),
            AnyOp { left, compare_op, right, is_some: _ } => {
                self.quantified(left, compare_op, right, false)
            }
            AllOp { left, compare_op, right } => self.quantified(left, compare_op, right, true),
            Exists { subquery, negated } => Ok(not_if(*negated, self.exists(subquery)?)),
            Subquery(query) => self.scalar_subquery(query),
            Case { operand, conditions, else_result, case_token: _, end_token: _ } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Function(function) if let Some(args) = plain_call(function, "grouping") => {
                self.grouping_call(args)
            }
            Function(function) if let Some(call) = series::Call::of(function) => {
                self.series_value(call)
            }
            Function(_) if row::fields(expr).is_some() => Err(unsupported_expr(expr)),
            Function(function) => self.function(function),
            _ => self.function_with_keywords(expr),
        }
    }

    fn column_or_alias(&mut self, name: &ast::Ident) -> Result<Expr> {
        self.resolve(None, name).map(Expr::from).or_else(|error| {
            let level = self.level();
            let alias = level.aliases.iter().find(|(alias, _)| **alias == name.value);
            match alias {
                Some((_, expr)) => Ok(expr.clone()),
                None if name.quote_style.is_none() && function::is_keyword(&name.value) => {
                    self.catalog_function(&name.value, Vec::new())
                }
                None if error.code() == SqlState::UNDEFINED_COLUMN
                    && level.scope.has_table(name) =>
                {
                    Err(Error::unsupported(format_args!(
                        "the whole row of \"{}\" as a value",
                        name.value
                    )))
                }
                None => Err(error),
            }
        })
    }

    fn qualified_column(&mut self, names: &[ast::Ident]) -> Result<Expr> {
        match names {
            [table, name] => self.resolve(Some(table), name).map(Expr::from),
            [schema, table, name] => {
                let column = self.resolve(Some(table), name)?;
                self.shared.names.confirm_owner(schema, table, column).map(Expr::from)
            }
            _ => Err(Error::unsupported("a name that includes a database")),
        }
    }
}

fn unsupported_expr(expr: &ast::Expr) -> Error {
    use ast::Expr::*;
    Error::unsupported(match expr {
        _ if row::fields(expr).is_some() => "a row as a value",

        JsonAccess { .. } | IsJson { .. } => "JSON",
        _ => "this kind of expression",
    })
}
