//! IS, BETWEEN and IN.

use shardlift_plan::{Comparison, DataType, Error, Expr, ExprKind, Result, Value};
use sqlparser::ast::{self, InTarget};

use super::at;
use crate::binder::Binder;
use crate::syntax::unnested;
use crate::typing::{self, Operand, common_type, comparable, compare, convert, literal_like, null};

impl<'t> Binder<'t, '_, '_> {
    pub(super) fn is_null(&mut self, expr: &'t ast::Expr) -> Result<Expr> {
        Ok(typing::is_null(self.operand(expr)?.expr))
    }

    /// `IS TRUE`, `IS FALSE`, or with no truth value `IS UNKNOWN`.
    pub(super) fn is(&mut self, expr: &'t ast::Expr, truth: Option<bool>) -> Result<Expr> {
        let predicate = self.condition(expr, "IS")?;
        Ok(match truth {
            Some(truth) => typing::is(predicate, truth),
            None => typing::is_null(predicate),
        })
    }

    pub(super) fn not_distinct(
        &mut self,
        left: &'t ast::Expr,
        right: &'t ast::Expr,
    ) -> Result<Expr> {
        let args = comparable(self.operand(left)?, self.operand(right)?)?;
        Ok(Expr::predicate(ExprKind::NotDistinct, args.into()))
    }

    pub(super) fn between(
        &mut self,
        expr: &'t ast::Expr,
        negated: bool,
        low: &'t ast::Expr,
        high: &'t ast::Expr,
    ) -> Result<Expr> {
        let value = self.repeatable_operand(expr)?;
        let (kind, to_low, to_high) = match negated {
            false => (ExprKind::And, Comparison::GreaterOrEqual, Comparison::LessOrEqual),
            true => (ExprKind::Or, Comparison::Less, Comparison::Greater),
        };
        let low = compare(to_low, self.repeat(&value)?, self.operand(low)?).map_err(at(low))?;
        let high = compare(to_high, value, self.operand(high)?).map_err(at(high))?;
        Ok(Expr::predicate(kind, vec![low, high]))
    }

    pub(super) fn is_in(&mut self, expr: &'t ast::Expr, target: &'t InTarget) -> Result<Expr> {
        match target {
            InTarget::List(list) => match list.as_slice() {
                // Further parentheses do not make a subquery a scalar one.
                [only] if let ast::Expr::Subquery(query) = unnested(only) => {
                    self.any(expr, Comparison::Equal, query)
                }
                _ => self.in_list(expr, list),
            },
            InTarget::Subquery(query) => self.any(expr, Comparison::Equal, query),
            _ => Err(Error::unsupported("IN before anything but a list or a subquery")),
        }
    }

    /// The literals make one test of membership, and each other item a test of equality.
    fn in_list(&mut self, expr: &'t ast::Expr, list: &'t [ast::Expr]) -> Result<Expr> {
        let mut value = self.operand(expr)?;
        let items = self.operands(list)?;
        if value.untyped {
            value = value.typed_like(common_type("IN", items.iter())?)?.into();
        }
        let ty = value.ty();
        let (mut literals, mut others, mut terms) = (Vec::new(), Vec::new(), Vec::new());
        for (item, written) in items.into_iter().zip(list) {
            let mut item = item.typed_like(ty).map_err(at(written))?;
            // PostgreSQL gives a list its common type with the value, where `=` would widen both.
            if ty == DataType::Real && list.len() > 1 && item.ty.is_decimal() {
                item = convert(item.into(), ty)?;
            }
            match literal_like(&item, ty).map(|literal| literal.kind) {
                Some(ExprKind::Literal(Value::Null)) => terms = vec![null(DataType::Boolean)],
                Some(ExprKind::Literal(literal)) => literals.push(literal),
                _ => others.push((Operand::from(item), written)),
            }
        }
        if !others.is_empty() {
            value = self.repeatable(value)?;
        }
        for (item, written) in others {
            terms
                .push(compare(Comparison::Equal, self.repeat(&value)?, item).map_err(at(written))?);
        }
        if !literals.is_empty() {
            terms.insert(0, Expr::predicate(ExprKind::InList(literals.into()), vec![value.expr]));
        } else if terms.iter().all(|term| term.as_literal().is_some()) {
            // The value stays, so that it is still checked against GROUP BY.
            return Ok(Expr::compare(Comparison::Equal, value.expr, null(ty)));
        }
        Ok(if terms.len() == 1 { terms.remove(0) } else { Expr::predicate(ExprKind::Or, terms) })
    }
}
