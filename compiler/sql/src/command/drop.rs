//! DROP and TRUNCATE.

use shardlift_plan::{RelationName, Result, SqlState};
use sqlparser::ast::ObjectName;

use crate::binder::Shared;
use crate::error::error;
use crate::names::as_written;
use crate::syntax::{Syntax, name_position};
use crate::{DropKind, Relation, Statement};

pub(super) fn drop(syntax: &mut Syntax, shared: Shared) -> Result<Statement> {
    if syntax.eat("schema") {
        let if_exists = syntax.eat("if exists");
        let names = syntax.list(|syntax| Ok(syntax.name()?.value))?;
        return Ok(Statement::DropSchemas { names, if_exists, cascade: cascade(syntax)? });
    }
    let (kind, noun) = match () {
        _ if syntax.eat("table") => (DropKind::Tables, "table"),
        _ if syntax.eat("view") => (DropKind::Views, "view"),
        _ => return Err(syntax.unexpected()),
    };
    let (if_exists, written) = (syntax.eat("if exists"), syntax.list(Syntax::object_name)?);
    let (cascade, mut names, mut notices) = (cascade(syntax)?, Vec::new(), Vec::new());
    for name in written {
        let (at, text) = (name_position(&name), as_written(&name));
        let missing = format!("{noun} \"{text}\" does not exist");
        match (shared.names.try_find(&name)?, kind) {
            (Some(found @ Relation::Table(_)), DropKind::Tables)
            | (Some(found @ Relation::View(_)), DropKind::Views) => names.push(found.name()),
            (Some(_), _) => {
                return Err(error(
                    SqlState::WRONG_OBJECT_TYPE,
                    at,
                    format!("\"{text}\" is not a {noun}"),
                ));
            }
            (None, _) if if_exists => notices.push(missing + ", skipping"),
            (None, _) => return Err(error(SqlState::UNDEFINED_TABLE, at, missing)),
        }
    }
    Ok(Statement::Drop { kind, names, cascade, notices })
}

pub(super) fn truncate(syntax: &mut Syntax, mut shared: Shared) -> Result<Statement> {
    syntax.eat("table");
    let written = syntax.list(Syntax::object_name)?;
    // No foreign key is enforced, so there is nothing to cascade to.
    cascade(syntax)?;
    tables(&written, &mut shared).map(Statement::Truncate)
}

/// Each name must be a table's.
pub(super) fn tables(written: &[ObjectName], shared: &mut Shared) -> Result<Vec<RelationName>> {
    let names = written.iter().map(|name| match shared.names.find(name)? {
        Relation::Table(table) => Ok(table.name()),
        Relation::View(view) => {
            let message = format!("\"{}\" is not a table", view.name);
            Err(error(SqlState::WRONG_OBJECT_TYPE, name_position(name), message))
        }
    });
    names.collect()
}

/// The end of the statement.
fn cascade(syntax: &mut Syntax) -> Result<bool> {
    let cascade = !syntax.eat("restrict") && syntax.eat("cascade");
    syntax.finish().map(|()| cascade)
}
