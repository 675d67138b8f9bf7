//! Users: who may log in, and what each may do.

use std::sync::Arc;

use shardlift_plan::{Account, DEFAULT_USER, Role, User};
use shardlift_sql::{Statement, UserCommand, UserOptions};
use shardlift_storage::{Change, Snapshot};

use crate::edit::Editor;
use crate::planner::Planner;
use crate::work::{Tag, Work};
use crate::{Database, Error, Result, SqlState};

const SCRAM: &str = "SCRAM-SHA-256$";

/// As in PostgreSQL, whose clients may cut a longer one.
pub(crate) const MAX_NAME_BYTES: usize = 63;

/// The salt is sent to anybody who names the user.
const MAX_SALT_BYTES: usize = 256;

/// An account as it was when somebody asked to log in.
#[derive(Clone)]
pub struct Login {
    pub(crate) user: User,
    /// `None` for the built-in administrator.
    account: Option<Account>,
}

/// What is kept of a password: a SCRAM-SHA-256 verifier with a new salt, in PostgreSQL's form.
pub fn password_verifier(password: &str) -> String {
    postgres_protocol::password::scram_sha_256(password.as_bytes())
}

impl Database {
    /// The account of this name. The caller checks the password before it
    /// [connects](Self::connect_as).
    #[doc(hidden)]
    pub fn login(&self, name: &str) -> Option<Login> {
        if name == DEFAULT_USER {
            return Some(Login::administrator());
        }
        let account = self.engine().catalog.snapshot().accounts().get(name)?.clone();
        Some(Login { user: User { name: name.into(), role: account.role }, account: Some(account) })
    }
}

impl Login {
    pub(crate) fn administrator() -> Self {
        Self { user: User::default(), account: None }
    }

    /// The built-in administrator has none in the database.
    pub fn verifier(&self) -> Option<&str> {
        self.account.as_ref()?.verifier.as_deref()
    }

    /// Takes over what has been committed about the account, so that a session loses its rights
    /// when its user does.
    pub(crate) fn renew(&mut self, latest: impl FnOnce() -> Arc<Snapshot>) -> Result<()> {
        let Some(Account { id, .. }) = self.account else { return Ok(()) };
        let (latest, name) = (latest(), &self.user.name);
        let account = latest.accounts().get(name).filter(|account| account.id == id);
        let dropped =
            || Error::new(SqlState::INVALID_AUTHORIZATION, format!("user \"{name}\" was dropped"));
        self.user.role = account.ok_or_else(dropped)?.role;
        Ok(())
    }
}

/// Lets a statement through if the user's role allows it.
pub(crate) fn authorize(user: &User, statement: Statement) -> Result<Statement> {
    let refused = match &statement {
        Statement::User(UserCommand::Alter(name, UserOptions { role: None, .. }))
            if name.as_deref().is_none_or(|name| name == &*user.name) =>
        {
            None
        }
        Statement::User(_) if !user.is_admin() => Some("manage users"),
        Statement::ResourceGroup(_) if !user.is_admin() => Some("manage resource groups"),
        Statement::Backup(_) | Statement::Restore(_) if !user.is_admin() => {
            Some("back up or restore the database")
        }
        Statement::Cluster(_) if !user.is_admin() => Some("alter the cluster"),
        _ if user.role != Role::Reader => None,
        Statement::Export { .. } => Some("write files"),
        _ => statement.changes_database().then_some("change the database"),
    };
    refused.map_or(Ok(statement), |what| Err(denied(user, what)))
}

pub(crate) fn denied(user: &User, what: &str) -> Error {
    let message = format!("permission denied: user \"{}\" may not {what}", user.name);
    Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message)
}

