//! Literals, and casts as they are written.

use shardlift_builtins::function::call_as;
use shardlift_builtins::text_form::{self, IntervalField};
use shardlift_plan::{DataType, Error, Expr, Result, SqlState, Value};
use sqlparser::ast::{self, CastKind, DateTimeField};

use crate::binder::Binder;
use crate::command::parameter_number;
use crate::pg_catalog::Alias;
use crate::typing::{self, Operand, data_type, element_name, is_bare_numeric};

impl<'t> Binder<'t, '_, '_> {
    pub(super) fn literal(&mut self, literal: &ast::Value) -> Result<Operand> {
        use ast::Value::*;
        match literal {
            Null => Ok(Operand::untyped(Value::Null)),
            Boolean(truth) => Ok(Expr::boolean(*truth).into()),
            Number(digits, false) => number(digits, false).map(Operand::from),
            SingleQuotedString(text)
            | EscapedStringLiteral(text)
            | UnicodeStringLiteral(text)
            | DollarQuotedString(ast::DollarQuotedString { value: text, .. }) => {
                self.spend(text.len() / 64)?;
                Ok(Operand::untyped(Value::Text(text.as_str().into())))
            }
            Placeholder(name) => {
                let argument =
                    parameter_number(name).and_then(|it| self.shared.arguments.get(it - 1));
                let argument = argument.cloned().ok_or_else(|| {
                    Error::new(
                        SqlState::UNDEFINED_PARAMETER,
                        format!("there is no parameter {name}"),
                    )
                })?;
                self.repeat(&argument)
            }
            _ => Err(Error::unsupported("this kind of literal")),
        }
    }

    /// `DATE '1998-12-01'`
    pub(super) fn typed_literal(&mut self, literal: &ast::TypedString) -> Result<Expr> {
        let ast::TypedString { data_type, value, uses_odbc_syntax: false } = literal else {
            return Err(Error::unsupported("ODBC syntax"));
        };
        let literal = self.literal(&value.value)?;
        match data_type {
            // Here, unlike in a cast, CHAR without a length has none.
            ast::DataType::Char(None) | ast::DataType::Character(None) => {
                literal.typed_like(DataType::Char(1))
            }
            _ => cast(literal, data_type),
        }
    }

    pub(super) fn cast(
        &mut self,
        kind: &CastKind,
        expr: &'t ast::Expr,
        to: &ast::DataType,
    ) -> Result<Expr> {
        match (kind, expr, element_name(to)) {
            (CastKind::TryCast | CastKind::SafeCast, ..) => {
                let operand = self.operand(expr)?.expr;
                let ty = match is_bare_numeric(to) {
                    true => cast(typing::null(operand.ty).into(), to)?.ty,
                    false => data_type(to)?,
                };
                typing::try_cast(operand, ty)
            }
            (_, ast::Expr::Array(array), Some(element))
                if array.elem.is_empty() || !is_bare_numeric(element) =>
            {
                self.array(array, data_type(to)?.element())
            }
            _ if let Some(alias) = Alias::of(to) => {
                let operand = self.operand(expr)?;
                self.cast_to_alias(operand, alias)
            }
            _ => {
                let operand = self.operand(expr)?;
                cast(self.unveiled(operand, data_type(to).unwrap_or(DataType::Text))?, to)
            }
        }
    }

    /// `INTERVAL '3 days'` or `INTERVAL '90' DAY (3)`
    pub(super) fn interval(&mut self, literal: &'t ast::Interval) -> Result<Expr> {
        // The precision of the leading field only promises that the value has no more digits.
        let ast::Interval {
            value,
            leading_field,
            leading_precision,
            last_field,
            fractional_seconds_precision,
        } = literal;
        let leading = leading_field.as_ref().map(interval_field).transpose()?;
        let last = last_field.as_ref().map(interval_field).transpose()?.or(leading);
        let seconds_precision =
            leading_precision.filter(|_| leading == Some(IntervalField::Second));
        if seconds_precision.or(*fractional_seconds_precision).is_some_and(|digits| digits < 6) {
            return Err(Error::unsupported("a precision of an interval's seconds"));
        }
        if (leading, last) == (Some(IntervalField::Minute), Some(IntervalField::Second)) {
            return Err(Error::unsupported("MINUTE TO SECOND"));
        }
        let value = self.operand(value)?.expr;
        let text = value.as_literal().map(|literal| text_form::to_string(literal, value.ty));
        let text =
            text.ok_or_else(|| Error::unsupported("INTERVAL before anything but a literal"))?;
        Ok(Expr::literal(
            Value::Interval(text_form::parse_interval(&text, last)?),
            DataType::Interval,
        ))
    }
}

fn cast(operand: Operand, to: &ast::DataType) -> Result<Expr> {
    match (to, operand.ty().element()) {
        _ if is_bare_numeric(to) => typing::cast_to_bare_numeric(operand),
        (_, Some(from)) if element_name(to).is_some_and(is_bare_numeric) => typing::cast(
            operand,
            typing::cast_to_bare_numeric(typing::null(from).into())?.ty.array(),
        ),
        (&ast::DataType::Timestamp(Some(digits @ ..6), zone), _) => {
            cast(operand, &ast::DataType::Timestamp(None, zone)).map(|time| rounded(time, digits))
        }
        (&ast::DataType::Time(Some(digits @ ..6), zone), _) => {
            cast(operand, &ast::DataType::Time(None, zone)).map(|time| rounded(time, digits))
        }
        _ => typing::cast(operand, data_type(to)?),
    }
}

pub(super) fn rounded(time: Expr, digits: u64) -> Expr {
    let ty = time.ty;
    call_as("round_seconds", vec![time, typing::integer(digits.into())], ty)
}

/// A number is of the first of INTEGER, BIGINT and DECIMAL that holds it. One with an exponent
/// beyond any decimal is a float.
pub(super) fn number(digits: &str, negative: bool) -> Result<Expr> {
    if negative || digits.contains('_') {
        return number(
            &[if negative { "-" } else { "" }, &digits.replace('_', "")].concat(),
            false,
        );
    }
    let (value, ty) = match digits.parse::<i64>() {
        Ok(int) if i32::try_from(int).is_ok() => (Value::Int(int.into()), DataType::Integer),
        Ok(int) => (Value::Int(int.into()), DataType::BigInt),
        Err(_) => match text_form::parse_exact(digits) {
            Err(_) if digits.contains(['e', 'E']) => {
                (text_form::parse(digits, DataType::Double)?, DataType::Double)
            }
            exact => exact?,
        },
    };
    Ok(Expr::literal(value, ty))
}

fn interval_field(field: &DateTimeField) -> Result<IntervalField> {
    Ok(match field {
        DateTimeField::Year => IntervalField::Year,
        DateTimeField::Month => IntervalField::Month,
        DateTimeField::Day => IntervalField::Day,
        DateTimeField::Hour => IntervalField::Hour,
        DateTimeField::Minute => IntervalField::Minute,
        DateTimeField::Second => IntervalField::Second,
        _ => return Err(Error::unsupported(format_args!("{field} after an interval's text"))),
    })
}
