//! The results of aggregates that need all of their values, which they gather as an array.
//!
//! Where a row gives several values, the array holds *records*: its sort keys, and then the rest.

use std::cmp::Ordering;

use shardlift_plan::{Error, Interval, Result, SqlState};

use super::signature::buffer;
use super::{Definition, define};
use crate::array::{self, Item, elements};
use crate::group::Sketch;

pub(super) const FUNCTIONS: &[Definition] = &[
    define("record", record).internal(),
    define("held_text", std::convert::identity::<&str>).internal(),
    define("without_prefix", without_prefix).internal(),
    define("finish_array_agg", array_agg).internal(),
    define("finish_string_agg", string_agg).internal(),
    define("finish_string_agg_by", string_agg_by).internal(),
    define("finish_percentile_cont", percentiles_between).internal(),
    define("finish_percentile_disc", percentiles_among).internal(),
    define("finish_mode", mode).internal(),
    define("interval_part", interval_part).internal(),
    define("interval_of_parts", interval_of_parts).internal(),
    define("sketch_entry", Sketch::entry).internal(),
    define("sketch_entry_of_element", sketch_entry_of_element).internal(),
    define("finish_sketch", Sketch::estimate).internal(),
];

fn record<'a>(first: &'a str, rest: &'a str) -> [&'a str; 2] {
    [first, rest]
}

fn without_prefix<'a>(text: &'a str, prefix: &str) -> &'a str {
    text.strip_prefix(prefix).unwrap_or(text)
}

/// The letter that stands for a key's order.
pub fn order_letter(descending: bool, nulls_first: bool) -> char {
    char::from(b'a' + u8::from(descending) + 2 * u8::from(nulls_first))
}

/// What `item` makes of each element, if there is memory for it.
fn listed<'a, T>(array: &'a str, item: impl FnMut(Item<'a>) -> Option<T>) -> Result<Vec<T>> {
    // Counting the elements first would take as long as reading them. A float has ten bytes.
    let (mut list, mut items) = (Vec::new(), elements(array).filter_map(item));
    let mut room = array.len() / 10 + 1;
    while list.len() == list.capacity() {
        crate::account::reserve((2 * list.len() + room) * size_of::<T>())?;
        list.reserve_exact(room);
        for item in items.by_ref().take(list.capacity() - list.len()) {
            list.push(item);
        }
        room = list.len();
    }
    Ok(list)
}

/// Calls `visit` with the `N` values of each record, in the order that the letters give.
fn in_order<const N: usize>(
    records: &str,
    orders: &str,
    mut visit: impl FnMut(&[Item; N]),
) -> Result<()> {
    if orders.is_empty() {
        crate::account::reserve(records.len())?;
        let mut items = elements(records);
        while let Some(first) = items.next() {
            visit(&std::array::from_fn(
                |i| if i == 0 { first } else { items.next().unwrap_or(first) },
            ));
        }
        return Ok(());
    }
    // The items, the records, the sort's own copy of those, and the result.
    crate::account::reserve(records.len() + 2 * size_of::<Item>() * elements(records).count())?;
    let items = listed(records, Some)?;
    let mut records: Vec<&[Item]> = items.chunks_exact(orders.len() + N).collect();
    let compare = |(letter, (a, b)): (u8, (&Item, &Item))| {
        let reversing_bit = if a.is_null() || b.is_null() { 2 } else { 1 };
        ordered(a, b, letter.wrapping_sub(b'a') & reversing_bit != 0)
    };
    records.sort_by(|a, b| {
        orders
            .bytes()
            .zip(a.iter().zip(*b))
            .map(compare)
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    });
    records.into_iter().filter_map(<[Item]>::last_chunk).for_each(visit);
    Ok(())
}

fn array_agg(records: &str, orders: &str) -> Result<String> {
    let mut array = buffer();
    in_order(records, orders, |[value]| array.push_str(value.encoded()))?;
    Ok(array)
}

/// Each value but the first comes after its own separator.
fn string_agg(records: &str, orders: &str) -> Result<String> {
    let (mut text, mut is_first) = (buffer(), true);
    in_order(records, orders, |[separator, value]| {
        text.extend(separator.text().filter(|_| !is_first));
        is_first = false;
        text.extend(value.text());
    })?;
    Ok(text)
}

