//! DECLARE, FETCH, MOVE and CLOSE. A cursor is a running query, and so only goes forward.

use shardlift_plan::{Result, SqlState};
use sqlparser::tokenizer::Token;

use super::finished;
use crate::binder::{Binder, Shared};
use crate::error::{error, refuse};
use crate::syntax::Syntax;
use crate::{Query, Statement};

#[derive(Clone, Debug)]
pub enum CursorCommand {
    /// One that is held outlasts its transaction's commit.
    Declare {
        name: String,
        is_held: bool,
        query: Box<Query>,
    },
    Fetch {
        name: String,
        count: usize,
        is_move: bool,
    },
    /// `None` stands for `ALL`.
    Close(Option<String>),
}

pub(super) fn declare(syntax: &mut Syntax, mut shared: Shared) -> Result<Statement> {
    let name = syntax.name()?.value;
    while ["insensitive", "asensitive", "no scroll"].iter().any(|words| syntax.eat(words)) {}
    let (at, word) = (syntax.at(), syntax.peek_word(0));
    refuse(at, [(word == Some("scroll"), "SCROLL"), (word == Some("binary"), "a BINARY cursor")])?;
    syntax.expect("cursor")?;
    let is_held = !syntax.eat("without hold") && syntax.eat("with hold");
    syntax.expect("for")?;
    let query = syntax.query()?;
    syntax.finish()?;
    let query = Box::new(finished(Binder::new(&mut shared).query(&query)?, shared));
    Ok(Statement::Cursor(CursorCommand::Declare { name, is_held, query }))
}

pub(super) fn fetch(syntax: &mut Syntax, is_move: bool) -> Result<Statement> {
    _ = syntax.eat("next") || syntax.eat("forward");
    let at = syntax.at();
    let others = ["prior", "first", "last", "absolute", "relative", "backward"];
    let is_direction = syntax.peek_word(0).is_some_and(|word| others.contains(&word))
        && !matches!(syntax.peek(1), Token::EOF | Token::SemiColon);
    let count = match syntax.peek(0) {
        Token::Number(digits, false) => digits.parse().ok(),
        Token::Minus => None,
        _ if is_direction => None,
        _ if syntax.peek_word(0) == Some("all") => Some(usize::MAX),
        _ => return finish_fetch(syntax, 1, is_move),
    };
    syntax.next();
    let count = count.filter(|&count| count > 0).ok_or_else(|| {
        error(SqlState::NOT_SUPPORTED, at, "a cursor can only go forward, by some rows or by ALL")
    })?;
    finish_fetch(syntax, count, is_move)
}

fn finish_fetch(syntax: &mut Syntax, count: usize, is_move: bool) -> Result<Statement> {
    _ = syntax.eat("from") || syntax.eat("in");
    let name = syntax.name()?.value;
    syntax.finish().map(|()| Statement::Cursor(CursorCommand::Fetch { name, count, is_move }))
}

pub(super) fn close(syntax: &mut Syntax) -> Result<Statement> {
    let name = if syntax.eat("all") { None } else { Some(syntax.name()?.value) };
    syntax.finish().map(|()| Statement::Cursor(CursorCommand::Close(name)))
}
