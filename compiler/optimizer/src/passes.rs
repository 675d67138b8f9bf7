//! The passes in their order, and the state that they share.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use shardlift_plan::{Column, ColumnIds, Distribution, Error, Plan, Result, Source, TableStats};

use crate::estimate::Estimator;
use crate::rewrite::{aggregates, filters, fold, limits, outer_joins, projections, prune, raise};
use crate::{Context, Target, physical, subquery, verify};

pub(crate) struct Statement<'a> {
    pub ids: &'a mut ColumnIds,
    /// The columns that the target wants. Until the last pass a plan may output others as well,
    /// and in any order.
    pub output: Vec<Column>,
    pub target: Target<'a>,
    pub context: Context<'a>,
    pub estimator: Estimator,
    /// For each join filter, the share of rows thought to pass it.
    pub filter_shares: Vec<f64>,
    /// How many operators have been copied to remove subqueries.
    pub copied: usize,
    sources: FxHashMap<Source, (Distribution, Arc<TableStats>)>,
}

impl Statement<'_> {
    /// Asks about each source once, because a file has to be opened for it.
    pub fn describe(&mut self, source: &Source) -> Result<&(Distribution, Arc<TableStats>)> {
        if !self.sources.contains_key(source) {
            self.sources.insert(source.clone(), self.context.statistics.describe(source)?);
        }
        Ok(&self.sources[source])
    }

    /// A new column with the name and type of `column`.
    pub fn another(&mut self, column: Column) -> Column {
        self.ids.add(self.ids.name(column.id).clone(), column.ty)
    }
}

type Pass = fn(Plan, &mut Statement) -> Result<Plan>;

const PASSES: &[(&str, Pass)] = &[
    ("fold constants", fold::run),
    ("remove subqueries", subquery::run),
    ("lower aggregates", aggregates::run),
    ("narrow outer joins", |plan, _| Ok(outer_joins::run(plan))),
    ("push filters", |plan, _| Ok(filters::run(plan))),
    ("push limits", |plan, _| Ok(limits::run(plan))),
    ("prune columns", prune::run),
    ("dissolve projections", projections::run),
    ("raise projections", |plan, _| Ok(raise::run(plan))),
    ("order joins and place exchanges", physical::run),
    ("push join filters", physical::join_filters::run),
    ("replace build keys", projections::run),
    ("narrow rows", prune::narrow),
];

/// The cheapest plan found that gives `target` the same rows. Its output columns have the same
/// order and types, but other ids.
///
/// The plan relies on the exact statistics of the snapshot, and is valid for that snapshot only.
pub fn optimize(
    mut plan: Plan,
    ids: &mut ColumnIds,
    target: Target,
    context: &Context,
) -> Result<Plan> {
    let mut statement = Statement {
        ids,
        output: plan.columns(),
        target,
        context: *context,
        estimator: Estimator::default(),
        filter_shares: Vec::new(),
        copied: 0,
        sources: FxHashMap::default(),
    };
    check(&plan, &statement, "bind")?;
    for (name, pass) in PASSES {
        plan = pass(plan, &mut statement)?;
        check(&plan, &statement, name)?;
    }
    Ok(plan)
}

fn check(plan: &Plan, statement: &Statement, pass: &str) -> Result<()> {
    if !cfg!(debug_assertions) {
        return Ok(());
    }
    verify::verify(plan, &statement.output).map_err(|fault| {
        Error::internal(format!("invalid plan after \"{pass}\": {fault}"))
            .with_detail(crate::print_plan(plan, statement.ids))
    })
}