/// The same where all values have one separator, which their records then leave out.
fn string_agg_by(records: &str, orders: &str, separator: &str) -> Result<String> {
    let (mut text, mut before, mut fits) = (buffer(), "", Ok(()));
    in_order(records, orders, |[value]| {
        if fits.is_ok() {
            text.push_str(std::mem::replace(&mut before, separator));
            text.extend(value.text());
            fits = crate::account::reserve(text.len());
        }
    })?;
    fits.map(|()| text)
}

/// The array of the result of `percentile` for each of `fractions`.
fn for_fractions(fractions: &str, mut percentile: impl FnMut(f64, &mut String)) -> Result<String> {
    let mut results = buffer();
    for fraction in elements(fractions).map(Item::float) {
        match fraction {
            Some(fraction @ 0.0..=1.0) => percentile(fraction, &mut results),
            Some(other) => {
                return Err(Error::new(
                    SqlState::OUT_OF_RANGE,
                    format!("percentile value {other} is not between 0 and 1"),
                ));
            }
            None => results.push_str(array::NULL),
        }
    }
    Ok(results)
}

/// Interpolates between floats.
fn percentiles_between(values: &str, fractions: &str, descending: bool) -> Result<String> {
    // A float's element holds the integer that sorts as it does.
    let flip = -i64::from(descending);
    let mut values = listed(values, |value| Some(value.int()? as i64 ^ flip))?;
    let float = |order: i64| crate::row::float_of_order(order ^ flip);
    for_fractions(fractions, |fraction, results| {
        let Some(last) = values.len().checked_sub(1) else { return results.push_str(array::NULL) };
        let position = fraction * last as f64;
        let (_, &mut below, later) = values.select_nth_unstable(position as usize);
        let above = later.iter().copied().min().filter(|_| position.fract() > 0.0);
        let below = float(below);
        array::push_float(
            results,
            above.map_or(below, |above| below + position.fract() * (float(above) - below)),
        );
    })
}

fn ordered(a: &Item, b: &Item, descending: bool) -> Ordering {
    let (a, b) = if descending { (b, a) } else { (a, b) };
    crate::bytes::compare(a.key().as_bytes(), b.key().as_bytes())
}

/// The first value at or past each fraction.
fn percentiles_among(values: &str, fractions: &str, descending: bool) -> Result<String> {
    let position =
        |fraction: f64, count: usize| ((fraction * count as f64).ceil() as usize).max(1) - 1;
    if elements(values).next().is_some_and(|first| first.is_number() && !first.is_null()) {
        let flip = -i128::from(descending);
        let mut values = listed(values, |value| Some(value.int()? ^ flip))?;
        return for_fractions(fractions, |fraction, results| {
            let position = position(fraction, values.len());
            array::push_int(results, *values.select_nth_unstable(position).1 ^ flip);
        });
    }
    let mut values = listed(values, Some)?;
    for_fractions(fractions, |fraction, results| {
        if values.is_empty() {
            return results.push_str(array::NULL);
        }
        let position = position(fraction, values.len());
        let found = values.select_nth_unstable_by(position, |a, b| ordered(a, b, descending)).1;
        results.push_str(found.encoded());
    })
}

/// The array of the first of the most frequent values.
fn mode(values: &str, descending: bool) -> Result<Option<&str>> {
    const ENTRY: usize = size_of::<(&str, (usize, Item))>();
    let mut counts = rustc_hash::FxHashMap::<&str, (usize, Item)>::default();
    for value in elements(values) {
        if counts.len() == counts.capacity() {
            // It doubles, and the old table lasts until the new one is filled.
            crate::account::reserve(4 * ENTRY * counts.len())?;
        }
        counts.entry(value.key()).or_insert((0, value)).0 += 1;
    }
    let most = counts
        .into_values()
        .min_by(|a, b| b.0.cmp(&a.0).then_with(|| ordered(&a.1, &b.1, descending)));
    Ok(most.map(|(_, value)| value.encoded()))
}

/// Intervals are summed as their months, days and microseconds.
fn interval_part(interval: Interval, part: i32) -> i64 {
    [interval.months.into(), interval.days.into(), interval.micros][part as usize % 3]
}

fn interval_of_parts(months: i64, days: i64, micros: i64) -> Result<Interval> {
    let narrow = |part: i64| {
        part.try_into()
            .map_err(|_| Error::new(SqlState::DATETIME_OVERFLOW, "interval out of range"))
    };
    Ok(Interval { months: narrow(months)?, days: narrow(days)?, micros })
}

/// Of the one element of an array.
fn sketch_entry_of_element(array: &str) -> Option<i32> {
    Some(Sketch::entry(elements(array).next()?.key()))
}
