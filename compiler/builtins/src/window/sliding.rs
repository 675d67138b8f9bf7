//! Exact sums and counts over frames. Each follows from the one before, by the rows that have
//! entered the frame and those that have left it.

use shardlift_plan::Exclusion;

use super::{Call, Partition};
use crate::group::{Accumulator, Fold};
use crate::row::{Domain, Field, write};

/// Whether subtracting takes a row out of the call's accumulators, and none can overflow.
pub(super) fn suits(call: &Call) -> bool {
    let is_exact_sum = |Accumulator { fold, field }: &Accumulator| {
        *fold == Fold::Add
            && matches!(field.packing.domain, Domain::Int(it) if it.max < i128::MAX / 2 && it.min > i128::MIN / 2)
    };
    call.frame.exclusion == Exclusion::Nothing && call.states.accumulators.iter().all(is_exact_sum)
}

/// # Safety
/// As for [`Partition::compute`].
pub(super) unsafe fn aggregate(partition: &Partition, call: &Call) {
    for Accumulator { field, .. } in &call.states.accumulators {
        // SAFETY: the caller's promise.
        unsafe {
            match field.packing.width {
                4 => slide(partition, call, field, |sum| sum as u32),
                8 => slide(partition, call, field, |sum| sum as i64),
                _ => slide(partition, call, field, |sum| sum),
            }
        }
    }
}

#[inline(always)]
unsafe fn slide<T: Into<i128>>(
    partition: &Partition,
    call: &Call,
    field: &Field,
    narrow: fn(i128) -> T,
) {
    let (own, result) = (call.states.own + field.offset, call.result + field.offset);
    // SAFETY: the caller passes rows with a `T` at both places.
    let amount = |row| unsafe { crate::row::read::<T>(partition.address(row) + own) }.into();
    let (mut sum, mut summed) = (0, 0..0);
    for place in partition.places() {
        // SAFETY: as above.
        let frame = unsafe { partition.extent(&call.frame, place) };
        if frame.start < summed.start || frame.end < summed.end || frame.start >= summed.end {
            (sum, summed) = (0, frame.start..frame.start);
        }
        sum -= (summed.start..frame.start).map(amount).sum::<i128>();
        sum += (summed.end..frame.end).map(amount).sum::<i128>();
        summed = frame;
        // SAFETY: as above.
        unsafe { write(partition.address(place.row) + result, narrow(sum)) };
    }
}
