//! PREPARE, EXECUTE and DEALLOCATE. A prepared statement is kept as text and bound at each use,
//! with its arguments in the places of its parameters, so it is planned for those values.

use std::collections::HashMap;
use std::sync::Arc;

use shardlift_builtins::text_form;
use shardlift_plan::{Error, Result, SqlState, Value};
use sqlparser::ast;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{starts_query, statement};
use crate::binder::{Binder, Shared};
use crate::error::{error, unknown_name};
use crate::syntax::{self, Syntax, offset};
use crate::typing::{self, Operand, data_type, is_bare_numeric};
use crate::{Catalog, Statement};

/// As in PostgreSQL's protocol.
const MAX_PARAMETERS: usize = u16::MAX as usize;

/// A session's prepared statements, by name.
pub type PreparedStatements = HashMap<String, Arc<Prepared>>;

#[derive(Debug)]
pub struct Prepared {
    text: String,
    /// Those of the first parameters. Each use of another takes its type from its place.
    types: Vec<ast::DataType>,
    parameters: usize,
    bytes: usize,
}

impl Prepared {
    /// Holds the name of a statement that a client has prepared through the protocol, and that
    /// takes so many bytes.
    pub fn reserved(bytes: usize) -> Self {
        Self { text: String::new(), types: Vec::new(), parameters: 0, bytes }
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Without arguments it is only checked.
    fn bind(&self, catalog: &dyn Catalog, arguments: Option<Vec<Operand>>) -> Result<Statement> {
        let mut shared = Shared::new(catalog, &self.text);
        shared.is_trial = arguments.is_none() && self.parameters > 0;
        let arguments =
            arguments.unwrap_or_else(|| vec![Operand::untyped(Value::Null); self.parameters]);
        let typed = arguments.into_iter().enumerate().map(|(index, it)| self.typed(index, it));
        shared.arguments = typed.collect::<Result<_>>()?;
        syntax::read(&self.text, |syntax| statement(syntax, shared))
    }

    fn typed(&self, index: usize, argument: Operand) -> Result<Operand> {
        let ty = argument.ty();
        match (self.types.get(index), argument.expr.as_literal()) {
            (Some(to), Some(Value::Text(_))) if is_bare_numeric(to) && argument.untyped => {
                argument.typed_like(data_type(to)?).map(Operand::from)
            }
            (Some(to), _) if is_bare_numeric(to) && ty.is_numeric() => {
                typing::cast_to_bare_numeric(argument).map(Operand::from)
            }
            (Some(to), _) if !argument.untyped && !typing::is_assignable(ty, data_type(to)?) => {
                let message = format!(
                    "parameter ${} of type {ty} cannot be coerced to the expected type {}",
                    index + 1,
                    data_type(to)?
                );
                Err(Error::new(SqlState::TYPE_MISMATCH, message))
            }
            (Some(to), _) => typing::convert(argument, data_type(to)?).map(Operand::from),
            (None, Some(Value::Null)) => Ok(Operand::untyped(Value::Null)),
            (None, Some(number)) if ty.is_numeric() => {
                Ok(Operand::untyped(Value::Text(text_form::to_string(number, ty).into())))
            }
            (None, _) => Ok(argument),
        }
    }
}

/// The number in `$1`.
pub fn parameter_number(name: &str) -> Option<usize> {
    name.strip_prefix('$')?.parse().ok().filter(|number| (1..=MAX_PARAMETERS).contains(number))
}

fn find(shared: &Shared, name: &ast::Ident) -> Result<Arc<Prepared>> {
    let all = shared.catalog.prepared_statements();
    all.and_then(|all| all.get(&name.value)).cloned().ok_or_else(|| {
        let known = all.into_iter().flat_map(|all| all.keys()).map(String::as_str);
        unknown_name(SqlState::UNDEFINED_STATEMENT, "prepared statement", &name.value, known)
            .at(offset(name.span))
    })
}

pub(super) fn prepare(syntax: &mut Syntax, shared: Shared) -> Result<Statement> {
    let name = syntax.name()?;
    let types = syntax.optional_list(|syntax| syntax.parse(Parser::parse_data_type))?;
    syntax.expect("as")?;
    if !starts_query(syntax, 0)
        && !matches!(syntax.peek_word(0), Some("insert" | "update" | "delete"))
    {
        return Err(error(
            SqlState::SYNTAX_ERROR,
            syntax.at(),
            "only a query, INSERT, UPDATE or DELETE can be prepared",
        ));
    }
    let (start, mut parameters) = (syntax.at(), types.len());
    while !matches!(syntax.peek(0), Token::EOF | Token::SemiColon) {
        if let Token::Placeholder(name) = syntax.next() {
            parameters = parameters.max(parameter_number(&name).unwrap_or(0));
        }
    }
    let text = syntax.text[start..syntax.end()].to_owned();
    syntax.finish()?;
    types.iter().try_for_each(|ty| data_type(ty).map(drop))?;
    let bytes = syntax.text.len() + size_of_val(&*types);
    let prepared = Prepared { text, types, parameters, bytes };
    match prepared.bind(shared.catalog, None) {
        // Some places, such as the field of `date_trunc`, take any literal but NULL.
        Err(fault) if parameters == 0 || fault.code() != SqlState::NOT_SUPPORTED => {
            let at = start + fault.position().unwrap_or(0);
            Err(fault.without_position().at(at))
        }
        _ if find(&shared, &name).is_ok() => {
            let message = format!("prepared statement \"{}\" already exists", name.value);
            Err(error(SqlState::DUPLICATE_STATEMENT, offset(name.span), message))
        }
        _ => Ok(Statement::Prepare(name.value, Arc::new(prepared))),
    }
}

pub(super) fn execute(syntax: &mut Syntax, mut shared: Shared) -> Result<Statement> {
    let name = syntax.name()?;
    let written = syntax.optional_list(|syntax| syntax.parse(Parser::parse_expr))?;
    syntax.finish()?;
    let prepared = find(&shared, &name)?;
    if prepared.text.is_empty() {
        return Err(Error::unsupported("EXECUTE of a statement that the protocol has prepared"));
    } else if written.len() != prepared.parameters {
        let message =
            format!("wrong number of parameters for prepared statement \"{}\"", name.value);
        let detail = format!("Expected {} but got {}.", prepared.parameters, written.len());
        return Err(error(SqlState::SYNTAX_ERROR, offset(name.span), message).with_detail(detail));
    }
    let arguments = Binder::new(&mut shared).in_level(|this| {
        let arguments = this.in_clause("an argument of EXECUTE", |this| this.operands(&written))?;
        if !this.take_steps().is_empty() || arguments.iter().any(|it| it.expr.is_volatile()) {
            return Err(Error::unsupported(
                "a subquery or a volatile function in an argument of EXECUTE",
            ));
        }
        Ok(arguments)
    })?;
    prepared.bind(shared.catalog, Some(arguments)).map_err(Error::without_position)
}

pub(super) fn deallocate(syntax: &mut Syntax, shared: Shared) -> Result<Statement> {
    syntax.eat("prepare");
    let name = if syntax.eat("all") { None } else { Some(syntax.name()?) };
    syntax.finish()?;
    name.map(|name| find(&shared, &name).map(|_| name.value)).transpose().map(Statement::Deallocate)
}
