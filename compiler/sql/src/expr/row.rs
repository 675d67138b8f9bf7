//! Tests of rows, such as `(a, b) < (1, 2)`. They are spelled out over the fields, so a row is
//! never a value.

use shardlift_plan::{Comparison, Error, Expr, ExprKind, Result, SqlState};
use sqlparser::ast::{self, InTarget};

use super::operator::comparison;
use crate::binder::Binder;
use crate::syntax::{plain_call, unnested};
use crate::typing::{Operand, comparable, compare, is_null, not, not_if};

/// The fields of `(a, b)` or `ROW(a, b)`.
pub(super) fn fields(expr: &ast::Expr) -> Option<Vec<&ast::Expr>> {
    match unnested(expr) {
        ast::Expr::Tuple(fields) => Some(fields.iter().collect()),
        ast::Expr::Function(function) => plain_call(function, "row"),
        _ => None,
    }
    .filter(|fields| !fields.is_empty())
}

/// Compares rows of one length. The first fields that are not equal decide an order, and leave it
/// unknown if one is NULL.
pub(super) fn compare_rows(test: Comparison, left: &[Operand], right: &[Operand]) -> Result<Expr> {
    use Comparison::*;
    let field = |test, index: usize| compare(test, left[index].clone(), right[index].clone());
    let last = left.len() - 1;
    let strictly = match test {
        Equal | NotEqual if last > 0 => {
            let terms = (0..=last).map(|index| field(test, index)).collect::<Result<_>>()?;
            return Ok(Expr::predicate(
                if test == Equal { ExprKind::And } else { ExprKind::Or },
                terms,
            ));
        }
        Less | LessOrEqual => Less,
        _ => Greater,
    };
    (0..last).try_rfold(field(test, last)?, |rest, index| {
        let tie = Expr::all(vec![field(Equal, index)?, rest]);
        Ok(Expr::predicate(ExprKind::Or, vec![field(strictly, index)?, tie]))
    })
}

/// Each field nests a comparison two levels deeper.
const MAX_FIELDS: usize = 400;

pub(super) fn check_length(fields: usize) -> Result<()> {
    if fields > MAX_FIELDS {
        return Err(Error::new(
            SqlState::TOO_MANY_COLUMNS,
            format!("a row can have at most {MAX_FIELDS} fields"),
        ));
    }
    Ok(())
}

impl<'t> Binder<'t, '_, '_> {
    /// Binds `expr` if it tests a row against another, against a list of them or for NULLs.
    pub(super) fn row_test(&mut self, expr: &'t ast::Expr) -> Result<Option<Expr>> {
        use ast::Expr::*;
        let (BinaryOp { left: row, .. }
        | IsNull(row)
        | IsNotNull(row)
        | IsDistinctFrom(row, _)
        | IsNotDistinctFrom(row, _)
        | Between { expr: row, .. }
        | In { expr: row, target: InTarget::List(_), .. }) = expr
        else {
            return Ok(None);
        };
        let Some(row) = fields(row) else { return Ok(None) };
        if matches!(expr, In { target: InTarget::List(list), .. } if matches!(&list[..], [only] if matches!(unnested(only), Subquery(_))))
        {
            return Ok(None);
        }
        let row = self.row(row)?;
        Ok(Some(match expr {
            BinaryOp { op: ast::BinaryOperator::Overlaps, right, .. } => {
                let other = self.row_like(&row, right)?;
                self.overlaps([row, other])?
            }
            BinaryOp { op, right, .. } => {
                let test = comparison(op)
                    .ok_or_else(|| Error::unsupported(format_args!("{op} of a row")))?;
                self.compare_with(test, &row, right)?
            }
            IsNull(_) | IsNotNull(_) => {
                let negated = matches!(expr, IsNotNull(_));
                Expr::all(
                    row.into_iter().map(|field| not_if(negated, is_null(field.expr))).collect(),
                )
            }
            IsDistinctFrom(_, other) | IsNotDistinctFrom(_, other) => {
                let pairs = self.row_like(&row, other)?.into_iter().zip(row);
                let same = pairs.map(|(b, a)| {
                    Ok(Expr::predicate(ExprKind::NotDistinct, comparable(a, b)?.into()))
                });
                not_if(matches!(expr, IsDistinctFrom(..)), Expr::all(same.collect::<Result<_>>()?))
            }
            Between { negated, low, high, .. } => {
                let low = self.compare_with(Comparison::GreaterOrEqual, &row, low)?;
                let high = self.compare_with(Comparison::LessOrEqual, &row, high)?;
                not_if(*negated, Expr::all(vec![low, high]))
            }
            In { target: InTarget::List(list), negated, .. } => {
                let differs = list
                    .iter()
                    .map(|other| self.compare_with(Comparison::Equal, &row, other).map(not));
                not_if(!negated, Expr::all(differs.collect::<Result<_>>()?))
            }
            _ => return Ok(None),
        }))
    }

    fn row(&mut self, fields: Vec<&'t ast::Expr>) -> Result<Vec<Operand>> {
        check_length(fields.len())?;
        fields.into_iter().map(|field| self.repeatable_operand(field)).collect()
    }

    /// The fields of a row or a subquery that is to be compared with `row`.
    fn row_like(&mut self, row: &[Operand], other: &'t ast::Expr) -> Result<Vec<Operand>> {
        let other = match (fields(other), unnested(other)) {
            (Some(fields), _) => self.row(fields)?,
            (_, ast::Expr::Subquery(query)) => {
                self.single_row(query)?.into_iter().map(Operand::from).collect()
            }
            _ => return Err(Error::unsupported("a comparison of a row with a single value")),
        };
        if other.len() != row.len() {
            return Err(Error::new(
                SqlState::SYNTAX_ERROR,
                "unequal number of entries in row expressions",
            ));
        }
        Ok(other)
    }

    fn compare_with(
        &mut self,
        test: Comparison,
        row: &[Operand],
        other: &'t ast::Expr,
    ) -> Result<Expr> {
        let row = row.iter().map(|field| self.repeat(field)).collect::<Result<Vec<_>>>()?;
        compare_rows(test, &row, &self.row_like(&row, other)?)
    }
}
