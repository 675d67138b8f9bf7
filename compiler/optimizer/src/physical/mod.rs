//! One walk up the plan that estimates rows, orders joins and places exchanges. They are decided
//! together because the cheapest join order depends on where the rows lie.

mod aggregate;
mod graph;
mod join;
pub(crate) mod join_filters;
mod movement;
mod placement;
mod recursion;
mod region;
mod search;
mod skew;
mod window;

use shardlift_plan::{
    Column, ColumnId, Distribution, Estimate, Exchange, Expr, Limit, Operator, Placement, Plan,
    Repeat, Result, Scan, Site, Sort, Source,
};

use self::movement::Cluster;
use crate::columns::ColumnSet;
use crate::estimate::sane;
use crate::passes::Statement;
use crate::rewrite::limits::rows_read;
use crate::tree::{add_reads, is_volatile, only};
use crate::{Target, cost};

pub(crate) fn run(plan: Plan, statement: &mut Statement) -> Result<Plan> {
    let mut carried = statement.output.iter().map(|column| column.id).collect();
    add_carried(&plan, &mut carried);
    let context = statement.context;
    let cluster = Cluster {
        nodes: context.nodes.max(1) as f64,
        distribution: context.settings.join_distribution,
    };
    let mut planner = Planner { working_rows: None, statement, cluster, carried };
    let placed = planner.place(plan)?;
    Ok(match planner.statement.target {
        Some(target) => planner.deliver(placed, target).plan,
        None => planner.share(placed).plan,
    })
}

/// Adds the columns that are read after their scan's filter.
fn add_carried(plan: &Plan, carried: &mut ColumnSet) {
    if !is_scan_filter(plan) {
        add_reads(&plan.operator, carried);
    }
    plan.inputs.iter().for_each(|input| add_carried(input, carried));
}

fn is_scan_filter(plan: &Plan) -> bool {
    matches!(plan.operator, Operator::Filter(_))
        && matches!(plan.inputs[0].operator, Operator::Scan(_))
        && !is_volatile(&plan.operator)
}

/// A finished subplan, and where its rows lie.
struct Placed {
    plan: Plan,
    placement: Placement,
}

impl Placed {
    fn rows(&self) -> f64 {
        self.plan.estimate.rows
    }

    fn is_partitioned(&self) -> bool {
        !matches!(self.placement, Placement::Single | Placement::Replicated)
    }
}

struct Planner<'s, 'a> {
    statement: &'s mut Statement<'a>,
    cluster: Cluster,
    carried: ColumnSet,
    /// The rows of a round, within the repeated part of a recursion.
    working_rows: Option<f64>,
}

impl Planner<'_, '_> {
    fn place(&mut self, plan: Plan) -> Result<Placed> {
        if self.starts_region(&plan) {
            return self.joins(plan, None);
        }
        let scan_filter = is_scan_filter(&plan);
        match plan.operator {
            Operator::Scan(scan) => self.scan(scan),
            Operator::Filter(terms) if scan_filter => {
                let mut input = only(plan.inputs);
                if let Operator::Scan(scan) = &mut input.operator {
                    scan.filter.extend(terms);
                }
                self.place(input)
            }
            Operator::Filter(terms) if matches!(plan.inputs[0].operator, Operator::Window(_)) => {
                self.filtered_window(only(plan.inputs), terms)
            }
            Operator::Values { ref columns, ref rows } => {
                let rows = rows.len() as f64;
                columns.iter().for_each(|&column| self.statement.estimator.opaque(column, rows));
                Ok(Placed { plan: self.estimated(plan, rows, 0.0), placement: Placement::Single })
            }
            Operator::Aggregate(aggregate) => self.aggregate(aggregate, only(plan.inputs), &[]),
            Operator::UnionAll { columns, inputs } => self.union(columns, inputs, plan.inputs),
            Operator::Recursion { .. } => self.recursion(plan),
            Operator::WorkingTable { .. } => Ok(self.working_table(plan)),
            operator => {
                let input = self.place(only(plan.inputs))?;
                Ok(self.unary(input, operator))
            }
        }
    }

    fn unary(&mut self, mut input: Placed, operator: Operator) -> Placed {
        if is_volatile(&operator) {
            input = self.once(input);
        }
        let rows = input.rows();
        match operator {
            Operator::Filter(terms) => self.filter(input, terms),
            Operator::Sort(sort) => self.sort(input, sort),
            Operator::Limit(limit) => self.limit(input, limit),
            Operator::Window(window) => self.window(input, window),
            Operator::Repeat(repeat) => self.repeat(input, repeat),
            Operator::Project(outputs) => {
                self.statement.estimator.define(&outputs, rows);
                input.placement = placement::through(&input.placement, &outputs);
                self.over(input, Operator::Project(outputs), rows, rows * cost::ROW)
            }
            other => self.over(input, other, rows, 0.0),
        }
    }

