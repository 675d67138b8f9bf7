//! Takes one statement through the binder and the optimizer to the nodes, on one snapshot.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use shardlift_node::execute::Listing;
use shardlift_node::{Order, Purpose, Run, Tables};
use shardlift_optimizer::{self as optimizer, Context, Evaluator, Statistics, Target};
use shardlift_plan::{
    ColumnDef, ColumnIds, DataType, Expr, Fragment, Operator, Plan, Scan, Settings, Source, Table,
    Value,
};
use shardlift_sql::{Described, Query, Statement, Write};
use shardlift_storage::{Sampling, Snapshot, StoredTable, WritePlan, is_misfit};

use crate::activity::Activity;
use crate::admission::Demand;
use crate::caller::Caller;
use crate::database::Engine;
use crate::edit::write_plan;
use crate::explain::Probe;
use crate::files::Files;
use crate::scope::Scope;
use crate::{Error, Login, Result, SqlState, Stage};

pub(crate) struct Planner<'a> {
    pub engine: &'a Engine,
    pub settings: &'a Settings,
    scope: Scope<'a>,
    /// Absent from the engine's own work, which is never queued.
    activity: Option<Arc<Activity>>,
    /// Watches the statement's query, under EXPLAIN ANALYZE.
    pub probe: RefCell<Option<Probe>>,
}

/// A query, optimized for the client or for the table that gets its rows.
pub(crate) struct Optimized {
    pub plan: Plan,
    pub ids: ColumnIds,
    pub table: Option<Arc<Table>>,
}

/// A statement printed at some stage.
pub(crate) enum Listed {
    Here(String),
    OnNodes(Run),
}

impl<'a> Planner<'a> {
    /// For the engine's own work, which no session has asked for.
    pub fn new(engine: &'a Engine, settings: &'a Settings, snapshot: Arc<Snapshot>) -> Self {
        Self::for_caller(engine, settings, snapshot, Arc::new(Caller::new(Login::administrator())))
    }

    pub fn for_caller(
        engine: &'a Engine,
        settings: &'a Settings,
        snapshot: Arc<Snapshot>,
        caller: Arc<Caller>,
    ) -> Self {
        let scope = Scope::new(engine, snapshot, settings, caller);
        Self { engine, settings, probe: RefCell::default(), scope, activity: None }
    }

    /// Makes its queries a part of a client's statement.
    pub fn on_behalf_of(self, activity: Option<Arc<Activity>>) -> Self {
        Self { activity, ..self }
    }

