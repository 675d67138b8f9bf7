//! The values and types of `$1` and its like, as a client or a program gives them.

use std::sync::{Arc, OnceLock};

use shardlift_plan::{DataType, Error, Result, SqlState, Value, shown_path};

use crate::binder::Shared;
use crate::command::{self, parameter_number};
use crate::syntax::{self, Syntax};
use crate::typing::{self, Operand};
use crate::{Catalog, CreateTable, Statement};

/// The value of a parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    /// In PostgreSQL's text form. `None` stands for NULL.
    pub text: Option<String>,
    /// Without one it is like a literal in quotes, and takes its type from its place. A decimal
    /// keeps the digits that it is written with, whatever the precision and scale here.
    pub ty: Option<DataType>,
}

/// A statement that is bound with NULL for each parameter.
pub struct Described {
    pub parameters: Vec<DataType>,
    /// `None` if it has no rows, and cannot be bound yet.
    pub statement: Option<Statement>,
}

/// Statements that PostgreSQL checks when they are prepared, and those with rows.
const CHECKED_EARLY: &[&str] = &[
    "copy",
    "delete",
    "describe",
    "execute",
    "explain",
    "fetch",
    "insert",
    "select",
    "show",
    "summarize",
    "update",
    "values",
    "with",
];

macro_rules! arguments_from {
    ($($rust:ty: $ty:expr),*) => {$(
        impl From<$rust> for Argument {
            fn from(value: $rust) -> Self {
                Self { text: Some(value.to_string()), ty: $ty }
            }
        }
    )*};
}

arguments_from! {
    bool: Some(DataType::Boolean),
    i32: Some(DataType::Integer),
    i64: Some(DataType::BigInt),
    f64: Some(DataType::Double),
    &str: None,
    String: None
}

impl<T: Into<Self>> From<Option<T>> for Argument {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self { text: None, ty: None }, T::into)
    }
}

impl Argument {
    fn operand(&self) -> Result<Operand> {
        let value = self.text.as_deref().map_or(Value::Null, |text| Value::Text(text.into()));
        let untyped = Operand::untyped(value);
        match self.ty {
            None => Ok(untyped),
            Some(ty) if ty.element().unwrap_or(ty).is_decimal() => {
                untyped.typed_like(ty).map(Operand::from)
            }
            Some(ty) => typing::convert(untyped, ty).map(Operand::from),
        }
    }
}

/// [`bind`](crate::bind) with values for the parameters.
pub fn bind_with(text: &str, arguments: &[Argument], catalog: &dyn Catalog) -> Result<Statement> {
    typing::zone::set(catalog.time_zone());
    let bound = syntax::read(text, |syntax| {
        let arguments = arguments.iter().map(Argument::operand).collect::<Result<_>>()?;
        bind(syntax, catalog, arguments)
    });
    bound.map_err(|error| discreet(error, text))
}

/// Finds the types of the parameters that `declared` leaves open, each from its first place that
/// wants one. Any other is TEXT.
pub fn describe(
    text: &str,
    declared: &[Option<DataType>],
    catalog: &dyn Catalog,
) -> Result<Described> {
    typing::zone::set(catalog.time_zone());
    let described = syntax::read(text, |syntax| {
        // Those of PREPARE belong to the statement that it prepares.
        let is_prepare = syntax.peek_word(0) == Some("prepare");
        let used = syntax.placeholders().filter_map(parameter_number).max().filter(|_| !is_prepare);
        let count = declared.len().max(used.unwrap_or(0));
        let types: Vec<Arc<OnceLock<DataType>>> = (0..count)
            .map(|index| declared.get(index).copied().flatten())
            .map(|ty| Arc::new(ty.map_or_else(OnceLock::new, OnceLock::from)))
            .collect();
        let arguments = types.iter().map(|ty| match ty.get() {
            Some(&ty) => typing::null(ty).into(),
            None => Operand::untyped(Value::Null),
        });
        let arguments =
            arguments.zip(&types).map(|(it, ty)| Operand { parameter: Some(ty.clone()), ..it });
        let is_checked =
            count > 0 || syntax.peek_word(0).is_none_or(|word| CHECKED_EARLY.contains(&word));
        let statement = match bind(syntax, catalog, arguments.collect()) {
            Err(error) if !is_checked && error.code() != SqlState::SYNTAX_ERROR => None,
            bound => Some(bound?),
        };
        let parameters = types.iter().map(|ty| ty.get().copied().unwrap_or(DataType::Text));
        Ok(Described { parameters: parameters.collect(), statement })
    });
    described.map_err(|error| discreet(error, text))
}

fn bind(syntax: &mut Syntax, catalog: &dyn Catalog, arguments: Vec<Operand>) -> Result<Statement> {
    let has_parameters = !arguments.is_empty() && syntax.placeholders().next().is_some();
    let mut shared = Shared::new(catalog, syntax.text);
    shared.is_trial = arguments.iter().any(|argument| argument.parameter.is_some());
    shared.arguments = arguments;
    match command::bind(syntax, shared)? {
        // Their texts are kept, and bound again without the arguments.
        Statement::CreateView { .. }
        | Statement::AlterTable(_)
        | Statement::CreateTable(CreateTable { query: None, .. })
            if has_parameters =>
        {
            Err(Error::new(SqlState::UNDEFINED_PARAMETER, "a definition cannot have parameters"))
        }
        statement => Ok(statement),
    }
}

/// A client shows the line that an error points at, and a URL there may be signed.
fn discreet(error: Error, text: &str) -> Error {
    let error = command::discreet(error, text);
    let is_signed = |literal: &str| shown_path(literal) != literal;
    if text.split('\'').any(is_signed) { error.without_position() } else { error }
}
