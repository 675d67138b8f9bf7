//! Picks out the terms of a scan's filter that can be tested on coded columns, before the kernel.

use std::sync::Arc;

use shardlift_builtins::column::Dictionary;
use shardlift_builtins::row::{Domain, Packing};
use shardlift_builtins::scan::{Predicate, Test, TextTest};
use shardlift_plan::{Bounds, ColumnId, Comparison, Expr, ExprKind};

use crate::value::WIDE;

/// What is known about one of a scan's columns over all segments.
pub struct Facts {
    pub packing: Packing,
    pub nullable: bool,
    pub is_offset_coded: bool,
    pub base_varies: bool,
    pub dictionary: Option<Arc<Dictionary>>,
}

/// The predicates for those `terms` that have one, and the other terms. Narrows the columns'
/// facts to what holds for the rows that pass.
pub fn stage(terms: &[Expr], columns: &mut [(ColumnId, Facts)]) -> (Vec<Predicate>, Vec<Expr>) {
    let (mut predicates, mut residual) = (Vec::<Predicate>::new(), Vec::new());
    for term in terms {
        let Some(Predicate { column, test }) = predicate(term, false, columns) else {
            residual.push(term.clone());
            continue;
        };
        let facts = &mut columns[column].1;
        facts.nullable &= matches!(test, Test::Null { wanted: true });
        if let (Test::Within { bounds, negated: false }, Domain::Int(known)) =
            (&test, &mut facts.packing.domain)
        {
            *known = known.intersection(*bounds).unwrap_or(*known);
            let earlier = predicates.iter_mut().find_map(|earlier| match &mut earlier.test {
                Test::Within { bounds, negated: false } if earlier.column == column => Some(bounds),
                _ => None,
            });
            if let Some((both, earlier)) =
                earlier.and_then(|earlier| Some((earlier.intersection(*bounds)?, earlier)))
            {
                *earlier = both;
                continue;
            }
        }
        predicates.push(Predicate { column, test });
    }
    (predicates, residual)
}

fn predicate(term: &Expr, negated: bool, columns: &[(ColumnId, Facts)]) -> Option<Predicate> {
    let position = |expr: &Expr| {
        let id = expr.as_column()?.id;
        columns.iter().position(|(own, _)| *own == id)
    };
    let integers = |expr: &Expr| position(expr).filter(|&column| columns[column].1.is_offset_coded);
    if let Some((operand, test)) = TextTest::of(term).filter(|_| !negated) {
        let column = position(operand)?;
        let by_code = match &columns[column].1.dictionary {
            Some(dictionary) => Some(Box::new(test.by_code(dictionary.entries())?)),
            None => None,
        };
        return Some(Predicate { column, test: Test::Text { test, by_code } });
    }
    let (column, test) = match (&term.kind, &term.args[..]) {
        (ExprKind::Not, [inner]) => return predicate(inner, !negated, columns),
        (ExprKind::IsNull, [operand]) => (position(operand)?, Test::Null { wanted: !negated }),
        (ExprKind::Compare(comparison), [left, right]) => {
            let comparison = if negated { comparison.negated() } else { *comparison };
            let test = match right.as_literal() {
                Some(constant) => range(comparison, constant.as_int()?),
                None => Test::Compare { comparison, other: integers(right)? },
            };
            (integers(left)?, test)
        }
        (ExprKind::InList(values), [operand]) => {
            let values = values.iter().filter_map(|value| value.as_int()?.try_into().ok());
            (integers(operand)?, Test::one_of(values.collect(), negated)?)
        }
        _ => return None,
    };
    Some(Predicate { column, test })
}

fn range(comparison: Comparison, constant: i128) -> Test {
    let bounds = match comparison {
        Comparison::Equal | Comparison::NotEqual => Bounds::point(constant),
        Comparison::Less => Bounds { max: constant - 1, ..WIDE },
        Comparison::LessOrEqual => Bounds { max: constant, ..WIDE },
        Comparison::Greater => Bounds { min: constant + 1, ..WIDE },
        Comparison::GreaterOrEqual => Bounds { min: constant, ..WIDE },
    };
    Test::Within { bounds, negated: comparison == Comparison::NotEqual }
}
