//! Turns a column of cells into an array of its type.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::types::{
    ArrowPrimitiveType, Date32Type, Decimal64Type, Decimal128Type, Float64Type, Int16Type,
    Int32Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType,
};
use arrow_array::{ArrayRef, BooleanArray, PrimitiveArray};
use arrow_buffer::{NullBuffer, NullBufferBuilder};
use serde::{Deserialize, Serialize};
use shardlift_builtins::arrow::{array_of, arrow_type};
use shardlift_builtins::{array, text_form};
use shardlift_plan::{DataType, Error, Result, SqlState, Value};

use super::moment::{Moment, time_of_day};
use super::number::{Number, special_float};
use super::{Cell, CellKind, Profile, Table};
use crate::files::options::{DateOrder, Options};

/// How a column's values are written.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Spelling {
    /// If not, the type was declared, and takes all of PostgreSQL's text forms.
    pub is_inferred: bool,
    /// The column is text only because its sample had no values.
    pub is_unseen: bool,
    pub decimal_comma: bool,
    pub order: Option<DateOrder>,
}

/// The row whose value does not fit, and the reason if its type was declared.
pub type Misfit = (usize, Option<Error>);

impl Spelling {
    pub fn declared(options: &Options) -> Self {
        let decimal_comma = options.decimal_comma == Some(true);
        Self { decimal_comma, order: options.date_order, ..Self::default() }
    }

    #[inline(always)]
    fn number(self, text: &str) -> Option<Number> {
        // A declared type takes no separators of thousands unasked: "1,234" might be a fraction.
        if !self.is_inferred && !self.decimal_comma && text.as_bytes().contains(&b',') {
            return None;
        }
        Number::read(text, self.decimal_comma)
    }

    #[inline(always)]
    fn moment(self, text: &str) -> Option<Moment> {
        let moment = Moment::read(text, self.order.unwrap_or_default());
        moment.filter(|moment| !moment.needs_order || self.order.is_some())
    }
}

/// Whether this is what programs write for a missing number or date.
pub fn is_missing(text: &str) -> bool {
    matches!(text, "" | "NA" | "N/A" | "n/a" | "#N/A" | "NULL" | "null" | "None" | "\\N")
}

pub fn boolean(text: &str) -> Option<bool> {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    (is("true") || is("false")).then(|| is("true"))
}

pub(super) fn of(
    table: &Table,
    cells: &[Cell],
    ty: DataType,
    spelling: Spelling,
) -> Result<ArrayRef, Misfit> {
    let column = Column { table, cells, ty, spelling };
    let int = |value: Value| value.as_int().unwrap_or(0);
    match ty {
        DataType::SmallInt => column.primitive::<Int16Type>(
            |it| spelling.number(it)?.integer()?.try_into().ok(),
            |it| int(it) as i16,
        ),
        DataType::Integer => column.primitive::<Int32Type>(
            |it| spelling.number(it)?.integer()?.try_into().ok(),
            |it| int(it) as i32,
        ),
        DataType::BigInt => {
            column.primitive::<Int64Type>(|it| spelling.number(it)?.integer(), |it| int(it) as i64)
        }
        DataType::Decimal { precision: precision @ ..=18, scale } => column
            .primitive::<Decimal64Type>(
                |it| Some(spelling.number(it)?.decimal(precision, scale)? as i64),
                |it| int(it) as i64,
            ),
        DataType::Decimal { precision, scale } => column
            .primitive::<Decimal128Type>(|it| spelling.number(it)?.decimal(precision, scale), int),
        DataType::Double => column.primitive::<Float64Type>(
            |it| spelling.number(it).map_or_else(|| special_float(it), Number::float),
            |it| if let Value::Float(value) = it { value } else { 0.0 },
        ),
        DataType::Date => column.primitive::<Date32Type>(
            |it| spelling.moment(it).filter(|it| it.time.is_none()).map(|it| it.days),
            |it| int(it) as i32,
        ),
        DataType::Timestamp | DataType::TimestampTz => column
            .primitive::<TimestampMicrosecondType>(
                |it| {
                    spelling
                        .moment(it)
                        .filter(|it| it.has_zone == (ty == DataType::TimestampTz))
                        .map(Moment::micros)
                },
                |it| int(it) as i64,
            ),
        DataType::Time => {
            column.primitive::<Time64MicrosecondType>(time_of_day, |it| int(it) as i64)
        }
        DataType::Boolean => {
            let (values, nulls) = column.values(boolean, |it| int(it) != 0)?;
            Ok(Arc::new(BooleanArray::new(values.into(), nulls)))
        }
        _ if ty.is_text() => column.texts(),
        _ => column.others(),
    }
}

