//! Recursions. They run on the coordinator. In each round the working table streams past join
//! tables, and those that do not depend on it are sent and built only once.

use std::mem;

use shardlift_plan::{Error, Join, JoinKind, Operator, Placement, Plan, Result};

use super::{Placed, Planner};
use crate::cost;
use crate::tree::{both, flipped, take};

const USUAL_ROUNDS: f64 = 10.0;

impl Planner<'_, '_> {
    pub(super) fn recursion(&mut self, plan: Plan) -> Result<Placed> {
        let columns = plan.columns();
        let (first, round) = both(plan.inputs);
        let first = self.place(first)?;
        let outer = self.working_rows.replace(first.rows());
        let round = self.place(round)?;
        self.working_rows = outer;
        let [first, round] = [first, round].map(|input| self.gathered(input).plan);
        if round.working_tables() > 0 && !is_repeatable(&round) {
            return Err(Error::unsupported(
                "a recursive term with rows that come out whatever the working table holds",
            ));
        }
        let rows = first.estimate.rows + USUAL_ROUNDS * round.estimate.rows;
        columns.into_iter().for_each(|column| self.statement.estimator.opaque(column, rows));
        let plan = Plan::new(plan.operator, vec![first, round]);
        Ok(Placed {
            plan: self.estimated(plan, rows, rows * cost::BATCHED_ROW),
            placement: Placement::Single,
        })
    }

    pub(super) fn working_table(&mut self, plan: Plan) -> Placed {
        let rows = self.working_rows.unwrap_or(1.0);
        plan.for_each_output(&mut |column| self.statement.estimator.opaque(column, rows));
        Placed { plan: self.estimated(plan, rows, 0.0), placement: Placement::Single }
    }

    /// If a join is made in each round of a recursion, brings its inputs to the coordinator and
    /// puts the one that changes on the left. Says whether it is such a join.
    pub(super) fn stream_working_table(&self, inputs: &mut [Placed; 2], join: &mut Join) -> bool {
        let changes =
            |input: &Placed| self.working_rows.is_some() && input.plan.working_tables() > 0;
        let (left, right) = (changes(&inputs[0]), changes(&inputs[1]));
        if !left && !right {
            return false;
        }
        for input in inputs.iter_mut() {
            *input = self.gathered(Placed {
                plan: take(&mut input.plan),
                placement: input.placement.clone(),
            });
        }
        if let Some(kind) = flipped(join.kind).filter(|_| !left) {
            inputs.swap(0, 1);
            join.kind = kind;
            join.keys.iter_mut().for_each(|key| mem::swap(&mut key.left, &mut key.right));
        }
        true
    }
}

/// Whether all that is the same in each round ends in a join table that probing leaves unchanged.
fn is_repeatable(plan: &Plan) -> bool {
    use JoinKind::*;
    match &plan.operator {
        Operator::WorkingTable { .. } => true,
        Operator::Join(Join { kind: Inner | Left | Semi | Anti | Single | Mark(_), .. })
            if plan.inputs[1].working_tables() == 0 =>
        {
            is_repeatable(&plan.inputs[0])
        }
        Operator::Exchange(_) | Operator::Recursion { .. } => false,
        _ => !plan.inputs.is_empty() && plan.inputs.iter().all(is_repeatable),
    }
}
