//! Functions of arrays. They move and compare elements without decoding them, so one serves every
//! type: the binder passes an element as an array of one, and gives each call its type.

use std::borrow::Cow;

use shardlift_plan::{Comparison, Error, Result, SqlState};

use super::signature::{Array, Element, ElementType, IntArray, TextArray, buffer};
use super::text::check_length;
use super::{Definition, define};
use crate::array::{self, Item, elements};
use crate::text_form;

type Items<'a> = Array<&'a str>;
type One<'a> = Element<&'a str>;

pub(super) const FUNCTIONS: &[Definition] = &[
    define("cardinality", cardinality),
    define("array_length", length),
    define("array_upper", length),
    define("array_lower", |array, dimension| length(array, dimension).map(|_| 1)),
    define("array_ndims", |array| length(array, 1).map(|_| 1)),
    define("array_dims", |array| length(array, 1).map(|length| format!("[1:{length}]"))),
    define("array_cat", |Array(first), Array(second)| joined(first, second)),
    define("array_append", |Array(first), Element(last)| joined(first, last)),
    define("array_prepend", |Element(first), Array(rest)| joined(first, rest)),
    define("array_position", |array, wanted| positions(array, wanted).next()),
    define("array_position", |array, it, from: i32| positions(array, it).find(|&at| at >= from)),
    define("array_positions", all_positions),
    define("array_remove", |array, old| replace(array, old, Element(""))),
    define("array_replace", replace),
    define("array_reverse", |array| rearranged(array, |items| items.reverse())),
    define("array_sort", |array| rearranged(array, |items| items.sort_unstable())),
    define("array_fill", fill),
    define("trim_array", trim),
    define("array_to_string", |array, separator, ty| to_string(array, separator, None, ty)),
    define("array_to_string", to_string),
    define("string_to_array", |text, separator| from_string(text, separator, None)),
    define("string_to_array", from_string),
    define("@>", |all, some| are_among(some, all).all(|is_among| is_among)),
    define("<@", |some, all| are_among(some, all).all(|is_among| is_among)),
    define("&&", |some, all| are_among(some, all).any(|is_among| is_among)),
    define("array_slice", slice).internal(),
    define("overlaps", overlaps).internal(),
    define("compare_any", compare_any).internal(),
];

/// Up to so many bytes of elements are searched one by one, and more are sorted first.
const LONGEST_SCANNED: usize = 128;

fn cardinality(array: Items) -> i32 {
    elements(array.0).count() as i32
}

/// An empty array has no dimensions.
fn length(array: Items, dimension: i32) -> Option<i32> {
    Some(cardinality(array)).filter(|&length| length > 0 && dimension == 1)
}

fn joined<'a>(first: &'a str, second: &'a str) -> Array<[&'a str; 2]> {
    Array([first, second])
}

fn key_of<'a>(element: One<'a>) -> &'a str {
    elements(element.0).next().map_or(array::NULL, Item::key)
}

fn positions<'a>(array: Items<'a>, wanted: One<'a>) -> impl Iterator<Item = i32> {
    let wanted = key_of(wanted);
    elements(array.0).zip(1..).filter_map(move |(item, at)| (item.key() == wanted).then_some(at))
}

fn all_positions(array: Items, wanted: One) -> IntArray<String> {
    let mut found = buffer();
    positions(array, wanted).for_each(|at| array::push_int(&mut found, at.into()));
    IntArray(found)
}

fn replace(array: Items, old: One, new: One) -> Result<Array<String>> {
    let (old, mut replaced) = (key_of(old), buffer());
    for item in elements(array.0) {
        replaced.push_str(if item.key() == old { new.0 } else { item.encoded() });
        check_length(replaced.len())?;
    }
    Ok(Array(replaced))
}

fn rearranged(array: Items, arrange: fn(&mut [Item])) -> Array<String> {
    let (mut items, mut arranged) = (Vec::from_iter(elements(array.0)), buffer());
    arrange(&mut items);
    arranged.extend(items.into_iter().map(Item::encoded));
    Array(arranged)
}

fn fill(element: One, lengths: IntArray<&str>) -> Result<Array<String>> {
    let mut lengths = elements(lengths.0).map(Item::int);
    let length = lengths
        .next()
        .unwrap_or(Some(0))
        .ok_or_else(|| Error::new(SqlState::NULL_NOT_ALLOWED, "dimension values cannot be null"))?;
    if lengths.next().is_some() {
        return Err(Error::unsupported("an array of more than one dimension"));
    }
    let length = usize::try_from(length).unwrap_or(usize::MAX);
    check_length(element.0.len().saturating_mul(length))?;
    Ok(Array(element.0.repeat(length)))
}

