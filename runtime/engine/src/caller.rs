//! What a statement knows of its session, besides the settings.

use std::sync::Arc;

use shardlift_node::ArrowTable;
use shardlift_plan::{DEFAULT_USER, Settings};
use shardlift_sql::{Argument, PreparedStatements};

use crate::users::Login;

#[derive(Clone)]
pub(crate) struct Caller {
    pub login: Login,
    pub prepared: Arc<PreparedStatements>,
    /// Of the statement that is being run.
    pub arguments: Vec<Argument>,
    /// With the data for its `COPY ... FROM STDIN`.
    pub client_file: Option<String>,
    /// Whether its transaction is.
    pub is_read_only: bool,
    pub session: u64,
    /// What the client calls the database.
    pub database: Arc<str>,
    /// What RESET goes back to.
    pub first_settings: Arc<Settings>,
    pub arrow: Vec<Arc<ArrowTable>>,
}

impl Caller {
    pub fn new(login: Login) -> Self {
        Self {
            login,
            prepared: Arc::default(),
            arguments: Vec::new(),
            arrow: Vec::new(),
            client_file: None,
            is_read_only: false,
            session: 0,
            database: DEFAULT_USER.into(),
            first_settings: Arc::default(),
        }
    }

    pub fn arrow_position(&self, name: &str) -> Option<usize> {
        self.arrow.iter().position(|table| table.layout.name() == name)
    }
}
