//! `COPY ... FROM STDIN`. The statement runs from its first byte on, so it can be seen, cancelled
//! and timed out while its data arrives.

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use shardlift_node::DiskClaim;
use shardlift_plan::Role;
use shardlift_sql::ClientCopy;

use super::Connection;
use crate::wait::Deadline;
use crate::{Column, Done, Error, Response, Result, users};

/// Is told of the data as it arrives, and says when no more should.
pub struct Upload<'a> {
    deadline: &'a Deadline,
    disk: DiskClaim,
    last_heard: Cell<Instant>,
}

impl Upload<'_> {
    /// Comes before so many bytes are written to a temporary file.
    pub fn add(&self, bytes: usize) -> Result<()> {
        self.check(true).and_then(|()| self.disk.grow(bytes))
    }

    /// Must be called often, also while nothing arrives.
    pub fn check(&self, has_heard: bool) -> Result<()> {
        if has_heard {
            self.last_heard.set(Instant::now());
        }
        self.deadline.activity().inspect(|it| it.stop_if_silent(self.last_heard.get().elapsed()));
        self.deadline.check()
    }
}

#[doc(hidden)]
impl Connection {
    /// The columns that a `COPY ... FROM STDIN` fills. It fails before any data is sent if the
    /// table is missing or the user may not write.
    pub fn import_columns(&mut self, copy: &ClientCopy) -> Result<Vec<Column>> {
        let columns = self.describe(&copy.query, &[])?.columns.unwrap_or_default();
        match self.user().role {
            Role::Reader => Err(users::denied(self.user(), "change the database")),
            _ => Ok(columns),
        }
    }

    /// Runs a `COPY ... FROM STDIN` on the data with which `receive` fills `file`. That may lie
    /// outside the allowed folders. Binary data must be turned into the text format.
    pub fn import(
        &mut self,
        sql: &str,
        file: &Path,
        receive: impl FnOnce(&Upload) -> Result<()>,
    ) -> Result<Done> {
        let path = file.to_string_lossy();
        Arc::make_mut(&mut self.caller).client_file = Some(path.to_string());
        let response = self.watched(sql, false, |this, deadline| {
            let disk = this.database.engine().cluster.executor().claim_temporary_disk();
            let upload = Upload { deadline, disk, last_heard: Instant::now().into() };
            receive(&upload)?;
            // The user's rights may have changed meanwhile.
            this.renew_login()?;
            this.run(sql, deadline).map_err(|error| error.renaming(&path, "STDIN"))
        });
        Arc::make_mut(&mut self.caller).client_file = None;
        match response.inspect_err(|_| self.fail_block())? {
            Response::Done(done) => Ok(done),
            Response::Rows(_) => Err(Error::internal("a COPY has given rows")),
        }
    }
}
