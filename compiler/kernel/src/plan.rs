//! Takes a kernel's SQL through the binder and the optimizer, as a query over one table.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_schema::Schema;
use shardlift_builtins::arrow::Foreign;
use shardlift_builtins::function::Host;
use shardlift_builtins::memory::Heap;
use shardlift_optimizer::{Context, Evaluator, Statistics, Target, optimize};
use shardlift_pipeline::{Compiler, Environment, evaluate};
use shardlift_plan::{
    Column, ColumnStats, Distribution, Error, Expr, FileRequest, FragmentId, Operator, Plan,
    RelationName, Result, Settings, Source, TableStats, Value,
};
use shardlift_sql::{Argument, Catalog, Described, File, Query, Relation, Statement};

use crate::Function;

const INPUT: &str = "input";

/// A kernel is compiled once and may run for ever, so it gets the code of a large table.
const ASSUMED_ROWS: f64 = 1e6;

/// What the kernels for all values of the parameters share.
pub struct Template {
    pub sql: String,
    pub input: Foreign,
    functions: Vec<Function>,
    /// Its cache holds their code, which so ends with the last of them.
    compiler: Arc<Compiler>,
}

/// An optimized query, which receives the input's columns at `positions`.
pub struct Planned {
    pub query: Query,
    pub positions: Vec<usize>,
}

impl Template {
    pub fn new(sql: &str, schema: &Schema, functions: &[Function]) -> Result<Self> {
        let (input, compiler) = (Foreign::new(INPUT, schema), Arc::new(Compiler::new()?));
        Ok(Self { sql: sql.to_owned(), input, functions: functions.to_vec(), compiler })
    }

    /// Runs `work`, which walks the plan, with enough stack for it on any thread.
    pub fn compiling<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        const MOST_STACK: usize = 256 << 20;
        // No query is nested more deeply than it is long.
        let per_letter = if cfg!(debug_assertions) { 32 << 10 } else { 4 << 10 };
        let stack = (self.sql.len() + 64).saturating_mul(per_letter).min(MOST_STACK);
        let outcome = stacker::maybe_grow(stack, stack, || catch_unwind(AssertUnwindSafe(work)));
        outcome.unwrap_or_else(|_| Err(Error::internal("the compiler panicked")))
    }

    pub fn environment(&self) -> Environment {
        Environment {
            compiler: self.compiler.clone(),
            memory: Arc::new(Heap),
            can_spill: false,
            stop: Default::default(),
            settings: Settings::default(),
            drivers: 1,
            facts: Default::default(),
            dictionaries: Default::default(),
        }
    }

    /// The query with NULL for each parameter, and how many those are.
    pub fn describe(&self) -> Result<(Query, usize)> {
        let Described { parameters, statement } = shardlift_sql::describe(&self.sql, &[], self)?;
        Ok((query(statement)?, parameters.len()))
    }

    pub fn bind(&self, arguments: &[Argument]) -> Result<Query> {
        query(Some(shardlift_sql::bind_with(&self.sql, arguments, self)?))
    }

    pub fn plan(&self, Query { plan, mut ids, output }: Query) -> Result<Planned> {
        let mut optimized = |optimizer| {
            let context = Context {
                nodes: 1,
                coordinator_is_the_node: true,
                settings: &Settings { optimizer, ..Settings::default() },
                statistics: self,
                evaluator: self,
            };
            optimize(plan.clone(), &mut ids, Target::Client, &context)
        };
        let mut plan = optimized(true)?;
        // It has found that no row matters, but a kernel takes them all the same.
        if scans(&plan) == 0 {
            plan = optimized(false)?;
        }
        if scans(&plan) != 1 {
            return Err(crate::runner::unstreamable());
        }
        let mut positions = Vec::new();
        receive_input(&mut plan, &mut positions);
        positions.iter().try_for_each(|&position| self.input.ty(position).map(drop))?;
        Ok(Planned { query: Query { plan, ids, output }, positions })
    }
}

fn query(statement: Option<Statement>) -> Result<Query> {
    match statement {
        Some(Statement::Query(query)) => match scans(&query.plan) {
            1 => Ok(query),
            0 => Err(Error::unsupported("a kernel that does not read FROM input")),
            _ => Err(Error::unsupported("a kernel that reads its input more than once")),
        },
        _ => Err(Error::unsupported("a kernel that is not a query")),
    }
}

fn scans(plan: &Plan) -> usize {
    let own = usize::from(matches!(plan.operator, Operator::Scan(_)));
    own + plan.inputs.iter().map(scans).sum::<usize>()
}

/// A plan that is fed batches of these columns.
pub fn receive(columns: Vec<Column>) -> Plan {
    let operator = Operator::Receive { from: FragmentId(0), columns, order: Vec::new() };
    let mut plan = Plan::new(operator, Vec::new());
    plan.estimate.rows = ASSUMED_ROWS;
    plan
}

fn receive_input(plan: &mut Plan, positions: &mut Vec<usize>) {
    let Operator::Scan(scan) = &mut plan.operator else {
        return plan.inputs.iter_mut().for_each(|input| receive_input(input, positions));
    };
    positions.extend(scan.columns.iter().map(|(_, position)| *position));
    let terms = std::mem::take(&mut scan.filter);
    *plan = receive(plan.columns());
    if !terms.is_empty() {
        *plan = plan.clone().then(Operator::Filter(terms));
        // Nothing is known of the data, and a filter that is thought to pass half does not branch.
        plan.estimate.rows = ASSUMED_ROWS / 2.0;
    }
}

impl Catalog for Template {
    fn relation(&self, _: &RelationName) -> Option<Relation> {
        None
    }

    fn relation_names(&self) -> Vec<String> {
        vec![INPUT.to_owned()]
    }

    fn file(&self, _: &FileRequest) -> Result<File> {
        Err(Error::unsupported("reading a file in a kernel"))
    }

    fn arrow_table(&self, name: &str) -> Option<File> {
        (name == INPUT).then(|| File { source: Source::Arrow(0), columns: self.input.columns() })
    }

    fn host_function(&self, name: &str) -> Option<&Host> {
        self.functions.iter().map(|function| &*function.0).find(|host| host.name == name)
    }
}

impl Statistics for Template {
    fn describe(&self, _: &Source) -> Result<(Distribution, Arc<TableStats>)> {
        let columns = vec![ColumnStats::default(); self.input.schema().fields().len()];
        let stats = TableStats { rows: ASSUMED_ROWS as u64, exact: false, columns };
        Ok((Distribution::Random, Arc::new(stats)))
    }
}

impl Evaluator for Template {
    fn evaluate(&self, constants: &[Expr]) -> Result<Vec<Option<Value>>> {
        evaluate(constants, &self.environment())
    }
}
