//! Keeps the common values of a join's key from piling up on one node.
//!
//! The rows of one input that have such a value may lie anywhere if every node gets their
//! partners. For those values the join is then a broadcast join, and must be legal as one. NULLs
//! have no partners, so any join may spread them.

use shardlift_plan::{Expr, Join, Value};

use super::movement::{Move, Shape, Spread, is_legal, spreads};
use super::{Planner, placement};

/// For each input, the values that it does not hash, and whether it copies their rows.
pub(super) type Treatment = [(Vec<Expr>, bool); 2];

impl Planner<'_, '_> {
    /// For a join whose inputs meet by the hash of the keys at the positions `by`.
    pub(super) fn skew(
        &self,
        join: &Join,
        by: &[usize],
        shape: &Shape,
        moves: [Move; 2],
    ) -> Treatment {
        let mut treatment = Treatment::default();
        let &[key] = by else { return treatment };
        if join.keys[key].null_safe || spreads(shape, moves) != [Spread::Partitioned; 2] {
            return treatment;
        }
        let mut hot = [Vec::new(), Vec::new()];
        for side in (0..2).filter(|&side| moves[side] == Move::Redistribute) {
            let operand = placement::operand(&join.keys[key], side);
            let mut after = [Spread::Replicated; 2];
            after[side] = Spread::Partitioned;
            for (value, share) in self.statement.estimator.hot_values(operand, self.cluster.nodes) {
                if value.as_literal() == Some(&Value::Null) {
                    treatment[side].0.push(value);
                } else if is_legal(join.kind, after, false) {
                    hot[side].push((value, share * shape.inputs[side].rows));
                }
            }
        }
        let rows = |side: usize| hot[side].iter().map(|(_, rows)| rows).sum::<f64>();
        let side = usize::from(rows(1) > rows(0));
        if !hot[side].is_empty() {
            let values: Vec<_> = hot[side].drain(..).map(|(value, _)| value).collect();
            treatment[side].0.extend(values.iter().cloned());
            let partners = &mut treatment[1 - side];
            partners.0.extend(values);
            partners.1 = true;
        }
        treatment
    }
}
