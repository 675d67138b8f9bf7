//! Spreads aggregates over the nodes, and moves part of one below its joins.

use std::mem;

use shardlift_plan::{
    Aggregate, AggregateFunction, AggregatePhase, AggregatePhases, Column, ColumnId, Exchange,
    JoinKind, Operator, Placement, Plan, Result,
};

use super::graph::{Graph, Set};
use super::join::VALUES_PER_NODE;
use super::region::Region;
use super::{Placed, Planner, placement};
use crate::columns::ColumnSet;
use crate::cost;
use crate::expr::{bigint, can_fail, coalesce, interchangeable};
use crate::facts::columns_without_nulls;
use crate::tree::{self, passed};

/// The coordinator merges this many partial groups sooner than another fragment would start.
const MOST_GATHERED: f64 = 4096.0;
/// Aggregating below a join must cut the rows by this factor.
const CLEAR_REDUCTION: f64 = 4.0;

fn key_columns(aggregate: &Aggregate) -> Vec<ColumnId> {
    aggregate.keys.iter().filter_map(|(_, key)| key.as_column()).map(|key| key.id).collect()
}

impl Planner<'_, '_> {
    /// An aggregate directly above groups by the columns `regrouped`.
    pub(super) fn aggregate(
        &mut self,
        mut aggregate: Aggregate,
        input: Plan,
        regrouped: &[ColumnId],
    ) -> Result<Placed> {
        let input = match input.operator {
            Operator::Aggregate(below) => {
                self.aggregate(below, tree::only(input.inputs), &key_columns(&aggregate))?
            }
            _ if self.starts_region(&input) => self.joins(input, Some(&mut aggregate))?,
            _ => self.place(input)?,
        };
        Ok(self.spread(aggregate, input, regrouped))
    }

    /// Chooses the phases of an aggregate, and the exchange that comes with them.
    fn spread(
        &mut self,
        mut aggregate: Aggregate,
        mut input: Placed,
        regrouped: &[ColumnId],
    ) -> Placed {
        // The order of additions shows in a sum of floats, and copies must not differ.
        if aggregate.calls.iter().any(|(column, _)| column.ty.is_float()) {
            input = self.once(input);
        }
        let (estimator, rows) = (&self.statement.estimator, input.rows());
        estimator.lead_with_determining_keys(&mut aggregate, rows);
        let groups = estimator.groups(&aggregate.keys, rows);
        let partial_groups = self.partial_groups(rows, groups);

        let mut is_skewed = false;
        let phases = match self.statement.context.settings.aggregate_phases {
            _ if !input.is_partitioned() => return self.group(input, aggregate, groups),
            _ if aggregate.keys.is_empty() => AggregatePhases::Gather,
            AggregatePhases::Auto => {
                if placement::keeps_together(&input.placement, &key_columns(&aggregate)) {
                    return self.group(input, aggregate, groups);
                }
                let cheapest = self.cheapest_phases(&input, &aggregate, partial_groups);
                let hashed = aggregate.leading_keys.unwrap_or(aggregate.keys.len());
                let hashed = aggregate.keys[..hashed].iter().map(|(_, key)| key);
                is_skewed = cheapest != AggregatePhases::Gather
                    && estimator.is_skewed(hashed, self.cluster.nodes);
                if is_skewed { AggregatePhases::Two } else { cheapest }
            }
            forced => forced,
        };
        let spreading = self.spreading_group_keys(&aggregate, regrouped, rows);
        if phases != AggregatePhases::One {
            let partial = self.split(&mut aggregate);
            input = self.group(input, partial, partial_groups);
        }
        input = if phases == AggregatePhases::Gather {
            self.gathered(input)
        } else {
            let keys =
                spreading.iter().map(|&at| self.as_column(&mut input, &mut aggregate.keys[at].1));
            let keys = keys.collect();
            self.exchange(input, Exchange::Redistribute(keys))
        };
        let mut grouped = self.group(input, aggregate, groups);
        grouped.plan.notes.is_skewed = is_skewed;
        grouped
    }

