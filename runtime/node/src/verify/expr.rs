//! The types and arities of expressions, aggregates and window calls.

use shardlift_builtins::function::is_well_formed;
use shardlift_plan::{
    AggregateFunction, Column, DataType, Expr, ExprKind, Held, MAX_PRECISION, Value, WindowFunction,
};

use super::plan::{Scope, Verifier};
use super::{Verdict, require};

const MISTYPED: &str = "an expression's arguments do not fit it";

pub fn held(ty: DataType) -> Verdict<Held> {
    if let DataType::Decimal { precision, scale } = ty.element().unwrap_or(ty) {
        require(precision.max(scale) <= MAX_PRECISION, "a decimal has too many digits")?;
    }
    Ok(ty.held())
}

pub fn is_held_as(value: &Value, held: Held) -> bool {
    value.held().is_none_or(|own| own == held)
}

impl Verifier {
    pub fn expr(&self, expr: &Expr, scope: &Scope) -> Verdict<Held> {
        use Held::{Float, Int};
        let own = held(expr.ty)?;
        expr.args.iter().try_for_each(|arg| self.expr(arg, scope).map(drop))?;
        let (count, arg) = (expr.args.len(), |at: usize| expr.args[at].ty.held());
        let all = |held| (0..count).all(|at| arg(at) == held);
        let is_number = |held| matches!(held, Int | Float);
        let fits = match &expr.kind {
            &ExprKind::Column(id) => {
                self.read(Column { id, ty: expr.ty }, scope).map(|()| count == 0)?
            }
            ExprKind::Literal(value) => count == 0 && is_held_as(value, own),
            ExprKind::Arithmetic(_) => count == 2 && is_number(own) && all(own),
            ExprKind::Compare(_) | ExprKind::NotDistinct => count == 2 && all(arg(0)) && own == Int,
            ExprKind::And | ExprKind::Or => all(Int) && own == Int,
            ExprKind::Not => count == 1 && all(Int) && own == Int,
            ExprKind::IsNull => count == 1 && own == Int,
            ExprKind::InList(values) => {
                count == 1 && own == Int && values.iter().all(|it| it.held() == Some(arg(0)))
            }
            ExprKind::Case => {
                let wanted = |at| if at % 2 == 0 && at + 1 < count { Int } else { own };
                count % 2 == 1 && (0..count).all(|at| arg(at) == wanted(at))
            }
            ExprKind::Coalesce => count > 0 && all(own),
            ExprKind::Cast if expr.ty == DataType::Boolean => count == 1 && all(Int),
            ExprKind::Cast => count == 1 && is_number(own) && is_number(arg(0)),
            ExprKind::Call(function) => is_well_formed(*function, &expr.args, expr.ty),
        };
        require(fits, MISTYPED).map(|()| own)
    }

    pub fn conditions(&self, terms: &[Expr], scope: &Scope) -> Verdict {
        terms.iter().try_for_each(|term| require(self.expr(term, scope)? == Held::Int, MISTYPED))
    }

    /// `function` may be an aggregate.
    pub fn call(
        &self,
        function: WindowFunction,
        args: &[Expr],
        result: DataType,
        scope: &Scope,
    ) -> Verdict {
        use AggregateFunction::*;
        use Held::{Float, Int, Text};
        use WindowFunction::*;
        let args = args.iter().map(|arg| self.expr(arg, scope)).collect::<Verdict<Vec<_>>>()?;
        let gives = match (function, &args[..]) {
            (RowNumber | Rank | DenseRank, []) | (Ntile, [Int]) | (Aggregate(Count), _) => Int,
            (PercentRank | CumeDist, []) => Float,
            (Lag | Lead, &[value, Int, default]) if value == default => value,
            (NthValue | LastValue, &[value, Int]) => value,
            (Aggregate(Sum), &[value @ (Int | Float)]) | (Aggregate(Min | Max), &[value]) => value,
            (Aggregate(BitAnd | BitOr), [Int]) => Int,
            (Aggregate(Concat), [Text]) | (Aggregate(Sketch), [Text | Int]) => Text,
            (Aggregate(Moments), [Text] | [Float] | [Float, Float]) => Text,
            _ => return Err(MISTYPED),
        };
        require(gives == held(result)?, MISTYPED)
    }
}
