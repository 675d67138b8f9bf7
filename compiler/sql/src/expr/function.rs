//! Which kind of function a call's name stands for, and the scalar functions that the binder composes.

use shardlift_builtins::function::{definition, definitions, overloads};
use shardlift_plan::{Arithmetic, Comparison, DataType, Error, Expr, Result, SqlState};
use sqlparser::ast::{self, CeilFloorKind, DateTimeField, FunctionArguments, TrimWhereField};

use super::aggregate_table::AGGREGATES;
use super::call::Call;
use super::text::padded;
use super::time::by_field;
use super::unsupported_expr;
use crate::binder::Binder;
use crate::error::unknown_name;
use crate::pg_catalog::{is_catalog_function, type_named};
use crate::typing::{
    Operand, arithmetic, call, call_host, cast, convert_alike, integer, is_null, not_if, text,
};

/// As in PostgreSQL.
const MAX_ARGUMENTS: usize = 100;

/// The functions that are no single entry of the builtins' table.
const COMPOSED: &str = "coalesce concat concat_ws current_timestamp date_part date_trunc format \
    greatest least localtime localtimestamp mod now nullif num_nonnulls num_nulls pg_typeof \
    statement_timestamp transaction_timestamp";

/// Well-known functions that we lack, which deserve a better answer than "does not exist".
const LACKING: &str = "array_to_json bit_count bit_xor cotd json_agg jsonb_agg min_scale normalize \
    pg_sleep row_to_json scale set_byte set_config setseed timeofday to_ascii to_json to_jsonb \
    trim_scale txid_current unistr";

