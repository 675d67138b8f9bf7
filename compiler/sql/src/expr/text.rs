//! The operations on text that are more than a plain call.

use shardlift_plan::{DataType, Error, Expr, ExprKind, Result, Value};
use sqlparser::ast;

use super::at;
use crate::binder::Binder;
use crate::typing::{Operand, call, call_operator, convert_alike, folded, integer, text};

impl<'t> Binder<'t, '_, '_> {
    pub(super) fn like(
        &mut self,
        subject: &'t ast::Expr,
        pattern: &'t ast::Expr,
        escape: Option<&'t ast::Expr>,
        any_case: bool,
    ) -> Result<Expr> {
        let (mut subject, written) = (self.operand(subject)?, self.operand(pattern)?);
        if !subject.ty().is_text() || !written.ty().is_text() {
            return call_operator("like", vec![subject, written]);
        }
        let escape = escape.map_or(Ok(text("\\").into()), |escape| self.operand(escape))?;
        let mut pattern =
            folded(call("like_escape", vec![written, escape])?).map_err(at(pattern))?;
        let literal = pattern.as_literal().and_then(|literal| literal.as_text());
        if !literal.is_some_and(is_blind_to_padding) {
            subject = padded(subject)?;
        }
        if any_case {
            subject = call("lower", vec![subject])?.into();
            pattern = folded(call("lower", vec![pattern.into()])?)?;
        }
        call("like", vec![subject, pattern.into()])
    }

    pub(super) fn substring(
        &mut self,
        subject: &'t ast::Expr,
        start: Option<&'t ast::Expr>,
        count: Option<&'t ast::Expr>,
    ) -> Result<Expr> {
        let subject = self.operand(subject)?;
        let start = start.map_or(Ok(integer(1).into()), |start| self.operand(start))?;
        if start.ty().is_text() && start.expr.as_literal() != Some(&Value::Null) {
            return Err(Error::unsupported("substring with a regular expression"));
        }
        call("substring", [subject, start].into_iter().chain(self.operands(count)?).collect())
    }

    /// `concat(...)` joins the text forms of its arguments, and skips NULLs.
    pub(super) fn concat(&mut self, args: &[&'t ast::Expr]) -> Result<Expr> {
        let piece = |operand: Operand| {
            let is_boolean = operand.ty() == DataType::Boolean;
            let mut piece = convert_alike(padded(operand)?, DataType::Text)?;
            if is_boolean {
                piece = call("left", vec![piece.into(), integer(1).into()])?;
            }
            Ok(Expr::new(ExprKind::Coalesce, vec![piece, text("")], DataType::Text))
        };
        let mut pieces = self.operands(args.iter().copied())?.into_iter().map(piece);
        let first = pieces.next().unwrap_or_else(|| Ok(text("")))?;
        pieces.try_fold(first, |joined, piece| call("||", vec![joined.into(), piece?.into()]))
    }
}

/// `left || right`, where one side may be of any type.
pub(super) fn concatenate(left: Operand, right: Operand) -> Result<Expr> {
    if !left.ty().is_text() && !right.ty().is_text() {
        return call_operator("||", vec![left, right]);
    }
    let (left, right) =
        (convert_alike(left, DataType::Text)?, convert_alike(right, DataType::Text)?);
    call("||", vec![left.into(), right.into()])
}

/// A CHAR with its trailing blanks, as PostgreSQL's LIKE, `concat` and `octet_length` see it.
pub(super) fn padded(operand: Operand) -> Result<Operand> {
    let DataType::Char(length) = operand.ty() else { return Ok(operand) };
    Ok(call("rpad", vec![operand, integer(length.into()).into()])?.into())
}

/// Whether trailing blanks cannot change what the pattern matches: it ends in `%`, and what stands
/// before that cannot match a blank.
fn is_blind_to_padding(pattern: &str) -> bool {
    pattern.ends_with('%') && !pattern.trim_end_matches('%').ends_with([' ', '_', '\\'])
}
