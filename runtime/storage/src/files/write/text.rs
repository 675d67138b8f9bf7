//! Rows as delimited text or JSON Lines. Each run is compressed on its own, and gzip and zstd both
//! read such runs in a row as one.

use std::io::Write;

use arrow_array::{Array, ArrayRef, RecordBatch};
use encoding_rs::Encoding;
use rustc_hash::FxHashSet;
use shardlift_builtins::arrow::{Values, value_at};
use shardlift_builtins::{array, text_form};
use shardlift_plan::{DataType, Error, Result, SqlState, Value};

use super::Column;
use crate::files::invalid_option;
use crate::files::options::{Compression, Format, Header, Options, check_listed, is_listed};
use crate::files::text::Dialect;

/// A spreadsheet takes a cell that starts with one of these for a formula.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

pub struct TextEncoder {
    columns: Vec<Column>,
    format: Format,
    dialect: Dialect,
    /// The bytes that a field cannot hold as they are.
    is_special: [bool; 256],
    /// Whether no number or date can be mistaken for a delimiter, a quote or a NULL.
    numbers_are_safe: bool,
    is_always_quoted: Vec<bool>,
    has_header: bool,
    spreadsheet_safe: bool,
    encoding: Option<&'static Encoding>,
    compression: Option<Compression>,
}

impl TextEncoder {
    pub fn new(
        columns: Vec<Column>,
        options: &Options,
        format: Format,
        path: &str,
        compression: Option<Compression>,
    ) -> Result<Self> {
        if format == Format::Json {
            options.refuse_those_of_delimited()?;
            check_keys(&columns)?;
        }
        check_listed(&options.force_quote, columns.iter().map(|(name, _)| &**name))?;
        let dialect = Dialect::new(options, format, path)?;
        let mut is_special = [false; 256];
        let backslash = dialect.backslashes.then_some(b'\\');
        for byte in [dialect.quote, dialect.escape, backslash].into_iter().flatten().chain([
            dialect.delimiter,
            b'\n',
            b'\r',
        ]) {
            is_special[usize::from(byte)] = true;
        }
        let [null] = &dialect.nulls[..] else {
            return Err(invalid_option("option \"null\" takes one value"));
        };
        if null.bytes().any(|byte| is_special[usize::from(byte)] && Some(byte) != backslash) {
            return Err(invalid_option(
                "the NULL text must not hold a delimiter, a quote or a line break",
            ));
        }
        let encoding =
            options.encoding.as_ref().and_then(|label| Encoding::for_label(label.as_bytes()));
        if let Some(encoding) = encoding.filter(|it| it.output_encoding() != *it) {
            return Err(Error::unsupported(format_args!("writing {}", encoding.name())));
        }
        let numbers_are_safe = !b"0123456789-.".iter().any(|&byte| is_special[usize::from(byte)])
            && !null.contains(|it: char| it.is_ascii_digit());
        let is_named_csv =
            format == Format::Csv && (options.format.is_none() || !options.partition_by.is_empty());
        Ok(Self {
            is_always_quoted: columns
                .iter()
                .map(|(name, _)| is_listed(&options.force_quote, name))
                .collect(),
            has_header: options.header.map_or(is_named_csv, |header| header != Header::Absent),
            spreadsheet_safe: options.spreadsheet_safe,
            columns,
            format,
            dialect,
            is_special,
            numbers_are_safe,
            encoding,
            compression,
        })
    }

