//! Arrow data of the embedding program, under names of one session.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use shardlift_builtins::arrow::Foreign;
use shardlift_node::ArrowTable;

use super::Connection;
use crate::{Error, Result, SqlState};

impl Connection {
    /// Lets this session's queries read `batches`, where they lie, as the table `name`. That hides
    /// any stored table, and replaces earlier data of that name.
    pub fn register(
        &mut self,
        name: &str,
        schema: &Schema,
        batches: Vec<RecordBatch>,
    ) -> Result<()> {
        let table = ArrowTable::new(Foreign::new(name, schema), batches)?;
        let tables = &mut Arc::make_mut(&mut self.caller).arrow;
        tables.retain(|it| it.layout.name() != name);
        tables.push(Arc::new(table));
        Ok(())
    }

    /// Queries that are running keep the data until they end.
    pub fn unregister(&mut self, name: &str) -> Result<()> {
        let unknown =
            || Error::new(SqlState::UNDEFINED_TABLE, format!("\"{name}\" is not registered"));
        let position = self.caller.arrow_position(name).ok_or_else(unknown)?;
        Arc::make_mut(&mut self.caller).arrow.remove(position);
        Ok(())
    }
}
