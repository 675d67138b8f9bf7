//! Arithmetic and comparison of floats.
//!
//! Overflow and division by zero give an infinity or a NaN, and so does every later operation on
//! that, unless it is the divisor. So a formula is checked once, by its result. Only if that is not
//! finite does the kernel look for a step that failed.

use shardlift_builtins::row::Domain;
use shardlift_plan::{Arithmetic, Comparison, DataType, Error, Expr, ExprKind};

use super::arithmetic::{division_by_zero, out_of_range};
use crate::emitter::{Emitter, Flag, Word};
use crate::row::Row;
use crate::value::Val;

/// An operation that has not been checked.
struct Step {
    operands: [Word; 2],
    divides: bool,
    result: Word,
    null: Option<Flag>,
    ty: DataType,
}

impl Row {
    pub(super) fn float_arithmetic(&mut self, e: &mut Emitter, expr: &Expr) -> Val {
        let mut steps = Vec::new();
        let value = self.unchecked(e, expr, &mut steps);
        // Unlike a comparison with infinity, this needs no constants.
        let zero_if_finite = e.float_arithmetic(Arithmetic::Subtract, value.word, value.word);
        let mut is_fine = e.is_number(zero_if_finite);
        // Divisors under a NULL or a guard are often zero, which would make the rare way common.
        if steps.iter().any(|step| step.divides) {
            let nulls: Option<Vec<Flag>> = steps.iter().map(|step| step.null).collect();
            let all_null = nulls.and_then(|nulls| nulls.into_iter().reduce(|a, b| e.and(a, b)));
            let is_masked = e.active().map(|active| e.not(active));
            is_fine = all_null.into_iter().chain(is_masked).fold(is_fine, |a, b| e.or(a, b));
        }
        e.rarely_unless(is_fine, |e| {
            steps.iter().for_each(|step| e.unless(step.null, |e| step.check(e)));
        });
        value
    }

    fn unchecked(&mut self, e: &mut Emitter, expr: &Expr, steps: &mut Vec<Step>) -> Val {
        let ExprKind::Arithmetic(operation) = expr.kind else { return self.evaluate(e, expr) };
        let (divides, ty) = (operation == Arithmetic::Divide, expr.ty);
        let a = self.unchecked(e, &expr.args[0], steps);
        let b = match divides {
            true => self.evaluate(e, &expr.args[1]),
            false => self.unchecked(e, &expr.args[1], steps),
        };
        let null = e.either(a.null, b.null);
        if operation == Arithmetic::Remainder {
            let (always, refusal) =
                (e.flag(true), Error::unsupported("the remainder of floating-point numbers"));
            e.unless(null, |e| e.fail_if(always, refusal));
        }
        let result = e.float_arithmetic(operation, a.word, b.word);
        let result = if ty == DataType::Real { e.round_to_real(result) } else { result };
        steps.push(Step { operands: [a.word, b.word], divides, result, null, ty });
        Val::new(result, Domain::Float).with_null(null)
    }
}

impl Step {
    fn check(&self, e: &mut Emitter) {
        if self.divides {
            let ([a, b], zero) = (self.operands, e.float(0.0));
            let (by_zero, is_number) = (e.compare(Comparison::Equal, b, zero), e.is_number(a));
            e.masked(Some(is_number), |e| e.fail_if(by_zero, division_by_zero()));
        }
        fail_on_overflow(e, self.result, &self.operands, self.ty);
    }
}

pub fn to_real(e: &mut Emitter, double: Word) -> Val {
    let real = e.round_to_real(double);
    let is_fine = is_finite(e, real);
    e.rarely_unless(is_fine, |e| fail_on_overflow(e, real, &[double], DataType::Real));
    Val::new(real, Domain::Float)
}

/// Fails if a result is not finite though all of its operands are.
fn fail_on_overflow(e: &mut Emitter, result: Word, operands: &[Word], ty: DataType) {
    let is_fine = is_finite(e, result);
    let overflowed = operands.iter().fold(e.not(is_fine), |so_far, &operand| {
        if e.float_constant(operand).is_some_and(f64::is_finite) {
            return so_far;
        }
        let is_finite = is_finite(e, operand);
        e.and(so_far, is_finite)
    });
    e.fail_if(overflowed, out_of_range(ty));
}

pub fn is_finite(e: &mut Emitter, float: Word) -> Flag {
    let (magnitude, infinity) = (e.magnitude(float), e.float(f64::INFINITY));
    e.compare(Comparison::Less, magnitude, infinity)
}

/// As SQL compares floats: NaN equals itself, and is greater than all numbers.
pub fn holds(e: &mut Emitter, comparison: Comparison, a: Word, b: Word) -> Flag {
    use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
    if matches!(comparison, NotEqual | Greater | GreaterOrEqual) {
        let opposite = holds(e, comparison.negated(), a, b);
        return e.not(opposite);
    }
    let of_numbers = e.compare(comparison, a, b);
    if e.float_constant(b).is_some_and(|constant| !constant.is_nan()) {
        return of_numbers;
    }
    let b_is_nan = e.compare(NotEqual, b, b);
    let of_nan = match comparison {
        LessOrEqual => b_is_nan,
        _ => {
            let a_fits = e.compare(if comparison == Less { Equal } else { NotEqual }, a, a);
            e.and(a_fits, b_is_nan)
        }
    };
    e.or(of_numbers, of_nan)
}
