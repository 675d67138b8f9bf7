//! What a statement knows of its session, besides the settings.

use std::sync::Arc;

use shardlift_sql::{Argument, PreparedStatements};

use crate::users::Login;

#[derive(Clone)]
pub(crate) struct Caller {
    pub login: Login,
    pub prepared: Arc<PreparedStatements>,
    /// Of the statement that is being run.
    pub arguments: Vec<Argument>,
}

impl Caller {
    pub fn new(login: Login) -> Self {
        Self { login, prepared: Arc::default(), arguments: Vec::new() }
    }
}