fn trim(array: Items<'_>, dropped: i32) -> Result<Items<'_>> {
    let length = cardinality(Array(array.0));
    if !(0..=length).contains(&dropped) {
        let message = format!("number of elements to trim must be between 0 and {length}");
        return Err(Error::new(SqlState::SUBSCRIPT_ERROR, message));
    }
    Ok(slice(array, 1, (length - dropped).into()))
}

/// `array[first:last]`
fn slice(array: Items<'_>, first: i64, last: i64) -> Items<'_> {
    let offset = |count: i64| -> usize {
        elements(array.0).take(count.max(0) as usize).map(|item| item.encoded().len()).sum()
    };
    Array(array.0.get(offset(first.saturating_sub(1))..offset(last)).unwrap_or(""))
}

/// NULLs are left out, unless there is a text for them.
fn to_string(
    array: Items,
    separator: &str,
    null: Option<Cow<str>>,
    ElementType(ty): ElementType,
) -> Result<String> {
    let mut out = buffer();
    for (index, item) in elements(array.0).filter(|it| !it.is_null() || null.is_some()).enumerate()
    {
        out.push_str(if index == 0 { "" } else { separator });
        match (&null, item.text()) {
            (_, Some(text)) => text_form::write_held(&text, ty, &mut out),
            (Some(null), _) if item.is_null() => out.push_str(null),
            _ => text_form::write(&item.value(ty), ty, &mut out),
        }
        check_length(out.len())?;
    }
    Ok(out)
}

/// Without a separator, each character is an element.
fn from_string(
    text: &str,
    separator: Option<Cow<str>>,
    null: Option<Cow<str>>,
) -> Result<TextArray<String>> {
    let mut parts = buffer();
    let mut push = |part: &str| match null.as_deref() == Some(part) {
        true => parts.push_str(array::NULL),
        false => array::push_text(&mut parts, part),
    };
    match separator.as_deref() {
        _ if text.is_empty() => {}
        None => text.split_inclusive(|_| true).for_each(push),
        Some("") => push(text),
        // Searching for a character needs no preparation.
        Some(one) if one.len() == 1 => text.split(char::from(one.as_bytes()[0])).for_each(push),
        Some(separator) => text.split(separator).for_each(push),
    }
    check_length(parts.len()).map(|()| TextArray(parts))
}

/// For each of `some`, whether it equals one of `all`.
fn are_among<'a>(some: Items<'a>, all: Items<'a>) -> impl Iterator<Item = bool> {
    let keys = move || elements(all.0).map(Item::key);
    let is_long = some.0.len().min(all.0.len()) > LONGEST_SCANNED;
    let mut sorted = if is_long { keys().collect() } else { Vec::new() };
    sorted.sort_unstable();
    elements(some.0).map(move |item| match item.key() {
        array::NULL => false,
        key if is_long => sorted.binary_search(&key).is_ok(),
        key => keys().any(|other| other == key),
    })
}

/// `value <comparison> ANY (array)`, with the comparison as its number.
fn compare_any(value: One, array: Items, comparison: i32) -> Option<bool> {
    use Comparison::*;
    let all = [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual];
    let comparison = all.into_iter().find(|&it| it as i32 == comparison)?;
    let (value, mut answer) = (key_of(value), Some(false));
    for item in elements(array.0) {
        if value == array::NULL || item.is_null() {
            answer = None;
        } else if comparison.holds(value.cmp(item.key())) {
            return Some(true);
        }
    }
    answer
}

/// `(start, end) OVERLAPS (start, end)`. A period includes only its start, and either end may come
/// first. One end may be enough to tell.
fn overlaps(a: One, b: One, c: One, d: One) -> Option<bool> {
    let mut periods = [[key_of(a), key_of(b)], [key_of(c), key_of(d)]];
    periods.iter_mut().for_each(|ends| ends.sort_unstable());
    periods.sort_unstable();
    let [[first_start, first_end], [second_start, second_end]] =
        periods.map(|ends| ends.map(|end| Some(end).filter(|&end| end != array::NULL)));
    if first_start? != second_start? && second_start? < first_end? {
        return Some(true);
    }
    first_end.and(second_end).map(|_| first_start == second_start)
}
