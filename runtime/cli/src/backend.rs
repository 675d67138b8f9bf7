//! Where statements run: in a database that this process has opened, or on a server.

use shardlift::{Column, Connection, Metrics, Profile, Response, TransactionStatus};

use crate::output::{Batch, Cells, Failure};
use crate::remote::Remote;

pub type Batches<'a> = &'a mut dyn Iterator<Item = shardlift::Result<Batch>>;

/// Takes what a statement gives.
pub trait Audience {
    fn rows(&mut self, columns: &[Column], batches: Batches) -> Result<(), Failure>;

    /// The tag of a statement that returns no rows.
    fn status(&mut self, _tag: &str) -> Result<(), Failure> {
        Ok(())
    }

    fn notice(&mut self, _notice: &str) {}
}

pub enum Backend {
    Local(Box<Connection>),
    Remote(Box<Remote>),
}

/// What is known of a statement that succeeded. A server tells neither.
#[derive(Default)]
pub struct Measured {
    pub metrics: Option<Metrics>,
    pub profile: Option<Profile>,
}

impl Backend {
    pub fn execute(
        &mut self,
        sql: &str,
        is_profiled: bool,
        audience: &mut dyn Audience,
    ) -> Result<Measured, Failure> {
        let (response, profile) = match self {
            Self::Remote(remote) => {
                return remote.execute(sql, audience).map(|()| Measured::default());
            }
            Self::Local(connection) if is_profiled => connection.profile(sql)?,
            Self::Local(connection) => (connection.execute(sql)?, None),
        };
        let metrics = match response {
            Response::Rows(mut rows) => {
                rows.notices().iter().for_each(|notice| audience.notice(notice));
                let columns = rows.columns().to_vec();
                audience.rows(&columns, &mut rows.by_ref().map(|batch| batch.map(Batch::Arrow)))?;
                rows.metrics()
            }
            Response::Done(done) => {
                done.notices.iter().for_each(|notice| audience.notice(notice));
                audience.status(&done.tag)?;
                done.metrics
            }
        };
        Ok(Measured { metrics: Some(metrics), profile })
    }

    pub fn transaction_status(&self) -> TransactionStatus {
        match self {
            Self::Local(connection) => connection.transaction_status(),
            Self::Remote(remote) => remote.transaction_status(),
        }
    }

    pub fn is_lost(&self) -> bool {
        matches!(self, Self::Remote(remote) if remote.is_lost())
    }

    /// The first column of a query that the user did not ask for. If it fails there is nothing,
    /// and the user's transaction does not fail with it.
    pub fn look_up(&mut self, sql: &str) -> Vec<String> {
        let (mut names, status) = (FirstColumn(Vec::new()), self.transaction_status());
        let mut run = |sql| self.execute(sql, false, &mut names).is_ok();
        match status {
            TransactionStatus::Idle => _ = run(sql),
            TransactionStatus::InBlock if run("SAVEPOINT shell_look_up") => {
                run(sql);
                run("ROLLBACK TO shell_look_up");
                run("RELEASE shell_look_up");
            }
            _ => {}
        }
        names.0
    }
}

struct FirstColumn(Vec<String>);

impl Audience for FirstColumn {
    fn rows(&mut self, columns: &[Column], batches: Batches) -> Result<(), Failure> {
        for batch in batches.filter(|_| !columns.is_empty()) {
            let batch = batch?;
            let mut cells = Cells::new(columns, &batch);
            self.0.extend((0..cells.rows()).filter_map(|row| cells.get(row, 0).map(String::from)));
        }
        Ok(())
    }
}
