//! What `generate_series` and `unnest` are made of: their lengths, and the timestamp at an index.

use shardlift_plan::{Error, Interval, Result, SqlState};

use super::{Decimal, Definition, define};
use crate::datetime::{Timestamp, interval};

pub(super) const FUNCTIONS: &[Definition] = &[
    define("series_length", numbers).internal(),
    define("timestamp_series_length", timestamps).internal(),
    define("unnest_length", |array: &str| crate::array::elements(array).count() as i64).internal(),
    define("series_timestamp", timestamp_at).internal(),
];

/// Within so many steps of whole months, a series has met the shortest month that it ever will.
const STEPS_TO_SHORTEST_MONTH: i64 = 1200;

fn length(start: i128, stop: i128, step: i128) -> Result<i64> {
    if step == 0 {
        return Err(Error::new(SqlState::INVALID_PARAMETER, "step size cannot equal zero"));
    }
    let is_empty = start != stop && (stop > start) != (step > 0);
    let steps = stop.abs_diff(start) / step.unsigned_abs();
    Ok(if is_empty { 0 } else { i64::try_from(steps + 1).unwrap_or(i64::MAX) })
}

fn numbers(start: Decimal, stop: Decimal, step: Decimal) -> Result<i64> {
    let scale = start.scale.max(stop.scale).max(step.scale);
    length(start.rescaled(scale)?, stop.rescaled(scale)?, step.rescaled(scale)?)
}

fn timestamps(start: Timestamp, stop: Timestamp, step: Interval) -> Result<i64> {
    if step.months == 0 {
        return length(start.0.into(), stop.0.into(), step.length());
    } else if step.days != 0 || step.micros != 0 {
        return Err(Error::unsupported("a series whose step has both months and shorter units"));
    }
    let month =
        |time: Timestamp| i128::from(time.date().civil().year * 12 + time.date().civil().month);
    let most = length(month(start), month(stop), step.months.into())?;
    if most == 0 {
        return Ok(0);
    }
    let last = timestamp_at(start, step, most - 1)?.0;
    Ok(most - i64::from(if step.months > 0 { last > stop.0 } else { last < stop.0 }))
}

/// As if `step` were added `index` times: a day that a short month has lowered stays low.
fn timestamp_at(start: Timestamp, step: Interval, index: i64) -> Result<Timestamp> {
    let (mut time, mut taken) = (start, 0);
    while step.months != 0
        && taken < index.min(STEPS_TO_SHORTEST_MONTH)
        && time.date().civil().day > 28
    {
        (time, taken) = (time.plus(step)?, taken + 1);
    }
    let left = i128::from(index - taken);
    match step.months {
        0 => Timestamp::new(0, left.saturating_mul(step.length()).saturating_add(time.0.into())),
        months => time.plus(interval(left * i128::from(months), 0, 0)?),
    }
}
