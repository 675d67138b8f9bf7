//! Evaluates expressions over a row.

mod arithmetic;
mod call;
mod cast;
mod clock;
mod compare;
mod concatenate;
mod float;
mod inline;
mod logic;
mod memo;
mod tabulate;
mod text;

use shardlift_plan::{Expr, ExprKind};

pub use arithmetic::constrain;
pub use compare::equal;
pub use text::text_ends;

use crate::emitter::{Emitter, Flag};
use crate::row::Row;
use crate::value::Val;

/// How many earlier results are searched for a repeated expression.
const REMEMBERED: usize = 32;
/// Larger expressions are not remembered, which keeps deep ones from costing quadratic time.
const LARGEST_REMEMBERED: usize = 24;

/// If so, evaluating it again costs nothing and gives the same value.
pub fn is_remembered(expr: &Expr) -> bool {
    let mut nodes = 0;
    let is_large = expr.any(&mut |_| {
        nodes += 1;
        nodes > LARGEST_REMEMBERED
    });
    !is_large && !expr.is_volatile()
}

impl Row {
    pub fn evaluate(&mut self, e: &mut Emitter, expr: &Expr) -> Val {
        match &expr.kind {
            ExprKind::Column(column) => return self.get(e, *column),
            ExprKind::Literal(value) => return Val::literal(e, value, expr.ty),
            _ => {}
        }
        let mut recent = self.remembered.iter().rev().take(REMEMBERED);
        if let Some((_, value)) = recent.find(|(known, _)| known == expr) {
            return value.clone();
        }
        let value = self.compute(e, expr);
        if is_remembered(expr) {
            self.remembered.push((expr.clone(), value.clone()));
        }
        value
    }

    fn compute(&mut self, e: &mut Emitter, expr: &Expr) -> Val {
        match &expr.kind {
            ExprKind::Arithmetic(_) if expr.ty.is_float() => self.float_arithmetic(e, expr),
            ExprKind::Arithmetic(operation) => self.strict(e, expr, |e, args| {
                arithmetic::apply(e, *operation, &args[0], &args[1], expr.ty)
            }),
            ExprKind::Cast => {
                self.strict(e, expr, |e, args| cast::apply(e, &args[0], expr.args[0].ty, expr.ty))
            }
            ExprKind::Case => self.case(e, &expr.args),
            ExprKind::Coalesce => self.coalesce(e, &expr.args),
            ExprKind::Call(function) => {
                let known = self
                    .test_by_code(e, expr)
                    .or_else(|| self.test_affixes(e, expr))
                    .map(|truth| truth.value(e))
                    .or_else(|| self.tabulated(e, expr))
                    .or_else(|| self.shifted(e, expr))
                    .or_else(|| self.seconds_between(e, expr))
                    .or_else(|| self.excerpt(e, expr))
                    .or_else(|| self.concatenated(e, expr));
                let apply = |row: &mut Self, e: &mut Emitter| {
                    row.strict(e, expr, |e, args| {
                        let inline = inline::apply(e, *function, expr, args);
                        inline.unwrap_or_else(|| call::apply(e, *function, expr, args))
                    })
                };
                known.or_else(|| self.memoized(e, expr, apply)).unwrap_or_else(|| apply(self, e))
            }
            _ => self.test(e, expr).value(e),
        }
    }

    /// An operation that is NULL when any argument is.
    fn strict(
        &mut self,
        e: &mut Emitter,
        expr: &Expr,
        apply: impl FnOnce(&mut Emitter, &[Val]) -> Val,
    ) -> Val {
        let args: Vec<Val> = expr.args.iter().map(|arg| self.evaluate(e, arg)).collect();
        let null = args.iter().fold(None, |null, arg| e.either(null, arg.null));
        let result = e.unless(null, |e| apply(e, &args));
        let null = e.either(null, result.null);
        result.with_null(null)
    }

    /// Evaluates under a mask. The results are only right under it, so they are not remembered.
    pub fn guarded<R>(
        &mut self,
        e: &mut Emitter,
        mask: Option<Flag>,
        work: impl FnOnce(&mut Self, &mut Emitter) -> R,
    ) -> R {
        let remembered = self.remembered.len();
        let result = e.masked(mask, |e| work(self, e));
        if mask.is_some() {
            self.remembered.truncate(remembered);
        }
        result
    }
}
