//! Window functions.

use serde::{Deserialize, Serialize};

use crate::{AggregateFunction, Column, Comparison, Expr, ExprKind, SortKey};

/// Outputs its input's columns, then the calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub partition: Vec<Column>,
    pub order: Vec<SortKey>,
    /// Rows that agree in so many leading keys of `order` are *peers*. Further keys only break ties.
    pub peer_keys: usize,
    pub calls: Vec<(Column, WindowCall)>,
}

impl Window {
    /// The order in which it needs its input.
    pub fn sort_keys(&self) -> Vec<SortKey> {
        let ascending = |&column| SortKey { column, descending: false, nulls_first: false };
        self.partition.iter().map(ascending).chain(self.order.iter().copied()).collect()
    }

    /// The greatest rank that rows which pass `terms` can have, if the calls are all ranks. Then no
    /// row that passes depends on one with so many different rows before it.
    pub fn greatest_rank(&self, terms: &[Expr]) -> Option<u64> {
        use WindowFunction::{DenseRank, Rank, RowNumber};
        let is_rank =
            |(_, call): &(_, WindowCall)| matches!(call.function, RowNumber | Rank | DenseRank);
        let is_call = |column: &Column| self.calls.iter().any(|(own, _)| own.id == column.id);
        let bound = |term: &Expr| {
            let (ExprKind::Compare(comparison), [rank, most]) = (&term.kind, &term.args[..]) else {
                return None;
            };
            let most = rank.as_column().filter(is_call).and(most.as_literal()?.as_int())?;
            match comparison {
                Comparison::Equal | Comparison::LessOrEqual => u64::try_from(most).ok(),
                Comparison::Less => u64::try_from(most - 1).ok(),
                _ => None,
            }
        };
        let are_ranks = self.peer_keys == self.order.len() && self.calls.iter().all(is_rank);
        terms.iter().filter_map(bound).min().filter(|_| are_ranks)
    }

    /// Numbers the rows of each partition from 1.
    pub fn numbering(partition: Vec<Column>, order: Vec<SortKey>, number: Column) -> Self {
        let call = WindowCall {
            function: WindowFunction::RowNumber,
            args: Vec::new(),
            frame: Frame::default(),
        };
        Self { partition, peer_keys: order.len(), order, calls: vec![(number, call)] }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WindowCall {
    pub function: WindowFunction,
    pub args: Vec<Expr>,
    pub frame: Frame<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    /// Of the number of buckets.
    Ntile,
    /// Of a value, a distance, and what to give where there is no such row.
    Lag,
    Lead,
    /// Of a value, and a position in the frame from 1.
    NthValue,
    LastValue,
    /// Over the frame. Never `Avg`.
    Aggregate(AggregateFunction),
}

/// The rows of its partition that a call sees. `V` is how a bound's value is found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame<V> {
    /// The start and the end, both included.
    pub bounds: [FrameBound<V>; 2],
    pub exclusion: Exclusion,
}

/// Distances are negative before the current row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FrameBound<V> {
    Unbounded,
    Rows(i64),
    /// Counts groups of peers.
    Groups(i64),
    /// As far as this value of the one peer key, to which it is alike.
    Value(V),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exclusion {
    Nothing,
    CurrentRow,
    /// The current row and its peers.
    Group,
    /// Its peers, but not the row itself.
    Ties,
}

/// SQL's default: everything up to the current row's last peer.
impl<V> Default for Frame<V> {
    fn default() -> Self {
        Self {
            bounds: [FrameBound::Unbounded, FrameBound::Groups(0)],
            exclusion: Exclusion::Nothing,
        }
    }
}

impl<V> Frame<V> {
    pub fn map<W>(&self, mut change: impl FnMut(&V) -> W) -> Frame<W> {
        let bounds = self.bounds.each_ref().map(|bound| match bound {
            FrameBound::Unbounded => FrameBound::Unbounded,
            FrameBound::Rows(distance) => FrameBound::Rows(*distance),
            FrameBound::Groups(distance) => FrameBound::Groups(*distance),
            FrameBound::Value(value) => FrameBound::Value(change(value)),
        });
        Frame { bounds, exclusion: self.exclusion }
    }
}