    /// The positions of the keys to redistribute by. Fewer keys, if they spread the rows evenly,
    /// let more operators above stay where they are: first those of the next aggregate, then one.
    fn spreading_group_keys(
        &self,
        aggregate: &Aggregate,
        regrouped: &[ColumnId],
        rows: f64,
    ) -> Vec<usize> {
        let (estimator, keys, nodes) =
            (&self.statement.estimator, &aggregate.keys, self.cluster.nodes);
        let hashed = 0..aggregate.leading_keys.unwrap_or(keys.len());
        let above = (0..keys.len()).filter(|&at| regrouped.contains(&keys[at].0.id)).collect();
        let values = |at: &usize| estimator.expr(&keys[*at].1, rows).distinct;
        let richest = hashed.clone().max_by(|a, b| values(a).total_cmp(&values(b)));
        let spreads = |chosen: &Vec<usize>| {
            let chosen: Vec<_> = chosen.iter().map(|&at| keys[at].clone()).collect();
            chosen.iter().all(|(_, key)| estimator.is_sampled(key))
                && estimator.groups(&chosen, rows) >= VALUES_PER_NODE * nodes
                && !estimator.is_skewed(chosen.iter().map(|(_, key)| key), nodes)
        };
        let mut fewer = [above, Vec::from_iter(richest)].into_iter();
        fewer.find(|it| keys.len() > 1 && spreads(it)).unwrap_or_else(|| hashed.collect())
    }

    /// How many groups the nodes have between them, if each row is as likely to be on any.
    fn partial_groups(&self, rows: f64, groups: f64) -> f64 {
        let places = groups * self.cluster.nodes;
        (places * -(-rows / places).exp_m1()).max(groups.min(rows))
    }

    fn cheapest_phases(
        &self,
        input: &Placed,
        aggregate: &Aggregate,
        partial_groups: f64,
    ) -> AggregatePhases {
        if partial_groups <= MOST_GATHERED {
            return AggregatePhases::Gather;
        }
        let (estimator, mut read) = (&self.statement.estimator, ColumnSet::default());
        let arguments = aggregate.calls.iter().flat_map(|(_, call)| &call.args);
        aggregate
            .keys
            .iter()
            .map(|(_, key)| key)
            .chain(arguments)
            .for_each(|it| read.add_mentions(it));
        let columns = input.plan.columns().into_iter().filter(|column| read.contains(column.id));
        let (rows, width) =
            (input.rows(), columns.map(|it| estimator.column(it).width).sum::<f64>());
        // A first phase in vain costs little, because it gives up. Sending every row in vain costs much.
        let groups = estimator.fewest_groups(&aggregate.keys, rows);
        let partial_groups = self.partial_groups(rows, groups);
        // After the exchange a node has only its own groups, but before it any.
        let finishing = |rows, width| {
            cost::exchange(rows, width) + cost::aggregate(rows, groups / self.cluster.nodes)
        };
        let counts = aggregate.calls.iter().filter(|(_, call)| call.args.is_empty()).count();
        let twice =
            cost::aggregate(rows, groups) + finishing(partial_groups, width + 8.0 * counts as f64);
        if twice < finishing(rows, width) { AggregatePhases::Two } else { AggregatePhases::One }
    }

    /// Aggregates the rows that each node has.
    fn group(&mut self, mut input: Placed, aggregate: Aggregate, groups: f64) -> Placed {
        let (estimator, rows) = (&mut self.statement.estimator, input.rows());
        estimator.calls(&aggregate.calls, rows, groups);
        estimator.define(&aggregate.keys, groups);
        input.placement = placement::through(&input.placement, &aggregate.keys);
        self.over(input, Operator::Aggregate(aggregate), groups, cost::aggregate(rows, groups))
    }

    /// Returns the first phase, and leaves the second in `aggregate`. Without keys every node sends
    /// a row, so a sum of counts is never NULL.
    fn split(&mut self, aggregate: &mut Aggregate) -> Aggregate {
        let mut partial = Aggregate { phase: AggregatePhase::Partial, ..aggregate.clone() };
        for ((below, _), (column, key)) in partial.keys.iter_mut().zip(&mut aggregate.keys) {
            if key.as_column() != Some(*column) {
                *below = self.statement.another(*column);
            }
            *key = (*below).into();
        }
        for ((below, _), (column, call)) in partial.calls.iter_mut().zip(&mut aggregate.calls) {
            *below = self.statement.another(*column);
            *call = call.merging((*below).into());
        }
        partial
    }

