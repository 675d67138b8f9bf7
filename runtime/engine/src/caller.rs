//! What a statement knows of its session, besides the settings.

use std::sync::Arc;

use shardlift_node::ArrowTable;
use shardlift_sql::{Argument, PreparedStatements};

use crate::users::Login;

#[derive(Clone)]
pub(crate) struct Caller {
    pub login: Login,
    pub prepared: Arc<PreparedStatements>,
    /// Of the statement that is being run.
    pub arguments: Vec<Argument>,
    pub arrow: Vec<Arc<ArrowTable>>,
}

impl Caller {
    pub fn new(login: Login) -> Self {
        Self { login, prepared: Arc::default(), arguments: Vec::new(), arrow: Vec::new() }
    }

    pub fn arrow_position(&self, name: &str) -> Option<usize> {
        self.arrow.iter().position(|table| table.layout.name() == name)
    }
}
