//! What the optimizer is told about the world outside the plan.

use std::sync::Arc;

use shardlift_plan::{
    Distribution, Expr, Result, Scan, Settings, Source, Table, TableStats, Value,
};

/// The cluster, the session and the snapshot that a statement is planned for.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// How many data nodes there are.
    pub nodes: usize,
    /// Whether the coordinator's own node holds all the data, so that no row needs to move.
    pub coordinator_is_the_node: bool,
    pub settings: &'a Settings,
    pub statistics: &'a dyn Statistics,
    pub evaluator: &'a dyn Evaluator,
}

/// Describes the sources that a plan scans.
pub trait Statistics {
    /// Files and generated tables are [`Distribution::Random`].
    fn describe(&self, source: &Source) -> Result<(Distribution, Arc<TableStats>)>;

    /// Whether only the coordinator can read it.
    fn is_on_coordinator(&self, source: &Source) -> bool {
        matches!(source, Source::Arrow(_))
    }

    /// Looks more closely at the columns of a scan of files or of Arrow data, and may set its promise.
    fn examine(&self, scan: &mut Scan) -> Result<Arc<TableStats>> {
        Ok(self.describe(&scan.source)?.1)
    }
}

/// Computes expressions that mention no column.
pub trait Evaluator {
    /// One value for each expression, or `None` for one that fails.
    fn evaluate(&self, constants: &[Expr]) -> Result<Vec<Option<Value>>>;

    /// Asked between passes. Fails once nobody waits for the plan any more.
    fn check_wanted(&self) -> Result<()> {
        Ok(())
    }
}

/// Who gets a statement's rows.
#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    Client,
    /// The plan's output columns are the table's, in order and of the same types.
    Table(&'a Table),
}
