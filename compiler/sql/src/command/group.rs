//! CREATE, ALTER and DROP RESOURCE GROUP, spelled as in StarRocks.

use std::ops::RangeInclusive;

use shardlift_plan::{Result, SqlState};
use sqlparser::tokenizer::Token;

use crate::error::{error, unknown_name};
use crate::syntax::Syntax;

#[derive(Clone, Debug)]
pub enum GroupCommand {
    Create { name: String, if_not_exists: bool, edits: Vec<GroupEdit> },
    Alter { name: String, edits: Vec<GroupEdit> },
    Drop { name: String, if_exists: bool },
}

/// Its number is within the property's range.
#[derive(Clone, Debug)]
pub enum GroupEdit {
    CpuWeight(u32),
    MemoryPercent(u32),
    ConcurrencyLimit(u32),
    QueueLimit(u32),
    AddUser(String),
    DropUser(String),
}

/// A name, the range of its number, the unit that follows that, and the edit.
type Property = (&'static str, RangeInclusive<u32>, &'static str, fn(u32) -> GroupEdit);

const PROPERTIES: [Property; 4] = [
    ("cpu_weight", 1..=100, "", GroupEdit::CpuWeight),
    ("mem_limit", 1..=100, "%", GroupEdit::MemoryPercent),
    ("concurrency_limit", 1..=4096, "", GroupEdit::ConcurrencyLimit),
    ("queue_limit", 0..=100_000, "", GroupEdit::QueueLimit),
];

pub(super) fn command(syntax: &mut Syntax) -> Result<Option<GroupCommand>> {
    let command = if syntax.eat("create resource group") {
        let (if_not_exists, name) = (syntax.eat("if not exists"), syntax.name()?.value);
        let mut edits = clause(syntax, "to", |syntax| user(syntax).map(GroupEdit::AddUser))?;
        edits.extend(clause(syntax, "with", property)?);
        GroupCommand::Create { name, if_not_exists, edits }
    } else if syntax.eat("alter resource group") {
        let name = syntax.name()?.value;
        let mut edits = clause(syntax, "add", |syntax| user(syntax).map(GroupEdit::AddUser))?;
        edits.extend(clause(syntax, "drop", |syntax| user(syntax).map(GroupEdit::DropUser))?);
        edits.extend(clause(syntax, "with", property)?);
        if edits.is_empty() {
            return Err(syntax.unexpected());
        }
        GroupCommand::Alter { name, edits }
    } else if syntax.eat("drop resource group") {
        GroupCommand::Drop { if_exists: syntax.eat("if exists"), name: syntax.name()?.value }
    } else {
        return Ok(None);
    };
    syntax.finish().map(|()| Some(command))
}

/// `word (item, ...), ...`, or nothing.
fn clause(
    syntax: &mut Syntax,
    word: &str,
    item: impl Fn(&mut Syntax) -> Result<GroupEdit>,
) -> Result<Vec<GroupEdit>> {
    if !syntax.eat(word) {
        return Ok(Vec::new());
    }
    let lists = syntax.list(|syntax| {
        syntax.expect_token(Token::LParen)?;
        let items = syntax.list(&item)?;
        syntax.expect_token(Token::RParen).map(|()| items)
    });
    Ok(lists?.concat())
}

fn user(syntax: &mut Syntax) -> Result<String> {
    syntax.expect("user")?;
    syntax.expect_token(Token::Eq)?;
    syntax.plain_text()
}

fn property(syntax: &mut Syntax) -> Result<GroupEdit> {
    let (at, name) = (syntax.at(), syntax.plain_text()?);
    let Some((_, range, unit, edit)) = PROPERTIES.into_iter().find(|it| it.0 == name) else {
        let known = PROPERTIES.map(|it| it.0);
        return Err(unknown_name(SqlState::INVALID_PARAMETER, "property", &name, known).at(at));
    };
    syntax.expect_token(Token::Eq)?;
    let (at, value) = (syntax.at(), syntax.plain_text()?);
    let number = value.strip_suffix(unit).and_then(|digits| digits.parse().ok());
    number.filter(|number| range.contains(number)).map(edit).ok_or_else(|| {
        error(SqlState::INVALID_PARAMETER, at, format!("invalid value for {name}: \"{value}\""))
            .with_hint(format!("Use '{}{unit}' to '{}{unit}'.", range.start(), range.end()))
    })
}
