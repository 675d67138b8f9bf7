//! The outline of each statement.
//!
//! Outlines are read here word by word, and sqlparser reads the queries, types and
//! expressions inside them. So a clause that nothing here asks for is refused, and cannot be
//! overlooked among the many that sqlparser accepts.

mod alter;
mod cancel;
mod cluster;
mod control;
mod copy;
mod create;
mod cursor;
mod definition;
mod drop;
mod explain;
mod group;
mod insert;
mod inspect;
mod prepare;
mod rules;
mod setting;
mod user;
mod write;

pub use cluster::ClusterCommand;
pub use copy::{ClientCopy, client_copy};
pub use cursor::CursorCommand;
pub use group::{GroupCommand, GroupEdit};
pub use prepare::{Prepared, PreparedStatements, parameter_number};
use shardlift_plan::{Error, Result, SqlState};
use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{Ident, With};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;
pub use user::{UserCommand, UserOptions, discreet, password_at, without_password};

use crate::binder::{Binder, Shared};
use crate::error::{error, unknown_name};
use crate::query::Bound;
use crate::syntax::{Syntax, offset};
use crate::{Control, Query, Statement};

pub fn bind(syntax: &mut Syntax, shared: Shared) -> Result<Statement> {
    while syntax.eat_token(Token::SemiColon) {}
    if *syntax.peek(0) == Token::EOF {
        return Ok(Statement::Empty);
    }
    if syntax.eat("explain") { explain::explain(syntax, shared) } else { statement(syntax, shared) }
}

fn statement(syntax: &mut Syntax, shared: Shared) -> Result<Statement> {
    let with = with_clause(syntax)?;
    match () {
        _ if syntax.eat("insert") => insert::insert(syntax, shared, with.as_ref()),
        _ if syntax.eat("update") => write::update(syntax, shared, with.as_ref()),
        _ if syntax.eat("delete") => write::delete(syntax, shared, with.as_ref()),
        _ if with.is_some() || starts_query(syntax, 0) => query(syntax, shared, with),
        _ => command(syntax, shared),
    }
}

fn with_clause(syntax: &mut Syntax) -> Result<Option<With>> {
    if !syntax.eat("with") {
        return Ok(None);
    }
    let recursive = syntax.eat("recursive");
    let cte_tables = syntax.list(|syntax| syntax.parse(Parser::parse_cte))?;
    if syntax.peek_word(0) == Some("with") {
        return Err(syntax.unexpected());
    }
    Ok(Some(With { with_token: AttachedToken::empty(), recursive, cte_tables }))
}

fn query(syntax: &mut Syntax, mut shared: Shared, with: Option<With>) -> Result<Statement> {
    let mut query = syntax.query()?;
    syntax.finish()?;
    query.with = with;
    let kind = if cancel::take_call(&mut query) { Statement::Cancel } else { Statement::Query };
    let bound = Binder::new(&mut shared).query(&query)?;
    Ok(kind(finished(bound, shared)))
}

