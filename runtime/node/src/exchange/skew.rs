//! Divides rows by a key, some of whose values must not all go to their owner.

use std::sync::Arc;

use arrow_array::{Array, RecordBatch, UInt32Array};
use shardlift_builtins::placement::{ShardMap, hash_rows, hash_values};
use shardlift_plan::{Column, DataType, Result, Skewed};

use super::position;

/// Both inputs of a join know hot values by their hashes, and so agree on any that collide.
#[derive(Clone)]
pub(crate) struct Skew {
    key: (usize, DataType),
    shards: Arc<ShardMap>,
    hot: Vec<u64>,
    spreads_nulls: bool,
    are_copied: bool,
    turn: usize,
}

impl Skew {
    pub fn new(skewed: &Skewed, columns: &[Column], shards: &Arc<ShardMap>) -> Result<Self> {
        let at = position(columns, skewed.key)?;
        let literals = skewed.hot.iter().filter_map(|hot| Some((hot.as_literal()?, hot.ty)));
        let (nulls, values): (Vec<_>, Vec<_>) = literals.partition(|(value, _)| value.is_null());
        Ok(Self {
            key: (at, columns[at].ty),
            shards: shards.clone(),
            hot: values.chunks(1).map(hash_values).collect(),
            spreads_nulls: !nulls.is_empty(),
            are_copied: skewed.are_copied,
            turn: 0,
        })
    }

    /// The rows for each node. Those that may go to any stay at `home`, or are dealt out.
    pub fn split(
        &mut self,
        batch: &RecordBatch,
        home: Option<usize>,
        hashes: &mut Vec<u64>,
    ) -> Vec<UInt32Array> {
        let (key, nodes) = (batch.column(self.key.0), self.shards.nodes());
        hash_rows(&[(key.as_ref(), self.key.1)], batch.num_rows(), hashes);
        let (mut parts, nulls) = (vec![Vec::new(); nodes], key.nulls());
        for (row, hash) in (0..).zip(hashes) {
            let is_null = nulls.is_some_and(|nulls| nulls.is_null(row as usize));
            let is_hot = if is_null { self.spreads_nulls } else { self.hot.contains(hash) };
            if !is_hot {
                parts[self.shards.node_of(*hash)].push(row);
            } else if self.are_copied && !is_null {
                parts.iter_mut().for_each(|part| part.push(row));
            } else {
                self.turn += 1;
                parts[home.unwrap_or(self.turn % nodes)].push(row);
            }
        }
        parts.into_iter().map(UInt32Array::from).collect()
    }
}