    pub fn caller(&self) -> &Caller {
        &self.scope.caller
    }

    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.scope.snapshot
    }

    pub fn shards(&self) -> usize {
        self.engine.cluster.shards(self.snapshot())
    }

    pub fn bind(&self, sql: &str) -> Result<Statement> {
        let bound = shardlift_sql::bind_with(sql, &self.caller().arguments, &self.scope);
        bound.map_err(|error| self.files().cause_of(error, sql))
    }

    pub fn describe(&self, sql: &str, declared: &[Option<DataType>]) -> Result<Described> {
        let describe = || {
            let described = shardlift_sql::describe(sql, declared, &self.scope);
            described.map_err(|error| self.files().cause_of(error, sql))
        };
        describe().or_else(|error| match is_misfit(&error) {
            true => {
                self.files().start_over(Sampling::Whole);
                describe()
            }
            false => Err(error),
        })
    }

    pub fn files(&self) -> &Files {
        &self.scope.files
    }

    /// Runs `query` on the nodes, for its rows.
    pub fn read(&self, query: Query) -> Result<Run> {
        let fragments = self.cut(self.optimize(query, None)?.plan, None)?;
        self.deploy(fragments, Purpose::Read, None)
    }

    /// Runs `query` on the nodes, and writes its rows to `table`.
    pub fn load(&self, query: Query, plan: WritePlan, table: Arc<StoredTable>) -> Result<Run> {
        let optimized = self.optimize(query, Some(plan.table.clone()))?;
        self.write(self.cut(optimized.plan, Some(&plan.table))?, plan, table)
    }

    pub fn write(
        &self,
        rows: Vec<Fragment>,
        plan: WritePlan,
        table: Arc<StoredTable>,
    ) -> Result<Run> {
        if self.activity.is_some() && self.engine.rebalances() % 2 == 1 {
            let message = "could not serialize access due to a rebalancing of the cluster";
            return Err(Error::new(SqlState::SERIALIZATION_FAILURE, message)
                .with_hint("Run the transaction again."));
        }
        self.engine.has_written.store(true, Ordering::Relaxed);
        self.deploy(rows, Purpose::Write(Arc::new(plan)), Some(table))
    }

    /// The plan of a statement that is only to be shown.
    pub fn preview(&self, statement: Statement) -> Result<Optimized> {
        let (table, query) = match statement {
            Statement::Explain(explain) => return self.preview(explain.statement),
            Statement::Query(query) => (None, Some(query)),
            Statement::Write(Write { kind, table, query }) => {
                (Some(write_plan(&table, kind).table), Some(query))
            }
            Statement::CreateTable(create) => (Some(create.definition.table), create.query),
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
        Ok(Listed::OnNodes(self.deploy(fragments, Purpose::List(listing), None)?))
    }

    fn optimize(&self, query: Query, table: Option<Arc<Table>>) -> Result<Optimized> {
        let Query { plan, mut ids, .. } = query;
        let mut plan =
            optimizer::optimize(plan, &mut ids, target(table.as_deref()), &self.context())?;
        self.probe.borrow_mut().iter_mut().for_each(|probe| probe.see_plan(&mut plan, &ids));
        Ok(Optimized { plan, ids, table })
    }

    pub fn cut(&self, plan: Plan, table: Option<&Table>) -> Result<Vec<Fragment>> {
        optimizer::cut(plan, target(table), &self.context())
    }

    fn deploy(
        &self,
        fragments: Vec<Fragment>,
        purpose: Purpose,
        written: Option<Arc<StoredTable>>,
    ) -> Result<Run> {
        let tables =
            Tables { read: self.snapshot().clone(), written, arrow: self.caller().arrow.clone() };
        let (mut probe, started) = (self.probe.borrow_mut(), Instant::now());
        probe.iter_mut().for_each(|probe| probe.see_fragments(&fragments));
        let Engine { cluster, admission, .. } = self.engine;
        let mut demand = Demand::of(&fragments, self.shards());
        demand.is_light |= matches!(purpose, Purpose::List(_));
        let mut settings = Settings { is_heavy: !demand.is_light, ..self.settings.clone() };
        self.activity.iter().for_each(|it| settings.allotment = it.group.allotment.clone());
        settings.traces = probe.as_ref().is_some_and(Probe::wants_traces);
        let rows_of = |source: &Source| {
            Statistics::describe(&self.scope, source).map_or(0, |(_, stats)| stats.rows)
        };
        let statement = self.activity.as_ref().map(|activity| activity.id);
        let launch =
            cluster.prepare(Order { fragments, purpose, tables, settings, statement }, rows_of)?;
        let mut run = match &self.activity {
            Some(activity) => activity.start(launch, demand, admission)?,
            None => launch.start()?,
        };
        probe.iter_mut().for_each(|probe| probe.see_run(&mut run, started));
        Ok(run)
    }

    fn context(&self) -> Context<'_> {
        Context {
            nodes: self.shards(),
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

    fn check_wanted(&self) -> Result<()> {
        self.activity.as_ref().map_or(Ok(()), |activity| activity.check_wanted())
    }
}

/// Reads the columns at these positions. The row id follows the table's last column.
pub(crate) fn scan(
    table: &Table,
    positions: impl Iterator<Item = usize>,
    ids: &mut ColumnIds,
) -> Plan {
    let columns = positions.map(|position| match table.columns.get(position) {
        Some(column) => (ids.add(&*column.name, column.ty), position),
        None => (ids.add("row id", DataType::BigInt), position),
    });
    let scan = Scan::new(Source::Table(table.id), &table.name, columns.collect());
    Plan::new(Operator::Scan(scan), Vec::new())
}

/// The query that gives all rows of a source, which has these columns.
pub(crate) fn all_of(source: Source, name: &str, columns: &[ColumnDef]) -> Query {
    let mut ids = ColumnIds::default();
    let read = columns.iter().map(|column| ids.add(&*column.name, column.ty)).zip(0..);
    query(Plan::new(Operator::Scan(Scan::new(source, name, read.collect())), Vec::new()), ids)
}

pub(crate) fn all_rows(table: &Table) -> Query {
    all_of(Source::Table(table.id), &table.name, &table.columns)
}

/// The query that gives all columns of `plan`.
pub(crate) fn query(plan: Plan, ids: ColumnIds) -> Query {
    let output = plan.columns().into_iter().map(|it| (ids.name(it.id).to_string(), it)).collect();
    Query { plan, ids, output }
}

fn target(table: Option<&Table>) -> Target<'_> {
    table.map_or(Target::Client, Target::Table)
}
