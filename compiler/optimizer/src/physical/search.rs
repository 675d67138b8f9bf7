//! Finds a region's cheapest bushy join tree.
//!
//! Dynamic programming over connected sets keeps the cheapest tree of each. A larger region is
//! first shrunk greedily, by making the join with the fewest rows.

use shardlift_plan::{Estimate, JoinKind};

use super::graph::{Graph, Set};
use super::join_filters::reducible_work;
use super::movement::{Cluster, Input, Move, Reduction, Shape, Spread};
use super::placement;
use super::region::Relation;

/// The exact search tries 3 to the power of this many pairs.
const MOST_SEARCHED: usize = 10;

/// A bit for each of a graph's first classes.
type Classes = u64;

fn class_bit(class: usize) -> Classes {
    1_u64.checked_shl(class as u32).unwrap_or(0)
}

/// A relation, or a join of two earlier trees.
#[derive(Clone, Copy)]
pub(super) struct Tree {
    pub set: Set,
    neighbours: Set,
    pub rows: f64,
    width: f64,
    cost: f64,
    /// The same with the regret of its last join.
    rank: f64,
    /// The relation whose rows stream through it, or none.
    driver: Set,
    /// The part of the cost that shrinks with the driver's rows.
    streaming: f64,
    spread: Spread,
    /// The classes that it is hashed on. Their order is left to the final choice of exchanges.
    hash: Classes,
    pub join: Option<Step>,
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub inputs: [usize; 2],
    pub kind: JoinKind,
    pub reduction: Reduction,
    pub at_home: [bool; 2],
}

struct Search<'a> {
    graph: &'a Graph,
    cluster: Cluster,
    trees: Vec<Tree>,
    /// The relations that are hashed on some classes.
    hashed: Vec<Tree>,
}

/// Trees that refer to each other by position. The relations come first and the whole region last.
pub(super) fn search(graph: &Graph, relations: &[Relation], cluster: Cluster) -> Vec<Tree> {
    let trees = relations.iter().enumerate().map(|(index, relation)| leaf(graph, index, relation));
    let trees: Vec<_> = trees.collect();
    let hashed = trees.iter().filter(|tree| tree.hash != 0).copied().collect();
    let mut search = Search { graph, cluster, trees, hashed };
    let mut parts: Vec<usize> = (0..relations.len()).collect();
    while parts.len() > MOST_SEARCHED {
        search.join_smallest(&mut parts);
    }
    search.join_optimally(&parts);
    search.trees
}

fn leaf(graph: &Graph, index: usize, relation: &Relation) -> Tree {
    let (plan, placement) = (&relation.placed.plan, &relation.placed.placement);
    let Estimate { rows, width, cost } = plan.estimate;
    let hash = placement::classes(placement).and_then(|positions| {
        let class = |ids: &Vec<_>| ids.iter().find_map(|&id| graph.class_of(id)).map(class_bit);
        positions.iter().try_fold(0, |hash, ids| Some(hash | class(ids)?))
    });
    Tree {
        set: 1 << index,
        neighbours: graph.neighbours[index],
        rows,
        width,
        cost,
        rank: cost,
        driver: 1 << index,
        streaming: reducible_work(plan),
        spread: placement.into(),
        hash: hash.unwrap_or(0),
        join: None,
    }
}

