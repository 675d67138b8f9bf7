//! What a statement that changes the database has planned and started.

use std::sync::Arc;

use shardlift_node::Run;
use shardlift_plan::TableId;
use shardlift_storage::{Change, StoredTable};

use crate::database::Engine;
use crate::transaction::Transaction;
use crate::wait::Deadline;
use crate::{Done, Metrics, Result, cluster};

pub(crate) struct Work {
    pub tag: Tag,
    pub notices: Vec<String>,
    /// To the catalog. They come before the loads.
    pub changes: Vec<Change>,
    pub loads: Vec<Load>,
    /// Writes that only measure a table.
    pub measurements: Vec<(Arc<StoredTable>, Run)>,
}

/// The form of a command tag.
pub(crate) enum Tag {
    Plain(&'static str),
    /// Followed by the number of rows added or deleted.
    Counted(&'static str),
}

/// A running write.
pub(crate) struct Load {
    pub table: TableId,
    pub run: Run,
    pub may_repeat_keys: bool,
}

impl Work {
    pub fn new(tag: Tag) -> Self {
        Self {
            tag,
            notices: Vec::new(),
            changes: Vec::new(),
            loads: Vec::new(),
            measurements: Vec::new(),
        }
    }

    /// Waits for the loads, and makes it all a part of `transaction`.
    pub fn finish(
        self,
        engine: &Engine,
        transaction: &mut Transaction,
        deadline: &Deadline,
        mut metrics: Metrics,
    ) -> Result<Done> {
        self.changes.into_iter().try_for_each(|change| transaction.apply(engine, change))?;
        for (table, mut run) in self.measurements {
            let reports = deadline.wait(run.finish())?;
            metrics.add(&reports);
            let written = reports.into_iter().filter_map(|report| report.written);
            transaction.apply(engine, Change::estimate(&table, written.collect()))?;
        }
        let loads = self.loads.into_iter();
        let rows = loads.map(|load| load.finish(engine, transaction, deadline, &mut metrics));
        let rows = rows.sum::<Result<u64>>()?;
        let tag = match self.tag {
            Tag::Plain(tag) => tag.to_owned(),
            Tag::Counted(tag) => format!("{tag} {rows}"),
        };
        Ok(Done { tag, notices: self.notices, metrics })
    }
}

impl Load {
    /// Gives the number of rows added or deleted.
    pub fn finish(
        mut self,
        engine: &Engine,
        transaction: &mut Transaction,
        deadline: &Deadline,
        metrics: &mut Metrics,
    ) -> Result<u64> {
        let reports = deadline.wait(self.run.finish())?;
        metrics.add(&reports);
        let written: Vec<_> = reports.into_iter().filter_map(|report| report.written).collect();
        let table = transaction.snapshot().table(self.table)?;
        let files: Vec<_> = written.iter().flat_map(|it| it.files(table.table())).collect();
        let has_keys = table.definition().keys().next().is_some();
        let change = Change::write(table, written)?;
        cluster::secure(engine, transaction.snapshot().layout(), &files, deadline)?;
        self.run.keep();
        let (added, deleted) = change.rows();
        if added > 0 && has_keys && self.may_repeat_keys {
            transaction.check_keys_at_commit(self.table);
        }
        if added + deleted > 0 {
            transaction.apply(engine, change)?;
        }
        Ok(added.max(deleted))
    }
}