    pub fn header(&self) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        if self.has_header {
            for (name, _) in &self.columns {
                self.push_text(name, false, &mut out)?;
                out.push(self.dialect.delimiter);
            }
            self.end_line(&mut out);
        }
        self.packed(out)
    }

    pub fn encode(&self, batches: &[RecordBatch]) -> Result<Vec<u8>> {
        let mut out =
            Vec::with_capacity(batches.iter().map(RecordBatch::get_array_memory_size).sum());
        for batch in batches {
            match self.format {
                Format::Json => self.push_objects(batch, &mut out),
                _ => self.push_lines(batch, &mut out)?,
            }
        }
        self.packed(out)
    }

    fn push_lines(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let columns = batch.columns().iter().zip(&self.columns).zip(&self.is_always_quoted);
        let columns = columns.map(|((array, &(_, ty)), &quoted)| {
            (array, array.nulls(), Values::of(array, ty), ty, quoted)
        });
        let (columns, mut text): (Vec<_>, _) = (columns.collect(), String::new());
        for row in 0..batch.num_rows() {
            for &(array, nulls, values, ty, is_quoted) in &columns {
                match values {
                    _ if nulls.is_some_and(|nulls| nulls.is_null(row)) => {
                        out.extend_from_slice(self.dialect.nulls[0].as_bytes());
                    }
                    Values::Texts(texts) if matches!(ty, DataType::Text | DataType::Varchar(_)) => {
                        self.push_text(texts.value(row), is_quoted, out)?;
                    }
                    _ if self.numbers_are_safe
                        && !is_quoted
                        && push_number(values, row, ty, out) => {}
                    _ => {
                        spell(array, row, ty, &mut text);
                        match ty.is_text() {
                            true => self.push_text(&text, is_quoted, out)?,
                            false => self.push_field(&text, is_quoted, out)?,
                        }
                    }
                }
                out.push(self.dialect.delimiter);
            }
            self.end_line(out);
        }
        Ok(())
    }

    fn end_line(&self, out: &mut Vec<u8>) {
        out.truncate(out.len() - usize::from(self.format != Format::Tbl));
        out.push(b'\n');
    }

    #[inline]
    fn push_text(&self, text: &str, is_quoted: bool, out: &mut Vec<u8>) -> Result<()> {
        if self.spreadsheet_safe && text.trim_start_matches(' ').starts_with(FORMULA_STARTS) {
            return self.push_field(&format!("'{text}"), is_quoted, out);
        }
        self.push_field(text, is_quoted, out)
    }

    #[inline]
    fn push_field(&self, text: &str, is_quoted: bool, out: &mut Vec<u8>) -> Result<()> {
        let (dialect, bytes) = (&self.dialect, text.as_bytes());
        let is_special = |byte: u8| self.is_special[usize::from(byte)];
        let is_plain = !bytes.iter().fold(false, |any, &byte| any | is_special(byte))
            && text != dialect.nulls[0];
        // Readers may drop blanks around an unquoted field, and a mark at a file's start.
        let is_fragile =
            || matches!(bytes, [b' ' | b'\t' | 0xef, ..] | [.., b' ' | b'\t'] | [] | b"\\.");
        match dialect.quote {
            Some(quote) if is_quoted || !is_plain || is_fragile() => {
                out.push(quote);
                let (escape, mut copied) = (dialect.escape.unwrap_or(quote), 0);
                for at in memchr::memchr2_iter(quote, escape, if is_plain { &[] } else { bytes }) {
                    out.extend_from_slice(&bytes[copied..at]);
                    out.push(escape);
                    copied = at;
                }
                out.extend_from_slice(&bytes[copied..]);
                out.push(quote);
            }
            _ if is_plain => out.extend_from_slice(bytes),
            _ if dialect.backslashes && (text != dialect.nulls[0] || text.contains('\\')) => {
                for &byte in bytes {
                    match byte {
                        b'\t' | b'\n' | b'\r' => out.extend(byte.escape_ascii()),
                        _ if is_special(byte) => out.extend([b'\\', byte]),
                        _ => out.push(byte),
                    }
                }
            }
            _ => {
                let message = format!("value \"{text:.60}\" cannot be written without quotes");
                return Err(
                    Error::new(SqlState::BAD_FILE_FORMAT, message).with_hint("Use FORMAT csv.")
                );
            }
        }
        Ok(())
    }

    fn push_objects(&self, batch: &RecordBatch, out: &mut Vec<u8>) {
        let key = |(name, _): &Column| format!("{}:", serde_json::Value::from(&**name));
        let keys: Vec<_> = self.columns.iter().map(key).collect();
        for row in 0..batch.num_rows() {
            for (position, (array, &(_, ty))) in
                batch.columns().iter().zip(&self.columns).enumerate()
            {
                out.push(if position == 0 { b'{' } else { b',' });
                out.extend_from_slice(keys[position].as_bytes());
                if !(ty.is_numeric()
                    && array.is_valid(row)
                    && push_number(Values::of(array, ty), row, ty, out))
                {
                    push_json(&value_at(array, row, ty), ty, out);
                }
            }
            out.extend_from_slice(b"}\n");
        }
    }

    fn packed(&self, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        if let Some(encoding) = self.encoding {
            let (encoded, _, is_lossy) =
                encoding.encode(str::from_utf8(&bytes).map_err(Error::internal)?);
            if is_lossy {
                let message = format!("a value has a character that {} lacks", encoding.name());
                return Err(Error::new(SqlState::INVALID_ENCODING, message));
            }
            bytes = encoded.into_owned();
        }
        let compressed = match self.compression {
            Some(Compression::Gzip) => {
                let mut encoder =
                    flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(&bytes).and_then(|()| encoder.finish())
            }
            Some(Compression::Zstd) => {
                zstd::bulk::compress(&bytes, zstd::DEFAULT_COMPRESSION_LEVEL)
            }
            _ => Ok(bytes),
        };
        compressed.map_err(Error::internal)
    }
}

