//! Brings each partition of a window to one node, and leaves behind the rows that cannot rank.

use shardlift_plan::{
    ColumnId, Comparison, Exchange, Expr, Operator, Plan, Result, Window, WindowFunction,
};

use super::{Placed, Planner, placement};
use crate::cost;
use crate::estimate::sane;
use crate::expr::bigint;
use crate::tree::{only, passed};

/// Ranking on each node first must cut the rows by this factor.
const CLEAR_REDUCTION: f64 = 4.0;

fn partition_keys(window: &Window) -> Vec<ColumnId> {
    window.partition.iter().map(|column| column.id).collect()
}

/// Whether a partition may have rows on several nodes.
fn is_scattered(input: &Placed, window: &Window) -> bool {
    let keys = partition_keys(window);
    input.is_partitioned()
        && (keys.is_empty() || !placement::keeps_together(&input.placement, &keys))
}

impl Planner<'_, '_> {
    pub(super) fn window(&mut self, input: Placed, window: Window) -> Placed {
        let input = match is_scattered(&input, &window) {
            true if !window.partition.is_empty() => {
                self.exchange(input, Exchange::Redistribute(partition_keys(&window)))
            }
            false if input.is_partitioned() => input,
            _ => self.gathered(input),
        };
        self.window_in_place(input, window)
    }

    fn window_in_place(&mut self, input: Placed, window: Window) -> Placed {
        let rows = input.rows();
        for (column, _) in &window.calls {
            self.statement.estimator.opaque(*column, rows);
        }
        self.over(input, Operator::Window(window), rows, cost::sort(rows, rows))
    }

    /// `plan` is a window, and `terms` filter its output.
    pub(super) fn filtered_window(&mut self, plan: Plan, terms: Vec<Expr>) -> Result<Placed> {
        let Operator::Window(window) = plan.operator else { unreachable!("it is a window") };
        let (mut input, mut wanted) = (self.place(only(plan.inputs))?, None);
        if let Some(most) = window.greatest_rank(&terms).filter(|_| is_scattered(&input, &window)) {
            (input, wanted) = self.best_of_each_node(input, &window, most);
        }
        let ranked = self.unary(input, Operator::Window(window));
        let mut filtered = self.unary(ranked, Operator::Filter(terms));
        // The terms' usual share is one of all rows, most of which are gone by now.
        filtered.plan.estimate.rows = wanted.map_or(filtered.rows(), sane);
        Ok(filtered)
    }

    /// Drops the rows that rank beyond `most` even among their own node's, if that clearly pays. Then
    /// it also guesses how many rank within `most` among all.
    ///
    /// The window's calls must all be ranks. A row ranks no better among more rows, and whatever
    /// comes before a row that is wanted is wanted too.
    fn best_of_each_node(
        &mut self,
        input: Placed,
        window: &Window,
        most: u64,
    ) -> (Placed, Option<f64>) {
        use WindowFunction::{DenseRank, Rank, RowNumber};
        // Of these, the first keeps the most rows.
        let call = [DenseRank, Rank, RowNumber]
            .into_iter()
            .find_map(|function| window.calls.iter().find(|(_, call)| call.function == function));
        let Some((column, call)) = call else { return (input, None) };
        let (estimator, all) = (&self.statement.estimator, input.rows());
        let keys = passed(window.sort_keys().iter().map(|key| key.column));
        let peers = if call.function == RowNumber {
            1.0
        } else {
            all / estimator.fewest_groups(&keys, all)
        };
        let ranks = estimator.groups(&keys[..window.partition.len()], all) * most as f64;
        let kept = ranks * peers.max(self.cluster.nodes);
        if kept * CLEAR_REDUCTION > all {
            return (input, None);
        }
        let rank = self.statement.another(*column);
        let calls = vec![(rank, call.clone())];
        let ranked = self.window_in_place(input, Window { calls, ..window.clone() });
        let test = Expr::compare(Comparison::LessOrEqual, rank.into(), bigint(most));
        (
            self.over(ranked, Operator::Filter(vec![test]), kept, all * cost::ROW),
            Some(ranks * peers),
        )
    }
}