    /// Fills in the estimate of an operator that gives `rows` for so much `work` of its own.
    fn estimated(&self, mut plan: Plan, rows: f64, work: f64) -> Plan {
        let cost = work + plan.inputs.iter().map(|input| input.estimate.cost).sum::<f64>();
        let width = self.statement.estimator.width(&plan);
        plan.estimate = Estimate { rows: sane(rows), width, cost };
        plan
    }

    /// Puts an operator that leaves rows where they are on top of `input`.
    fn over(&self, input: Placed, operator: Operator, rows: f64, work: f64) -> Placed {
        Placed { plan: self.estimated(input.plan.then(operator), rows, work), ..input }
    }

    fn exchange(&self, input: Placed, exchange: Exchange) -> Placed {
        let placement = match &exchange {
            Exchange::Gather { .. } => Placement::Single,
            Exchange::Broadcast => Placement::Replicated,
            Exchange::Redistribute(keys) => placement::hashed(keys.iter().copied()),
            Exchange::Skewed(skewed) => placement::of_skewed(skewed),
        };
        let Estimate { rows, width, .. } = input.plan.estimate;
        let work = match exchange {
            Exchange::Broadcast => cost::broadcast(rows, width, self.cluster.nodes),
            _ => cost::exchange(rows, width),
        };
        self.over(Placed { placement, ..input }, Operator::Exchange(exchange), rows, work)
    }

    fn gathered(&self, input: Placed) -> Placed {
        match input.placement {
            Placement::Single => input,
            _ => self.exchange(input, Exchange::Gather { order: Vec::new() }),
        }
    }

    /// Leaves one copy of each row, for work on which the nodes might not agree.
    fn once(&self, input: Placed) -> Placed {
        if input.placement == Placement::Replicated { self.gathered(input) } else { input }
    }

    fn partitioned(&self, input: Placed) -> Placed {
        match input.is_partitioned() {
            true => input,
            false => self.exchange(input, Exchange::Redistribute(Vec::new())),
        }
    }

    /// The rows of a shared WITH query stay where they are, in one copy.
    fn share(&mut self, input: Placed) -> Placed {
        let input = self.once(input);
        let distribution = || placement::as_distribution(&input.placement, &self.statement.output);
        self.statement.delivered = input.is_partitioned().then(distribution);
        input
    }

    fn deliver(&self, input: Placed, target: Target) -> Placed {
        let table = match target {
            _ if self.statement.context.coordinator_is_the_node => return input,
            Target::Client => return self.gathered(input),
            Target::Table(table) => table,
        };
        match &table.distribution {
            Distribution::Random => self.partitioned(input),
            // The coordinator writes it for all, so that each row has the same id on every node.
            Distribution::Replicated => self.gathered(input),
            Distribution::Hash(positions) => {
                let keys: Vec<_> = positions.iter().map(|&p| self.statement.output[p].id).collect();
                match placement::is_hashed_on(&input.placement, &keys) {
                    true => input,
                    false => self.exchange(input, Exchange::Redistribute(keys)),
                }
            }
        }
    }

    fn scan(&mut self, mut scan: Scan) -> Result<Placed> {
        let (distribution, mut stats) = self.statement.describe(&scan.source)?.clone();
        if let Source::Files(_) | Source::Arrow(_) = scan.source {
            stats = self.statement.context.statistics.examine(&mut scan)?;
        }
        let mut is_single = self.statement.context.coordinator_is_the_node
            || self.statement.context.statistics.is_on_coordinator(&scan.source);
        let estimator = &mut self.statement.estimator;
        estimator.scan(&scan, &stats, &self.carried);
        if let Source::Shared { id, site } = &mut scan.source {
            let shared = &self.statement.shared[id];
            (*site, is_single) = (shared.site, shared.site == Site::Coordinator);
            scan.columns
                .iter()
                .for_each(|(column, at)| estimator.adopt(*column, shared.columns[at]));
        }
        let (placement, shard) = match is_single {
            true => (Placement::Single, None),
            false => {
                (placement::of_scan(&scan, &distribution), placement::shard(&scan, &distribution))
            }
        };
        let all = sane(stats.rows as f64);
        let rows = sane(all * estimator.filter_scan(&mut scan, &stats));
        let work = all * cost::SCAN_TERM * (1 + scan.filter.len()) as f64;
        let mut plan = Plan::new(Operator::Scan(scan), Vec::new());
        plan.notes.shard = shard;
        estimator.thin_out(&plan, all, rows);
        Ok(Placed { plan: self.estimated(plan, rows, work), placement })
    }

