//! Changes that become the next version together, or not at all.
//!
//! Nodes stage their rows first. Only when all have reported does the coordinator number the next
//! version, tell the nodes, and publish it. Until then no query can ask for that version.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use shardlift_node::{Cluster, Run};
use shardlift_plan::{Table, TableId};
use shardlift_storage::{Catalog, Change, Relation, Snapshot, Statistics, Version};

use crate::database::Engine;
use crate::edit::Edit;
use crate::wait::Deadline;
use crate::{Metrics, Result};

/// The catalog, and which of its older versions are still read.
#[derive(Default)]
pub(crate) struct Versions {
    catalog: Catalog,
    committing: Mutex<()>,
    /// Oldest first.
    superseded: Mutex<VecDeque<Superseded>>,
}

struct Superseded {
    snapshot: Weak<Snapshot>,
    /// The next version, if that dropped a table.
    dropped_at: Option<Version>,
}

/// The form of a command tag.
pub(crate) enum Tag {
    Plain(&'static str),
    Insert,
    Select,
}

pub(crate) struct Transaction {
    tag: Tag,
    /// Keeps the tables that the loads read.
    snapshot: Arc<Snapshot>,
    edits: Vec<Edit>,
    loads: Vec<(Arc<Table>, Run)>,
}

/// Rows that all nodes have staged.
struct Staged {
    table: TableId,
    run: Run,
    statistics: Statistics,
}

impl Transaction {
    pub fn new(tag: Tag, snapshot: &Arc<Snapshot>) -> Self {
        Self { tag, snapshot: snapshot.clone(), edits: Vec::new(), loads: Vec::new() }
    }

    pub fn edit(&mut self, edit: Edit) {
        self.edits.push(edit);
    }

    /// `run` writes to `table`.
    pub fn load(&mut self, table: Arc<Table>, run: Run) {
        self.loads.push((table, run));
    }

    /// Waits for the loads and commits. Gives the command tag and the notices.
    pub fn finish(
        self,
        engine: &Engine,
        deadline: Deadline,
        metrics: &mut Metrics,
    ) -> Result<(String, Vec<String>)> {
        let mut staged = Vec::new();
        for (table, run) in self.loads {
            let reports = deadline.wait(run.finish())?;
            metrics.add(&reports);
            let parts = reports.into_iter().filter_map(|report| report.written);
            let statistics = Statistics::of_nodes(&table.distribution, parts);
            staged.push(Staged { table: table.id, run, statistics });
        }
        drop(self.snapshot);
        let rows: u64 = staged.iter().map(|staged| staged.statistics.rows()).sum();
        let notices = engine.versions.commit(&engine.cluster, &self.edits, staged)?;
        let tag = match self.tag {
            Tag::Plain(tag) => tag.to_owned(),
            Tag::Insert => format!("INSERT 0 {rows}"),
            Tag::Select if notices.is_empty() => format!("SELECT {rows}"),
            Tag::Select => "CREATE TABLE AS".to_owned(),
        };
        Ok((tag, notices))
    }
}

impl Versions {
    /// The nodes keep a version's tables for as long as its snapshot is held.
    pub fn latest(&self, cluster: &Cluster) -> Arc<Snapshot> {
        self.release_unread(cluster);
        self.catalog.snapshot()
    }

    pub fn new_table_id(&self) -> TableId {
        self.catalog.new_table_id()
    }

    fn commit(&self, cluster: &Cluster, edits: &[Edit], loads: Vec<Staged>) -> Result<Vec<String>> {
        let _one_at_a_time = self.committing.lock();
        let current = self.catalog.snapshot();
        let (mut changes, mut notices) = (Vec::new(), Vec::new());
        for edit in edits {
            notices.extend(edit.resolve(&current, &mut changes)?);
        }
        if changes.is_empty() && !notices.is_empty() {
            return Ok(notices);
        }
        let dropped: Vec<_> =
            changes.iter().filter_map(|change| dropped_table(change, &current)).collect();
        let mut runs = Vec::new();
        for Staged { table, run, statistics } in loads {
            run.check_reachable()?;
            changes.push(Change::Append(table, statistics));
            runs.push(run);
        }

        let next = self.catalog.prepare(changes)?;
        let version = next.version();
        runs.into_iter().for_each(|run| run.commit(version));
        dropped.iter().for_each(|&table| cluster.drop_table(table, version));
        self.catalog.publish(next)?;

        let dropped_at = (!dropped.is_empty()).then_some(version);
        let snapshot = Arc::downgrade(&current);
        self.superseded.lock().push_back(Superseded { snapshot, dropped_at });
        drop(current);
        self.release_unread(cluster);
        Ok(notices)
    }

    fn release_unread(&self, cluster: &Cluster) {
        let (mut superseded, mut oldest) = (self.superseded.lock(), None);
        while let Some(unread) = superseded.pop_front_if(|old| old.snapshot.strong_count() == 0) {
            oldest = unread.dropped_at.or(oldest);
        }
        drop(superseded);
        if let Some(oldest) = oldest {
            cluster.release(oldest);
        }
    }
}

fn dropped_table(change: &Change, snapshot: &Snapshot) -> Option<TableId> {
    let Change::Drop(name) = change else { return None };
    let Relation::Table(table) = snapshot.relation(name)? else { return None };
    Some(table.definition().id)
}
