//! Computes a WITH query that is used several times once, unless copies of it are cheaper.
//!
//! Such a query is taken out of the plan, and each use becomes a scan. When filters have come down
//! to those scans, the query is priced both ways: as a copy for each use, under that use's filter,
//! and as one set of rows that all uses read. Rows that a subquery reads twice are shared likewise.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use shardlift_plan::{
    Column, Cte, CteId, DataType, Distribution, Estimate, Expr, Operator, Plan, Result, Scan, Site,
    Source, TableStats,
};

use crate::cost;
use crate::estimate::{Estimator, Profile};
use crate::expr::{is_harmless, substitute};
use crate::passes::{LOWERING, PLACING, Query, REWRITING, Statement};
use crate::rewrite::simplify::disjunction;
use crate::subquery::copy::renamed;
use crate::tree::{any_operator, filter, only, size, take, walk_mut};

/// With more uses, copies are not even priced.
const MOST_COPIES: usize = 16;

/// What the scans of a shared query need to know about it.
pub(crate) struct Description {
    pub table: (Distribution, Arc<TableStats>),
    pub site: Site,
    /// By position.
    pub columns: FxHashMap<usize, Profile>,
}

impl Default for Description {
    fn default() -> Self {
        let table = (Distribution::Random, Arc::default());
        Self { table, site: Site::Coordinator, columns: FxHashMap::default() }
    }
}

pub(crate) struct Body {
    cte: Cte,
    query: Query,
    /// For each output column, the position by which the scans know it.
    positions: Vec<usize>,
    /// Of all its rows and columns.
    estimate: Estimate,
}

/// One scan of a body.
struct Use {
    positions: Vec<usize>,
    /// The terms above it that the body could apply, over the body's columns.
    terms: Vec<Expr>,
}

/// Takes a bound plan through all passes.
pub(crate) fn optimize(mut plan: Plan, statement: &mut Statement) -> Result<Plan> {
    let (mut counts, mut extracted) = (FxHashMap::default(), Vec::new());
    count_uses(&plan, &mut counts);
    if !counts.is_empty() {
        extract(&mut plan, &mut counts, &mut extracted);
    }
    let mut main = Query { output: plan.columns(), plan };
    let target = statement.target.take();
    let mut bodies = Vec::new();
    extracted.into_iter().try_for_each(|body| add(body, &mut bodies, statement))?;
    rewrite(&mut main, &mut bodies, statement)?;

    // Readers are decided before what they read, whose uses they multiply by being copied.
    let mut shared: Vec<Body> = Vec::new();
    while let Some(mut body) = bodies.pop() {
        let readers = shared.iter_mut().map(|reader| &mut reader.query).chain([&mut main]);
        let readers: Vec<_> = readers.filter(|reader| reads(&reader.plan, body.cte.id)).collect();
        let uses: Vec<_> = readers.iter().flat_map(|reader| body.uses_in(&reader.plan)).collect();
        if body.is_best_shared(&uses, statement)? {
            (body.query, body.positions) = body.serving(&uses, statement)?;
            shared.push(body);
            continue;
        }
        for reader in readers {
            body.inline(&mut reader.plan, statement);
            statement.run(REWRITING, reader)?;
        }
    }

    for body in shared.iter_mut().rev() {
        body.query.plan = place(body, body.query.clone(), statement)?;
    }
    (statement.target, statement.estimator) = (target, Estimator::default());
    statement.run(PLACING, &mut main)?;
    attach(&mut main.plan, shared);
    Ok(main.plan)
}

/// Takes `query` through the passes that need no costs, and adds the bodies that they give it.
fn rewrite(query: &mut Query, bodies: &mut Vec<Body>, statement: &mut Statement) -> Result<()> {
    statement.run(LOWERING, query)?;
    for body in std::mem::take(&mut statement.set_aside) {
        add(body, bodies, statement)?;
    }
    statement.run(REWRITING, query)
}

fn add(mut body: Body, bodies: &mut Vec<Body>, statement: &mut Statement) -> Result<()> {
    rewrite(&mut body.query, bodies, statement)?;
    body.estimate = place(&body, body.query.clone(), statement)?.estimate;
    bodies.push(body);
    Ok(())
}

