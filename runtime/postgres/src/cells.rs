//! A batch's values as a client gets them.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use shardlift::{Column, DataType, Result};
use shardlift_builtins::arrow::{Values, value_at};
use shardlift_builtins::text_form;

use crate::binary;
use crate::wire::violation;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text = 0,
    Binary = 1,
}

impl Format {
    /// One for each of `count` values. No code means text, and a single one goes for all.
    pub fn list(codes: &[i16], count: usize) -> Result<Vec<Self>> {
        let format = |code: &i16| match code {
            0 => Ok(Self::Text),
            1 => Ok(Self::Binary),
            _ => Err(violation(format!("unknown format code {code}"))),
        };
        match codes {
            [] => Ok(vec![Self::Text; count]),
            [code] => Ok(vec![format(code)?; count]),
            _ if codes.len() == count => codes.iter().map(format).collect(),
            _ => Err(violation(format!("{} formats were given for {count} values", codes.len()))),
        }
    }
}

/// One column of a batch, with its representation looked up once for all rows.
pub struct Cells<'a> {
    array: &'a dyn Array,
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
    column: &'a Column,
}

impl<'a> Cells<'a> {
    pub fn new(array: &'a ArrayRef, column: &'a Column) -> Self {
        Self { array, nulls: array.nulls(), values: Values::of(array, column.ty), column }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline]
    pub fn push_text(&self, row: usize, out: &mut Vec<u8>) {
        let Column { ty, zone, .. } = self.column;
        if zone.is_some() || !text_form::push_quickly(self.values, row, *ty, out) {
            let mut text = String::new();
            self.column.write_text(self.array, row, &mut text);
            out.extend_from_slice(text.as_bytes());
        }
    }

    #[inline]
    fn push_binary(&self, row: usize, out: &mut Vec<u8>) {
        let ty = self.column.ty;
        match self.values {
            Values::I32(values) => binary::push_int(values[row].into(), ty, out),
            Values::I64(values) => binary::push_int(values[row].into(), ty, out),
            Values::F64(values) => out.extend(values[row].to_be_bytes()),
            Values::Texts(_) if matches!(ty, DataType::Text | DataType::Varchar(_)) => {
                self.push_text(row, out);
            }
            _ => binary::push(&value_at(self.array, row, ty), ty, out),
        }
    }
}

/// Appends the number of values, and each after its length.
#[inline]
pub fn push_row(columns: &[Cells], formats: &[Format], row: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&(columns.len() as i16).to_be_bytes());
    for (cells, format) in columns.iter().zip(formats) {
        binary::push_field(cells.is_null(row), out, |out| match format {
            Format::Text => cells.push_text(row, out),
            Format::Binary => cells.push_binary(row, out),
        });
    }
}
