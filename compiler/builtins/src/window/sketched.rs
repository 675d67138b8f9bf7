//! Estimates of the different values in frames. Each follows from the one before, by the rows that
//! have entered the frame and those that have left it.

use std::ops::Range;

use shardlift_plan::{AggregateFunction, Error, Result, WindowFunction};

use super::{Call, Partition};
use crate::call::TextArena;
use crate::group::{Sketch, Tally};
use crate::memory::copy_row;

pub(super) fn suits(call: &Call) -> bool {
    call.function == WindowFunction::Aggregate(AggregateFunction::Sketch)
}

/// # Safety
/// As for [`Partition::compute`].
pub(super) unsafe fn aggregate(
    partition: &Partition,
    call: &Call,
    texts: &mut TextArena,
) -> Result<()> {
    let [sketches, values] = &call.states.accumulators[..] else {
        return Err(Error::internal("a sketch has no count"));
    };
    let (mut initial, offset) = (call.states.initial.clone(), sketches.field.offset);
    // Even an empty frame has an estimate, which a count of no values would make NULL.
    initial[values.field.offset] = 1;
    let sketch = |row, state: usize| (partition.address(row) + state + offset) as *mut Sketch;
    let (mut tally, mut held) = (Tally::default(), [0..0, 0..0, 0..0]);
    for place in partition.places() {
        // SAFETY: the caller's promise. Each row has a sketch of its own value, and room for one.
        unsafe {
            let frame = partition.frame(&call.frame, place);
            for (old, new) in held.iter().zip(&frame) {
                without(new, old).for_each(|row| tally.add(&*sketch(row, call.states.own)));
                without(old, new).for_each(|row| tally.remove(&*sketch(row, call.states.own)));
            }
            held = frame;
            let result = partition.address(place.row) + call.result;
            copy_row(initial.as_ptr() as usize, result, initial.len());
            (*sketch(place.row, call.result)).settle(tally.estimate(), texts)?;
        }
    }
    Ok(())
}

fn without(rows: &Range<usize>, others: &Range<usize>) -> impl Iterator<Item = usize> {
    (rows.start..rows.end.min(others.start)).chain(rows.start.max(others.end)..rows.end)
}
