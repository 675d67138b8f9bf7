//! Aggregates over frames that move forwards, at three merges a row however long a frame is.
//!
//! A frame has an older part, for each of whose rows the result up to that part's end is kept, and a
//! newer part with one running result. When the older part has been left, the whole frame becomes it.

use shardlift_plan::{Exclusion, FrameBound, Result};

use super::{Call, Partition};
use crate::call::TextArena;
use crate::group::Fold;
use crate::memory::{Address, Array, Memory, copy_row};

/// Whether the frames lose rows, and the accumulators can be merged in any order and more than once.
pub(super) fn suits(call: &Call) -> bool {
    call.frame.exclusion == Exclusion::Nothing
        && !matches!(call.frame.bounds[0], FrameBound::Unbounded)
        && call.states.accumulators.iter().all(|it| !matches!(it.fold, Fold::Concat | Fold::Sketch))
}

/// `room` is kept from one partition to the next.
///
/// # Safety
/// As for [`Partition::compute`].
pub(super) unsafe fn aggregate(
    partition: &Partition,
    call: &Call,
    room: &mut Array<u8>,
    memory: &Memory,
    texts: &mut TextArena,
) -> Result<()> {
    let (states, bytes) = (&call.states, call.states.initial.len());
    let (initial, own) =
        (states.initial.as_ptr() as Address, |row| partition.address(row) + states.own);
    let (mut older, mut end) = (0..0, 0);
    for place in partition.places() {
        // SAFETY: the caller's promise. The room has the newer part's state, and then the older's.
        unsafe {
            let frame = partition.extent(&call.frame, place);
            let is_new = !older.contains(&frame.start) || frame.end < end;
            if is_new {
                (older, end) = (frame.clone(), frame.end);
                if room.len() < (older.len() + 1) * bytes {
                    *room = Array::unfilled(
                        memory,
                        (2 * older.len()).min(partition.rows.len()) * bytes + bytes,
                    )?;
                }
            }
            let newer = room.as_ptr() as Address;
            let from = |row: usize| newer + (1 + row - older.start) * bytes;
            if is_new {
                copy_row(initial, newer, bytes);
                older.clone().for_each(|row| copy_row(own(row), from(row), bytes));
                let later = (older.start + 1..older.end).rev();
                states.merge(later.map(|row| (from(row - 1), from(row))), texts)?;
            }
            let result = partition.address(place.row) + call.result;
            copy_row(if frame.is_empty() { initial } else { from(frame.start) }, result, bytes);
            let entered = (end..frame.end).map(|row| (newer, own(row)));
            states.merge(entered.chain([(result, newer)]), texts)?;
            end = frame.end;
        }
    }
    Ok(())
}
