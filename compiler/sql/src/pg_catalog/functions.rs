//! Calls of the catalog's functions. Most are expressions, which `functions.txt` gives.

use std::sync::LazyLock;

use shardlift_builtins::function::call_as;
use shardlift_plan::{DataType, Error, Expr, ExprKind, Result, SqlState, Value};
use sqlparser::parser::Parser;

use super::definitions::type_named;
use super::dictionaries;
use super::guise::{Alias, oid_under};
use crate::binder::Binder;
use crate::syntax;
use crate::typing::{Operand, call, convert, folded, is_assignable, no_function, text};

/// Those that are written in Rust.
const NATIVE: &str = "json_build_object pg_lookup pg_type_name to_regclass to_regnamespace \
    to_regproc to_regrole to_regtype";

struct Macro {
    name: &'static str,
    parameters: Vec<&'static str>,
    body: &'static str,
}

static MACROS: LazyLock<Vec<Macro>> = LazyLock::new(|| {
    let lines = include_str!("functions.txt").lines();
    let macros = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
        let (name, rest) = line.split_once('(')?;
        let (parameters, body) = rest.split_once(") = ")?;
        Some(Macro { name, parameters: parameters.split_terminator(", ").collect(), body })
    });
    macros.collect::<Option<_>>().expect("the definitions are well-formed")
});

pub fn is_catalog_function(name: &str) -> bool {
    NATIVE.split(' ').any(|it| it == name) || MACROS.iter().any(|it| it.name == name)
}

impl Binder<'_, '_, '_> {
    pub fn catalog_function(&mut self, name: &str, mut args: Vec<Operand>) -> Result<Expr> {
        let alias = name.strip_prefix("to_").and_then(Alias::named);
        let first = args.first().and_then(|it| it.expr.as_literal()?.as_text()).map(String::from);
        match (name, args.len()) {
            (_, 1) if let Some(alias) = alias => self.alias_if_any(args.remove(0), alias),
            ("pg_lookup", 2)
                if let Some(entries) =
                    first.as_ref().and_then(|it| dictionaries::named(it, self.shared)) =>
            {
                let args = vec![convert(args.remove(1), DataType::Text)?, self.counted(entries)?];
                folded(call_as("look_up", args, DataType::Text))
            }
            ("pg_type_name", 2) => call("type_name", args),
            ("current_setting", 1) => {
                args.push(Expr::boolean(true).into());
                let value = self.catalog_function(name, args)?;
                let is_known = |it: &String| {
                    self.shared
                        .catalog
                        .settings()
                        .iter()
                        .any(|(own, _)| own.eq_ignore_ascii_case(it))
                };
                first.filter(|it| !is_known(it)).map_or(Ok(value), |name| {
                    let message = format!("unrecognized configuration parameter \"{name}\"");
                    Err(Error::new(SqlState::UNDEFINED_OBJECT, message))
                })
            }
            ("json_build_object", count) if count % 2 == 0 => {
                json_object(args, self.shared.is_trial)
            }
            (_, count) => {
                let found =
                    MACROS.iter().find(|it| it.name == name && it.parameters.len() == count);
                let unknown = no_function(name, &args);
                self.expand_macro(found.ok_or_else(|| unknown.clone())?, args, &unknown)
            }
        }
    }

    fn expand_macro(&mut self, it: &Macro, args: Vec<Operand>, unknown: &Error) -> Result<Expr> {
        let mut passed = Vec::new();
        for (arg, &parameter) in args.into_iter().zip(&it.parameters) {
            let expr = match (Alias::named(parameter), type_named(parameter)) {
                (Some(alias), _) => self.oid(arg, alias)?,
                (_, Some(ty)) => {
                    let arg = self.unveiled(arg, ty)?;
                    let arg = Operand { expr: oid_under(arg.expr, ty), ..arg };
                    let fits = arg.untyped || is_assignable(arg.ty(), ty);
                    convert(fits.then_some(arg).ok_or_else(|| unknown.clone())?, ty)?
                }
                _ => arg.expr,
            };
            passed.push(self.repeatable(expr.into())?);
        }
        let outer = std::mem::replace(&mut self.shared.arguments, passed);
        let bound = syntax::read(it.body, |syntax| {
            let body = syntax.parse(Parser::parse_expr)?;
            Binder::new(self.shared).in_level(|this| Ok((this.operand(&body)?, this.take_steps())))
        });
        self.shared.arguments = outer;
        let (value, steps) = bound.map_err(Error::without_position)?;
        self.level().steps.extend(steps);
        Ok(value.expr)
    }
}

/// An object's JSON as TEXT.
fn json_object(args: Vec<Operand>, is_trial: bool) -> Result<Expr> {
    let mut pieces = vec![text("{")];
    for (index, arg) in args.into_iter().enumerate() {
        let (ty, is_key) = (arg.ty(), index % 2 == 0);
        if !(ty.is_text() || ty.is_integer() || ty.is_decimal() || ty == DataType::Boolean) {
            return Err(Error::unsupported(format_args!("json_build_object of type {ty}")));
        } else if is_key && !is_trial && arg.expr.as_literal().is_none_or(Value::is_null) {
            return Err(Error::unsupported("json_build_object with a key that is no constant"));
        }
        let mut json = convert(arg, DataType::Text)?;
        if is_key || ty.is_text() {
            json = folded(call_as("json_string", vec![json], DataType::Text))?;
        }
        pieces.extend((index > 0).then(|| text(if is_key { ", " } else { " : " })));
        pieces.push(Expr::new(ExprKind::Coalesce, vec![json, text("null")], DataType::Text));
    }
    let join = |rest: Expr, piece: Expr| call("||", vec![piece.into(), rest.into()]);
    pieces.into_iter().rev().try_fold(text("}"), join)
}