/// Replaces `plan` by a scan of its rows, which are computed once however often that is copied.
pub(crate) fn set_aside(plan: &mut Plan, statement: &mut Statement) {
    const NAME: &str = "read_twice";
    let id = CteId(statement.ids.add(NAME, DataType::Boolean).id.0);
    let cte = Cte { id, name: NAME.into(), materialized: true };
    let body = Body::new(cte, renamed(plan, statement).0);
    *plan = body.scan(plan.columns());
    statement.set_aside.push(body);
}

/// Looks into only one copy of each query, since the others may go.
fn count_uses(plan: &Plan, counts: &mut FxHashMap<CteId, usize>) {
    if let Operator::Cte(cte) = &plan.operator {
        let count = counts.entry(cte.id).or_default();
        *count += 1;
        if *count > 1 {
            return;
        }
    }
    plan.inputs.iter().for_each(|input| count_uses(input, counts));
}

/// Lists the queries with several uses, each after those that it reads. A listed one's count is 0.
fn extract(plan: &mut Plan, counts: &mut FxHashMap<CteId, usize>, bodies: &mut Vec<Body>) {
    let Operator::Cte(cte) = &plan.operator else {
        return plan.inputs.iter_mut().for_each(|input| extract(input, counts, bodies));
    };
    let (cte, mut copy) = (cte.clone(), only(take(plan).inputs));
    let count = counts.insert(cte.id, 0);
    if count != Some(0) {
        extract(&mut copy, counts, bodies);
    }
    if count == Some(1) {
        *plan = copy;
        return;
    }
    let body = Body::new(cte, copy);
    *plan = body.scan(body.query.output.clone());
    if count != Some(0) {
        bodies.push(body);
    }
}

fn as_scan(operator: &Operator, of: CteId) -> Option<&Scan> {
    match operator {
        Operator::Scan(scan @ Scan { source: Source::Shared { id, .. }, .. }) if *id == of => {
            Some(scan)
        }
        _ => None,
    }
}

fn reads(plan: &Plan, id: CteId) -> bool {
    any_operator(plan, &|operator| as_scan(operator, id).is_some())
}

impl Body {
    fn new(cte: Cte, plan: Plan) -> Self {
        let output = plan.columns();
        let positions = (0..output.len()).collect();
        Self { cte, query: Query { plan, output }, positions, estimate: Estimate::default() }
    }

    fn scan(&self, columns: Vec<Column>) -> Plan {
        let source = Source::Shared { id: self.cte.id, site: Site::Coordinator };
        let columns = columns.into_iter().zip(0..).collect();
        Plan::new(Operator::Scan(Scan::new(source, &self.cte.name, columns)), Vec::new())
    }

    fn uses_in(&self, plan: &Plan) -> Vec<Use> {
        let (mut uses, mut above) = (Vec::new(), &[][..]);
        plan.walk(&mut |plan| {
            if let Some(scan) = as_scan(&plan.operator, self.cte.id) {
                let mut terms: Vec<_> = above.iter().filter(|t| is_harmless(t)).cloned().collect();
                let own = |id| {
                    let (_, position) = scan.columns.iter().find(|(column, _)| column.id == id)?;
                    Some(self.query.output[*position].into())
                };
                terms.iter_mut().for_each(|term| substitute(term, &own));
                uses.push(Use { positions: scan.columns.iter().map(|c| c.1).collect(), terms });
            }
            // The walk reaches a filter's input right after the filter.
            above = if let Operator::Filter(terms) = &plan.operator { terms } else { &[] };
        });
        uses
    }

    /// The query with just the rows and columns that `uses` want, and those columns' positions.
    fn serving(&self, uses: &[Use], statement: &mut Statement) -> Result<(Query, Vec<usize>)> {
        let mut positions: Vec<_> = uses.iter().flat_map(|it| &it.positions).copied().collect();
        positions.sort_unstable();
        positions.dedup();
        let wanted =
            uses.iter().map(|it| (!it.terms.is_empty()).then(|| Expr::all(it.terms.clone())));
        let terms = Vec::from_iter(wanted.collect::<Option<_>>().map(disjunction));
        let mut query = Query {
            plan: filter(self.query.plan.clone(), terms),
            output: positions.iter().map(|&position| self.query.output[position]).collect(),
        };
        statement.run(REWRITING, &mut query)?;
        Ok((query, positions))
    }

