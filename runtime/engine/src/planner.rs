//! Takes one statement through the binder and the optimizer to the nodes, on one snapshot.

use std::sync::Arc;

use shardlift_node::execute::Listing;
use shardlift_node::{Purpose, Run};
use shardlift_optimizer::{self as optimizer, Context, Evaluator, Target};
use shardlift_plan::{ColumnIds, Expr, Fragment, Plan, Settings, Table, Value};
use shardlift_sql::{CreateTable, Query, Statement};
use shardlift_storage::Snapshot;

use crate::database::Engine;
use crate::scope::Scope;
use crate::{Error, Result, Stage};

pub(crate) struct Planner<'a> {
    engine: &'a Engine,
    pub settings: &'a Settings,
    scope: Scope,
}

/// A query, optimized for the client or for the table that gets its rows.
pub(crate) struct Optimized {
    pub plan: Plan,
    pub ids: ColumnIds,
    table: Option<Arc<Table>>,
}

/// A statement printed at some stage.
pub(crate) enum Listed {
    Here(String),
    /// The snapshot keeps the tables until the nodes have reported.
    OnNodes(Run, Arc<Snapshot>),
}

impl<'a> Planner<'a> {
    pub fn new(engine: &'a Engine, settings: &'a Settings) -> Self {
        Self { engine, settings, scope: Scope::new(engine.versions.latest(&engine.cluster)) }
    }

    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.scope.snapshot
    }

    pub fn bind(&self, sql: &str) -> Result<Statement> {
        shardlift_sql::bind(sql, &self.scope)
    }

    /// The table that `create` asks for, with an id of its own, and its first rows.
    pub fn define(&self, create: CreateTable) -> (Arc<Table>, Option<Query>) {
        let CreateTable { name, columns, distribution, query, .. } = create;
        let id = self.engine.versions.new_table_id();
        (Arc::new(Table { id, name, columns, distribution }), query)
    }

    /// Runs `query` on the nodes. Its rows go into `table`, or else to the client.
    pub fn start(&self, query: Query, table: Option<Arc<Table>>) -> Result<Run> {
        let Optimized { plan, table, .. } = self.optimize(query, table)?;
        let fragments = self.cut(plan, table.as_deref())?;
        self.deploy(fragments, table.map_or(Purpose::Read, Purpose::Write))
    }

    /// The plan of a statement that is only to be shown.
    pub fn preview(&self, statement: Statement) -> Result<Optimized> {
        let (table, query) = match statement {
            Statement::Explain(statement) => return self.preview(*statement),
            Statement::Query(query) => (None, Some(query)),
            Statement::Insert { table, query } => (Some(table), Some(query)),
            Statement::CreateTable(create) => {
                let (table, query) = self.define(create);
                (Some(table), query)
            }
            _ => (None, None),
        };
        let unplanned = || Error::unsupported("showing the plan of a statement without a query");
        self.optimize(query.ok_or_else(unplanned)?, table)
    }

    pub fn list(&self, statement: Statement, stage: Stage) -> Result<Listed> {
        let Optimized { plan, ids, table } = self.preview(statement)?;
        let listing = match stage {
            Stage::Plan => return Ok(Listed::Here(optimizer::print_plan(&plan, &ids))),
            Stage::Fragments => None,
            Stage::Pipelines => Some(Listing::Pipelines),
            Stage::Clif => Some(Listing::Clif),
            Stage::Assembly => Some(Listing::Assembly),
        };
        let fragments = self.cut(plan, table.as_deref())?;
        let Some(listing) = listing else {
            return Ok(Listed::Here(optimizer::print_fragments(&fragments, &ids)));
        };
        Ok(Listed::OnNodes(
            self.deploy(fragments, Purpose::List(listing))?,
            self.snapshot().clone(),
        ))
    }

    fn optimize(&self, query: Query, table: Option<Arc<Table>>) -> Result<Optimized> {
        let Query { plan, mut ids, .. } = query;
        let plan = optimizer::optimize(plan, &mut ids, target(table.as_deref()), &self.context())?;
        Ok(Optimized { plan, ids, table })
    }

    fn cut(&self, plan: Plan, table: Option<&Table>) -> Result<Vec<Fragment>> {
        optimizer::cut(plan, target(table), &self.context())
    }

    fn deploy(&self, fragments: Vec<Fragment>, purpose: Purpose) -> Result<Run> {
        self.engine.cluster.deploy(fragments, purpose, self.snapshot().version(), self.settings)
    }

    fn context(&self) -> Context<'_> {
        Context {
            nodes: self.engine.cluster.data_nodes(),
            coordinator_is_the_node: self.engine.cluster.is_embedded(),
            settings: self.settings,
            statistics: &self.scope,
            evaluator: self,
        }
    }
}

impl Evaluator for Planner<'_> {
    fn evaluate(&self, constants: &[Expr]) -> Result<Vec<Option<Value>>> {
        self.engine.cluster.executor().evaluate(constants, self.settings)
    }
}

fn target(table: Option<&Table>) -> Target<'_> {
    table.map_or(Target::Client, Target::Table)
}
