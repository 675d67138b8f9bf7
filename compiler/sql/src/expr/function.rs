//! Function calls: what is written, and which kind of function its name stands for.

use shardlift_builtins::function::{definition, definitions, overloads};
use shardlift_plan::{Arithmetic, Comparison, DataType, Error, Expr, Result, SqlState};
use sqlparser::ast::{
    self, CeilFloorKind, DateTimeField, DuplicateTreatment, FunctionArg, FunctionArgExpr,
    FunctionArguments, TrimWhereField,
};

use super::aggregate_table::AGGREGATES;
use super::text::padded;
use super::time::by_field;
use super::unsupported_expr;
use crate::binder::Binder;
use crate::error::{refuse, unknown_name};
use crate::pg_catalog::is_catalog_function;
use crate::syntax::name_position;
use crate::typing::{
    arithmetic, call, call_host, cast, convert_alike, integer, is_null, not_if, text,
};

/// As in PostgreSQL.
const MAX_ARGUMENTS: usize = 100;

/// The functions that are no single entry of the builtins' table.
const COMPOSED: &str = "coalesce concat concat_ws date_part date_trunc format greatest least \
    mod now nullif num_nonnulls num_nulls pg_typeof statement_timestamp transaction_timestamp";

/// Well-known functions that we lack, which deserve a better answer than "does not exist".
const LACKING: &str = "bit_xor bit_count cotd min_scale normalize pg_sleep scale set_byte set_config \
    setseed timeofday to_ascii trim_scale txid_current unistr";

/// A call as it is written.
pub(super) struct Call<'t> {
    pub name: &'t str,
    pub args: Vec<&'t ast::Expr>,
    /// The positions of the arguments that are named, and their names.
    pub labels: Vec<(usize, &'t str)>,
    /// Whether the argument is `*`.
    pub star: bool,
    pub distinct: bool,
    pub filter: Option<&'t ast::Expr>,
    /// Among the arguments.
    pub order: &'t [ast::OrderByExpr],
    pub within_group: &'t [ast::OrderByExpr],
}

impl<'t> Call<'t> {
    fn read(function: &'t ast::Function) -> Result<Self> {
        let ast::Function {
            name,
            uses_odbc_syntax,
            parameters,
            args,
            within_group,
            filter,
            null_treatment,
            over: _,
        } = function;
        let FunctionArguments::List(ast::FunctionArgumentList {
            duplicate_treatment,
            args,
            clauses,
        }) = args
        else {
            return Err(Error::unsupported(name.to_string().to_uppercase()));
        };
        let (order, has_other_clause) = match &clauses[..] {
            [ast::FunctionArgumentClause::OrderBy(order)] => (&order[..], false),
            others => (&[][..], !others.is_empty()),
        };
        let clauses = [
            (null_treatment.is_some(), "IGNORE NULLS or RESPECT NULLS"),
            (has_other_clause, "a clause other than ORDER BY among a function's arguments"),
            (*uses_odbc_syntax, "ODBC syntax"),
            (!matches!(parameters, FunctionArguments::None), "a second list of arguments"),
        ];
        refuse(name_position(name), clauses)?;
        let name = match *name.0.iter().filter_map(|part| part.as_ident()).collect::<Vec<_>>() {
            [name] => &name.value,
            [schema, name] if schema.value == "pg_catalog" => &name.value,
            _ => return Err(Error::unsupported("a function in a schema")),
        };
        let distinct = *duplicate_treatment == Some(DuplicateTreatment::Distinct);
        let star = matches!(args.as_slice(), [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]);
        if star && distinct {
            return Err(Error::new(SqlState::SYNTAX_ERROR, "DISTINCT needs an expression, not *"));
        }
        let mut labels = Vec::new();
        let args = args.iter().skip(star.into()).enumerate().map(|(index, arg)| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
            FunctionArg::ExprNamed {
                name: ast::Expr::Identifier(label),
                arg: FunctionArgExpr::Expr(expr),
                ..
            }
            | FunctionArg::Named { name: label, arg: FunctionArgExpr::Expr(expr), .. }
                if name == "make_interval" =>
            {
                labels.push((index, &*label.value));
                Ok(expr)
            }
            _ => Err(Error::unsupported("a named or whole-row argument")),
        });
        Ok(Self {
            name,
            args: args.collect::<Result<_>>()?,
            labels,
            star,
            distinct,
            filter: filter.as_deref(),
            order,
            within_group,
        })
    }

    pub fn is_like_an_aggregate(&self) -> bool {
        self.star
            || self.distinct
            || self.filter.is_some()
            || self.order.len() + self.within_group.len() > 0
    }
}