    /// If all calls are over one relation, groups it by its columns that the joins and the keys
    /// read. The joins cannot tell the rows of a group apart, so `aggregate` can merge the groups.
    ///
    /// The arguments must not fail, because they now meet rows that the joins drop. Those over a
    /// padded relation must be columns, so that a padded row counts for `count(*)` alone.
    pub(super) fn aggregate_early(
        &mut self,
        aggregate: &mut Aggregate,
        region: &mut Region,
        graph: &Graph,
    ) -> Result<bool> {
        let Some((index, keys, groups)) = self.early_grouping(aggregate, region, graph) else {
            return Ok(false);
        };
        let known = columns_without_nulls(&region.relations[index].placed.plan, self.statement)?;
        let mut early = tree::aggregate(passed(keys), Vec::new());
        for (column, call) in &mut aggregate.calls {
            let partial = self.statement.another(*column);
            let mut merged = partial.into();
            if call.function == AggregateFunction::Count
                && region.relations[index].kind != JoinKind::Inner
            {
                merged = coalesce(merged, bigint(call.args.is_empty()));
            }
            let mut below = mem::replace(call, call.merging(merged));
            if below.function == AggregateFunction::Count {
                // Before the join has padded it, the column may have no NULL to skip.
                below.args.retain(|arg| !arg.as_column().is_some_and(|it| known.contains(it.id)));
            }
            early.calls.push((partial, below));
        }
        // Rows that the join would move by their one key may as well be merged where they arrive.
        let would_move = early.keys.len() == 1
            && groups * self.cluster.nodes > MOST_GATHERED
            && region.relations.iter().all(|relation| relation.placed.is_partitioned());
        let Placed { plan, placement } = &mut region.relations[index].placed;
        let input = Placed { plan: tree::take(plan), placement: placement.clone() };
        if would_move {
            region.relations[index].placed = self.spread(early, input, &[]);
            return Ok(true);
        }
        let mut groups = groups;
        if input.is_partitioned() && !placement::keeps_together(placement, &key_columns(&early)) {
            early.phase = AggregatePhase::Partial;
            groups = self.partial_groups(input.rows(), groups);
        }
        region.relations[index].placed = self.group(input, early, groups);
        Ok(true)
    }

    /// The relation to group early, its keys and its groups, if that is legal and clearly pays.
    fn early_grouping(
        &self,
        aggregate: &Aggregate,
        region: &Region,
        graph: &Graph,
    ) -> Option<(usize, Vec<Column>, f64)> {
        let arguments = || aggregate.calls.iter().flat_map(|(_, call)| &call.args);
        let relations = &region.relations;
        let index = match arguments().fold(0, |set, arg| set | graph.relations_of(arg)) {
            _ if aggregate.keys.is_empty() => return None,
            0 => (0..relations.len()).max_by(|&a, &b| {
                relations[a].placed.rows().total_cmp(&relations[b].placed.rows())
            })?,
            set if set.is_power_of_two() => set.trailing_zeros() as usize,
            _ => return None,
        };
        let input = &relations[index].placed;
        let is_legal = match relations[index].kind {
            JoinKind::Inner => !arguments().any(can_fail),
            JoinKind::Left => arguments().all(|arg| arg.as_column().is_some()),
            _ => false,
        };
        if !is_legal || input.placement == Placement::Replicated {
            return None;
        }

        let mut read = ColumnSet::default();
        let conditions = relations.iter().flat_map(|relation| &relation.condition);
        let readers = conditions.chain(&region.terms).chain(aggregate.keys.iter().map(|(_, k)| k));
        readers.for_each(|expr| read.add_mentions(expr));
        let mut keys = input.plan.columns();
        keys.retain(|column| read.contains(column.id));
        if keys.is_empty() || !keys.iter().all(|&key| interchangeable(key, key)) {
            return None;
        }

        let (estimator, rows) = (&self.statement.estimator, input.rows());
        let groups = estimator.groups(&passed(keys.iter().copied()), rows);
        let joined = graph.rows(Set::MAX >> (Set::BITS as usize - relations.len())).min(rows);
        let late = cost::probe(joined, groups)
            + cost::aggregate(joined, estimator.groups(&aggregate.keys, joined));
        (groups * CLEAR_REDUCTION <= joined && cost::aggregate(rows, groups) < late)
            .then_some((index, keys, groups))
    }
}
