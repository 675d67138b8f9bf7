//! The bounds of a result, given those of its operands.

use shardlift_plan::{Arithmetic, Bounds};

/// Of an operation that is monotonic in each operand, unless they pass 128 bits.
pub fn corners(a: Bounds, b: Bounds, operation: fn(i128, i128) -> Option<i128>) -> Option<Bounds> {
    let corners = [(a.min, b.min), (a.min, b.max), (a.max, b.min), (a.max, b.max)];
    let points = corners.map(|(a, b)| operation(a, b).map(Bounds::point));
    points.into_iter().try_fold(points[0]?, |all, point| Some(all.union(point?)))
}

/// Of a sum, a difference or a product.
pub fn bounds_of(operation: Arithmetic, a: Bounds, b: Bounds) -> Option<Bounds> {
    let checked = match operation {
        Arithmetic::Add => i128::checked_add,
        Arithmetic::Subtract => i128::checked_sub,
        _ => i128::checked_mul,
    };
    corners(a, b, checked)
}
