//! Function calls: what is written, and which kind of function its name stands for.

use shardlift_builtins::function::{definition, definitions, overloads};
use shardlift_plan::{Arithmetic, Comparison, DataType, Error, Expr, Result, SqlState};
use sqlparser::ast::{
    self, CeilFloorKind, DateTimeField, DuplicateTreatment, FunctionArg, FunctionArgExpr,
    FunctionArguments, TrimWhereField,
};

use super::aggregate_table::AGGREGATES;
use super::text::padded;
use super::unsupported_expr;
use crate::binder::Binder;
use crate::error::{refuse, unknown_name};
use crate::syntax::name_position;
use crate::typing::{Operand, arithmetic, call, convert_alike, text};

/// As in PostgreSQL.
const MAX_ARGUMENTS: usize = 100;

/// The functions that are no single entry of the builtins' table.
const COMPOSED: &str = "coalesce concat date_part date_trunc greatest least mod nullif";

/// Well-known functions that we lack, which deserve a better answer than "does not exist".
const LACKING: &str = "age array_length bit_and bit_or concat_ws date_bin format generate_series \
    grouping make_interval md5 now regexp_match regexp_matches regexp_replace \
    to_char to_date to_number to_timestamp translate unnest version width_bucket";

/// A call as it is written.
pub(super) struct Call<'t> {
    pub name: &'t str,
    pub args: Vec<&'t ast::Expr>,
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
        let args = args.iter().skip(star.into()).map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
            _ => Err(Error::unsupported("a named or whole-row argument")),
        });
        Ok(Self {
            name,
            args: args.collect::<Result<_>>()?,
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
        let is_plain = overloads(name).iter().any(|&function| !definition(function).internal);
        if !is_plain && !COMPOSED.split(' ').any(|composed| composed == name) {
            return Err(unknown_function(name));
        }
        if written.is_like_an_aggregate() {
            let message =
                format!("{name} is not an aggregate, and takes no *, DISTINCT, ORDER BY or FILTER");
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message));
        }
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
            ("date_trunc", [field, time]) => {
                by_field(name, &self.field(field)?, self.operand(time)?)
            }
            ("date_part", [field, time]) => {
                let (field, mut time) = (self.field(field)?, self.operand(time)?);
                if time.ty() == DataType::Date {
                    time = convert_alike(time, DataType::Timestamp)?.into();
                }
                convert_alike(by_field("extract", &field, time)?.into(), DataType::Double)
            }
            (_, args) => call(name, self.operands(args.iter().copied())?),
        }
    }

    /// The functions whose arguments SQL separates by words.
    pub(super) fn function_with_keywords(&mut self, expr: &'t ast::Expr) -> Result<Expr> {
        use ast::Expr::{Ceil, Extract, Floor, Overlay, Position, Substring, Trim};
        const PLAIN: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        let (name, args): (_, Vec<&ast::Expr>) = match expr {
            Extract { field, expr, syntax: _ } => {
                let field = field.to_string().replace('\'', "");
                return by_field("extract", &field, self.operand(expr)?);
            }
            Substring { expr, substring_from, substring_for, special: _, shorthand: _ } => {
                return self.substring(expr, substring_from.as_deref(), substring_for.as_deref());
            }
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

    fn field(&mut self, expr: &'t ast::Expr) -> Result<String> {
        let field = self.operand(expr)?.expr;
        let field = field.as_literal().and_then(|literal| literal.as_text()).map(String::from);
        field.ok_or_else(|| Error::unsupported("a date or time field that is not a string literal"))
    }
}

/// Calls the member of a family of functions that handles one field of a date or time.
fn by_field(family: &str, field: &str, time: Operand) -> Result<Expr> {
    let field = field.to_ascii_lowercase();
    let singular = field.strip_suffix('s').unwrap_or(&field);
    let name = format!("{family}_{singular}");
    if overloads(&name).is_empty() {
        return Err(Error::new(
            SqlState::INVALID_PARAMETER,
            format!("unit \"{field}\" not recognized"),
        ));
    }
    let ty = time.ty();
    let takes =
        |ty| overloads(&name).iter().any(|&function| definition(function).parameters == [ty]);
    match ty {
        DataType::Date | DataType::Interval
            if !takes(ty) && (family, ty) != ("date_trunc", DataType::Date) =>
        {
            Err(Error::unsupported(format_args!("unit \"{field}\" of type {ty}")))
        }
        DataType::Date | DataType::Timestamp | DataType::Interval => call(&name, vec![time]),
        _ => call(family, vec![text(&field).into(), time]),
    }
}

fn unknown_function(name: &str) -> Error {
    if LACKING.split(' ').any(|lacking| lacking == name) {
        return Error::unsupported(format_args!("function {name}"));
    }
    let plain = definitions().iter().filter(|it| !it.internal).map(|it| it.name);
    let known = plain.chain(AGGREGATES.iter().map(|it| it.name)).chain(COMPOSED.split(' '));
    unknown_name(SqlState::UNDEFINED_FUNCTION, "function", name, known)
}
