//! A session, which runs statements.

use crate::{Error, Response, Result, Rows};

pub struct Connection(pub(crate) ());

/// How far [`Connection::compile`] takes a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Plan,
    Fragments,
    Pipelines,
    Clif,
    Assembly,
}

impl Connection {
    /// Runs one statement. An error's position is a byte offset in `sql`.
    pub fn execute(&mut self, _sql: &str) -> Result<Response> {
        Err(Error::unsupported("running a statement"))
    }

    /// Runs one statement for its rows. One that returns none gives a result without columns.
    pub fn query(&mut self, _sql: &str) -> Result<Rows> {
        Err(Error::unsupported("running a statement"))
    }

    /// Prints one statement at `stage`, without running it.
    pub fn compile(&mut self, _sql: &str, _stage: Stage) -> Result<String> {
        Err(Error::unsupported("compiling a statement"))
    }
}
