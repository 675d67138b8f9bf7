//! CREATE, ALTER and DROP USER. No error quotes their text, which may hold a password.

use std::borrow::Cow;
use std::fmt;

use shardlift_plan::{Error, Result, Role, SqlState};
use sqlparser::tokenizer::Token;

use crate::Statement;
use crate::syntax::Syntax;

const ROLES: [(&str, Role); 5] = [
    ("superuser", Role::Admin),
    ("nosuperuser", Role::Writer),
    ("read write", Role::Writer),
    ("read only", Role::Reader),
    ("readonly", Role::Reader),
];

/// After one of these first words, `user` or `role` is the name of something else.
const BEFORE_OTHER_NAMES: &[&str] =
    &["copy", "declare", "execute", "from", "prepare", "select", "update", "values", "with"];

#[derive(Clone, Debug)]
pub enum UserCommand {
    Create(String, UserOptions),
    /// `None` stands for the session's user.
    Alter(Option<String>, UserOptions),
    Drop {
        names: Vec<String>,
        if_exists: bool,
    },
}

#[derive(Clone, Default)]
pub struct UserOptions {
    pub role: Option<Role>,
    /// `Some(None)` stands for `PASSWORD NULL`.
    pub password: Option<Option<String>>,
}

impl fmt::Debug for UserOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UserOptions").field("role", &self.role).finish_non_exhaustive()
    }
}

/// Reads nothing if the statement is of another kind.
pub(super) fn user(syntax: &mut Syntax) -> Result<Option<Statement>> {
    let mut eat = |verb| ["user", "role"].iter().any(|noun| syntax.eat(&format!("{verb} {noun}")));
    let command = match ["create", "alter", "drop"].into_iter().find(|verb| eat(*verb)) {
        None => return Ok(None),
        Some("create") => UserCommand::Create(name(syntax)?, options(syntax)?),
        Some("alter") => {
            let is_own = ["current_user", "session_user"].iter().any(|word| syntax.eat(word));
            UserCommand::Alter((!is_own).then(|| name(syntax)).transpose()?, options(syntax)?)
        }
        Some(_) => {
            UserCommand::Drop { if_exists: syntax.eat("if exists"), names: syntax.list(name)? }
        }
    };
    syntax.finish().map_err(|_| usage())?;
    Ok(Some(Statement::User(command)))
}

fn name(syntax: &mut Syntax) -> Result<String> {
    Ok(syntax.name().map_err(|_| usage())?.value)
}

fn options(syntax: &mut Syntax) -> Result<UserOptions> {
    let mut options = UserOptions::default();
    syntax.eat("with");
    loop {
        let is_repeated = if let Some((_, role)) = ROLES.iter().find(|(it, _)| syntax.eat(it)) {
            options.role.replace(*role).is_some()
        } else if syntax.eat("password") || syntax.eat("encrypted password") {
            options.password.replace(password(syntax)?).is_some()
        } else if syntax.eat("login") {
            false
        } else {
            return Ok(options);
        };
        if is_repeated {
            return Err(Error::new(SqlState::SYNTAX_ERROR, "conflicting or redundant options"));
        }
    }
}

fn password(syntax: &mut Syntax) -> Result<Option<String>> {
    if syntax.eat("null") {
        return Ok(None);
    }
    match syntax.next() {
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => Ok(Some(text)),
        Token::DollarQuotedString(text) => Ok(Some(text.value)),
        _ => Err(usage()),
    }
}

fn usage() -> Error {
    Error::new(SqlState::SYNTAX_ERROR, "syntax error in a statement about users").with_hint(
        "Write CREATE USER name PASSWORD '...' [READ ONLY | READ WRITE | SUPERUSER], \
         ALTER USER with the same options, or DROP USER name.",
    )
}

/// Where a password may start in a text of any number of statements. It goes by words alone, so
/// that a statement which is misspelled or cannot be tokenized is covered too.
pub fn password_at(text: &str) -> Option<usize> {
    let is = |word: &str, among: &[&str]| among.iter().any(|it| it.eq_ignore_ascii_case(word));
    let words = text.split(|it: char| !it.is_alphanumeric() && it != '_');
    let mut words = words.filter(|word| !word.is_empty());
    let offset = |word: &str| word.as_ptr().addr() - text.as_ptr().addr();
    let (mut before, mut count) = ("", 0);
    let noun = words.find(|word| {
        let verb = std::mem::replace(&mut before, word);
        count += 1;
        is(word, &["user", "role"])
            && (is(verb, &["create", "alter"]) || count == 2 && !is(verb, BEFORE_OTHER_NAMES))
    })?;
    let quote = text[offset(noun)..].find(['\'', '$']).map(|at| offset(noun) + at);
    let keyword = words.find(|word| is(word, &["password"])).map(|it| offset(it) + it.len());
    quote.into_iter().chain(keyword).min()
}

/// The text as logs, histories and system views may show it: cut where a password may start.
pub fn without_password(text: &str) -> Cow<'_, str> {
    match password_at(text) {
        Some(at) => format!("{} ...", text[..at].trim_end()).into(),
        None => text.into(),
    }
}

/// A client shows the line that an error points at.
pub fn discreet(error: Error, text: &str) -> Error {
    match password_at(text) {
        None => error,
        Some(_) if error.position().is_some() && error.code() == SqlState::SYNTAX_ERROR => usage(),
        Some(_) => error.without_position(),
    }
}
