//! Which rows of its partition a row's frame holds.

use std::ops::Range;

use shardlift_plan::{Exclusion, Frame, FrameBound};

use super::{Partition, Place};
use crate::memory::Address;
use crate::row::Field;

impl Partition<'_> {
    /// The rows before those that the frame excludes, the row itself if that is let back in, and
    /// the rows after.
    ///
    /// # Safety
    /// The rows must have the frame's fields.
    #[inline]
    pub(super) unsafe fn frame(&self, frame: &Frame<Field>, place: Place) -> [Range<usize>; 3] {
        // SAFETY: the caller's promise.
        let Range { start, end } = unsafe { self.extent(frame, place) };
        let own = place.row..place.row + 1;
        let (excluded, readmitted) = match frame.exclusion {
            Exclusion::Nothing => return [start..end, 0..0, 0..0],
            Exclusion::CurrentRow => (own, 0..0),
            Exclusion::Group => (self.peers(place.group), 0..0),
            Exclusion::Ties => (self.peers(place.group), own),
        };
        [0..excluded.start, readmitted, excluded.end..usize::MAX].map(|rows| {
            let start = rows.start.max(start);
            start..rows.end.min(end).max(start)
        })
    }

    /// The frame with the rows that it excludes.
    ///
    /// # Safety
    /// The rows must have the frame's fields.
    #[inline(always)]
    pub(super) unsafe fn extent(&self, frame: &Frame<Field>, place: Place) -> Range<usize> {
        // SAFETY: the caller's promise.
        let (start, end) = unsafe {
            (self.edge(&frame.bounds[0], place, 0), self.edge(&frame.bounds[1], place, 1))
        };
        start..end.max(start)
    }

    /// The first row of the frame for `side` 0, and the one after its last for 1.
    #[inline(always)]
    unsafe fn edge(
        &self,
        bound: &FrameBound<Field>,
        Place { row, group }: Place,
        side: usize,
    ) -> usize {
        let moved = |from: usize, by: i64, most: usize| {
            (from + side).saturating_add_signed(by as isize).min(most)
        };
        match bound {
            FrameBound::Unbounded => side * self.rows.len(),
            FrameBound::Rows(distance) => moved(row, *distance, self.rows.len()),
            FrameBound::Groups(distance) => {
                self.starts[moved(group, *distance, self.starts.len() - 1)]
            }
            // SAFETY: the caller's promise. A NULL key has a NULL bound, which finds its peers.
            FrameBound::Value(field) => unsafe {
                let (key, bound) = (&self.peer_keys[0], field.get(self.address(row)));
                let edge = partition_point_near(self.rows, self.edges[side].get(), |other| {
                    let order = key.order(key.field.get(other[1] as Address), bound);
                    order.is_lt() || side == 1 && order.is_eq()
                });
                self.edges[side].set(edge);
                edge
            },
        }
    }
}

/// The first item that `is_before` does not hold for. The nearer it is to `guess`, the sooner.
#[inline(always)]
fn partition_point_near<T>(items: &[T], guess: usize, is_before: impl Fn(&T) -> bool) -> usize {
    let (mut low, mut high, mut step) = (guess, guess, 1);
    while high < items.len() && is_before(&items[high]) {
        (low, high, step) = (high + 1, items.len().min(high + step), 2 * step);
    }
    if high == guess && low > 0 && !is_before(&items[low - 1]) {
        low = 0;
    }
    low + items[low..high].partition_point(is_before)
}