impl<'t> Binder<'t, '_, '_> {
    pub(super) fn function(&mut self, function: &'t ast::Function) -> Result<Expr> {
        if let FunctionArguments::Subquery(query) = &function.args {
            return self.array_of_query(query);
        }
        if function.args == FunctionArguments::None
            && let Some(now) = self.clock(&function.name.to_string())?
        {
            return Ok(now);
        }
        if function.args == FunctionArguments::None && is_keyword(&function.name.to_string()) {
            let name = function.name.to_string();
            // PostgreSQL would silently prefer the function, and other databases the column.
            if self.resolve(None, &ast::Ident::new(&name)).is_ok() {
                let message = format!("\"{name}\" is both a column and a function of the session");
                return Err(Error::new(SqlState::AMBIGUOUS_COLUMN, message)
                    .with_hint("Put the column's name in double quotes."));
            }
            return self.catalog_function(&name, Vec::new());
        }
        let written = Call::read(function)?;
        let name = written.name;
        if let Some(over) = &function.over {
            return self.window_function(&written, over);
        } else if super::window::FUNCTIONS.iter().any(|function| function.0 == name) {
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
        match (name, written.args.as_slice()) {
            (_, args) if let Some(host) = host => {
                call_host(host, self.operands(args.iter().copied())?)
            }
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
            ("num_nulls" | "num_nonnulls", args @ [_, ..]) => self
                .operands(args.iter().copied())?
                .into_iter()
                .try_fold(integer(0), |count, arg| {
                    let counts = not_if(name == "num_nonnulls", is_null(arg.expr));
                    arithmetic(
                        Arithmetic::Add,
                        count.into(),
                        cast(counts.into(), DataType::Integer)?.into(),
                    )
                }),
            ("pg_typeof", [value]) => {
                let name = self.operand(value)?.type_name();
                let bare: String = name.split(['(', ')']).step_by(2).collect();
                Ok(text(&bare))
            }
            ("age", [time]) => self.age(time),
            ("make_interval", _) => self.make_interval(&written),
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

/// Whether it is a function of the session that SQL calls without parentheses.
pub(super) fn is_keyword(name: &str) -> bool {
    let all = "current_catalog current_role current_schema current_user session_user user";
    all.split(' ').any(|keyword| keyword == name)
}

/// The operand of `ALL (...)` after LIKE, which sqlparser takes for a call.
pub(super) fn all_of(expr: &ast::Expr) -> Option<&ast::Expr> {
    let ast::Expr::Function(function) = expr else { return None };
    let call = Call::read(function)
        .ok()
        .filter(|call| call.name == "all" && !call.is_like_an_aggregate())?;
    call.args.first().copied().filter(|_| call.args.len() == 1)
}

fn unknown_function(name: &str) -> Error {
    if LACKING.split(' ').any(|lacking| lacking == name) {
        return Error::unsupported(format_args!("function {name}"));
    }
    let plain = definitions().iter().filter(|it| !it.internal).map(|it| it.name);
    let known = plain.chain(AGGREGATES.iter().map(|it| it.name)).chain(COMPOSED.split(' '));
    unknown_name(SqlState::UNDEFINED_FUNCTION, "function", name, known)
}
