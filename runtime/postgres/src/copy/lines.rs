//! Rows in COPY's text and CSV formats, byte for byte as PostgreSQL writes them.

use shardlift::{Column, Error, FileOption, Result, SqlState};

use crate::cells::Cells;

pub struct Dialect {
    delimiter: u8,
    null: String,
    /// With the character that escapes it. Without one, backslashes escape.
    quote: Option<(u8, u8)>,
    pub has_header: bool,
    is_always_quoted: Vec<bool>,
    /// The bytes that a field cannot hold as they are.
    is_special: [bool; 256],
}

fn invalid(message: String) -> Error {
    Error::new(SqlState::INVALID_PARAMETER, message)
}

fn single(FileOption { name, values }: &FileOption) -> Result<&str> {
    match &values[..] {
        [value] => Ok(value),
        _ => Err(invalid(format!("option \"{name}\" takes one value"))),
    }
}

fn character(option: &FileOption) -> Result<u8> {
    match single(option)?.as_bytes() {
        &[byte] if byte != b'\n' && byte != b'\r' => Ok(byte),
        _ => Err(invalid(format!("option \"{}\" takes one ASCII character", option.name))),
    }
}

fn is_any(option: &FileOption, words: &[&str]) -> bool {
    single(option).is_ok_and(|value| words.iter().any(|word| word.eq_ignore_ascii_case(value)))
}

pub fn is_csv(options: &[FileOption]) -> bool {
    options.iter().any(|option| option.name == "format" && is_any(option, &["csv"]))
}

impl Dialect {
    pub fn new(options: &[FileOption], columns: &[Column]) -> Result<Self> {
        let is_csv = is_csv(options);
        let (mut delimiter, mut null) = if is_csv { (b',', "") } else { (b'\t', "\\N") };
        let (mut quote, mut escape, mut has_header, mut forced) = (b'"', None, false, &[][..]);
        for option in options {
            match &*option.name {
                "format" if is_any(option, &["csv", "text"]) => {}
                "encoding" if is_any(option, &["utf8", "utf-8"]) => {}
                "header" if is_any(option, &["false", "off", "0"]) => {}
                "header" if option.values.is_empty() || is_any(option, &["true", "on", "1"]) => {
                    has_header = true;
                }
                "delimiter" => delimiter = character(option)?,
                "null" => null = single(option)?,
                "quote" if is_csv => quote = character(option)?,
                "escape" if is_csv => escape = Some(character(option)?),
                "force_quote" if is_csv => forced = &option.values,
                name => {
                    let option = [name, &option.values.join(", ")].join(" ");
                    let what = format_args!("\"{}\" in this COPY TO STDOUT", option.trim_end());
                    return Err(Error::unsupported(what));
                }
            }
        }
        let is_named = |name: &String, column: &Column| name == "*" || *name == column.name;
        if let Some(name) = forced.iter().find(|it| !columns.iter().any(|of| is_named(it, of))) {
            let message = format!("column \"{name}\", which an option names, does not exist");
            return Err(Error::new(SqlState::UNDEFINED_COLUMN, message));
        }
        let mut is_special = [false; 256];
        let own: &[u8] = if is_csv { &[quote] } else { b"\\\t\x08\x0b\x0c" };
        own.iter()
            .chain(&[delimiter, b'\n', b'\r'])
            .for_each(|&it| is_special[usize::from(it)] = true);
        let is_escape = matches!(delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9' | b'N');
        if if is_csv { delimiter == quote } else { is_escape }
            || null.bytes().any(|it| is_special[usize::from(it)] && (is_csv || it != b'\\'))
        {
            return Err(invalid("the delimiter, the quote and the NULL text are ambiguous".into()));
        }
        let is_forced = |column| forced.iter().any(|name| is_named(name, column));
        Ok(Self {
            delimiter,
            null: null.to_owned(),
            quote: is_csv.then_some((quote, escape.unwrap_or(quote))),
            has_header,
            is_always_quoted: columns.iter().map(is_forced).collect(),
            is_special,
        })
    }

    pub fn push_header(&self, columns: &[Column], out: &mut Vec<u8>) {
        for (index, column) in columns.iter().enumerate() {
            out.extend((index > 0).then_some(self.delimiter));
            self.push_field(false, out, |out| out.extend_from_slice(column.name.as_bytes()));
        }
        out.push(b'\n');
    }

    pub fn push_row(&self, columns: &[Cells], row: usize, out: &mut Vec<u8>) {
        for (index, (cells, &is_quoted)) in columns.iter().zip(&self.is_always_quoted).enumerate() {
            out.extend((index > 0).then_some(self.delimiter));
            match cells.is_null(row) {
                true => self.push_null(out),
                false => self.push_field(is_quoted, out, |out| cells.push_text(row, out)),
            }
        }
        out.push(b'\n');
    }

    /// Appends what `write` does, and then quotes or escapes it in the few cases that need that.
    #[inline]
    pub fn push_field(&self, is_quoted: bool, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        let start = out.len();
        write(out);
        let field = &out[start..];
        let is_special = |byte: u8| self.is_special[usize::from(byte)];
        let has_special = field.iter().fold(false, |any, &byte| any | is_special(byte));
        // Alone on a line it would end the data.
        let is_marker = || field == b"\\." && self.is_always_quoted.len() == 1;
        match self.quote {
            Some((quote, escape))
                if is_quoted || has_special || field == self.null.as_bytes() || is_marker() =>
            {
                let field = out.split_off(start);
                out.push(quote);
                for byte in field {
                    out.extend((byte == quote || byte == escape).then_some(escape));
                    out.push(byte);
                }
                out.push(quote);
            }
            None if has_special => {
                for byte in out.split_off(start) {
                    out.extend(is_special(byte).then_some(b'\\'));
                    out.push(if (8..=13).contains(&byte) {
                        b"btnvfr"[usize::from(byte - 8)]
                    } else {
                        byte
                    });
                }
            }
            _ => {}
        }
    }

    /// Appends the text for NULL.
    pub fn push_null(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.null.as_bytes());
    }
}
