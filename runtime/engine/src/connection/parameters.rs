//! Statements with parameters. Each run is planned for its values, so nothing is kept between runs.

use std::sync::Arc;

use shardlift_sql::{Argument, CursorCommand, Described, Statement};

use super::Connection;
use crate::planner::Planner;
use crate::{Column, DataType, Response, Result, Rows, statement};

/// What a statement takes and gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// The types of `$1`, `$2` and so on.
    pub parameters: Vec<DataType>,
    /// `None` if it gives no rows. The digits of a decimal may depend on the arguments.
    pub columns: Option<Vec<Column>>,
    /// Whether it is a query, and so changes nothing by starting.
    pub is_query: bool,
}

impl Connection {
    /// Checks a statement without running it. A parameter whose type is not `declared` takes one
    /// from its place.
    pub fn describe(&mut self, sql: &str, declared: &[Option<DataType>]) -> Result<Description> {
        let declared = declared.to_vec();
        let permit = self.permit().for_describing();
        let describe = move |planner: &Planner, sql: &str| {
            let (parameters, bound) = match planner.describe(sql, &declared) {
                Ok(Described { parameters, statement }) => (parameters, statement.map(Ok)),
                Err(error) => (Vec::new(), Some(Err(error))),
            };
            let bound = bound.map(|bound| permit.check(bound)).transpose()?;
            let is_query = matches!(bound, Some(Statement::Query(_)));
            let cursor = match &bound {
                Some(Statement::Cursor(CursorCommand::Fetch { name, is_move: false, .. })) => {
                    Some(name.clone())
                }
                _ => None,
            };
            let columns = bound.map(|bound| statement::columns(planner, bound)).transpose()?;
            Ok((Description { parameters, columns: columns.flatten(), is_query }, cursor))
        };
        let (own, cursor) = self.inspect(sql, describe).inspect_err(|_| self.fail_block())?;
        let columns = cursor.and_then(|name| self.cursor_columns(&name)).or(own.columns);
        Ok(Description { columns, ..own })
    }

    /// Runs one statement with values for `$1`, `$2` and so on.
    ///
    /// ```
    /// use shardlift::{DataType, Database, Options};
    ///
    /// let mut connection = Database::temporary(&Options::default())?.connect();
    /// let sql = "SELECT 1 + $1";
    /// assert_eq!(connection.describe(sql, &[])?.parameters, [DataType::Integer]);
    /// connection.execute_with(sql, vec![41.into()])?;
    /// # Ok::<(), shardlift::Error>(())
    /// ```
    pub fn execute_with(&mut self, sql: &str, arguments: Vec<Argument>) -> Result<Response> {
        Arc::make_mut(&mut self.caller).arguments = arguments;
        let response = self.execute(sql);
        Arc::make_mut(&mut self.caller).arguments = Vec::new();
        response
    }

    /// As [`query`](Self::query), with values for the parameters.
    pub fn query_with(&mut self, sql: &str, arguments: Vec<Argument>) -> Result<Rows> {
        self.execute_with(sql, arguments).map(Response::into_rows)
    }
}
