//! The functions of time that are more than a plain call.

use shardlift_builtins::function::{self, definition, overloads};
use shardlift_plan::{DataType, Error, Expr, Result, SqlState, Value};
use sqlparser::ast;

use super::call::Call;
use super::literal::rounded;
use crate::binder::Binder;
use crate::typing::{
    Operand, call, call_operator, common_type, convert, convert_alike, integer, text, zone,
};

const INTERVAL_PARTS: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];

/// The other names of fields, besides a plural in `s`.
const SYNONYMS: [(&str, &str); 11] = [
    ("millennium", "millennia mil"),
    ("century", "centuries cent"),
    ("year", "y yr yrs"),
    ("quarter", "qtr"),
    ("month", "mon mons"),
    ("week", "w"),
    ("day", "d"),
    ("hour", "h hr hrs"),
    ("minute", "m min mins"),
    ("second", "s sec secs"),
    ("millisecond", "ms msec msecs"),
];

const FIELDS_OF_A_TIME: [&str; 6] =
    ["hour", "minute", "second", "millisecond", "microsecond", "epoch"];

impl<'t> Binder<'t, '_, '_> {
    /// The literal that `name` stands for, if it asks for the time of the statement.
    pub(super) fn clock(&mut self, name: &str) -> Result<Option<Expr>> {
        let ty = match name {
            "now" | "current_timestamp" | "statement_timestamp" | "transaction_timestamp" => {
                DataType::TimestampTz
            }
            "localtimestamp" => DataType::Timestamp,
            "current_date" => DataType::Date,
            "localtime" => DataType::Time,
            _ => return Ok(None),
        };
        let now = self.shared.now.get_or_insert_with(function::now).0.0;
        convert(Expr::literal(Value::Int(now.into()), DataType::TimestampTz).into(), ty).map(Some)
    }

    /// `current_timestamp(digits)` and its like.
    pub(super) fn rounded_clock(&mut self, now: Expr, digits: &'t ast::Expr) -> Result<Expr> {
        let digits = self.operand(digits)?.expr;
        match digits.as_literal().and_then(Value::as_int).filter(|_| digits.ty.is_integer()) {
            Some(digits @ 0..6) => Ok(rounded(now, digits as u64)),
            Some(6..) => Ok(now),
            _ => Err(Error::new(SqlState::SYNTAX_ERROR, "a precision must be a whole number")),
        }
    }

    /// `age(time)`, which counts up to today's midnight.
    pub(super) fn age(&mut self, time: &'t ast::Expr) -> Result<Expr> {
        let today = self.clock("current_date")?.map(Operand::from);
        call("age", today.into_iter().chain([self.operand(time)?]).collect())
    }

    /// Arguments may be named, and those left out are zero.
    pub(super) fn make_interval(&mut self, written: &Call<'t>) -> Result<Expr> {
        let mut parts = INTERVAL_PARTS.map(|_| None);
        for (index, arg) in written.args.iter().enumerate() {
            let position = match written.labels.iter().rfind(|(at, _)| *at <= index) {
                Some(&(at, label)) => {
                    INTERVAL_PARTS.iter().position(|&it| it == label && at == index)
                }
                None => Some(index),
            };
            let Some(part @ None) = position.and_then(|position| parts.get_mut(position)) else {
                let message =
                    format!("make_interval takes each of {} once", INTERVAL_PARTS.join(", "));
                return Err(Error::new(SqlState::UNDEFINED_FUNCTION, message));
            };
            *part = Some(self.operand(arg)?);
        }
        call("make_interval", parts.map(|part| part.unwrap_or_else(|| integer(0).into())).into())
    }

    pub(super) fn date_part(&mut self, field: &'t ast::Expr, time: &'t ast::Expr) -> Result<Expr> {
        let (field, mut time) = (self.field(field)?, self.operand(time)?);
        if time.ty() == DataType::Date && !field.eq_ignore_ascii_case("julian") {
            time = convert_alike(time, DataType::Timestamp)?.into();
        }
        convert_alike(by_field("extract", &field, time)?.into(), DataType::Double)
    }