impl<'t> Binder<'t, '_, '_> {
    pub(super) fn function(&mut self, function: &'t ast::Function) -> Result<Expr> {
        match &function.args {
            FunctionArguments::Subquery(query) => return self.array_of_query(query),
            FunctionArguments::None => return self.keyword_function(&function.name.to_string()),
            FunctionArguments::List(_) => {}
        }
        let written = Call::read(function)?;
        let name = written.name;
        if let Some(over) = &function.over {
            return self.window_function(&written, over);
        } else if super::window::FUNCTIONS.iter().any(|function| function.0 == name) {
            if !written.within_group.is_empty() {
                return Err(Error::unsupported(format_args!("{name} with WITHIN GROUP")));
            }
            let message = format!("window function {name} requires an OVER clause");
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message));
        } else if let Some(aggregate) = AGGREGATES.iter().find(|aggregate| aggregate.name == name) {
            return self.aggregate(aggregate, &written);
        }
        let host = self.shared.catalog.host_function(name);
        let is_plain = host.is_some()
            || overloads(name).iter().any(|&function| !definition(function).internal);
        if !is_plain && is_catalog_function(name) && !written.is_like_an_aggregate() {
            let args = self.operands(written.args)?;
            return self.catalog_function(name, args);
        } else if !is_plain && !COMPOSED.split(' ').any(|composed| composed == name) {
            return Err(unknown_function(name));
        }
        if written.is_like_an_aggregate() {
            let message =
                format!("{name} is not an aggregate, and takes no *, DISTINCT, ORDER BY or FILTER");
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message));
        }
        match host {
            Some(host) => call_host(host, self.operands(written.args)?),
            None => self.scalar_function(&written),
        }
    }

    /// A function that SQL calls without parentheses.
    fn keyword_function(&mut self, name: &str) -> Result<Expr> {
        if let Some(now) = self.clock(name)? {
            return Ok(now);
        } else if !is_keyword(name) {
            return Err(Error::unsupported(name.to_uppercase()));
        }
        // PostgreSQL would silently prefer the function, and other databases the column.
        if self.resolve(None, &ast::Ident::new(name)).is_ok() {
            let message = format!("\"{name}\" is both a column and a function of the session");
            return Err(Error::new(SqlState::AMBIGUOUS_COLUMN, message)
                .with_hint("Put the column's name in double quotes."));
        }
        self.catalog_function(name, Vec::new())
    }

    fn scalar_function(&mut self, written: &Call<'t>) -> Result<Expr> {
        let name = written.name;
        match (name, written.args.as_slice()) {
            ("coalesce", args @ [_, ..]) => self.coalesce(args),
            ("greatest", args @ [_, ..]) => {
                self.extreme("GREATEST", Comparison::GreaterOrEqual, args)
            }
            ("least", args @ [_, ..]) => self.extreme("LEAST", Comparison::LessOrEqual, args),
            ("nullif", [value, other]) => self.nullif(value, other),
            (_, args) if args.len() > MAX_ARGUMENTS => {
                let message =
                    format!("cannot pass more than {MAX_ARGUMENTS} arguments to a function");
                Err(Error::new(SqlState::TOO_MANY_ARGUMENTS, message))
            }
            ("concat", args @ [_, ..]) => self.concat(args),
            ("mod", [a, b]) => {
                arithmetic(Arithmetic::Remainder, self.operand(a)?, self.operand(b)?)
            }
            ("octet_length", [value]) => call(name, vec![padded(self.operand(value)?)?]),
            ("concat_ws", [separator, args @ ..]) if !args.is_empty() => {
                self.concat_ws(separator, args)
            }
            ("format", [template, args @ ..]) => self.format(template, args),
            ("quote_literal" | "quote_nullable", [value]) => {
                call(name, vec![convert_alike(self.operand(value)?, DataType::Text)?.into()])
            }
            ("array_cat" | "array_append" | "array_prepend", args) => {
                let args = self.operands(args.iter().copied())?;
                self.join_arrays(name, args)
            }
            ("date_trunc", [field, time]) => self.date_trunc(field, time, None),
            ("date_trunc", [field, time, zone]) => self.date_trunc(field, time, Some(zone)),
            ("date_part", [field, time]) => self.date_part(field, time),
            ("num_nulls" | "num_nonnulls", args @ [_, ..]) => {
                count_nulls(self.operands(args.iter().copied())?, name == "num_nonnulls")
            }
            ("int2" | "int4" | "int8" | "float4" | "float8", [value])
                if let Some(ty) = type_named(name) =>
            {
                cast(self.operand(value)?, ty)
            }
            ("current_timestamp" | "localtimestamp" | "localtime", [digits])
                if let Some(now) = self.clock(name)? =>
            {
                self.rounded_clock(now, digits)
            }
            ("pg_typeof", [value]) => {
                let name = self.operand(value)?.type_name();
                let bare: String = name.split(['(', ')']).step_by(2).collect();
                Ok(text(&bare))
            }
            ("age", [time]) => self.age(time),
            ("make_interval", _) => self.make_interval(written),
            (_, []) if let Some(now) = self.clock(name)? => Ok(now),
            (_, args) => call(name, self.operands(args.iter().copied())?),
        }
    }

    /// The functions whose arguments SQL separates by words.
    pub(super) fn function_with_keywords(&mut self, expr: &'t ast::Expr) -> Result<Expr> {
        use ast::Expr::{AtTimeZone, Ceil, Extract, Floor, Overlay, Position, Substring, Trim};
        const PLAIN: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        let (name, args): (_, Vec<&ast::Expr>) = match expr {
            Extract { field, expr, syntax: _ } => {
                let field = field.to_string().replace('\'', "");
                return by_field("extract", &field, self.operand(expr)?);
            }
            Substring { expr, substring_from, substring_for, special: _, shorthand: _ } => {
                return self.substring(expr, substring_from.as_deref(), substring_for.as_deref());
            }
            AtTimeZone { timestamp, time_zone } => ("timezone", vec![time_zone, timestamp]),
            Ceil { expr, field } if *field == PLAIN => ("ceil", vec![expr]),
            Floor { expr, field } if *field == PLAIN => ("floor", vec![expr]),
            Position { expr, r#in } => ("strpos", vec![r#in, expr]),
            Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                let required = [&**expr, overlay_what, overlay_from];
                ("overlay", required.into_iter().chain(overlay_for.as_deref()).collect())
            }
            Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "btrim",
                };
                let set = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                (name, [&**expr].into_iter().chain(set).collect())
            }
            _ => return Err(unsupported_expr(expr)),
        };
        call(name, self.operands(args)?)
    }
}

/// How many of the operands are NULL, or if `negated` are not.
fn count_nulls(operands: Vec<Operand>, negated: bool) -> Result<Expr> {
    operands.into_iter().try_fold(integer(0), |count, operand| {
        let one = cast(not_if(negated, is_null(operand.expr)).into(), DataType::Integer)?;
        arithmetic(Arithmetic::Add, count.into(), one.into())
    })
}

/// Whether it is a function of the session that SQL calls without parentheses.
pub(super) fn is_keyword(name: &str) -> bool {
    let all = "current_catalog current_role current_schema current_user session_user user";
    all.split(' ').any(|keyword| keyword == name)
}

fn unknown_function(name: &str) -> Error {
    if LACKING.split(' ').any(|lacking| lacking == name) {
        return Error::unsupported(format_args!("function {name}"));
    }
    let plain = definitions().iter().filter(|it| !it.internal).map(|it| it.name);
    let known = plain.chain(AGGREGATES.iter().map(|it| it.name)).chain(COMPOSED.split(' '));
    unknown_name(SqlState::UNDEFINED_FUNCTION, "function", name, known)
}
