//! The names that a FROM clause brings into scope.

use std::sync::Arc;

use shardlift_plan::{Column, Error, Result, SqlState};
use sqlparser::ast::Ident;

use crate::error::{error, unknown_name};
use crate::syntax::offset;

#[derive(Clone)]
pub struct Field {
    pub table: Option<Arc<str>>,
    pub name: Arc<str>,
    pub column: Column,
    /// Whether USING has merged it into another field, so that only its full name reaches it.
    pub merged: bool,
    /// Whether an unquoted name matches it in any letter case, as it does the columns of files.
    pub any_case: bool,
}

#[derive(Default)]
pub struct Scope {
    pub fields: Vec<Field>,
    /// Earlier fields are out of sight: ON sees only its own join, and a subquery in FROM sees its
    /// siblings only if it is LATERAL.
    pub first_visible: usize,
    pub keyed: Vec<Keyed>,
}

/// A table in FROM that has a primary key.
pub struct Keyed {
    pub key: Vec<Column>,
    pub columns: Vec<Column>,
}

impl Field {
    pub fn new(name: Arc<str>, column: Column) -> Self {
        Self { table: None, name, column, merged: false, any_case: false }
    }

    pub fn is_of(&self, table: Option<&Ident>) -> bool {
        table.map_or(!self.merged, |table| self.table.as_deref() == Some(&table.value))
    }
}

impl Scope {
    pub fn visible(&self) -> &[Field] {
        &self.fields[self.first_visible..]
    }

    pub fn has_table(&self, table: &Ident) -> bool {
        self.visible().iter().any(|field| field.is_of(Some(table)))
    }
}

/// Whether `wanted` reaches a file's column that is spelled in other letter case.
pub fn matches_in_any_case(name: &str, wanted: &Ident) -> bool {
    let lower = |name| str::chars(name).flat_map(char::to_lowercase);
    wanted.quote_style.is_none() && lower(name).eq(lower(&wanted.value))
}

/// The index of the one field of this name. An exact match wins over one in other letter case.
pub fn find(fields: &[Field], table: Option<&Ident>, name: &Ident) -> Result<Option<usize>> {
    let only = |is_named: &dyn Fn(&Field) -> bool| {
        let mut found = fields.iter().enumerate().filter(|(_, it)| is_named(it) && it.is_of(table));
        match (found.next(), found.next()) {
            (first, None) => Ok(first.map(|(index, _)| index)),
            _ => Err(ambiguous(name)),
        }
    };
    let in_any_case = |field: &Field| field.any_case && matches_in_any_case(&field.name, name);
    let Some(exact) = only(&|field| *field.name == name.value)? else { return only(&in_any_case) };
    let elsewhere =
        |it: &Field| in_any_case(it) && it.is_of(table) && it.table != fields[exact].table;
    if fields.iter().any(elsewhere) { Err(ambiguous(name)) } else { Ok(Some(exact)) }
}

pub fn ambiguous(name: &Ident) -> Error {
    let message = format!("column reference \"{}\" is ambiguous", name.value);
    error(SqlState::AMBIGUOUS_COLUMN, offset(name.span), message)
}

pub fn unknown_column<'a>(name: &Ident, known: impl IntoIterator<Item = &'a str>) -> Error {
    unknown_name(SqlState::UNDEFINED_COLUMN, "column", &name.value, known).at(offset(name.span))
}

pub fn unknown_table<'a>(table: &Ident, fields: impl Iterator<Item = &'a Field>) -> Error {
    let known = fields.filter_map(|field| field.table.as_deref());
    unknown_name(SqlState::UNDEFINED_TABLE, "FROM-clause entry", &table.value, known)
        .at(offset(table.span))
}
