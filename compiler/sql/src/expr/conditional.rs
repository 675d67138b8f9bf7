//! CASE, COALESCE, NULLIF, GREATEST and LEAST.

use shardlift_builtins::function::{decimal_type, whole_digits};
use shardlift_plan::{Comparison, DataType, Expr, ExprKind, Result, Value};
use sqlparser::ast::{self, CaseWhen};

use super::{Guard, at};
use crate::binder::Binder;
use crate::typing::{
    Operand, common_type, compare, convert, convert_alike, is, is_null, not, null,
};

/// The operands in a type that holds them all, and that type.
fn unified(construct: &str, operands: Vec<Operand>) -> Result<(Vec<Expr>, DataType)> {
    let ty = common_type(construct, operands.iter())?;
    let exprs = operands.into_iter().map(|operand| convert_alike(operand, ty));
    Ok((exprs.collect::<Result<_>>()?, ty))
}

/// The type in which PostgreSQL compares a value with an `other`. NULLIF gives its value in that,
/// so a division by `nullif(n, 0.0)` is none of integers.
fn compared_as(ty: DataType, other: DataType) -> DataType {
    match ty {
        _ if ty.is_integer() && other.is_decimal() => decimal_type(whole_digits(ty), 0),
        _ if ty.is_numeric() && !ty.is_float() && other.is_float() => DataType::Double,
        _ => ty,
    }
}

impl<'t> Binder<'t, '_, '_> {
    pub(super) fn case(
        &mut self,
        subject: Option<&'t ast::Expr>,
        arms: &'t [CaseWhen],
        otherwise: Option<&'t ast::Expr>,
    ) -> Result<Expr> {
        let subject = subject.map(|subject| self.repeatable_operand(subject)).transpose()?;
        // The conditions wait among the guards while the branches that they guard are bound.
        let first_guard = self.level().guards.len();
        let mut results = Vec::new();
        for (index, CaseWhen { condition, result }) in arms.iter().enumerate() {
            let expr = match &subject {
                Some(subject) => {
                    compare(Comparison::Equal, self.repeat(subject)?, self.operand(condition)?)
                        .map_err(at(condition))?
                }
                None => self.condition(condition, "CASE/WHEN")?,
            };
            self.level().guards.push(Guard { expr, test: |condition| condition });
            results.push(self.operand(result)?);
            self.level().guards[first_guard + index].test = |condition| not(is(condition, true));
        }
        results.push(match otherwise {
            Some(otherwise) => self.operand(otherwise)?,
            None => Operand::untyped(Value::Null),
        });
        let (results, ty) = unified("CASE", results)?;
        let mut conditions = self.level().guards.drain(first_guard..).map(|guard| guard.expr);
        let args =
            results.into_iter().flat_map(|result| conditions.next().into_iter().chain([result]));
        Ok(Expr::new(ExprKind::Case, args.collect(), ty))
    }

    pub(super) fn coalesce(&mut self, args: &[&'t ast::Expr]) -> Result<Expr> {
        let first_guard = self.level().guards.len();
        let mut traits = Vec::new();
        for arg in args {
            let operand = self.operand(arg)?;
            traits.push((operand.untyped, operand.parameter));
            self.level().guards.push(Guard { expr: operand.expr, test: is_null });
        }
        let bound = self.level().guards.drain(first_guard..).zip(traits);
        let operands = bound.map(|(guard, (untyped, parameter))| Operand {
            expr: guard.expr,
            untyped,
            parameter,
        });
        let (args, ty) = unified("COALESCE", operands.collect())?;
        Ok(Expr::new(ExprKind::Coalesce, args, ty))
    }

    pub(super) fn nullif(&mut self, value: &'t ast::Expr, other: &'t ast::Expr) -> Result<Expr> {
        let (value, other) = (self.repeatable_operand(value)?, self.operand(other)?);
        let value = Operand::from(value.typed_like(other.ty())?);
        let ty = compared_as(value.ty(), other.ty());
        let equal = compare(Comparison::Equal, self.repeat(&value)?, other)?;
        Ok(Expr::new(ExprKind::Case, vec![equal, null(ty), convert(value, ty)?], ty))
    }

    /// The argument that `wins` against all others. NULLs take no part.
    pub(super) fn extreme(
        &mut self,
        name: &str,
        wins: Comparison,
        args: &[&'t ast::Expr],
    ) -> Result<Expr> {
        let (args, ty) = unified(name, self.operands(args.iter().copied())?)?;
        self.tournament(wins, args, ty)
    }

    fn tournament(&mut self, wins: Comparison, mut args: Vec<Expr>, ty: DataType) -> Result<Expr> {
        if args.len() == 1 {
            return Ok(Expr::new(ExprKind::Coalesce, args, ty));
        }
        let halves = [args.split_off(args.len() / 2), args].map(|mut half| {
            let winner =
                if half.len() == 1 { half.remove(0) } else { self.tournament(wins, half, ty)? };
            self.repeatable(winner.into())
        });
        let [second, first] = halves;
        let (first, second) = (first?, second?);
        let first_wins = Expr::compare(wins, self.repeat(&first)?.expr, self.repeat(&second)?.expr);
        let other = Expr::new(ExprKind::Coalesce, vec![second.expr, self.repeat(&first)?.expr], ty);
        Ok(Expr::new(ExprKind::Case, vec![first_wins, first.expr, other], ty))
    }
}
