//! Builds one join of two finished inputs: its keys, its exchanges and its estimates.

use std::mem;

use shardlift_plan::{
    ColumnId, Exchange, Expr, ExprKind, Join, JoinFilterId, JoinKey, JoinKind, Operator, Placement,
    Plan, Skewed,
};

use super::join_filters::Offer;
use super::movement::{Input, Move, Reduction, Shape, drops_unmatched_left};
use super::{Placed, Planner, placement};
use crate::columns::ColumnSet;
use crate::expr::equated;
use crate::tree::{extend, pads};

/// One key with this many values for each node spreads rows evenly enough.
pub(super) const VALUES_PER_NODE: f64 = 64.0;

/// Takes the equalities between the two inputs out of `condition`.
pub(super) fn take_keys(condition: &mut Vec<Expr>, right: &ColumnSet) -> Vec<JoinKey> {
    let mut keys = Vec::new();
    condition.retain_mut(|term| {
        let Some(side) = right_operand(term, right) else { return true };
        let (null_safe, mut operands) =
            (term.kind == ExprKind::NotDistinct, mem::take(&mut term.args));
        let right = operands.remove(side);
        keys.push(JoinKey { left: operands.remove(0), right, null_safe, filter: None });
        false
    });
    keys
}

/// Which operand of an equality is over `right`, if the other is over other columns.
pub(super) fn right_operand(term: &Expr, right: &ColumnSet) -> Option<usize> {
    equated(term).filter(|_| !term.is_volatile())?;
    let has_columns = |expr: &Expr| expr.any(&mut |expr| expr.as_column().is_some());
    (0..2).find(|&side| {
        let (ours, other) = (&term.args[side], &term.args[1 - side]);
        right.touches(ours) && right.covers(ours) && !right.touches(other) && has_columns(other)
    })
}

impl Planner<'_, '_> {
    pub(super) fn join(
        &mut self,
        mut inputs: [Placed; 2],
        mut join: Join,
        rows: f64,
        reduction: Reduction,
        at_home: [bool; 2],
    ) -> Placed {
        let repeats = self.stream_working_table(&mut inputs, &mut join);
        if join.condition.iter().any(Expr::is_volatile) {
            inputs = inputs.map(|input| self.once(input));
        }
        let hash_keys = [0, 1].map(|i| placement::hash_keys(&inputs[i].placement, &join.keys, i));
        let shape = Shape {
            kind: join.kind,
            inputs: [0, 1].map(|side| Input {
                rows: inputs[side].rows(),
                width: inputs[side].plan.estimate.width,
                spread: (&inputs[side].placement).into(),
                on_keys: hash_keys[side].is_some(),
                is_at_home: at_home[side],
            }),
            has_keys: !join.keys.is_empty(),
            colocated: placement::are_colocated(
                &inputs[0].placement,
                &inputs[1].placement,
                &join.keys,
            ),
            rows,
            reduction,
        };
        let way = self.cluster.cheapest(&shape);

        let settled = hash_keys
            .into_iter()
            .zip(way.moves)
            .find_map(|(keys, step)| keys.filter(|_| step == Move::Stay));
        let by = settled.unwrap_or_else(|| self.spreading_keys(&join.keys, inputs[0].rows()));
        let [left, right] = inputs;
        let [on_left, on_right] = self.skew(&join, &by, &shape, way.moves);
        let left = self.moved(left, way.moves[0], on_left, &mut join.keys, &by, 0);
        let right = self.moved(right, way.moves[1], on_right, &mut join.keys, &by, 1);
        if !repeats && self.statement.context.settings.optimizer {
            self.offer_filters(&mut join, left.rows(), &right);
        }

        let placement =
            placement::of_join(join.kind, &left.placement, &right.placement, &join.keys);
        let plan = Plan::new(Operator::Join(join), vec![left.plan, right.plan]);
        self.describe_joined(&plan, rows);
        let work = way.streaming + crate::cost::build(shape.inputs[1].rows, shape.inputs[1].width);
        Placed { plan: self.estimated(plan, rows, work), placement }
    }

