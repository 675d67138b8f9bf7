//! Records of fields between delimiters: CSV, and PostgreSQL's text format.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use memchr::{memchr, memchr2};
use serde::{Deserialize, Serialize};
use shardlift_plan::{Error, Result, SqlState};

use super::chunks::{Chunk, Cut, last_line_end};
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

/// A part of [`Records::output`].
#[derive(Clone, Copy)]
pub struct Field {
    start: usize,
    end: usize,
    is_quoted: bool,
}

/// Reads text that ends with a line break.
pub struct Records<'a> {
    dialect: &'a Dialect,
    reader: Reader,
    input: &'a [u8],
    pub read: usize,
    output: Vec<u8>,
    written: usize,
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
    fn is_blank(&self, byte: u8) -> bool {
        self.trim && (byte == b' ' || byte == b'\t') && byte != self.delimiter
    }

    fn ends_field(&self, byte: u8) -> bool {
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

impl<'a> Records<'a> {
    pub fn new(dialect: &'a Dialect, input: &'a [u8]) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(dialect.delimiter).escape(dialect.escape);
        builder.quoting(dialect.quote.is_some()).quote(dialect.quote.unwrap_or(b'"'));
        let mut reader = builder.build();
        // The library would take a first U+FEFF for a byte order mark, here in mid-file.
        reader.read_field(b"\n", &mut [0]);
        Self { dialect, reader, input, read: 0, output: vec![0; input.len() + 1], written: 0 }
    }

    /// Reads the next record, if there is one. An empty line is one empty field.
    #[inline]
    pub fn next(&mut self, fields: &mut Vec<Field>) -> bool {
        fields.clear();
        if self.read == self.input.len() {
            return false;
        }
        self.skip_blanks();
        if let Some(b'\n' | b'\r') = self.input.get(self.read) {
            fields.push(Field { start: self.written, end: self.written, is_quoted: false });
            self.read += 1;
        } else {
            while self.field(fields) {}
        }
        if self.input[self.read - 1..].starts_with(b"\r\n") {
            self.read += 1;
        }
        true
    }

    #[inline]
    fn skip_blanks(&mut self) {
        while self.input.get(self.read).is_some_and(|&byte| self.dialect.is_blank(byte)) {
            self.read += 1;
        }
    }

    /// Says whether the record has more.
    #[inline]
    fn field(&mut self, fields: &mut Vec<Field>) -> bool {
        self.skip_blanks();
        let (dialect, start) = (self.dialect, self.written);
        let is_quoted = self.input.get(self.read).is_some_and(|&it| Some(it) == dialect.quote);
        let (first, mut has_more) = (self.read, self.advance());
        while dialect.backslashes
            && has_more
            && ends_in_backslash(&self.output[start..self.written])
        {
            self.output[self.written] = dialect.delimiter;
            self.written += 1;
            has_more = self.advance();
        }
        let written = self.input[first..self.read.max(first + 1) - 1].iter().rev();
        let blanks = written.take_while(|&&byte| dialect.is_blank(byte)).count();
        fields.push(Field {
            start,
            end: self.written - blanks.min(self.written - start),
            is_quoted,
        });
        has_more
    }

    #[inline]
    fn advance(&mut self) -> bool {
        let (result, read, written) =
            self.reader.read_field(&self.input[self.read..], &mut self.output[self.written..]);
        self.read += read;
        self.written += written;
        result == ReadFieldResult::Field { record_end: false }
    }

    pub fn bytes(&self, field: Field) -> &[u8] {
        &self.output[field.start..field.end]
    }

    #[inline]
    fn is_null(&self, field: Field) -> bool {
        let length = field.end - field.start;
        self.dialect.nulls.iter().any(|it| it.len() == length && it.as_bytes() == self.bytes(field))
    }

    /// Replaces the sequences that start with a backslash.
    fn unescape(&mut self, field: &mut Field) {
        let (mut from, mut to) = (field.start, field.start);
        while from < field.end {
            let (byte, length) = unescaped(&self.output[from..field.end]);
            self.output[to] = byte;
            (from, to) = (from + length, to + 1);
        }
        self.output[to..field.end].fill(b' ');
        field.end = to;
    }
}

fn ends_in_backslash(bytes: &[u8]) -> bool {
    bytes.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

/// The first byte that `text` stands for, and how many bytes stand for it.
fn unescaped(text: &[u8]) -> (u8, usize) {
    let number = |from: usize, most: usize, radix: u32| {
        let digits = text[from..].iter().take(most).map_while(|&it| char::from(it).to_digit(radix));
        digits.fold((0_u8, from), |(value, length), digit| {
            ((u32::from(value) * radix + digit) as u8, length + 1)
        })
    };
    match *text {
        [b'\\', b'0'..=b'7', ..] => number(1, 3, 8),
        [b'\\', b'x', digit, ..] if digit.is_ascii_hexdigit() => number(2, 2, 16),
        [b'\\', other, ..] => {
            let control = b"btnvfr".iter().position(|&letter| letter == other);
            (control.map_or(other, |index| 8 + index as u8), 2)
        }
        _ => (text[0], 1),
    }
}

impl Shape {
    pub(super) fn table(
        &self,
        chunk: &Chunk,
        wanted: &[usize],
        location: &Location,
    ) -> Result<Table> {
        let mut records = Records::new(&self.dialect, chunk.text(location)?.as_bytes());
        let mut table = Table { columns: vec![Vec::new(); wanted.len()], ..Table::default() };
        let (mut fields, mut next_start) = (Vec::new(), 0);
        while records.next(&mut fields) {
            let start = std::mem::replace(&mut next_start, records.read);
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
        records.output.truncate(records.written);
        table.text = String::from_utf8(records.output).map_err(|_| {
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

impl Field {
    fn is_empty(&self) -> bool {
        self.start == self.end
    }
}
