//! The session's time zone. Expressions are typed as in UTC, where a TIMESTAMPTZ is its TIMESTAMP.
//! In any other zone, the casts and calls that depend on it are then given its name.

use std::cell::RefCell;
use std::sync::Arc;

use shardlift_builtins::function::{self, call_as, decimal_type, definition, overloads};
use shardlift_builtins::text_form;
use shardlift_builtins::zone::Zone;
use shardlift_plan::DataType::{self, Date, Interval, Text, Time, Timestamp, TimestampTz};
use shardlift_plan::{Expr, ExprKind, Result, Value};

use super::cast::folded_if_possible;
use super::{call_operator, convert, integer, text};

const INSTANTS: DataType = TimestampTz.array();

thread_local! {
    /// Any rule of typing may come to a cast, and none has the binder at hand.
    static ZONE: RefCell<Option<Arc<str>>> = const { RefCell::new(None) };
}

/// Sets the zone of the statement that this thread binds next. `None` stands for UTC.
pub fn set(zone: Option<Arc<str>>) {
    ZONE.set(zone);
}

/// The zone as an argument, unless it is UTC.
pub fn name() -> Option<Expr> {
    ZONE.with_borrow(|zone| zone.as_deref().map(text))
}

/// Whether a cast between the types depends on the zone, and that is not UTC.
pub fn decides(from: DataType, to: DataType) -> bool {
    let is_instant = |ty| ty == TimestampTz || ty == INSTANTS;
    is_instant(from) != is_instant(to) && ZONE.with_borrow(Option::is_some)
}

/// Reads a literal.
pub(super) fn parse(literal: &str, ty: DataType) -> Result<Value> {
    match ZONE.with_borrow(|zone| zone.clone().filter(|_| decides(Text, ty))) {
        Some(zone) => text_form::parse_in(literal, ty, &Zone::named(&zone)?),
        None => text_form::parse(literal, ty),
    }
}

/// `time AT TIME ZONE zone`
fn across(time: Expr, zone: &Expr) -> Expr {
    let fits = |it: &&_| definition(**it).parameters == [Text, time.ty];
    let function = *overloads("timezone").iter().find(fits).expect("it is of one of two types");
    folded_if_possible(function::call(function, vec![zone.clone(), time]))
}

/// A cast that the zone [`decides`], if there is one.
pub(super) fn cast(value: Expr, to: DataType) -> Option<Expr> {
    let zone = name()?;
    let name = match (value.ty, to) {
        (TimestampTz, Date | Time | Timestamp) => {
            return convert(across(value, &zone).into(), to).ok();
        }
        (Date | Timestamp, TimestampTz) => {
            return Some(across(convert(value.into(), Timestamp).ok()?, &zone));
        }
        (TimestampTz, Text) => "zoned_text",
        (INSTANTS, Text) => "zoned_array_text",
        (from, TimestampTz) if from.is_text() => "zoned_instant",
        (from, INSTANTS) if from.is_text() => "zoned_instants",
        _ => return None,
    };
    Some(folded_if_possible(call_as(name, vec![value, zone], to)))
}

/// What a call comes to in the session's zone. `date_trunc` and series are seen to by the binder.
pub(super) fn adapt(mut call: Expr) -> Result<Expr> {
    let (Some(zone), ExprKind::Call(function)) = (name(), &call.kind) else { return Ok(call) };
    let (name, types) =
        (definition(*function).name, Vec::from_iter(call.args.iter().map(|it| it.ty)));
    let zoned = match (name, &types[..]) {
        ("+", [TimestampTz, Interval]) => "zoned_plus",
        ("+", [Interval, TimestampTz]) => {
            call.args.reverse();
            "zoned_plus"
        }
        ("-", [TimestampTz, Interval]) => {
            let negated = call_operator("-", vec![call.args.remove(1).into()])?;
            call.args.push(negated);
            "zoned_plus"
        }
        ("to_char", [TimestampTz, _]) => "zoned_to_char",
        ("to_timestamp", [_, _]) => "zoned_to_timestamp",
        ("make_timestamptz", _) => return Ok(across(Expr { ty: Timestamp, ..call }, &zone)),
        ("date" | "time" | "timestamp" | "timestamptz" | "text", &[from])
            if decides(from, call.ty) =>
        {
            return convert(call.args.remove(0).into(), call.ty);
        }
        _ if let Some(part) = name.strip_prefix("extract_timezone") => {
            call.args.push(integer(if part.is_empty() {
                1
            } else if part == "_hour" {
                3600
            } else {
                60
            }));
            call.ty = decimal_type(5, 0);
            "zoned_offset"
        }
        (_, [TimestampTz, ..])
            if name == "age" || name.starts_with("extract_") && name != "extract_epoch" =>
        {
            call.args = call.args.into_iter().map(|time| across(time, &zone)).collect();
            return Ok(call);
        }
        _ => return Ok(call),
    };
    call.args.push(zone);
    Ok(call_as(zoned, call.args, call.ty))
}
