//! Finds the inequalities that narrow a join without keys, and makes words of their operands.
//!
//! The words only pick candidates. The condition itself still decides.

use shardlift_builtins::helpers;
use shardlift_builtins::row::NARROW;
use shardlift_plan::{Comparison, Expr, ExprKind, Join};

use crate::emitter::{Emitter, Word};
use crate::row::{Columns, Row};
use crate::value::Val;

/// An expression over the right rows, and one over the left rows that bounds it.
#[derive(Clone)]
struct Bounded {
    right: Expr,
    left: Expr,
}

#[derive(Clone, Default)]
pub struct RangeKey {
    /// At most its bound.
    start: Option<Bounded>,
    /// At least its bound.
    end: Option<Bounded>,
}

impl RangeKey {
    /// `right` has the right columns that the condition mentions.
    pub fn of(join: &Join, right: &Columns) -> Option<Self> {
        let sides = |expr: &Expr| {
            let mut sides = [false; 2];
            expr.for_each_column(&mut |column| {
                sides[usize::from(right.contains(&column.id))] = true
            });
            sides
        };
        let (mut key, mut is_guarded) = (Self::default(), false);
        for term in join.condition.iter().filter(|term| join.keys.is_empty() && !term.is_volatile())
        {
            let bounded = match (&term.kind, &term.args[..]) {
                (ExprKind::Compare(comparison), [a, b]) => match (sides(a), sides(b)) {
                    ([false, true], [true, false]) => Some((*comparison, a, b)),
                    ([true, false], [false, true]) => Some((comparison.flipped(), b, a)),
                    _ => None,
                },
                _ => None,
            };
            // Another kind of term may be what keeps a later operand from failing.
            let is_safe = |(_, a, b): &(_, &Expr, &Expr)| {
                !is_guarded || a.args.is_empty() && b.args.is_empty()
            };
            let (place, right, left) = match bounded.filter(is_safe) {
                Some((Comparison::Less | Comparison::LessOrEqual, right, left)) => {
                    (&mut key.start, right, left)
                }
                Some((Comparison::Greater | Comparison::GreaterOrEqual, right, left)) => {
                    (&mut key.end, right, left)
                }
                _ => {
                    is_guarded = true;
                    continue;
                }
            };
            place.get_or_insert_with(|| Bounded { right: right.clone(), left: left.clone() });
        }
        (key.start.is_some() || key.end.is_some()).then_some(key)
    }

    /// A right row's start and end. A row with a NULL is a candidate as rarely as can be.
    pub fn of_right_row(&self, e: &mut Emitter, row: &mut Row) -> [Word; 2] {
        [(&self.start, &self.end, u64::MAX), (&self.end, &self.start, 0)].map(
            |(own, other, if_null)| {
                let bounded = own.as_ref().or(other.as_ref()).expect("a range key has a bound");
                word(e, row, &bounded.right, if_null)
            },
        )
    }

    /// The latest start and the earliest end that a left row's candidates may have.
    pub fn of_left_row(&self, e: &mut Emitter, row: &mut Row) -> [Word; 2] {
        [(&self.start, u64::MAX), (&self.end, 0)].map(|(bounded, open)| match bounded {
            Some(bounded) => word(e, row, &bounded.left, !open),
            None => e.int(open as i64),
        })
    }
}

/// An unsigned word that never falls as the value grows, whatever is known about its bounds.
fn word(e: &mut Emitter, row: &mut Row, expr: &Expr, if_null: u64) -> Word {
    let value = row.evaluate(e, expr);
    let word = if value.is_text() {
        let (bytes, len) = value.view(e);
        e.unless(value.null, |e| e.call(helpers::TEXT_PREFIX, [bytes, len]))
    } else {
        let number = value.comparable(e).word;
        let clamped = Val::clamp(e, number, NARROW);
        e.add_int(clamped, i64::MIN)
    };
    let if_null = e.int(if_null as i64);
    value.null.map_or(word, |null| e.select(null, if_null, word))
}