struct Column<'a> {
    table: &'a Table,
    cells: &'a [Cell],
    ty: DataType,
    spelling: Spelling,
}

impl Column<'_> {
    fn primitive<T: ArrowPrimitiveType>(
        &self,
        read: impl Fn(&str) -> Option<T::Native>,
        unwrap: impl Fn(Value) -> T::Native,
    ) -> Result<ArrayRef, Misfit> {
        let (values, nulls) = self.values(read, unwrap)?;
        Ok(Arc::new(
            PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(arrow_type(self.ty)),
        ))
    }

    /// What `read` does not take may still be in a text form, whose value goes through `unwrap`.
    fn values<T: Default>(
        &self,
        read: impl Fn(&str) -> Option<T>,
        unwrap: impl Fn(Value) -> T,
    ) -> Result<(Vec<T>, Option<NullBuffer>), Misfit> {
        let (mut values, mut nulls) =
            (Vec::with_capacity(self.cells.len()), NullBufferBuilder::new(self.cells.len()));
        let takes_strings =
            !(self.spelling.is_inferred && (self.ty.is_numeric() || self.ty == DataType::Boolean));
        for (row, &cell) in self.cells.iter().enumerate() {
            let text = self.table.text(cell);
            let value = match cell.kind {
                CellKind::Null => None,
                kind if (takes_strings || kind == CellKind::Plain)
                    && let Some(value) = read(text) =>
                {
                    Some(value)
                }
                _ if self.spelling.is_inferred && is_missing(text) => None,
                _ if self.spelling.is_inferred => return Err((row, None)),
                _ => Some(unwrap(self.parse(text).map_err(|cause| (row, Some(cause)))?)),
            };
            nulls.append(value.is_some());
            values.push(value.unwrap_or_default());
        }
        Ok((values, nulls.finish()))
    }

    fn texts(&self) -> Result<ArrayRef, Misfit> {
        let bytes = self.cells.iter().map(|cell| (cell.end - cell.start) as usize).sum();
        let (mut texts, mut profile) =
            (StringBuilder::with_capacity(self.cells.len(), bytes), Profile::default());
        for (row, &cell) in self.cells.iter().enumerate() {
            let text = self.table.text(cell);
            if self.spelling.is_unseen {
                profile.add(text, cell.kind, None);
            }
            match cell.kind {
                CellKind::Null => texts.append_null(),
                _ if self.ty == DataType::Text => texts.append_value(text),
                _ => texts.append_value(
                    text_form::fit(text, self.ty, false).map_err(|it| (row, Some(it)))?,
                ),
            }
        }
        if profile.is_typed() {
            let has_value = |&cell: &Cell| !is_missing(self.table.text(cell));
            return Err((self.cells.iter().position(has_value).unwrap_or(0), None));
        }
        Ok(Arc::new(texts.finish()))
    }

    fn others(&self) -> Result<ArrayRef, Misfit> {
        let value = |(row, &cell): (usize, &Cell)| match cell.kind {
            CellKind::Null => Ok(Value::Null),
            _ => self.parse(self.table.text(cell)).map_err(|cause| (row, Some(cause))),
        };
        let values: Vec<_> = self.cells.iter().enumerate().map(value).collect::<Result<_, _>>()?;
        Ok(array_of(values.iter(), self.ty))
    }

    /// Reads a value of a declared type.
    fn parse(&self, text: &str) -> Result<Value> {
        let refused = || Error::new(SqlState::INVALID_TEXT, "");
        match (self.ty, self.ty.element()) {
            (_, Some(element))
                if let Ok(items) =
                    serde_json::from_str::<Vec<&serde_json::value::RawValue>>(text) =>
            {
                let item = |item: &serde_json::value::RawValue| match serde_json::from_str::<
                    Option<String>,
                >(item.get())
                {
                    Ok(None) => Ok(Value::Null),
                    Ok(Some(text)) => text_form::parse(&text, element),
                    Err(_) => text_form::parse(item.get(), element),
                };
                Ok(array::of(&items.into_iter().map(item).collect::<Result<Vec<_>>>()?))
            }
            (ty, _) if ty.is_numeric() && self.spelling.decimal_comma => match text.contains('.') {
                true => Err(refused()),
                false => text_form::parse(&text.replace(',', "."), ty),
            },
            // A text form would have the month first.
            (DataType::Date | DataType::Timestamp | DataType::TimestampTz, _)
                if self.spelling.order.is_some_and(|order| order != DateOrder::Mdy)
                    && !text.trim_ascii().bytes().take(4).all(|byte| byte.is_ascii_digit()) =>
            {
                Err(refused())
            }
            (ty, _) => text_form::parse(text, ty),
        }
    }
}
