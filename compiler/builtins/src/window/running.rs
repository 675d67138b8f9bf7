//! Aggregates over frames, made by merging the accumulators of single rows, in their order.
//!
//! A frame that only grows extends the one before. A short one is merged row by row, and a long
//! one from a tree of partial results, so no frame costs more than a logarithm.

use std::ops::Range;

use shardlift_plan::Result;

use super::{Call, Partition, States};
use crate::call::TextArena;
use crate::memory::{Address, Array, Memory, copy_row};

/// How many nodes of one level of the tree a node of the next one covers.
const FAN_OUT: usize = 8;

struct Merger<'a> {
    partition: &'a Partition<'a>,
    states: &'a States,
    /// The levels above the rows, made when a frame first needs them.
    levels: Vec<Array<u8>>,
    memory: &'a Memory,
    texts: &'a mut TextArena,
}

/// # Safety
/// As for [`Partition::compute`].
pub(super) unsafe fn aggregate(
    partition: &Partition,
    call: &Call,
    memory: &Memory,
    texts: &mut TextArena,
) -> Result<()> {
    let (states, bytes) = (&call.states, call.states.initial.len());
    let mut merger = Merger { partition, states, levels: Vec::new(), memory, texts };
    let (mut earlier, mut earlier_rows) = (states.initial.as_ptr() as Address, Some(0..0));
    for place in partition.places() {
        let result = partition.address(place.row) + call.result;
        // SAFETY: the caller's promise. Only the latest copy of a state is ever added to.
        unsafe {
            let [first, own, last] = partition.frame(&call.frame, place);
            let is_whole = own.is_empty() && last.is_empty();
            match earlier_rows
                .filter(|rows| is_whole && rows.start == first.start && rows.end <= first.end)
            {
                Some(rows) => {
                    copy_row(earlier, result, bytes);
                    merger.add(result, 0, rows.end..first.end)?;
                }
                None => {
                    copy_row(states.initial.as_ptr() as Address, result, bytes);
                    [first.clone(), own, last]
                        .into_iter()
                        .try_for_each(|rows| merger.add(result, 0, rows))?;
                }
            }
            (earlier, earlier_rows) = (result, is_whole.then_some(first));
        }
    }
    Ok(())
}

impl Merger<'_> {
    /// Merges these nodes of a level into `result`. Level 0 is the rows.
    unsafe fn add(&mut self, result: Address, level: usize, nodes: Range<usize>) -> Result<()> {
        // SAFETY: the caller passes accumulators of `self.states`.
        unsafe {
            if nodes.len() < 4 * FAN_OUT {
                return self.add_each(result, level, nodes);
            }
            let parents = nodes.start.div_ceil(FAN_OUT)..nodes.end / FAN_OUT;
            if self.levels.len() == level {
                self.grow()?;
            }
            self.add_each(result, level, nodes.start..parents.start * FAN_OUT)?;
            self.add(result, level + 1, parents.clone())?;
            self.add_each(result, level, parents.end * FAN_OUT..nodes.end)
        }
    }

    unsafe fn add_each(
        &mut self,
        result: Address,
        level: usize,
        nodes: Range<usize>,
    ) -> Result<()> {
        let node = |node: usize| match level.checked_sub(1) {
            None => self.partition.address(node) + self.states.own,
            Some(above) => {
                self.levels[above].as_ptr() as Address + node * self.states.initial.len()
            }
        };
        if nodes.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller passes accumulators of `self.states`, as the nodes are.
        unsafe { self.states.merge(nodes.map(|from| (result, node(from))), self.texts) }
    }

    unsafe fn grow(&mut self) -> Result<()> {
        let (below, bytes) = (self.levels.len(), self.states.initial.len());
        let nodes = self.partition.rows.len() / FAN_OUT.pow(below as u32 + 1);
        let mut level = Array::unfilled(self.memory, nodes * bytes)?;
        for (number, node) in level.chunks_exact_mut(bytes).enumerate() {
            node.copy_from_slice(&self.states.initial);
            // SAFETY: the node was just given accumulators of `self.states`.
            unsafe {
                self.add_each(
                    node.as_mut_ptr() as Address,
                    below,
                    number * FAN_OUT..(number + 1) * FAN_OUT,
                )?
            };
        }
        self.levels.push(level);
        Ok(())
    }
}
