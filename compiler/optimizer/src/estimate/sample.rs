//! Tries a scan's simple terms on its table's sample. That sees skew, patterns and correlation,
//! which formulas do not.

use std::cmp::Ordering;

use rustc_hash::FxHashSet;
use shardlift_builtins::function::as_like;
use shardlift_plan::{Expr, ExprKind, Scan, TableStats, Value};

/// Bounds the time that a term takes.
const MOST_ROWS: usize = 1024;
/// A longer list is searched by hash.
const SHORT_LIST: usize = 8;

/// A bit for each row of a sample.
#[derive(Clone, Copy)]
pub(super) struct Rows([u64; MOST_ROWS / 64]);

impl Rows {
    fn from_tests(tests: impl Iterator<Item = bool>) -> Self {
        let mut rows = Self([0; _]);
        tests.enumerate().for_each(|(row, set)| rows.0[row / 64] |= u64::from(set) << (row % 64));
        rows
    }

    pub fn and(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }

    fn or(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    pub fn count(self) -> f64 {
        self.0.iter().map(|word| word.count_ones()).sum::<u32>().into()
    }
}

pub(super) struct Sample<'a> {
    scan: &'a Scan,
    stats: &'a TableStats,
    pub rows: usize,
}

impl<'a> Sample<'a> {
    pub fn new(scan: &'a Scan, stats: &'a TableStats) -> Self {
        let rows = stats.columns.iter().map(|column| column.sample.len()).max().unwrap_or(0);
        Self { scan, stats, rows: rows.min(MOST_ROWS) }
    }

    fn values(&self, expr: &Expr) -> Option<&'a [Value]> {
        let column = expr.as_column().filter(|_| self.rows > 0)?;
        let (_, position) = self.scan.columns.iter().find(|(own, _)| *own == column)?;
        self.stats.columns.get(*position)?.sample.get(..self.rows)
    }

    /// The rows for which `term` is true, unless it is too complex.
    pub fn passing(&self, term: &Expr) -> Option<Rows> {
        let parts = || term.args.iter().map(|arg| self.passing(arg));
        match term.kind {
            ExprKind::And => parts().reduce(|a, b| Some(a?.and(b?)))?,
            ExprKind::Or => parts().reduce(|a, b| Some(a?.or(b?)))?,
            ExprKind::Not => self.leaf(&term.args[0], false),
            _ => self.leaf(term, true),
        }
    }

    /// The rows for which `term` is `wanted`.
    fn leaf(&self, term: &Expr, wanted: bool) -> Option<Rows> {
        fn test(values: &[Value], wanted: bool, holds: impl Fn(&Value) -> bool) -> Option<Rows> {
            Some(Rows::from_tests(values.iter().map(|v| !v.is_null() && holds(v) == wanted)))
        }
        let values = self.values(term.args.first().unwrap_or(term))?;
        match &term.kind {
            ExprKind::Column(_) => test(values, wanted, |value| value.as_int() == Some(1)),
            ExprKind::IsNull => {
                Some(Rows::from_tests(values.iter().map(|v| v.is_null() == wanted)))
            }
            ExprKind::InList(list) if list.len() <= SHORT_LIST => {
                test(values, wanted, |value| list.contains(value))
            }
            ExprKind::InList(list) => {
                let list: FxHashSet<&Value> = list.iter().collect();
                test(values, wanted, |value| list.contains(value))
            }
            ExprKind::Compare(comparison) => {
                let holds = |a, b| order(a, b).is_some_and(|o| comparison.holds(o) == wanted);
                Some(match term.args[1].as_literal() {
                    Some(literal) => Rows::from_tests(values.iter().map(|v| holds(v, literal))),
                    None => {
                        let pairs = values.iter().zip(self.values(&term.args[1])?);
                        Rows::from_tests(pairs.map(|(a, b)| holds(a, b)))
                    }
                })
            }
            _ => {
                let (_, like) = as_like(term)?;
                test(values, wanted, |value| value.as_text().is_some_and(|text| like.matches(text)))
            }
        }
    }
}

fn order(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
        (Value::Float(a), Value::Float(b)) => a.partial_cmp(b),
        (Value::Text(a), Value::Text(b)) => Some(a.cmp(b)),
        _ => None,
    }
}
