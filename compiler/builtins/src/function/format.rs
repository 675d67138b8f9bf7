//! `to_char` and its inverses.

use std::rc::Rc;

use shardlift_plan::{DataType, Expr, Interval, MAX_PRECISION, Result, Value};

use super::memo::Memo;
use super::signature::buffer;
use super::{Definition, define};
use crate::datetime::{Date, Timestamp, TimestampTz};
use crate::template::{Moment, NumberTemplate, TimeTemplate};

pub(super) const FUNCTIONS: &[Definition] = &[
    define("to_char", |at: TimestampTz, template| time_to_char(Moment::at(at.0, "UTC"), template)),
    define("to_char", |at: Timestamp, template| time_to_char(Moment::at(at, ""), template)),
    define("to_char", |span: Interval, template| time_to_char(Moment::span(span), template)),
    define("to_char", |x, template| number_to_char(template, |it, out| it.write_decimal(x, out))),
    define("to_char", |x: f32, template| float_to_char(x.into(), f32::DIGITS, template)),
    define("to_char", |x: f64, template| float_to_char(x, f64::DIGITS, template)),
    define("to_date", |text, template| Date::new(time_template(template)?.read(text)?.0)),
    define("to_timestamp", to_timestamp),
    define("to_number", |text, it| number_template(it)?.read(text)).returning(number_type),
];

/// Bytes of a compiled template for each of its text.
const GROWTH: usize = 32;

thread_local! {
    static TIME_TEMPLATES: Memo<TimeTemplate> = Memo::new();
    static NUMBER_TEMPLATES: Memo<NumberTemplate> = Memo::new();
}

fn time_template(text: &str) -> Result<Rc<TimeTemplate>> {
    TIME_TEMPLATES
        .with(|memo| memo.get(text, (), || TimeTemplate::new(text), |_| GROWTH * text.len()))
}

fn number_template(text: &str) -> Result<Rc<NumberTemplate>> {
    NUMBER_TEMPLATES
        .with(|memo| memo.get(text, (), || NumberTemplate::new(text), |_| GROWTH * text.len()))
}

/// An empty template gives NULL.
pub(super) fn time_to_char(moment: Moment, template: &str) -> Result<Option<String>> {
    let mut out = buffer();
    time_template(template)?.write(&moment, &mut out)?;
    Ok((!template.is_empty()).then_some(out))
}

fn number_to_char(
    template: &str,
    write: impl FnOnce(&NumberTemplate, &mut String) -> Result<()>,
) -> Result<String> {
    let mut out = buffer();
    write(&*number_template(template)?, &mut out).map(|()| out)
}

fn float_to_char(x: f64, digits: u32, template: &str) -> Result<String> {
    number_to_char(template, |template, out| template.write_float(x, digits as usize, out))
}

pub(super) fn to_timestamp(text: &str, template: &str) -> Result<TimestampTz> {
    let (day, micros) = time_template(template)?.read(text)?;
    Timestamp::new(day, micros.into()).map(TimestampTz)
}

/// The scale is the template's, if that is a literal.
fn number_type(args: &[Expr]) -> DataType {
    let template = args[1].as_literal().and_then(Value::as_text).map(number_template);
    let scale = template.and_then(Result::ok).map_or(10, |template| template.scale());
    DataType::Decimal { precision: MAX_PRECISION, scale }
}
