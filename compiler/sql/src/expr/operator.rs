//! Prefix and infix operators.

use shardlift_plan::{Arithmetic, Comparison, Error, Expr, ExprKind, Result};
use sqlparser::ast::{self, BinaryOperator, UnaryOperator};
use sqlparser::parser::Parser;

use super::literal::number;
use super::text::{like, matches_regex};
use crate::binder::Binder;
use crate::syntax::{self, unnested};
use crate::typing::{Operand, arithmetic, call, call_operator, compare, negate, not, not_if};

pub(super) fn comparison(operator: &BinaryOperator) -> Option<Comparison> {
    Some(match operator {
        BinaryOperator::Eq => Comparison::Equal,
        BinaryOperator::NotEq => Comparison::NotEqual,
        BinaryOperator::Lt => Comparison::Less,
        BinaryOperator::LtEq => Comparison::LessOrEqual,
        BinaryOperator::Gt => Comparison::Greater,
        BinaryOperator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

impl<'t> Binder<'t, '_, '_> {
    pub(super) fn unary(&mut self, operator: &UnaryOperator, expr: &'t ast::Expr) -> Result<Expr> {
        match operator {
            UnaryOperator::Not => self.condition(expr, "NOT").map(not),
            UnaryOperator::Minus => self.negated(expr),
            UnaryOperator::Plus => match self.operand(expr)? {
                operand if operand.ty().is_numeric() => Ok(operand.expr),
                operand => call_operator("+", vec![operand]),
            },
            // A respelled `~`.
            UnaryOperator::DoubleAt => call_operator("~", self.operands([expr])?),
            UnaryOperator::PGSquareRoot => call("sqrt", self.operands([expr])?),
            UnaryOperator::PGCubeRoot => call("cbrt", self.operands([expr])?),
            UnaryOperator::PGAbs => call("abs", self.operands([expr])?),
            _ => Err(Error::unsupported(format_args!("the operator {operator}"))),
        }
    }

    fn negated(&mut self, expr: &'t ast::Expr) -> Result<Expr> {
        // Signs are a part of a number, and so decide its type.
        let (mut unsigned, mut negative) = (unnested(expr), true);
        while let ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr } = unsigned {
            (unsigned, negative) = (unnested(expr), !negative);
        }
        if let ast::Expr::Value(literal) = unsigned
            && let ast::Value::Number(digits, false) = &literal.value
        {
            return number(digits, negative);
        }
        match without_signs(expr) {
            // A sign binds tighter than `^` in PostgreSQL, but not in sqlparser.
            (ast::Expr::BinaryOp { left, op: BinaryOperator::PGExp, right }, cancels) => {
                check_precedence(left, &BinaryOperator::PGExp, right)?;
                let base = match cancels {
                    true => self.operand(left)?,
                    false => self.nested(|this| this.negated(left))?.into(),
                };
                call_operator("^", vec![base, self.operand(right)?])
            }
            _ => negate(self.operand(expr)?),
        }
    }

    pub(super) fn binary(
        &mut self,
        left: &'t ast::Expr,
        operator: &BinaryOperator,
        right: &'t ast::Expr,
    ) -> Result<Expr> {
        use BinaryOperator::*;
        check_precedence(left, operator, right)?;
        match operator {
            And | Or => self.chain(left, operator, right),
            StringConcat => {
                let (left, right) = (self.operand(left)?, self.operand(right)?);
                match super::array::concatenation(&left, &right) {
                    Some(name) => self.join_arrays(name, vec![left, right]),
                    None => infix(left, operator, right),
                }
            }
            PGCustomBinaryOperator(parts) => self.binary(left, &qualified(parts)?, right),
            _ => {
                let (left, right) = (self.operand(left)?, self.operand(right)?);
                let (left_type, right_type) = (left.ty(), right.ty());
                infix(self.unveiled(left, right_type)?, operator, self.unveiled(right, left_type)?)
            }
        }
    }

    /// `a AND b AND ...` is one node, however long it is.
    fn chain(
        &mut self,
        mut first: &'t ast::Expr,
        operator: &BinaryOperator,
        last: &'t ast::Expr,
    ) -> Result<Expr> {
        let mut terms = vec![last];
        while let ast::Expr::BinaryOp { left, op, right } = first
            && op == operator
        {
            terms.push(right);
            first = left;
        }
        terms.push(first);
        let (kind, name) = match operator {
            BinaryOperator::And => (ExprKind::And, "AND"),
            _ => (ExprKind::Or, "OR"),
        };
        let terms = terms.into_iter().rev().map(|term| self.condition(term, name));
        Ok(Expr::predicate(kind, terms.collect::<Result<_>>()?))
    }
}

/// What follows any signs, and whether they negate it.
fn without_signs(mut expr: &ast::Expr) -> (&ast::Expr, bool) {
    let mut negative = false;
    while let ast::Expr::UnaryOp {
        op: sign @ (UnaryOperator::Minus | UnaryOperator::Plus),
        expr: rest,
    } = expr
    {
        (expr, negative) = (rest, negative != (*sign == UnaryOperator::Minus));
    }
    (expr, negative)
}

/// Refuses what sqlparser has grouped otherwise than PostgreSQL would: `@a - b`, which there is
/// `@(a - b)`, and `a ^ -b ^ c`, which is `(a ^ -b) ^ c`.
fn check_precedence(left: &ast::Expr, operator: &BinaryOperator, right: &ast::Expr) -> Result<()> {
    let is_regrouped = match (operator, right) {
        (BinaryOperator::Plus | BinaryOperator::Minus, _) => ends_under_a_prefix(left),
        (BinaryOperator::PGExp, ast::Expr::UnaryOp { expr, .. }) => {
            matches!(without_signs(expr).0, ast::Expr::BinaryOp { op: BinaryOperator::PGExp, .. })
        }
        _ => false,
    };
    if is_regrouped {
        let what = format_args!("{operator} after the operand of a prefix operator");
        return Err(Error::unsupported(what).with_hint("Add parentheses."));
    }
    Ok(())
}

fn ends_under_a_prefix(mut expr: &ast::Expr) -> bool {
    use UnaryOperator::{DoubleAt, PGAbs, PGCubeRoot, PGSquareRoot};
    loop {
        expr = match expr {
            ast::Expr::UnaryOp { op: DoubleAt | PGAbs | PGCubeRoot | PGSquareRoot, .. } => {
                return true;
            }
            ast::Expr::UnaryOp { expr: last, .. } | ast::Expr::BinaryOp { right: last, .. } => last,
            _ => return false,
        };
    }
}

/// The operator in `OPERATOR(pg_catalog.~)`.
fn qualified(parts: &[String]) -> Result<BinaryOperator> {
    let unknown = || Error::unsupported(format_args!("the operator {}", parts.join(".")));
    let symbol = match parts {
        [symbol] => symbol,
        [schema, symbol] if schema == "pg_catalog" => symbol,
        _ => return Err(unknown()),
    };
    let parsed = syntax::read(&format!("1 {symbol} 1"), |syntax| syntax.parse(Parser::parse_expr));
    match parsed {
        Ok(ast::Expr::BinaryOp { op, .. }) if !symbol.contains(char::is_alphabetic) => Ok(op),
        _ => Err(unknown()),
    }
}

/// The operator that LIKE or ILIKE stands for.
pub(super) fn like_operator(any_case: bool, negated: bool) -> BinaryOperator {
    match (any_case, negated) {
        (false, false) => BinaryOperator::PGLikeMatch,
        (false, true) => BinaryOperator::PGNotLikeMatch,
        (true, false) => BinaryOperator::PGILikeMatch,
        (true, true) => BinaryOperator::PGNotILikeMatch,
    }
}

pub(super) fn infix(left: Operand, operator: &BinaryOperator, right: Operand) -> Result<Expr> {
    use BinaryOperator::*;
    let operator = syntax::written_operator(operator);
    match operator {
        _ if let Some(comparison) = comparison(operator) => compare(comparison, left, right),
        Plus => arithmetic(Arithmetic::Add, left, right),
        Minus => arithmetic(Arithmetic::Subtract, left, right),
        Multiply => arithmetic(Arithmetic::Multiply, left, right),
        Divide => arithmetic(Arithmetic::Divide, left, right),
        Modulo => arithmetic(Arithmetic::Remainder, left, right),
        StringConcat => super::text::concatenate(left, right),
        PGLikeMatch | PGNotLikeMatch | PGILikeMatch | PGNotILikeMatch => {
            let any_case = matches!(operator, PGILikeMatch | PGNotILikeMatch);
            let negated = matches!(operator, PGNotLikeMatch | PGNotILikeMatch);
            Ok(not_if(negated, like(left, right, None, any_case)?))
        }
        PGRegexMatch | PGRegexNotMatch | PGRegexIMatch | PGRegexNotIMatch => {
            let symbol =
                if matches!(operator, PGRegexMatch | PGRegexNotMatch) { "~" } else { "~*" };
            let negated = matches!(operator, PGRegexNotMatch | PGRegexNotIMatch);
            Ok(not_if(negated, matches_regex(left, symbol, right)?))
        }
        PGStartsWith => call("starts_with", vec![left, right]),
        AtArrow | ArrowAt | PGOverlap | PGExp | BitwiseAnd | BitwiseOr | PGBitwiseXor
        | PGBitwiseShiftLeft | PGBitwiseShiftRight => {
            call_operator(&operator.to_string(), vec![left, right])
        }
        _ => Err(Error::unsupported(format_args!("the operator {operator}"))),
    }
}
