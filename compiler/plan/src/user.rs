//! Who runs a statement, and what the catalog keeps about those who may log in.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The administrator that every database has. Its password is not kept in the catalog.
pub const DEFAULT_USER: &str = "shardlift";

/// Each may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    /// Changes neither the database nor any file.
    Reader,
    Writer,
    /// Also manages users, and sees and cancels everybody's queries.
    Admin,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub name: Arc<str>,
    pub role: Role,
}

/// The catalog stores it under the names of its fields.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    /// Tells it from an earlier account of the same name.
    pub id: u64,
    pub role: Role,
    /// A SCRAM-SHA-256 verifier in PostgreSQL's form. Nobody can log in without one.
    pub verifier: Option<String>,
}

impl User {
    pub fn is_admin(&self) -> bool {
        self.role == Role::Admin
    }
}

impl Default for User {
    fn default() -> Self {
        Self { name: DEFAULT_USER.into(), role: Role::Admin }
    }
}
