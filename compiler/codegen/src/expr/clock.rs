//! Functions of dates and timestamps that are integer arithmetic, where bounds show that none can overflow.

use shardlift_builtins::datetime::{DAY, Date, HOUR, MINUTE, SECOND};
use shardlift_builtins::function::definition;
use shardlift_builtins::row::Domain;
use shardlift_plan::{Arithmetic, Bounds, DataType, Expr, ExprKind, Interval, Value};

use super::arithmetic;
use crate::emitter::{Emitter, Word};
use crate::row::Row;
use crate::value::Val;

const VALID: Bounds = Bounds::new((Date::FIRST * DAY) as i128, i64::MAX as i128);

/// `args` has the value of each of the call's arguments, of which the first is a timestamp.
pub fn apply(e: &mut Emitter, name: &str, call: &Expr, args: &[Val]) -> Option<Val> {
    let at = &args[0];
    match name {
        "date" => periods(e, at, DAY),
        "date_trunc_day" => truncated(e, at, DAY),
        "date_trunc_hour" => truncated(e, at, HOUR),
        "date_trunc_minute" => truncated(e, at, MINUTE),
        "date_trunc_second" => truncated(e, at, SECOND),
        "extract_epoch" => Some(at.clone().with_null(None)),
        "extract_hour" => field(e, at, HOUR, 24),
        "extract_minute" => field(e, at, MINUTE, 60),
        "+" | "-" if let Some(Value::Interval(span)) = call.args[1].as_literal() => {
            let step = if name == "+" { span.length() } else { -span.length() };
            let bounds = Bounds::new(at.bounds().min + step, at.bounds().max + step);
            let fits = span.months == 0 && bounds.within(VALID);
            fits.then(|| Val::new(e.add_int(at.word, step as i64), Domain::Int(bounds)))
        }
        _ => None,
    }
}

impl Row {
    /// A timestamp plus or minus an integer times a constant interval without months.
    pub(super) fn shifted(&mut self, e: &mut Emitter, call: &Expr) -> Option<Val> {
        use DataType::{Interval, Timestamp};
        let (at, product, sign) = match (signature(call)?, &call.args[..]) {
            (("+", [Timestamp, Interval]), [at, product])
            | (("+", [Interval, Timestamp]), [product, at]) => (at, product, 1),
            (("-", [Timestamp, Interval]), [at, product]) => (at, product, -1),
            _ => return None,
        };
        let (span, times) = whole_multiple(product).filter(|_| super::is_remembered(call))?;
        let (at, times) = (self.evaluate(e, at), self.evaluate(e, times));
        let (from, counts) = (at.domain.narrow_bounds()?, times.domain.narrow_bounds()?);
        // Within these limits, the fields of the product are exact as floats and do not overflow.
        let most = counts.min.abs().max(counts.max.abs()).max(1);
        let is_exact = most * i128::from(span.days).abs() < 1 << 31
            && most * i128::from(span.micros).abs() < 1 << 53;
        let step = Some(sign * span.length()).filter(|_| is_exact)?;
        let [a, b] = [counts.min * step, counts.max * step];
        let bounds = Some(Bounds::new(from.min + a.min(b), from.max + a.max(b)));
        let bounds = bounds.filter(|it| it.within(VALID))?;
        let (distance, null) = (e.mul_int(times.word, step as i64), e.either(at.null, times.null));
        Some(Val::new(e.add(at.word, distance), Domain::Int(bounds)).with_null(null))
    }

    /// The seconds between two timestamps, whose units are microseconds as theirs are.
    pub(super) fn seconds_between(&mut self, e: &mut Emitter, call: &Expr) -> Option<Val> {
        use DataType::{Interval, Timestamp};
        let ("extract_epoch", [Interval]) = signature(call)? else { return None };
        let ("-", [Timestamp, Timestamp]) = signature(&call.args[0])? else { return None };
        Some(self.strict(e, &call.args[0], |e, ends| {
            arithmetic::exact(e, Arithmetic::Subtract, &ends[0], &ends[1], call.ty)
        }))
    }
}

fn signature(call: &Expr) -> Option<(&'static str, &'static [DataType])> {
    let ExprKind::Call(function) = call.kind else { return None };
    Some((definition(function).name, definition(function).parameters))
}

/// The constant interval without months, and the integer, of which this is the product.
fn whole_multiple(product: &Expr) -> Option<(Interval, &Expr)> {
    let (span, factor) = match (signature(product)?, &product.args[..]) {
        (("*", [DataType::Interval, _]), [span, factor]) | (("*", _), [factor, span]) => {
            (span, factor)
        }
        _ => return None,
    };
    match (span.as_literal()?, &factor.kind, &factor.args[..]) {
        (Value::Interval(span @ Interval { months: 0, .. }), ExprKind::Cast, [times])
            if times.ty.is_integer() && factor.ty == DataType::Double =>
        {
            Some((*span, times))
        }
        _ => None,
    }
}

/// A date plus or minus days, or minus another date.
pub fn days(e: &mut Emitter, name: &str, call: &Expr, args: &[Val]) -> Option<Val> {
    let (a, b) = (args[0].bounds(), args[1].bounds());
    let (operation, bounds) = match name {
        "+" => (Arithmetic::Add, Bounds::new(a.min + b.min, a.max + b.max)),
        _ => (Arithmetic::Subtract, Bounds::new(a.min - b.max, a.max - b.min)),
    };
    let valid = Bounds::new(Date::FIRST.into(), VALID.max / i128::from(DAY));
    let fits = bounds.within(call.ty.bounds()?) && (call.ty.is_integer() || bounds.within(valid));
    fits.then(|| {
        Val::new(e.int_arithmetic(operation, args[0].word, args[1].word), Domain::Int(bounds))
    })
}

/// The whole units since a midnight before all of the values, and that midnight.
fn since_midnight(e: &mut Emitter, at: &Val, unit: i64) -> Option<(Word, i64)> {
    let first = Some(at.bounds()).filter(|it| it.within(VALID) && it.span() < 1 << 62)?.min as i64;
    let midnight = first - first.rem_euclid(DAY);
    let (micros, unit) = (e.add_int(at.word, -midnight), e.int(unit));
    Some((e.div(micros, unit), midnight))
}

/// The whole units since 1970, rounded down.
pub fn periods(e: &mut Emitter, at: &Val, unit: i64) -> Option<Val> {
    let (count, midnight) = since_midnight(e, at, unit)?;
    let [min, max] = [at.bounds().min, at.bounds().max].map(|end| end.div_euclid(unit.into()));
    Some(Val::new(e.add_int(count, midnight / unit), Domain::Int(Bounds::new(min, max))))
}

fn truncated(e: &mut Emitter, at: &Val, unit: i64) -> Option<Val> {
    let count = periods(e, at, unit)?;
    let [min, max] = [count.bounds().min, count.bounds().max].map(|end| end * i128::from(unit));
    Some(Val::new(e.mul_int(count.word, unit), Domain::Int(Bounds::new(min, max))))
}

fn field(e: &mut Emitter, at: &Val, unit: i64, values: i64) -> Option<Val> {
    let ((count, _), divisor) = (since_midnight(e, at, unit)?, e.int(values));
    Some(Val::new(e.rem(count, divisor), Domain::Int(Bounds::new(0, (values - 1).into()))))
}
