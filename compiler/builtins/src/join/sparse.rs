//! The table for keys that are somewhat too far apart for a bitmap, as one node's share of a dense
//! key is. A coarse bitmap closes the gaps between them, and what remains is ranked like dense keys.

use std::sync::Arc;

use shardlift_plan::{Bounds, Result};

use super::dense::{Dense, Ranks, heads};
use super::partition::Grouped;
use super::{Form, JoinSpec};
use crate::collector::Collected;
use crate::key_set::{Bitmap, Coarse};
use crate::memory::Memory;
use crate::workers::Workers;

pub struct Sparse {
    gaps: Gaps,
    /// Of the keys with their gaps closed.
    closed: Arc<Dense>,
}

#[derive(Clone)]
struct Gaps {
    min: u64,
    shift: u32,
    coarse: Arc<Dense>,
}

impl Gaps {
    /// Whether `key` has its bit in the coarse bitmap, and what it would be if all bits were set.
    #[inline(always)]
    fn close(&self, key: u64) -> (bool, u64) {
        let offset = key.wrapping_sub(self.min);
        let (present, rank) = self.coarse.find(offset >> self.shift);
        (present, (rank as u64) << self.shift | offset & ((1 << self.shift) - 1))
    }
}

impl Ranks for Sparse {
    #[inline(always)]
    fn find(&self, key: u64) -> (bool, usize) {
        let (is_near, closed) = self.gaps.close(key);
        let (present, rank) = self.closed.find(closed);
        (is_near & present, rank)
    }

    fn keys(&self) -> usize {
        self.closed.keys
    }

    fn range(&self) -> (u64, u64, u32) {
        (self.gaps.min, self.gaps.coarse.bitmap.bits << self.gaps.shift, self.gaps.shift)
    }
}

pub async fn build(
    Coarse { min, shift, bitmap, .. }: &Coarse,
    spec: &JoinSpec,
    rows: &Arc<Collected>,
    memory: &Memory,
    workers: &dyn Workers,
) -> Result<(Form, Vec<Grouped>)> {
    let coarse = Dense::new(bitmap.clone(), memory, workers).await?;
    let bounds = Bounds::new(0, ((coarse.keys as i128) << shift) - 1);
    let gaps = Gaps { min: *min as u64, shift: *shift, coarse };
    let shared = gaps.clone();
    let close = move |key| shared.close(key).1;
    let bitmap = Bitmap::build_from(rows, close, bounds, memory, workers).await?;
    let sparse = Arc::new(Sparse { gaps, closed: Dense::new(bitmap, memory, workers).await? });
    let (heads, groups) = heads(&sparse, spec.existence_only, rows, memory, workers).await?;
    Ok((Form::Sparse(sparse, heads), groups))
}
