//! Three-valued logic, and the expressions that choose between values.

use std::sync::Arc;

use shardlift_builtins::column::Dictionary;
use shardlift_builtins::row::Domain;
use shardlift_plan::{Expr, ExprKind, Value};

use super::compare;
use crate::emitter::{Emitter, Flag};
use crate::row::Row;
use crate::value::Val;

/// A boolean as flags. At most one of them is true.
#[derive(Clone, Copy)]
pub struct Truth {
    pub is_true: Flag,
    pub null: Option<Flag>,
}

impl Truth {
    /// `holds` may be anything where `null` is true.
    pub fn new(e: &mut Emitter, holds: Flag, null: Option<Flag>) -> Self {
        Self { is_true: e.and_not(holds, null), null }
    }

    pub fn value(self, e: &mut Emitter) -> Val {
        Val::boolean(e, self.is_true).with_null(self.null)
    }

    fn negated(self, e: &mut Emitter) -> Self {
        let not_true = e.not(self.is_true);
        Self::new(e, not_true, self.null)
    }
}

impl Row {
    /// Whether all `terms` are true; absent if there are none. Each guards those after it.
    pub fn test_all(
        &mut self,
        e: &mut Emitter,
        terms: &[Expr],
        so_far: Option<Flag>,
    ) -> Option<Flag> {
        terms.iter().fold(so_far, |so_far, term| {
            let truth = self.guarded(e, so_far, |row, e| row.test(e, term));
            e.both(so_far, Some(truth.is_true))
        })
    }

    pub(super) fn test(&mut self, e: &mut Emitter, expr: &Expr) -> Truth {
        if let Some(truth) = self.test_by_code(e, expr) {
            return truth;
        }
        match &expr.kind {
            ExprKind::And => self.all(e, &expr.args),
            ExprKind::Or => self.any(e, &expr.args),
            ExprKind::Not => self.test(e, &expr.args[0]).negated(e),
            ExprKind::IsNull => {
                let null = self.evaluate(e, &expr.args[0]).null;
                Truth { is_true: null.unwrap_or_else(|| e.flag(false)), null: None }
            }
            ExprKind::Compare(comparison) => {
                self.compare(e, *comparison, &expr.args[0], &expr.args[1])
            }
            ExprKind::NotDistinct => {
                let [a, b] = [0, 1].map(|i| self.evaluate(e, &expr.args[i]));
                Truth { is_true: compare::equal(e, &a, &b, true), null: None }
            }
            ExprKind::InList(values) => {
                let operand = self.evaluate(e, &expr.args[0]);
                compare::in_list(e, &operand, values, expr.args[0].ty)
            }
            _ => {
                let value = self.evaluate(e, expr);
                let holds = e.is_nonzero(value.word);
                Truth::new(e, holds, value.null)
            }
        }
    }

    /// AND of the terms. A term is masked once one is false.
    fn all(&mut self, e: &mut Emitter, terms: &[Expr]) -> Truth {
        let (mut is_true, mut open, mut nullable) = (None, None, false);
        for term in terms {
            let truth = self.guarded(e, open, |row, e| row.test(e, term));
            is_true = e.both(is_true, Some(truth.is_true));
            nullable |= truth.null.is_some();
            let not_false = e.either(Some(truth.is_true), truth.null);
            open = if nullable { e.both(open, not_false) } else { is_true };
        }
        let null = open.filter(|_| nullable).map(|open| e.and_not(open, is_true));
        Truth { is_true: is_true.unwrap_or_else(|| e.flag(true)), null }
    }

    /// OR of the terms. A term is masked once one is true.
    fn any(&mut self, e: &mut Emitter, terms: &[Expr]) -> Truth {
        let (mut found, mut null) = (None, None);
        for term in terms {
            let open = found.map(|found| e.not(found));
            let truth = self.guarded(e, open, |row, e| row.test(e, term));
            found = e.either(found, Some(truth.is_true));
            null = e.either(null, truth.null);
        }
        let null = null.map(|null| e.and_not(null, found));
        Truth { is_true: found.unwrap_or_else(|| e.flag(false)), null }
    }

    pub(super) fn case(&mut self, e: &mut Emitter, args: &[Expr]) -> Val {
        let labels = labels(args.iter().skip(1).step_by(2).chain(args.last()));
        let result = |row: &mut Self, e: &mut Emitter, expr: &Expr| match &labels {
            Some(labels) => {
                let text = expr.as_literal().and_then(Value::as_text);
                let code = labels.entries().position(|label| Some(label) == text);
                let null = code.is_none().then(|| e.flag(true));
                Val::new(e.int(code.unwrap_or(0) as i64), Domain::Coded(labels.clone()))
                    .with_null(null)
            }
            None => row.evaluate(e, expr),
        };
        let (mut open, mut chosen): (Option<Flag>, Option<Val>) = (None, None);
        // While no arm has been taken, each replaces the result so far. ELSE is the last arm.
        for arm in args.chunks(2) {
            let taken = self.test_all(e, &arm[..arm.len() - 1], open);
            let value = self.guarded(e, taken, |row, e| result(row, e, &arm[arm.len() - 1]));
            chosen = Some(match chosen.zip(open) {
                // The earlier result keeps its dictionary and its bounds.
                Some((earlier, open))
                    if arm.len() == 1 && arm[0].as_literal() == Some(&Value::Null) =>
                {
                    let null = e.either(earlier.null, Some(open));
                    earlier.with_null(null)
                }
                Some((earlier, open)) => Val::select(e, open, &value, &earlier),
                None => value,
            });
            let not_taken = taken.map(|taken| e.not(taken));
            open = e.both(open, not_taken);
        }
        chosen.expect("a CASE has an ELSE")
    }

    pub(super) fn coalesce(&mut self, e: &mut Emitter, args: &[Expr]) -> Val {
        let mut chosen = self.evaluate(e, &args[0]);
        for arg in &args[1..] {
            let Some(open) = chosen.null else { break };
            let value = self.guarded(e, Some(open), |row, e| row.evaluate(e, arg));
            chosen = Val::select(e, open, &value, &chosen.with_null(None));
        }
        chosen
    }
}

/// A dictionary of a CASE's results, if they are a few constant texts. Codes group faster.
fn labels<'a>(results: impl Iterator<Item = &'a Expr>) -> Option<Arc<Dictionary>> {
    const MOST: usize = 64;
    let mut texts = Vec::new();
    for result in results {
        match result.as_literal()? {
            Value::Text(text) if texts.contains(&&**text) => {}
            Value::Text(text) if texts.len() < MOST => texts.push(&**text),
            Value::Null => {}
            _ => return None,
        }
    }
    (!texts.is_empty()).then(|| Arc::new(Dictionary::new(texts.iter().copied())))
}
