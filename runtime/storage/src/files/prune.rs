//! Tries a scan's filter on the values that a file's path gives, so that it need not be opened.

use shardlift_builtins::scan::TextTest;
use shardlift_plan::{Expr, ExprKind, Value};

/// The truth of `term` in every row of a file, if the `constant` columns settle it. The inner
/// `None` is NULL.
pub fn truth<'a>(
    term: &'a Expr,
    constant: &impl Fn(&'a Expr) -> Option<&'a Value>,
) -> Option<Option<bool>> {
    let value = |expr: &'a Expr| expr.as_literal().or_else(|| constant(expr));
    if let Some((operand, test)) = TextTest::of(term) {
        return Some(value(operand)?.as_text().map(|text| test.passes(text)));
    }
    match (&term.kind, &term.args[..]) {
        (ExprKind::And | ExprKind::Or, terms) => {
            let decisive = term.kind == ExprKind::Or;
            let truths: Vec<_> = terms.iter().map(|term| truth(term, constant)).collect();
            let is_decided = truths.contains(&Some(Some(decisive)));
            let is_unanimous = truths.iter().all(|truth| *truth == Some(Some(!decisive)));
            (is_decided || is_unanimous).then_some(Some(is_decided == decisive))
        }
        (ExprKind::Not, [inner]) => Some(truth(inner, constant)?.map(|truth| !truth)),
        (ExprKind::IsNull, [operand]) => Some(Some(value(operand)?.is_null())),
        (ExprKind::InList(values), [operand]) => match value(operand)? {
            Value::Null => Some(None),
            own @ Value::Int(_) => Some(Some(values.contains(own))),
            _ => None,
        },
        (ExprKind::Compare(comparison), [left, right]) => match (value(left)?, value(right)?) {
            (Value::Null, _) | (_, Value::Null) => Some(None),
            (Value::Int(left), Value::Int(right)) => Some(Some(comparison.holds(left.cmp(right)))),
            _ => None,
        },
        _ => None,
    }
}
