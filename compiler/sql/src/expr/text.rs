//! The operations on text that are more than a plain call.

use shardlift_plan::{DataType, Error, Expr, ExprKind, Result, Value};
use sqlparser::ast;

use super::array::array_of;
use super::at;
use crate::binder::Binder;
use crate::syntax::function_name;
use crate::typing::{Operand, call, call_operator, convert, convert_alike, folded, integer, text};

impl<'t> Binder<'t, '_, '_> {
    pub(super) fn like(
        &mut self,
        subject: &'t ast::Expr,
        pattern: &'t ast::Expr,
        escape: Option<&'t ast::Expr>,
        any_case: bool,
    ) -> Result<Expr> {
        let (subject, written) = (self.operand(subject)?, self.operand(pattern)?);
        like(subject, written, self.operands(escape)?.pop(), any_case).map_err(at(pattern))
    }

    pub(super) fn similar(
        &mut self,
        subject: &'t ast::Expr,
        pattern: &'t ast::Expr,
        escape: Option<&'t ast::Expr>,
    ) -> Result<Expr> {
        let subject = self.operand(subject)?;
        let regex = call("similar_to_escape", self.operands([pattern].into_iter().chain(escape))?)?;
        matches_regex(subject, "~", folded(regex)?.into())
    }

    pub(super) fn substring(
        &mut self,
        subject: &'t ast::Expr,
        start: Option<&'t ast::Expr>,
        count: Option<&'t ast::Expr>,
    ) -> Result<Expr> {
        let subject = self.operand(subject)?;
        let start = start.map_or(Ok(integer(1).into()), |start| self.operand(start))?;
        let count = self.operands(count)?.pop();
        let is_text =
            |it: &Operand| it.ty().is_text() && it.expr.as_literal() != Some(&Value::Null);
        if is_text(&start) && count.as_ref().is_some_and(is_text) {
            return Err(Error::unsupported("substring with a SIMILAR TO pattern"));
        }
        call("substring", [subject, start].into_iter().chain(count).collect())
    }

    /// All text has the one collation, which goes by several names.
    pub(super) fn collate(&mut self, expr: &'t ast::Expr, name: &ast::ObjectName) -> Result<Expr> {
        let text = self.operand(expr)?.expr;
        match function_name(name) {
            Some("C" | "POSIX" | "default" | "ucs_basic") if text.ty.is_text() => Ok(text),
            _ => Err(Error::unsupported("COLLATE with anything but text and \"C\"")),
        }
    }

    /// `concat(...)` joins the text forms of its arguments, and skips NULLs.
    pub(super) fn concat(&mut self, args: &[&'t ast::Expr]) -> Result<Expr> {
        let piece = |operand| {
            Ok(Expr::new(ExprKind::Coalesce, vec![text_form(operand)?, text("")], DataType::Text))
        };
        let mut pieces = self.operands(args.iter().copied())?.into_iter().map(piece);
        let first = pieces.next().unwrap_or_else(|| Ok(text("")))?;
        pieces.try_fold(first, |joined, piece| call("||", vec![joined.into(), piece?.into()]))
    }

    pub(super) fn concat_ws(
        &mut self,
        separator: &'t ast::Expr,
        args: &[&'t ast::Expr],
    ) -> Result<Expr> {
        let separator = self.operand(separator)?;
        call("array_to_string", vec![self.text_forms(args)?, separator])
    }

    pub(super) fn format(
        &mut self,
        template: &'t ast::Expr,
        args: &[&'t ast::Expr],
    ) -> Result<Expr> {
        let template = self.operand(template)?;
        if !template.ty().is_text() {
            return call("format", vec![template]);
        }
        call("format_array", vec![template, self.text_forms(args)?])
    }

    /// A TEXT[] of the arguments' text forms.
    fn text_forms(&mut self, args: &[&'t ast::Expr]) -> Result<Operand> {
        let forms = self.operands(args.iter().copied())?.into_iter().map(text_form);
        Ok(array_of(forms.collect::<Result<_>>()?, DataType::Text).into())
    }
}

/// The operand as a client would see it, which is not always its cast to TEXT.
fn text_form(operand: Operand) -> Result<Expr> {
    let is_boolean = operand.ty() == DataType::Boolean;
    let text = convert(padded(operand)?, DataType::Text)?;
    if is_boolean { call("left", vec![text.into(), integer(1).into()]) } else { Ok(text) }
}

pub(super) fn like(
    mut subject: Operand,
    written: Operand,
    escape: Option<Operand>,
    any_case: bool,
) -> Result<Expr> {
    if !subject.ty().is_text() || !written.ty().is_text() {
        return call_operator("like", vec![subject, written]);
    }
    let escape = escape.unwrap_or_else(|| text("\\").into());
    let mut pattern = folded(call("like_escape", vec![written, escape])?)?;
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

/// `subject ~ pattern` or `subject ~* pattern`
pub(super) fn matches_regex(subject: Operand, symbol: &str, pattern: Operand) -> Result<Expr> {
    call_operator(symbol, vec![padded(subject)?, pattern.expr.into()])
}

/// `left || right`, where one side may be of any type.
pub(super) fn concatenate(left: Operand, right: Operand) -> Result<Expr> {
    let is_bytes = |it: &Operand| it.untyped || it.ty() == DataType::Bytea;
    let are_bytes = is_bytes(&left) && is_bytes(&right) && !(left.untyped && right.untyped);
    if are_bytes || !left.ty().is_text() && !right.ty().is_text() {
        return call_operator("||", vec![left, right]);
    }
    let (left, right) =
        (convert_alike(left, DataType::Text)?, convert_alike(right, DataType::Text)?);
    call("||", vec![left.into(), right.into()])
}

/// A CHAR with its trailing blanks, as PostgreSQL's patterns, `concat` and `octet_length` see it.
pub(super) fn padded(operand: Operand) -> Result<Operand> {
    let DataType::Char(length) = operand.ty() else { return Ok(operand) };
    Ok(call("rpad", vec![operand, integer(length.into()).into()])?.into())
}

/// Whether trailing blanks cannot change what the pattern matches: it ends in `%`, and what stands
/// before that cannot match a blank.
fn is_blind_to_padding(pattern: &str) -> bool {
    pattern.ends_with('%') && !pattern.trim_end_matches('%').ends_with([' ', '_', '\\'])
}
