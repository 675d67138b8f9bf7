//! Facts about a syntax tree that need no binding: positions and names.

use shardlift_plan::{DataType, Error, PostgresType, Result, SqlState};
use sqlparser::ast::{self, Expr, Ident, ObjectName, SelectItem, SetExpr, TrimWhereField};

use super::offset;
use crate::error::{error, unsupported};

/// The expression inside any parentheses.
pub fn unnested(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

/// The position of the expression's first token that the tree records.
pub fn position(mut expr: &Expr) -> Option<usize> {
    loop {
        expr = match expr {
            Expr::Identifier(name) => return Some(offset(name.span)),
            Expr::CompoundIdentifier(names) => return Some(offset(names.first()?.span)),
            Expr::Value(value) | Expr::TypedString(ast::TypedString { value, .. }) => {
                return Some(offset(value.span));
            }
            Expr::Function(function) => return Some(name_position(&function.name)),
            Expr::Case { case_token, .. } => return Some(offset(case_token.0.span)),
            Expr::Subquery(query) | Expr::Exists { subquery: query, .. } => {
                return Some(offset(first_select(query)?.select_token.0.span));
            }
            Expr::Tuple(items) | Expr::Array(ast::Array { elem: items, .. }) => items.first()?,
            Expr::GroupingSets(sets) | Expr::Cube(sets) | Expr::Rollup(sets) => {
                sets.first()?.first()?
            }
            Expr::Nested(first)
            | Expr::IsNull(first)
            | Expr::IsNotNull(first)
            | Expr::IsTrue(first)
            | Expr::IsNotTrue(first)
            | Expr::IsFalse(first)
            | Expr::IsNotFalse(first)
            | Expr::IsUnknown(first)
            | Expr::IsNotUnknown(first)
            | Expr::IsDistinctFrom(first, _)
            | Expr::IsNotDistinctFrom(first, _)
            | Expr::Interval(ast::Interval { value: first, .. })
            | Expr::BinaryOp { left: first, .. }
            | Expr::AnyOp { left: first, .. }
            | Expr::AllOp { left: first, .. }
            | Expr::UnaryOp { expr: first, .. }
            | Expr::In { expr: first, .. }
            | Expr::Between { expr: first, .. }
            | Expr::Like { expr: first, .. }
            | Expr::ILike { expr: first, .. }
            | Expr::SimilarTo { expr: first, .. }
            | Expr::Cast { expr: first, .. }
            | Expr::Collate { expr: first, .. }
            | Expr::AtTimeZone { timestamp: first, .. }
            | Expr::CompoundFieldAccess { root: first, .. }
            | Expr::Extract { expr: first, .. }
            | Expr::Ceil { expr: first, .. }
            | Expr::Floor { expr: first, .. }
            | Expr::Position { expr: first, .. }
            | Expr::Substring { expr: first, .. }
            | Expr::Overlay { expr: first, .. }
            | Expr::Trim { expr: first, .. } => first,
            _ => return None,
        };
    }
}

fn first_select(query: &ast::Query) -> Option<&ast::Select> {
    let mut body = &*query.body;
    loop {
        body = match body {
            SetExpr::Select(select) => return Some(select),
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation { left, .. } => left,
            _ => return None,
        };
    }
}

pub fn name_position(name: &ObjectName) -> usize {
    name.0.first().and_then(|part| part.as_ident()).map_or(0, |first| offset(first.span))
}

/// The name without its schema.
pub fn relation_name(name: &ObjectName) -> Result<&Ident> {
    let mut parts = name.0.iter().map(|part| part.as_ident());
    match (parts.next(), parts.next(), parts.next()) {
        (Some(Some(name)), None, _) => Ok(name),
        (Some(Some(_)), Some(Some(name)), None) => Ok(name),
        _ => Err(unsupported(name_position(name), "a name that includes a database")),
    }
}

/// sqlparser also takes a string, or nothing in quotes, where a name belongs.
pub fn simple_name(name: &Ident) -> Result<&str> {
    if name.quote_style == Some('\'') || name.value.is_empty() {
        let message = format!("syntax error at or near {name}");
        return Err(error(SqlState::SYNTAX_ERROR, offset(name.span), message));
    }
    Ok(&name.value)
}

/// Whether it is the word DEFAULT, which sqlparser takes for a name.
pub fn is_default(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(it) if it.quote_style.is_none() && it.value == "default")
}

/// Whether a key of ORDER BY descends, and whether its NULLs come first.
pub fn direction(key: &ast::OrderByExpr) -> Result<(bool, bool)> {
    if key.with_fill.is_some() || matches!(key.options.sort, Some(ast::OrderBySort::Using(_))) {
        return Err(Error::unsupported("ORDER BY with USING or FILL"));
    }
    let descending = matches!(key.options.sort, Some(ast::OrderBySort::Desc));
    Ok((descending, key.options.nulls_first.unwrap_or(descending)))
}