impl Search<'_> {
    fn can_join(&self, left: usize, right: usize) -> bool {
        let (left, right) = (&self.trees[left], &self.trees[right]);
        left.neighbours & right.set != 0 && self.graph.kind(left.set, right.set).is_some()
    }

    fn join_smallest(&mut self, parts: &mut Vec<usize>) {
        let pairs =
            parts.iter().enumerate().flat_map(|(i, &a)| parts[..i].iter().map(move |&b| (a, b)));
        let (rows, a, b) = pairs
            .filter(|&(a, b)| self.can_join(a, b) || self.can_join(b, a))
            .map(|(a, b)| (self.graph.rows(self.trees[a].set | self.trees[b].set), a, b))
            .min_by(|x, y| x.0.total_cmp(&y.0))
            .expect("the graph is connected");
        let ways =
            [(a, b), (b, a)].into_iter().filter_map(|(left, right)| self.join(left, right, rows));
        self.trees.extend(ways.min_by(|x, y| x.rank.total_cmp(&y.rank)));
        parts.retain(|&part| part != a && part != b);
        parts.push(self.trees.len() - 1);
    }

    fn join_optimally(&mut self, parts: &[usize]) {
        // Indexed by a bit for each part.
        let mut best: Vec<Option<u32>> = vec![None; 1 << parts.len()];
        for subset in 1..best.len() {
            if subset.is_power_of_two() {
                best[subset] = Some(parts[subset.trailing_zeros() as usize] as u32);
                continue;
            }
            let (mut cheapest, mut rows) = (None::<Tree>, None);
            let mut half = (subset - 1) & subset;
            while half != 0 {
                if let (Some(left), Some(right)) = (best[half], best[subset ^ half])
                    && let (left, right) = (left as usize, right as usize)
                    && self.can_join(left, right)
                {
                    let set = self.trees[left].set | self.trees[right].set;
                    let rows = *rows.get_or_insert_with(|| self.graph.rows(set));
                    let tree = self.join(left, right, rows);
                    if tree.is_some_and(|tree| cheapest.is_none_or(|other| tree.rank < other.rank))
                    {
                        cheapest = tree;
                    }
                }
                half = (half - 1) & subset;
            }
            best[subset] = cheapest.map(|_| self.trees.len() as u32);
            self.trees.extend(cheapest);
        }
    }

    /// The classes that are keys of a join, and the share of left rows that pass the best filter.
    fn keys(&self, left: &Tree, right: &Tree, kind: JoinKind) -> (Option<Classes>, f64) {
        let (mut keys, mut share) = (None, 1.0_f64);
        for (index, class) in self.graph.classes.iter().enumerate() {
            let joined = if kind == JoinKind::Inner { class.equal } else { class.compared };
            if joined & left.set == 0 || joined & right.set == 0 {
                continue;
            }
            *keys.get_or_insert(0) |= class_bit(index);
            if class.filterable & left.driver != 0 {
                let (mut values, mut domain) = (right.rows, 1.0_f64);
                for member in &class.members {
                    if joined & right.set & 1 << member.relation != 0 {
                        values = values.min(member.profile.distinct);
                    } else if left.driver == 1 << member.relation {
                        domain = member.profile.domain;
                    }
                }
                share = share.min(values / domain);
            }
        }
        (keys, share)
    }

    fn join(&self, left_index: usize, right_index: usize, rows: f64) -> Option<Tree> {
        let (left, right) = (&self.trees[left_index], &self.trees[right_index]);
        let (kind, own_keys) = self.graph.kind(left.set, right.set)?;
        let (keys, share) = self.keys(left, right, kind);
        let has_keys = own_keys
            .unwrap_or_else(|| keys.is_some() || self.graph.has_computed_key(left.set, right.set));
        let (keys, set) = (keys.unwrap_or(0), left.set | right.set);
        let inputs = [left, right].map(|tree| Input {
            rows: tree.rows,
            width: tree.width,
            spread: tree.spread,
            on_keys: tree.hash != 0 && tree.hash & !keys == 0,
            is_at_home: self
                .hashed
                .iter()
                .any(|later| later.hash == tree.hash && later.set & set == 0 && later.rows >= rows),
        });
        let colocated = inputs[0].on_keys && left.hash == right.hash;
        let reduction = Reduction { share, work: left.streaming };
        let way =
            self.cluster.cheapest(&Shape { kind, inputs, has_keys, colocated, rows, reduction });

        let spreads = [way.moves[0].leaves(left.spread), way.moves[1].leaves(right.spread)];
        let hash = match way.moves {
            [Move::Stay, _] if left.spread == Spread::Partitioned => left.hash,
            [_, Move::Stay] if right.spread == Spread::Partitioned => right.hash,
            moves if moves.contains(&Move::Redistribute) => keys,
            _ => 0,
        };
        let width = |tree: &Tree, outputs: bool| if outputs { tree.width } else { 0.0 };
        Some(Tree {
            set,
            neighbours: left.neighbours | right.neighbours,
            rows,
            width: width(left, kind.outputs_left()) + width(right, kind.outputs_right()),
            cost: left.cost + right.cost + way.cost,
            rank: left.cost + right.cost + way.cost + way.regret,
            driver: if kind.outputs_left() { left.driver } else { 0 },
            streaming: way.streaming + way.sending + left.streaming * way.share,
            spread: if spreads[0] == Spread::Replicated { spreads[1] } else { spreads[0] },
            hash,
            join: Some(Step {
                inputs: [left_index, right_index],
                kind,
                reduction,
                at_home: inputs.map(|input| input.is_at_home),
            }),
        })
    }
}
