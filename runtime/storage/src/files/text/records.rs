//! Splits delimited text into records and fields. The library reads every record in which anything
//! is escaped. The others, which are nearly all, are only cut at their delimiters.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use super::delimited::Dialect;
use super::marks::Marks;

/// A part of [the output](Records::into_output).
#[derive(Clone, Copy)]
pub struct Field {
    pub start: usize,
    pub end: usize,
    pub is_quoted: bool,
}

/// Reads text that ends with a line break.
pub struct Records<'a> {
    dialect: &'a Dialect,
    reader: Reader,
    marks: Marks<'a>,
    input: &'a [u8],
    pub read: usize,
    /// A copy of the input, and then the fields that the library has read.
    output: Vec<u8>,
    written: usize,
}

impl<'a> Records<'a> {
    pub fn new(dialect: &'a Dialect, input: &'a [u8]) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(dialect.delimiter).escape(dialect.escape);
        builder.quoting(dialect.quote.is_some()).quote(dialect.quote.unwrap_or(b'"'));
        let mut reader = builder.build();
        // The library would take a first U+FEFF for a byte order mark, here in mid-file.
        reader.read_field(b"\n", &mut [0]);
        let special = dialect.quote.or(dialect.backslashes.then_some(b'\\')).unwrap_or(b'\n');
        let marks = Marks::new(input, [dialect.delimiter, b'\n', b'\r', special]);
        Self {
            dialect,
            reader,
            marks,
            input,
            read: 0,
            output: input.to_vec(),
            written: input.len(),
        }
    }

    pub fn into_output(mut self) -> Vec<u8> {
        self.output.truncate(self.written);
        self.output
    }

    /// Reads the next record, if there is one. An empty line is one empty field.
    #[inline]
    pub fn next(&mut self, fields: &mut Vec<Field>) -> bool {
        fields.clear();
        if self.read == self.input.len() {
            return false;
        }
        if self.plain_record(fields).is_none() {
            fields.clear();
            self.output.resize(2 * self.input.len() + 1, 0);
            while self.field(fields) {}
            self.marks.seek(self.read);
        }
        if self.input[self.read - 1..].starts_with(b"\r\n") {
            self.read += 1;
            self.marks.next();
        }
        true
    }

    /// `None` unless each field is what stands between its delimiters, or between its two quotes.
    #[inline(always)]
    fn plain_record(&mut self, fields: &mut Vec<Field>) -> Option<()> {
        let (dialect, input, marks, mut start) =
            (self.dialect, self.input, &mut self.marks, self.read);
        loop {
            let mut end = marks.next()?;
            if dialect.ends_field(input[end]) {
                let mut field = Field { start, end, is_quoted: false };
                while field.start < field.end && dialect.is_blank(input[field.start]) {
                    field.start += 1;
                }
                while field.start < field.end && dialect.is_blank(input[field.end - 1]) {
                    field.end -= 1;
                }
                fields.push(field);
            } else {
                let quote = dialect.quote.filter(|_| end == start && dialect.escape.is_none())?;
                let closed = marks.find(|&at| input[at] == quote)?;
                end = marks.next().filter(|&at| at == closed + 1 && input[at] != quote)?;
                fields.push(Field { start: start + 1, end: closed, is_quoted: true });
            }
            start = end + 1;
            if input[end] != dialect.delimiter {
                self.read = start;
                return Some(());
            }
        }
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
    pub fn is_null(&self, field: Field) -> bool {
        let length = field.end - field.start;
        self.dialect.nulls.iter().any(|it| it.len() == length && it.as_bytes() == self.bytes(field))
    }

    /// Replaces the sequences that start with a backslash.
    pub fn unescape(&mut self, field: &mut Field) {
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

impl Field {
    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }
}

#[test]
fn cutting_at_delimiters_agrees_with_the_library() {
    use rand::{Rng, SeedableRng};
    let pieces = ["a", "bc", "é", " ", ",", ",", "\n", "\r\n", "\"", "\"\"", ",\"x, \n\",", "\\"];
    let mut compared = 0;
    for seed in 0..150 {
        let random = &mut rand::rngs::SmallRng::seed_from_u64(seed);
        let mut text: String =
            (0..200).map(|_| pieces[random.random_range(0..pieces.len())]).collect();
        text.push('\n');
        let (quote, trim, nulls) = ((seed % 3 > 0).then_some(b'"'), seed % 2 == 0, Vec::new());
        let dialect = Dialect {
            delimiter: b',',
            quote,
            escape: None,
            backslashes: seed % 3 == 0,
            trim,
            nulls,
        };
        let shown = |records: &Records, fields: &[Field]| {
            Vec::from_iter(fields.iter().map(|&it| (records.bytes(it).to_vec(), it.is_quoted)))
        };
        let (mut records, mut fields, mut start) =
            (Records::new(&dialect, text.as_bytes()), Vec::new(), 0);
        while records.next(&mut fields) {
            let rest = &text.as_bytes()[std::mem::replace(&mut start, records.read)..];
            // The library passes over empty lines.
            if fields.len() > 1 {
                let (mut library, mut expected) = (Records::new(&dialect, rest), Vec::new());
                library.output.resize(2 * rest.len() + 1, 0);
                while library.field(&mut expected) {}
                assert_eq!(shown(&records, &fields), shown(&library, &expected), "seed {seed}");
                compared += 1;
            }
        }
    }
    assert!(compared > 1000);
}