/// What PostgreSQL calls an output column that has no alias.
pub fn column_name(expr: &Expr) -> String {
    let (mut expr, mut fallback) = (expr, None);
    let name = loop {
        expr = match expr {
            Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => inner,
            Expr::Interval(_) => return fallback.unwrap_or_else(|| "interval".into()),
            Expr::Cast { expr, data_type, .. } => {
                fallback.get_or_insert_with(|| type_name(data_type));
                expr
            }
            Expr::Case { else_result, .. } => {
                fallback.get_or_insert_with(|| "case".into());
                let Some(otherwise) = else_result else { break None };
                otherwise
            }
            Expr::Subquery(query) => match first_select(query).and_then(|it| it.projection.first())
            {
                Some(SelectItem::UnnamedExpr(expr)) => expr,
                Some(SelectItem::ExprWithAlias { alias, .. }) => break Some(&*alias.value),
                _ => break None,
            },
            Expr::TypedString(literal) => {
                return fallback.unwrap_or_else(|| type_name(&literal.data_type));
            }
            other => break own_name(other),
        };
    };
    name.map(String::from).or(fallback).unwrap_or_else(|| "?column?".into())
}

fn own_name(expr: &Expr) -> Option<&str> {
    Some(match expr {
        Expr::Identifier(name) => &name.value,
        Expr::CompoundIdentifier(names) => &names.last()?.value,
        Expr::Function(function) => &function.name.0.last()?.as_ident()?.value,
        Expr::Exists { negated: false, .. } => "exists",
        Expr::BinaryOp { op: ast::BinaryOperator::Overlaps, .. } => "overlaps",
        Expr::Array(_) => "array",
        Expr::AtTimeZone { .. } => "timezone",
        Expr::CompoundFieldAccess { root, access_chain } => {
            let field = access_chain.iter().rev().find_map(|access| match access {
                ast::AccessExpr::Dot(field) => Some(field),
                _ => None,
            });
            own_name(unnested(field.unwrap_or(root)))?
        }
        Expr::Extract { .. } => "extract",
        Expr::Ceil { .. } => "ceil",
        Expr::Floor { .. } => "floor",
        Expr::Position { .. } => "position",
        Expr::Overlay { .. } => "overlay",
        Expr::Substring { shorthand: true, .. } => "substr",
        Expr::Substring { .. } => "substring",
        Expr::Trim { trim_where: Some(TrimWhereField::Leading), .. } => "ltrim",
        Expr::Trim { trim_where: Some(TrimWhereField::Trailing), .. } => "rtrim",
        Expr::Trim { .. } => "btrim",
        _ => return None,
    })
}

/// The name in PostgreSQL's own catalog.
fn type_name(ty: &ast::DataType) -> String {
    if let Some(element) = crate::typing::element_name(ty) {
        return type_name(element);
    }
    if let ast::DataType::Custom(..) | ast::DataType::Regclass = ty {
        return ty.to_string().to_lowercase().replace('"', "");
    }
    let name = match crate::typing::data_type(ty) {
        Ok(DataType::Text) if *ty != ast::DataType::Text => "varchar",
        own => {
            own.ok().and_then(|it| PostgresType::find(it.oid())).map_or("?column?", |it| it.name)
        }
    };
    name.into()
}

/// The arguments of a call of `name` that has no other clause.
pub fn plain_call<'t>(function: &'t ast::Function, name: &str) -> Option<Vec<&'t Expr>> {
    let ast::Function {
        name: called,
        uses_odbc_syntax: false,
        parameters: ast::FunctionArguments::None,
        args: ast::FunctionArguments::List(list),
        within_group,
        filter: None,
        null_treatment: None,
        over: None,
    } = function
    else {
        return None;
    };
    let is_plain =
        list.duplicate_treatment.is_none() && list.clauses.is_empty() && within_group.is_empty();
    (is_plain && function_name(called) == Some(name)).then(|| plain_arguments(&list.args))?
}

/// The name of a built-in function or collation, which may be written with its schema.
pub fn function_name(name: &ObjectName) -> Option<&str> {
    match name.0.as_slice() {
        [name] => Some(&name.as_ident()?.value),
        [schema, name] if schema.as_ident()?.value == "pg_catalog" => Some(&name.as_ident()?.value),
        _ => None,
    }
}

/// The arguments, if all are expressions without names.
pub fn plain_arguments(args: &[ast::FunctionArg]) -> Option<Vec<&Expr>> {
    let plain = args.iter().map(|arg| match arg {
        ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    plain.collect()
}