/// The statements that cannot follow a WITH clause.
fn command(syntax: &mut Syntax, shared: Shared) -> Result<Statement> {
    if let Some(command) = group::command(syntax)? {
        return Ok(Statement::ResourceGroup(command));
    } else if let Some(control) = control::control(syntax)? {
        return Ok(Statement::Control(control));
    } else if let Some(statement) = user::user(syntax)? {
        return Ok(statement);
    }
    match () {
        _ if syntax.eat("copy") => copy::copy(syntax, shared),
        _ if syntax.eat("truncate") => drop::truncate(syntax, shared),
        _ if syntax.eat("analyze") || syntax.eat("analyse") => explain::analyze(syntax, shared),
        _ if syntax.eat("alter cluster") => cluster::command(syntax).map(Statement::Cluster),
        _ if syntax.eat("alter") => alter::alter(syntax, shared),
        _ if syntax.eat("create") => create::create(syntax, shared),
        _ if syntax.eat("drop") => drop::drop(syntax, shared),
        _ if syntax.eat("set") => setting::set(syntax),
        _ if syntax.eat("reset") => setting::name_or_all(syntax).map(Statement::Reset),
        _ if syntax.eat("describe") => inspect::describe(syntax, shared),
        _ if syntax.eat("summarize") => inspect::summarize(syntax, shared),
        _ if syntax.eat("show tables") => inspect::show_tables(syntax, shared),
        _ if syntax.eat("show") => setting::name_or_all(syntax).map(Statement::Show),
        _ if syntax.eat("prepare") => prepare::prepare(syntax, shared),
        _ if syntax.eat("execute") => prepare::execute(syntax, shared),
        _ if syntax.eat("deallocate") => prepare::deallocate(syntax, shared),
        _ if syntax.eat("declare") => cursor::declare(syntax, shared),
        _ if syntax.eat("fetch") => cursor::fetch(syntax, false),
        _ if syntax.eat("move") => cursor::fetch(syntax, true),
        _ if syntax.eat("unlisten") => unlisten(syntax),
        _ if syntax.eat("close") => cursor::close(syntax),
        _ if syntax.eat("call") => call(syntax, shared),
        _ if syntax.eat("backup") => place(syntax, "to").map(Statement::Backup),
        _ if syntax.eat("restore") => place(syntax, "from").map(Statement::Restore),
        _ => Err(syntax.unexpected()),
    }
}

fn starts_query(syntax: &Syntax, ahead: usize) -> bool {
    *syntax.peek(ahead) == Token::LParen
        || matches!(syntax.peek_word(ahead), Some("select" | "with" | "values"))
}

fn finished(Bound { rows, outputs }: Bound, shared: Shared) -> Query {
    let output = outputs.into_iter().map(|it| (it.name.to_string(), it.column)).collect();
    Query { plan: rows.plan, ids: shared.ids, output }
}

/// The positions of `names` among `columns`. None may come twice.
fn positions<'a>(
    names: &[Ident],
    columns: impl Iterator<Item = &'a str> + Clone,
) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for name in names {
        let exact = columns.clone().position(|column| column == name.value);
        let position = exact.ok_or_else(|| crate::scope::unknown_column(name, columns.clone()))?;
        if positions.contains(&position) {
            return Err(duplicate_column(&name.value).at(offset(name.span)));
        }
        positions.push(position);
    }
    Ok(positions)
}

fn duplicate_column(name: &str) -> Error {
    let message = format!("column \"{name}\" specified more than once");
    Error::new(SqlState::DUPLICATE_COLUMN, message)
}

/// The rest of BACKUP or RESTORE.
fn place(syntax: &mut Syntax, preposition: &str) -> Result<String> {
    syntax.eat("database");
    syntax.expect(preposition)?;
    let (at, path) = (syntax.at(), syntax.string()?);
    if path.is_empty() {
        return Err(error(SqlState::INVALID_PARAMETER, at, "a backup's folder needs a name"));
    }
    syntax.finish().map(|()| path)
}

/// Pools send it to clean a session, in which nothing can have listened.
fn unlisten(syntax: &mut Syntax) -> Result<Statement> {
    syntax.expect_token(Token::Mul)?;
    syntax.finish().map(|()| Statement::Control(Control::Unlisten))
}

fn call(syntax: &mut Syntax, shared: Shared) -> Result<Statement> {
    let name = syntax.name()?;
    if name.value != "load_tpch" {
        let unknown =
            unknown_name(SqlState::UNDEFINED_FUNCTION, "procedure", &name.value, ["load_tpch"]);
        return Err(unknown.at(offset(name.span)));
    }
    let at = syntax.at();
    let scale = match [syntax.next(), syntax.next(), syntax.next()] {
        [Token::LParen, Token::Number(digits, false), Token::RParen] => digits.parse::<f64>().ok(),
        _ => None,
    };
    let scale = scale.filter(|scale| *scale > 0.0 && scale.is_finite()).ok_or_else(|| {
        error(
            SqlState::INVALID_PARAMETER,
            at,
            "load_tpch takes one positive number, the scale factor",
        )
    })?;
    syntax.finish()?;
    Ok(Statement::LoadTpch { scale, schema: shared.names.current_schema()?.to_owned() })
}