    pub(super) fn date_trunc(
        &mut self,
        field: &'t ast::Expr,
        time: &'t ast::Expr,
        zone: Option<&'t ast::Expr>,
    ) -> Result<Expr> {
        let (field, time) = (self.field(field)?, self.operand(time)?);
        let zone = match (zone, zone::name()) {
            (Some(zone), _) => self.repeatable_operand(zone)?,
            (_, Some(zone)) if time.ty() == DataType::TimestampTz => zone.into(),
            _ => return by_field("date_trunc", &field, time),
        };
        let time = Operand::from(convert(time, DataType::TimestampTz)?);
        let time = self.repeatable(time)?;
        let local =
            Operand::from(call("timezone", vec![self.repeat(&zone)?, self.repeat(&time)?])?);
        let start = by_field("date_trunc", &field, self.repeat(&local)?)?.into();
        if !FIELDS_OF_A_TIME.contains(&&*canonical(&field)) {
            return call("timezone", vec![zone, start]);
        }
        // Within a day the offset stays, even where the clocks show an hour twice.
        call("-", vec![time, call("-", vec![local, start])?.into()])
    }

    /// `(start, end) OVERLAPS (start, length)`, whose operands may be repeated.
    pub(super) fn overlaps(&mut self, periods: [Vec<Operand>; 2]) -> Result<Expr> {
        use DataType::{Date, Interval, Time, Timestamp, TimestampTz};
        let mut ends = Vec::new();
        for period in periods {
            let Ok([start, mut end]) = <[Operand; 2]>::try_from(period) else {
                return Err(Error::new(SqlState::SYNTAX_ERROR, "OVERLAPS needs two pairs"));
            };
            if end.ty() == Interval {
                end = call_operator("+", vec![self.repeat(&start)?, end])?.into();
            }
            ends.extend([start, end]);
        }
        let ty = match common_type("OVERLAPS", ends.iter())? {
            ty @ (Date | Time | Timestamp | TimestampTz) => ty,
            _ if ends.iter().all(|end| end.untyped) => TimestampTz,
            ty => {
                let message = format!("OVERLAPS does not exist for type {ty}");
                return Err(Error::new(SqlState::UNDEFINED_FUNCTION, message));
            }
        };
        let ends = ends.into_iter().map(|end| convert(end, ty).map(Operand::from));
        call("overlaps", ends.collect::<Result<_>>()?)
    }

    pub(super) fn field(&mut self, expr: &'t ast::Expr) -> Result<String> {
        let field = self.operand(expr)?.expr;
        if self.shared.is_trial && field.as_literal() == Some(&Value::Null) {
            // Its value is yet to come, and does not change the type of the result.
            return Ok("second".into());
        }
        let field = field.as_literal().and_then(|literal| literal.as_text()).map(String::from);
        field.ok_or_else(|| Error::unsupported("a date or time field that is not a string literal"))
    }
}

fn canonical(field: &str) -> String {
    let field = field.to_ascii_lowercase();
    let synonym = SYNONYMS.iter().find(|(_, others)| others.split(' ').any(|other| other == field));
    synonym.map_or(field.strip_suffix('s').unwrap_or(&field), |(name, _)| name).into()
}

/// Calls the member of a family of functions that handles one field of a date or time.
pub(super) fn by_field(family: &str, written: &str, time: Operand) -> Result<Expr> {
    use DataType::{Date, Interval, Time, Timestamp, TimestampTz};
    let field = canonical(written);
    let name = format!("{family}_{field}");
    if overloads(&name).is_empty() {
        let message = format!("unit \"{written}\" not recognized");
        return Err(Error::new(SqlState::INVALID_PARAMETER, message));
    }
    let takes =
        |ty| overloads(&name).iter().any(|&function| definition(function).parameters == [ty]);
    let ty = time.ty();
    let has_field = match ty {
        Date if family == "date_trunc" => true,
        Date | Timestamp | Interval => takes(ty),
        TimestampTz => takes(ty) || takes(Timestamp),
        Time => FIELDS_OF_A_TIME.contains(&&*field),
        _ => return call(family, vec![text(written).into(), time]),
    };
    match has_field {
        true => call(&name, vec![time]),
        false => Err(Error::unsupported(format_args!("unit \"{field}\" of type {ty}"))),
    }
}
