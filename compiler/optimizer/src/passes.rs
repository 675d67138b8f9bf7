//! The passes in their order, and the state that they share.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use shardlift_plan::{
    Column, ColumnIds, CteId, Distribution, Error, Plan, Result, Source, TableStats,
};

use self::Need::{Needed, Optional};
use crate::estimate::Estimator;
use crate::physical::join_filters::Offer;
use crate::rewrite::{
    aggregates, filters, fold, grouping_sets, limits, outer_joins, projections, prune, raise,
    union_groups, whole_partitions,
};
use crate::{Context, Target, physical, shared, subquery, verify};

pub(crate) struct Statement<'a> {
    pub ids: &'a mut ColumnIds,
    /// The columns that the target wants. Until the last pass a plan may output others as well,
    /// and in any order.
    pub output: Vec<Column>,
    /// `None` while a shared WITH query is planned.
    pub target: Option<Target<'a>>,
    pub context: Context<'a>,
    pub estimator: Estimator,
    /// By their ids.
    pub filters: Vec<Offer>,
    /// The WITH queries that are scanned, as last planned.
    pub shared: FxHashMap<CteId, shared::Description>,
    /// Where the rows of the WITH query just planned lie, unless on the coordinator.
    pub delivered: Option<Distribution>,
    /// What the removal of subqueries has just taken out of a query, to be computed once.
    pub set_aside: Vec<shared::Body>,
    /// How many operators have been copied to remove subqueries.
    pub copied: usize,
    sources: FxHashMap<Source, (Distribution, Arc<TableStats>)>,
}

impl Statement<'_> {
    /// Asks about each source once, because a file has to be opened for it.
    pub fn describe(&mut self, source: &Source) -> Result<&(Distribution, Arc<TableStats>)> {
        if let Source::Shared { id, .. } = source {
            return Ok(&self.shared.entry(*id).or_default().table);
        }
        if !self.sources.contains_key(source) {
            self.sources.insert(source.clone(), self.context.statistics.describe(source)?);
        }
        Ok(&self.sources[source])
    }

    /// Takes one of the statement's queries through `passes`.
    pub fn run(&mut self, passes: &[(&str, Need, Pass)], query: &mut Query) -> Result<()> {
        self.output = std::mem::take(&mut query.output);
        let optimizes = self.context.settings.optimizer;
        for (name, _, pass) in passes.iter().filter(|pass| optimizes || pass.1 == Needed) {
            query.plan = pass(crate::tree::take(&mut query.plan), self)?;
            check(&query.plan, self, name)?;
        }
        query.output = std::mem::take(&mut self.output);
        Ok(())
    }

    /// A new column with the name and type of `column`.
    pub fn another(&mut self, column: Column) -> Column {
        self.ids.add(self.ids.name(column.id).clone(), column.ty)
    }
}

/// The statement's own query, or a WITH query that is planned apart from it.
#[derive(Clone)]
pub(crate) struct Query {
    pub plan: Plan,
    pub output: Vec<Column>,
}

type Pass = fn(Plan, &mut Statement) -> Result<Plan>;

/// Whether a pass also runs under `SET optimizer = off`.
#[derive(PartialEq)]
pub(crate) enum Need {
    Needed,
    Optional,
}

/// Remove what only the binder makes.
pub(crate) const LOWERING: &[(&str, Need, Pass)] = &[
    ("fold constants", Optional, fold::run),
    ("remove subqueries", Needed, subquery::run),
    ("group whole partitions", Optional, whole_partitions::run),
    ("lower aggregates", Needed, aggregates::run),
    ("merge grouping sets", Optional, grouping_sets::run),
];

/// Apply the rules that always pay. They may run again.
pub(crate) const REWRITING: &[(&str, Need, Pass)] = &[
    ("narrow outer joins", Optional, |plan, _| Ok(outer_joins::run(plan))),
    ("push filters", Optional, |plan, _| Ok(filters::run(plan))),
    ("push limits", Optional, |plan, _| Ok(limits::run(plan))),
    ("prune columns", Optional, prune::run),
    ("dissolve projections", Optional, projections::run),
    ("group below unions", Optional, union_groups::run),
    ("raise projections", Optional, |plan, _| Ok(raise::run(plan))),
];

/// Choose by cost.
pub(crate) const PLACING: &[(&str, Need, Pass)] = &[
    ("order joins and place exchanges", Needed, physical::run),
    ("push join filters", Optional, physical::join_filters::run),
    ("replace build keys", Optional, projections::run),
    ("narrow rows", Needed, prune::narrow),
];

/// The cheapest plan found that gives `target` the same rows. Its output columns have the same
/// order and types, but other ids.
///
/// The plan relies on the exact statistics of the snapshot, and is valid for that snapshot only.
pub fn optimize(
    plan: Plan,
    ids: &mut ColumnIds,
    target: Target,
    context: &Context,
) -> Result<Plan> {
    let mut statement = Statement {
        ids,
        output: plan.columns(),
        target: Some(target),
        context: *context,
        estimator: Estimator::default(),
        filters: Vec::new(),
        set_aside: Vec::new(),
        copied: 0,
        shared: FxHashMap::default(),
        delivered: None,
        sources: FxHashMap::default(),
    };
    check(&plan, &statement, "bind")?;
    shared::optimize(plan, &mut statement)
}

fn check(plan: &Plan, statement: &Statement, pass: &str) -> Result<()> {
    statement.context.evaluator.check_wanted()?;
    if !cfg!(debug_assertions) {
        return Ok(());
    }
    verify::verify(plan, &statement.output).map_err(|fault| {
        Error::internal(format!("invalid plan after \"{pass}\": {fault}"))
            .with_detail(crate::print_plan(plan, statement.ids))
    })
}
