//! Records of fields between delimiters: CSV, and PostgreSQL's text format.

use memchr::{memchr, memchr2};
use serde::{Deserialize, Serialize};
use shardlift_plan::{Error, Result, SqlState};

use super::chunks::{Chunk, Cut, last_line_end};
use super::records::{Field, Records};
use super::{Cell, CellKind, Table, at_line, malformed};
use crate::files::invalid_option;
use crate::files::location::Location;
use crate::files::options::{Format, Options, extension};

#[derive(Clone, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// Marks a quote within quotes, if that is not done by doubling it.
    pub escape: Option<u8>,
    /// Whether `\n` and its kin stand for characters.
    pub backslashes: bool,
    /// Whether blanks around a field are not a part of it.
    pub trim: bool,
    /// The unquoted fields that are NULL.
    pub nulls: Vec<String>,
}

/// What the rows of one file look like.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shape {
    pub dialect: Dialect,
    pub width: usize,
    /// The number of fields in rows that end with delimiters. No other surplus is allowed, since
    /// an unquoted delimiter within a row would move its values to other columns.
    pub padded_width: usize,
    pub null_padding: bool,
    pub skip_blank_rows: bool,
    /// The fields that may be NULL even in quotes, and those that never are.
    pub force_null: Vec<usize>,
    pub force_not_null: Vec<usize>,
}

impl Dialect {
    /// What the options and the format say.
    pub fn new(options: &Options, format: Format, path: &str) -> Result<Self> {
        let (delimiter, quote, null) = match format {
            Format::Text => (b'\t', None, "\\N"),
            Format::Tbl => (b'|', None, ""),
            _ if extension(path) == "tsv" => (b'\t', Some(b'"'), ""),
            _ => (b',', Some(b'"'), ""),
        };
        let (delimiter, quote) =
            (options.delimiter.unwrap_or(delimiter), options.quote.unwrap_or(quote));
        if [quote, options.escape].contains(&Some(delimiter)) {
            return Err(invalid_option("the delimiter must differ from the quote and the escape"));
        }
        if format == Format::Text
            && (quote.is_some() || delimiter.is_ascii_alphanumeric() || delimiter == b'\\')
        {
            return Err(invalid_option(
                "the text format takes no quote, and no letter, digit or backslash as its delimiter",
            ));
        }
        Ok(Self {
            delimiter,
            quote,
            escape: options.escape.filter(|&escape| Some(escape) != quote),
            backslashes: format == Format::Text,
            trim: options.trim.unwrap_or(false),
            nulls: options.null.clone().unwrap_or_else(|| vec![null.to_owned()]),
        })
    }

    #[inline]
    pub(super) fn is_blank(&self, byte: u8) -> bool {
        self.trim && (byte == b' ' || byte == b'\t') && byte != self.delimiter
    }

    #[inline]
    pub(super) fn ends_field(&self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    /// Goes from quote to quote. `bytes` start with a record.
    pub fn cut(&self, bytes: &[u8]) -> Cut {
        let find = |from: usize| Some(from + memchr(self.quote?, &bytes[from..])?);
        // The runs of bytes outside quotes are searched for line ends only when all are known.
        let (mut outside, mut start, mut from) = (Vec::new(), 0, 0);
        let last_end = |runs: &[(usize, usize)]| {
            let end = |&(start, end): &(usize, usize)| {
                Some(start + last_line_end(&bytes[start..bytes.len().min(end + 1)])?)
            };
            runs.iter().rev().find_map(end).unwrap_or(0)
        };
        while let Some(opened) = find(from) {
            from = opened + 1;
            let before = bytes[..opened].iter().rfind(|&&byte| !self.is_blank(byte));
            if before.is_some_and(|&byte| !self.ends_field(byte)) {
                continue;
            }
            outside.push((start, opened));
            let Some(closed) = self.closing_quote(bytes, opened) else {
                return Cut::Open { end: last_end(&outside), opened };
            };
            (start, from) = (closed + 1, closed + 1);
            let after = bytes[start..].iter().find(|&&byte| !self.is_blank(byte));
            if after.is_some_and(|&byte| !self.ends_field(byte)) {
                return Cut::Stray(opened);
            }
        }
        outside.push((start, bytes.len()));
        Cut::At(last_end(&outside))
    }

    fn closing_quote(&self, bytes: &[u8], opened: usize) -> Option<usize> {
        let (quote, mut at) = (bytes[opened], opened + 1);
        loop {
            at += memchr2(quote, self.escape.unwrap_or(quote), bytes.get(at..)?)?;
            if bytes[at] == quote && bytes.get(at + 1) != Some(&quote) {
                return Some(at);
            }
            at += 2;
        }
    }
}

impl Shape {
    /// Shows `see` each field with its position. Gives the number of rows, and of blank ones.
    pub(super) fn explore(
        &self,
        chunk: &Chunk,
        location: &Location,
        mut see: impl FnMut(usize, &str, CellKind),
    ) -> Result<(u64, u64)> {
        let (all, mut rest, mut rows, mut blank_rows) =
            (Vec::from_iter(0..self.width), Some(0), 0, 0);
        while let Some(from) = rest {
            let table = self.table(chunk, from, &all, location)?;
            for (position, cells) in table.columns.iter().enumerate() {
                cells.iter().for_each(|&cell| see(position, table.text(cell), cell.kind));
            }
            rows += table.starts.len() as u64;
            blank_rows += table.blank_rows;
            rest = table.rest;
        }
        Ok((rows, blank_rows))
    }