/// Of two members with one key, most readers of JSON silently keep the last.
fn check_keys(columns: &[Column]) -> Result<()> {
    let mut seen = FxHashSet::default();
    let Some((name, _)) = columns.iter().find(|(name, _)| !seen.insert(name)) else {
        return Ok(());
    };
    let message = format!("column \"{name}\" would be a key twice in each object");
    Err(Error::new(SqlState::DUPLICATE_COLUMN, message).with_hint("Name the columns with AS."))
}

/// The text form, except that a truth value is written out, so that readers can tell its type.
fn spell(array: &ArrayRef, row: usize, ty: DataType, text: &mut String) {
    text.clear();
    match value_at(array, row, ty) {
        Value::Int(truth) if ty == DataType::Boolean => {
            text.push_str(if truth == 0 { "false" } else { "true" })
        }
        value => text_form::write(&value, ty, text),
    }
}

/// A quick way to the text forms of numbers and dates. Says whether it was taken.
#[inline]
fn push_number(values: Values, row: usize, ty: DataType, out: &mut Vec<u8>) -> bool {
    (ty.is_numeric() || ty == DataType::Date) && text_form::push_quickly(values, row, ty, out)
}

fn push_json(value: &Value, ty: DataType, out: &mut Vec<u8>) {
    match (value, ty) {
        (Value::Null, _) => out.extend_from_slice(b"null"),
        (Value::Int(0), DataType::Boolean) => out.extend_from_slice(b"false"),
        (_, DataType::Boolean) => out.extend_from_slice(b"true"),
        (Value::Text(encoded), DataType::Array(element)) => {
            out.push(b'[');
            for (index, item) in array::values(encoded, element.ty()).enumerate() {
                out.extend((index > 0).then_some(b','));
                push_json(&item, element.ty(), out);
            }
            out.push(b']');
        }
        _ => match text_form::to_string(value, ty) {
            // NaN and the infinities end in a letter. Any other number's text form is also JSON's.
            text if ty.is_numeric() && text.ends_with(|it: char| it.is_ascii_digit()) => {
                out.extend(text.bytes())
            }
            text => serde_json::to_writer(out, &text).expect("writing to memory cannot fail"),
        },
    }
}