    fn filter(&mut self, input: Placed, terms: Vec<Expr>) -> Placed {
        let estimator = &mut self.statement.estimator;
        let all = input.rows();
        let rows = sane(all * terms.iter().map(|term| estimator.apply(term)).product::<f64>());
        estimator.thin_out(&input.plan, all, rows);
        self.over(input, Operator::Filter(terms), rows, all * cost::ROW)
    }

    /// The rows that remain when each node keeps at most `limit`.
    fn rows_within(&self, input: &Placed, limit: Option<u64>) -> f64 {
        let nodes = if input.is_partitioned() { self.cluster.nodes } else { 1.0 };
        limit.map_or(input.rows(), |limit| input.rows().min(limit as f64 * nodes))
    }

    /// Each node sorts its rows, and the coordinator merges them.
    fn sort(&mut self, input: Placed, sort: Sort) -> Placed {
        let (order, limit) = (sort.keys.clone(), sort.limit);
        let (all, rows) = (input.rows(), self.rows_within(&input, limit));
        self.statement.estimator.thin_out(&input.plan, all, rows);
        let sorted = self.over(input, Operator::Sort(sort), rows, cost::sort(all, rows));
        if sorted.placement == Placement::Single {
            return sorted;
        }
        let merged = self.exchange(sorted, Exchange::Gather { order });
        if limit.is_none() { merged } else { self.limit(merged, Limit { offset: 0, count: limit }) }
    }

    /// The offset applies once, on the coordinator. Each node supplies all that might be read.
    fn limit(&mut self, mut input: Placed, limit: Limit) -> Placed {
        let read = rows_read(limit);
        if input.placement != Placement::Single && read.is_some() {
            let rows = self.rows_within(&input, read);
            input = self.over(input, Operator::Limit(Limit { offset: 0, count: read }), rows, 0.0);
        }
        let input = self.gathered(input);
        let rows = sane(self.rows_within(&input, read) - limit.offset as f64);
        self.statement.estimator.thin_out(&input.plan, input.rows(), rows);
        self.over(input, Operator::Limit(limit), rows, 0.0)
    }

    fn repeat(&mut self, input: Placed, repeat: Repeat) -> Placed {
        const USUAL_COPIES: f64 = 10.0;
        let constant = match &input.plan.operator {
            Operator::Project(outputs) => {
                outputs.iter().find(|(column, _)| *column == repeat.count)
            }
            _ => None,
        };
        let copies = constant.and_then(|(_, count)| count.as_literal()?.as_int());
        let copies = copies.map_or(USUAL_COPIES, |copies| copies as f64);
        self.statement.estimator.opaque(repeat.index, copies);
        let rows = input.rows() * copies;
        repeat
            .elements
            .iter()
            .for_each(|(element, _)| self.statement.estimator.opaque(*element, rows));
        self.over(input, Operator::Repeat(repeat), rows, rows * cost::BATCHED_ROW)
    }

    /// Each row must come out once, so replicated inputs meet others as one copy.
    fn union(
        &mut self,
        columns: Vec<Column>,
        sources: Vec<Vec<ColumnId>>,
        inputs: Vec<Plan>,
    ) -> Result<Placed> {
        let inputs = inputs.into_iter().map(|input| self.place(input));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        let placement = if inputs.iter().any(Placed::is_partitioned) {
            inputs = inputs.into_iter().map(|input| self.partitioned(input)).collect();
            placement::of_union(&columns, inputs.iter().map(|input| &input.placement).zip(&sources))
        } else if inputs.iter().all(|input| input.placement == Placement::Replicated) {
            Placement::Replicated
        } else {
            inputs = inputs.into_iter().map(|input| self.gathered(input)).collect();
            Placement::Single
        };
        for (position, &column) in columns.iter().enumerate() {
            self.statement.estimator.union(column, sources.iter().map(|ids| ids[position]));
        }
        let rows = inputs.iter().map(Placed::rows).sum();
        let inputs = inputs.into_iter().map(|input| input.plan).collect();
        let plan = Plan::new(Operator::UnionAll { columns, inputs: sources }, inputs);
        Ok(Placed { plan: self.estimated(plan, rows, rows * cost::BATCHED_ROW), placement })
    }
}