    fn price(&self, uses: &[Use], statement: &mut Statement) -> Result<Estimate> {
        if uses.iter().any(|it| it.terms.is_empty()) {
            return Ok(self.estimate);
        }
        let mut query = self.serving(uses, statement)?.0;
        statement.estimator = Estimator::default();
        statement.run(&PLACING[..1], &mut query)?;
        Ok(query.plan.estimate)
    }

    fn is_best_shared(&self, uses: &[Use], statement: &mut Statement) -> Result<bool> {
        let plan = &self.query.plan;
        if uses.len() < 2 {
            return Ok(false);
        } else if self.cte.materialized
            || uses.len() > MOST_COPIES
            || any_operator(plan, &Operator::may_vary)
        {
            return Ok(true);
        }
        let mut copies = cost::COMPILING * (size(plan) * (uses.len() - 1)) as f64;
        for one in uses.chunks(1) {
            copies += self.price(one, statement)?.cost;
        }
        let once = self.price(uses, statement)?;
        Ok(once.cost + cost::sharing(once.rows, once.width, uses.len()) < copies)
    }

    fn inline(&self, plan: &mut Plan, statement: &mut Statement) {
        walk_mut(plan, &mut |plan| {
            let Some(scan) = as_scan(&plan.operator, self.cte.id) else { return };
            let (copy, renaming) = renamed(&self.query.plan, statement);
            let source = |position: usize| renaming.0[&self.query.output[position].id].into();
            let outputs = scan.columns.iter().map(|&(column, at)| (column, source(at))).collect();
            *plan = copy.then(Operator::Project(outputs));
        });
    }
}

/// Finishes `query`, which has the body's columns, and describes its rows for the body's scans.
fn place(body: &Body, mut query: Query, statement: &mut Statement) -> Result<Plan> {
    statement.estimator = Estimator::default();
    statement.run(&PLACING[..1], &mut query)?;
    let profiles = query.output.iter().map(|&column| statement.estimator.column(column).detached());
    let columns = body.positions.iter().copied().zip(profiles).collect();
    statement.run(&PLACING[1..], &mut query)?;

    let (distribution, site) = match statement.delivered.take() {
        None => (Distribution::Random, Site::Coordinator),
        Some(Distribution::Hash(keys)) => {
            let keys = keys.into_iter().map(|key| body.positions[key]);
            (Distribution::Hash(keys.collect()), Site::AllNodes)
        }
        Some(other) => (other, Site::AllNodes),
    };
    let stats = TableStats { rows: query.plan.estimate.rows as u64, ..TableStats::default() };
    let table = (distribution, Arc::new(stats));
    statement.shared.insert(body.cte.id, Description { table, site, columns });
    Ok(query.plan)
}

/// Puts each body below its first scan, and numbers the scans' columns as the body outputs them.
fn attach(plan: &mut Plan, bodies: Vec<Body>) {
    if bodies.is_empty() {
        return;
    }
    let bodies = bodies.into_iter().map(|it| (it.cte.id, (it.positions, Some(it.query.plan))));
    let mut bodies: FxHashMap<_, _> = bodies.collect();
    walk_mut(plan, &mut |plan| {
        if let Operator::Scan(scan) = &mut plan.operator
            && let Source::Shared { id, .. } = scan.source
            && let Some((positions, body)) = bodies.get_mut(&id)
        {
            for (_, position) in &mut scan.columns {
                *position = positions.partition_point(|other| other < position);
            }
            plan.inputs.extend(body.take());
        }
    });
    add_shared_costs(plan);
}

/// Makes each cost include the bodies below it. Returns theirs.
fn add_shared_costs(plan: &mut Plan) -> f64 {
    let mut added = plan.inputs.iter_mut().map(add_shared_costs).sum();
    if let (Operator::Scan(_), [body]) = (&plan.operator, &plan.inputs[..]) {
        added = body.estimate.cost;
    }
    plan.estimate.cost += added;
    added
}