    /// Reads the rows from the offset `from` on.
    pub(super) fn table(
        &self,
        chunk: &Chunk,
        from: usize,
        wanted: &[usize],
        location: &Location,
    ) -> Result<Table> {
        let text = &chunk.text(location)?.as_bytes()[from..];
        let (mut records, mut table) =
            (Records::new(&self.dialect, text), Table::new(wanted.len()));
        let (mut fields, mut next_start, most_rows) =
            (Vec::new(), from, Table::most_rows(wanted.len()));
        while records.next(&mut fields) {
            let start = std::mem::replace(&mut next_start, from + records.read);
            if table.starts.len() == most_rows {
                table.rest = Some(start);
                break;
            } else if self.dialect.backslashes && is_end(chunk, start, location)? {
                break;
            }
            // With one column, an empty line is how a NULL is written.
            if self.width > 1
                && fields.iter().all(Field::is_empty)
                && (self.skip_blank_rows || fields.len() == 1)
            {
                table.blank_rows += u64::from(fields.len() > 1);
                continue;
            }
            if fields.len() != self.width && !self.allows(&fields) {
                return Err(self.miscounted(fields.len(), at_line(location, chunk.line_at(start))));
            }
            table.starts.push(start as u32);
            for (&position, cells) in wanted.iter().zip(&mut table.columns) {
                let cell = |&field| self.cell(&mut records, field, position);
                cells.push(fields.get(position).map(cell).unwrap_or_default());
            }
        }
        table.text = String::from_utf8(records.into_output()).map_err(|_| {
            let place = at_line(location, chunk.line_at(0));
            Error::new(
                SqlState::INVALID_ENCODING,
                format!("an escape at or after {place} is not UTF-8"),
            )
        })?;
        Ok(table)
    }

    #[inline]
    fn cell(&self, records: &mut Records, mut field: Field, position: usize) -> Cell {
        if records.is_null(field)
            && (!field.is_quoted || self.force_null.contains(&position))
            && (field.is_quoted || !self.force_not_null.contains(&position))
        {
            return Cell::default();
        }
        if self.dialect.backslashes {
            records.unescape(&mut field);
        }
        Cell { start: field.start as u32, end: field.end as u32, kind: CellKind::Plain }
    }

    fn allows(&self, fields: &[Field]) -> bool {
        match fields.get(self.width..) {
            Some(surplus) => {
                fields.len() == self.padded_width && surplus.iter().all(Field::is_empty)
            }
            None => self.null_padding,
        }
    }

    fn miscounted(&self, count: usize, place: String) -> Error {
        let fields = if count == 1 { "field" } else { "fields" };
        let delimiter = char::from(self.dialect.delimiter);
        let advice = match count < self.width {
            true => "The option null_padding => true fills short rows with NULLs",
            false => "A field that holds the delimiter must be in quotes",
        };
        malformed(format!("{place} has {count} {fields}, but should have {}", self.width))
            .with_detail(format!("The delimiter is {delimiter:?}."))
            .with_hint(format!(
                "{advice}. The options delimiter and skip say how the file is laid out."
            ))
    }
}

/// Whether the line at `start` is `\.`, with which PostgreSQL's text format may end. PostgreSQL
/// would silently drop the rows after it.
fn is_end(chunk: &Chunk, start: usize, location: &Location) -> Result<bool> {
    match &chunk.bytes[start..] {
        [b'\\', b'.', b'\n' | b'\r', rest @ ..]
            if chunk.is_last && rest.trim_ascii().is_empty() =>
        {
            Ok(true)
        }
        [b'\\', b'.', b'\n' | b'\r', ..] => {
            let place = at_line(location, chunk.line_at(start));
            Err(malformed(format!("the data goes on after the end marker at {place}")))
        }
        _ => Ok(false),
    }
}