pub(crate) fn start(planner: &Planner, command: UserCommand) -> Result<Work> {
    let (accounts, own) = (planner.snapshot().accounts(), &*planner.caller().login.user.name);
    let editor = |tag| Editor::new(planner, Tag::Plain(tag));
    let existing = |name: &str| match accounts.get(name) {
        _ if name == DEFAULT_USER => Err(built_in()),
        Some(account) => Ok(account.clone()),
        None => {
            Err(Error::new(SqlState::UNDEFINED_OBJECT, format!("user \"{name}\" does not exist")))
        }
    };
    match command {
        UserCommand::Create(name, options) => {
            check_new_name(&name, name == DEFAULT_USER || accounts.contains_key(&*name))?;
            let blank = Account { id: rand::random(), role: Role::Writer, verifier: None };
            let mut editor = editor("CREATE ROLE");
            editor.change(Change::account(&name, None, Some(altered(blank, options)?)))?;
            Ok(editor.work)
        }
        UserCommand::Alter(name, options) => {
            let (name, mut editor) = (name.as_deref().unwrap_or(own), editor("ALTER ROLE"));
            let old = existing(name)?;
            editor.change(Change::account(
                name,
                Some(old.clone()),
                Some(altered(old, options)?),
            ))?;
            Ok(editor.work)
        }
        UserCommand::Drop { mut names, if_exists } => {
            let mut editor = editor("DROP ROLE");
            names.sort_unstable();
            names.dedup();
            for name in names {
                match existing(&name) {
                    Err(error) if if_exists && error.code() == SqlState::UNDEFINED_OBJECT => {
                        editor.notice(format!("{error}, skipping"))?;
                    }
                    Ok(_) if name == own => {
                        let message = "current user cannot be dropped";
                        return Err(Error::new(SqlState::OBJECT_IN_USE, message));
                    }
                    old => editor.change(Change::account(&name, Some(old?), None))?,
                }
            }
            Ok(editor.work)
        }
    }
}

fn built_in() -> Error {
    Error::new(SqlState::INSUFFICIENT_PRIVILEGE, format!("user \"{DEFAULT_USER}\" is built in"))
        .with_hint(
            "Its password is SHARDLIFT_PASSWORD, or the one in the database's file \"password\".",
        )
}

fn check_new_name(name: &str, is_taken: bool) -> Result<()> {
    if is_taken {
        let message = format!("user \"{name}\" already exists");
        Err(Error::new(SqlState::DUPLICATE_OBJECT, message))
    } else if name.len() > MAX_NAME_BYTES {
        let message = format!("a user's name can have at most {MAX_NAME_BYTES} bytes");
        Err(Error::new(SqlState::INVALID_PARAMETER, message))
    } else {
        Ok(())
    }
}

fn altered(account: Account, UserOptions { role, password }: UserOptions) -> Result<Account> {
    let verifier = match password {
        Some(password) => password.as_deref().map(verifier_of).transpose()?,
        None => account.verifier,
    };
    Ok(Account { id: account.id, role: role.unwrap_or(account.role), verifier })
}

/// A client may send the verifier in place of the password, as psql's `\password` does.
fn verifier_of(password: &str) -> Result<String> {
    let is_md5 = |hash: &str| hash.len() == 32 && hash.bytes().all(|it| it.is_ascii_hexdigit());
    if password.is_empty() {
        Err(Error::new(SqlState::INVALID_PARAMETER, "a password must not be empty"))
    } else if password.strip_prefix("md5").is_some_and(is_md5) {
        Err(Error::unsupported("a password hashed with MD5"))
    } else if password.starts_with(SCRAM) {
        let malformed = || Error::new(SqlState::INVALID_PARAMETER, "malformed SCRAM verifier");
        Verifier::read(password).map(|_| password.to_owned()).ok_or_else(malformed)
    } else {
        Ok(password_verifier(password))
    }
}

/// The parts of `SCRAM-SHA-256$iterations:salt$stored key:server key`.
#[derive(Clone)]
pub struct Verifier {
    pub iterations: usize,
    pub salt: Vec<u8>,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

impl Verifier {
    pub fn read(text: &str) -> Option<Self> {
        use base64::prelude::{BASE64_STANDARD, Engine};
        let (hashing, keys) = text.strip_prefix(SCRAM)?.split_once('$')?;
        let ((iterations, salt), (stored, server)) =
            (hashing.split_once(':')?, keys.split_once(':')?);
        let key = |text| BASE64_STANDARD.decode(text).ok().filter(|key| key.len() == 32);
        Some(Self {
            iterations: iterations.parse().ok().filter(|&count| count > 0)?,
            salt: BASE64_STANDARD.decode(salt).ok().filter(|salt| salt.len() <= MAX_SALT_BYTES)?,
            stored_key: key(stored)?,
            server_key: key(server)?,
        })
    }
}