    /// One key if it has values enough, since later operators can more often reuse that. Else all.
    fn spreading_keys(&self, keys: &[JoinKey], rows: f64) -> Vec<usize> {
        let values = keys.iter().map(|key| self.statement.estimator.expr(&key.left, rows).distinct);
        match values.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((best, values)) if values >= VALUES_PER_NODE * self.cluster.nodes => vec![best],
            _ => (0..keys.len()).collect(),
        }
    }

    fn moved(
        &mut self,
        mut input: Placed,
        step: Move,
        (hot, are_copied): (Vec<Expr>, bool),
        keys: &mut [JoinKey],
        by: &[usize],
        side: usize,
    ) -> Placed {
        match step {
            _ if !hot.is_empty() => {
                let JoinKey { left, right, .. } = &mut keys[by[0]];
                let key = self.as_column(&mut input, if side == 0 { left } else { right });
                self.exchange(input, Exchange::Skewed(Skewed { key, hot, are_copied }))
            }
            Move::Stay => input,
            Move::Gather => self.gathered(input),
            // Literal rows travel with the plan.
            Move::Broadcast if matches!(input.plan.operator, Operator::Values { .. }) => {
                Placed { placement: Placement::Replicated, ..input }
            }
            Move::Broadcast => self.exchange(input, Exchange::Broadcast),
            Move::Redistribute => {
                let mut ids = Vec::new();
                for &key in by {
                    let JoinKey { left, right, .. } = &mut keys[key];
                    ids.push(self.as_column(&mut input, if side == 0 { left } else { right }));
                }
                self.exchange(input, Exchange::Redistribute(ids))
            }
        }
    }

    /// Makes `expr` a column of `input`, since an exchange hashes only columns.
    pub(super) fn as_column(&mut self, input: &mut Placed, expr: &mut Expr) -> ColumnId {
        if let Some(column) = expr.as_column() {
            return column.id;
        }
        let column = self.statement.ids.add("key", expr.ty);
        let computed = vec![(column, mem::replace(expr, column.into()))];
        self.statement.estimator.define(&computed, input.rows());
        input.plan = extend(crate::tree::take(&mut input.plan), computed);
        column.id
    }

    /// Gives a filter to each key that may have one. The next pass keeps those that are of use.
    fn offer_filters(&mut self, join: &mut Join, left_rows: f64, build: &Placed) {
        let statement = &mut *self.statement;
        for key in join.keys.iter_mut().filter(|_| drops_unmatched_left(join.kind)) {
            if !key.null_safe && key.left.ty.bounds().is_some() && key.left.as_column().is_some() {
                let left = statement.estimator.expr(&key.left, left_rows);
                let right = statement.estimator.expr(&key.right, build.rows());
                key.filter = Some(JoinFilterId(statement.filters.len() as u32));
                statement.filters.push(Offer {
                    share: right.distinct / left.domain.max(right.domain),
                    merging: crate::cost::merging_filter(right.distinct, self.cluster.nodes),
                    is_replicated: build.placement == Placement::Replicated,
                });
            }
        }
    }

    fn describe_joined(&mut self, plan: &Plan, rows: f64) {
        let Operator::Join(join) = &plan.operator else { return };
        let estimator = &mut self.statement.estimator;
        for (input, padded) in plan.inputs.iter().zip(pads(join.kind)) {
            estimator.thin_out(input, input.estimate.rows, rows);
            if padded {
                estimator.pad(input);
            }
        }
        join.kind.mark().into_iter().for_each(|mark| estimator.opaque(mark, rows));
        if matches!(join.kind, JoinKind::Inner | JoinKind::Semi | JoinKind::RightSemi) {
            let pairs =
                join.keys.iter().filter_map(|key| key.left.as_column().zip(key.right.as_column()));
            pairs.for_each(|(left, right)| estimator.equate(plan, left, right));
        }
    }
}
