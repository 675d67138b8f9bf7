//! Regions: the joins that may be made in any order.
//!
//! Inner joins commute with each other, and with a left, semi, anti or mark join on their left
//! input. The right input of such a join is an *attached* relation, which may be joined to any set
//! that has the columns of its condition.

use shardlift_plan::{Aggregate, Column, Expr, Join, JoinKey, JoinKind, Operator, Plan, Result};

use super::graph::{Graph, Set};
use super::join::take_keys;
use super::search::{Step, Tree, search};
use super::{Placed, Planner};
use crate::columns::ColumnSet;
use crate::expr::{is_harmless, take};
use crate::tree::{both, is_volatile, only};

pub(super) struct Relation {
    pub placed: Placed,
    /// `Inner` unless it is attached.
    pub kind: JoinKind,
    pub condition: Vec<Expr>,
    /// An inner relation from the left input of the join that attached it.
    pub beside: usize,
}

#[derive(Default)]
pub(super) struct Region {
    pub relations: Vec<Relation>,
    pub terms: Vec<Expr>,
    joins: u32,
}

/// Whether the join may be made earlier than written. One that can fail must not see more rows.
fn is_movable(plan: &Plan) -> bool {
    use JoinKind::*;
    match &plan.operator {
        Operator::Filter(_) => !is_volatile(&plan.operator) && is_movable(&plan.inputs[0]),
        Operator::Join(Join { kind: Inner, .. }) => !is_volatile(&plan.operator),
        Operator::Join(Join { kind: Left | Semi | Anti | Mark(_), condition, .. }) => {
            condition.iter().all(is_harmless)
        }
        _ => false,
    }
}

impl Planner<'_, '_> {
    fn reorders(&self) -> bool {
        self.statement.context.settings.optimizer
    }

    pub(super) fn starts_region(&self, plan: &Plan) -> bool {
        matches!(plan.operator, Operator::Join(_)) || self.reorders() && is_movable(plan)
    }

    /// Plans the region that starts at `plan`. Part of the aggregate `above` may move into it.
    pub(super) fn joins(&mut self, plan: Plan, above: Option<&mut Aggregate>) -> Result<Placed> {
        let (mut region, movable) = (Region::default(), self.reorders() && is_movable(&plan));
        match plan.operator {
            Operator::Join(join) if !movable => {
                let (left, right) = both(plan.inputs);
                self.add(&mut region, left, JoinKind::Inner, Vec::new(), 0)?;
                self.add(&mut region, right, join.kind, join.condition, 0)?;
            }
            _ => self.collect(&mut region, plan)?,
        }
        let mut graph = Graph::new(&mut region.relations, &region.terms, &self.statement.estimator);
        if let Some(aggregate) = above.filter(|_| movable)
            && self.aggregate_early(aggregate, &mut region, &graph)?
        {
            graph = Graph::new(&mut region.relations, &region.terms, &self.statement.estimator);
        }
        let trees = search(&graph, &region.relations, self.cluster);
        let relations = region.relations.into_iter().map(Some).collect();
        let mut builder = Builder { graph: &graph, trees: &trees, relations, terms: region.terms };
        Ok(builder.build(self, trees.len() - 1).0)
    }

    fn collect(&mut self, region: &mut Region, plan: Plan) -> Result<()> {
        let has_room = region.joins + 1 < Set::BITS;
        let movable = has_room && is_movable(&plan);
        match plan.operator {
            Operator::Filter(terms) if movable => {
                self.collect(region, only(plan.inputs))?;
                region.terms.extend(terms);
            }
            Operator::Join(join) if movable => {
                region.joins += 1;
                let ((left, right), first) = (both(plan.inputs), region.relations.len());
                self.collect(region, left)?;
                if join.kind == JoinKind::Inner {
                    self.collect(region, right)?;
                    region.terms.extend(join.condition);
                } else {
                    self.add(region, right, join.kind, join.condition, first)?;
                }
            }
            _ => self.add(region, plan, JoinKind::Inner, Vec::new(), 0)?,
        }
        Ok(())
    }

    fn add(
        &mut self,
        region: &mut Region,
        plan: Plan,
        kind: JoinKind,
        condition: Vec<Expr>,
        beside: usize,
    ) -> Result<()> {
        region.relations.push(Relation { placed: self.place(plan)?, kind, condition, beside });
        Ok(())
    }
}

/// Makes the plan of the tree that the search chose.
struct Builder<'a> {
    graph: &'a Graph,
    trees: &'a [Tree],
    relations: Vec<Option<Relation>>,
    terms: Vec<Expr>,
}

impl Builder<'_> {
    /// Also returns the condition of an attached relation.
    fn build(&mut self, planner: &mut Planner, tree: usize) -> (Placed, Vec<Expr>) {
        let Tree { join, rows, .. } = self.trees[tree];
        let Some(Step { inputs, kind, reduction, at_home }) = join else {
            let relation = self.relations[tree].take().expect("a tree has each relation once");
            return (relation.placed, relation.condition);
        };
        let [(left, mut condition), (right, more)] = inputs.map(|input| self.build(planner, input));
        condition.extend(more);

        let sets = inputs.map(|input| self.trees[input].set);
        let completed = self.graph.completed_terms(sets[0], sets[1]);
        let (mut terms, mut share) = (Vec::new(), 1.0);
        terms.extend(completed.map(|term| take(&mut self.terms[term.position])));
        let mut keys = Vec::new();
        if kind == JoinKind::Inner {
            keys = self.class_keys([&left.plan, &right.plan], sets);
            condition.append(&mut terms);
        }
        terms.iter().for_each(|term| share *= planner.statement.estimator.selectivity(term));
        keys.extend(take_keys(&mut condition, &ColumnSet::of(&right.plan)));

        let least = if kind == JoinKind::Full { left.rows().max(right.rows()) } else { 0.0 };
        let join = Join { kind, keys, condition };
        let joined =
            planner.join([left, right], join, (rows / share).max(least), reduction, at_home);
        (if terms.is_empty() { joined } else { planner.filter(joined, terms) }, Vec::new())
    }

    /// One key for each class on both sides, between its first columns, which are the nearest to
    /// the streaming scans. Further columns of a lone relation are not yet known to be equal.
    fn class_keys(&self, inputs: [&Plan; 2], sets: [Set; 2]) -> Vec<JoinKey> {
        let outputs = inputs.map(Plan::columns);
        let mut keys = Vec::new();
        let crossing =
            self.graph.classes.iter().filter(|c| sets.iter().all(|set| c.equal & set != 0));
        for class in crossing {
            let equal =
                class.members.iter().filter(|member| class.equal & 1 << member.relation != 0);
            let equal: ColumnSet = equal.map(|member| member.column.id).collect();
            let [left, right] = [0, 1].map(|side| {
                let columns =
                    outputs[side].iter().copied().filter(|column| equal.contains(column.id));
                let unchecked = (class.equal & sets[side]).is_power_of_two();
                columns.take(if unchecked { usize::MAX } else { 1 }).collect::<Vec<Column>>()
            });
            let pairs =
                left.iter().map(|&a| (a, right[0])).chain(right[1..].iter().map(|&b| (left[0], b)));
            keys.extend(pairs.map(|(left, right)| JoinKey {
                left: left.into(),
                right: right.into(),
                null_safe: false,
                filter: None,
            }));
        }
        keys
    }
}
