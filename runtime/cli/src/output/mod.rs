//! What goes to stdout: results in one of four formats, printed as their rows arrive.

mod cells;
mod csv;
mod json;
mod markdown;
mod table;

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use clap::ValueEnum;
use shardlift::{Column, DataType, Error};

use self::cells::Cells;
use crate::messages;
use crate::printable::printable;

/// Enough that a small result takes one write, and wakes its reader once.
const FLUSH_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
    Markdown,
}

/// A format's way to write one result. Its constructor writes the heading.
trait Layout {
    fn rows(&mut self, cells: &mut Cells, out: &mut Vec<u8>);

    /// Follows the last row, or the `error` that cut the rows short.
    fn end(&mut self, _error: Option<&Error>, _out: &mut Vec<u8>) {}
}

/// Why a result was not printed whole.
pub enum Failure {
    Statement(Error),
    Output(io::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Statement(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

pub struct Printer {
    format: Format,
    buffer: Vec<u8>,
    /// A result that an error cut short, which [`Printer::error`] ends.
    unfinished: Option<Box<dyn Layout>>,
    has_printed_rows: bool,
    is_muted: bool,
}

impl Printer {
    pub fn new(format: Format) -> Self {
        let buffer = Vec::new();
        Self { format, buffer, unfinished: None, has_printed_rows: false, is_muted: false }
    }

    pub fn set_muted(&mut self, is_muted: bool) {
        self.is_muted = is_muted;
    }

    pub fn rows(
        &mut self,
        columns: &[Column],
        batches: impl Iterator<Item = shardlift::Result<RecordBatch>>,
    ) -> Result<(), Failure> {
        let mut batches = batches.filter(|batch| !batch.as_ref().is_ok_and(|b| b.num_rows() == 0));
        // A query that fails before its first row prints no heading.
        let first = batches.next().transpose()?;
        let mut layout = self.begin(columns);
        for batch in first.map(Ok).into_iter().chain(batches) {
            match batch {
                Ok(batch) => layout.rows(&mut Cells::new(columns, &batch), &mut self.buffer),
                Err(error) => {
                    self.unfinished = Some(layout);
                    return Err(error.into());
                }
            }
            if self.buffer.len() >= FLUSH_BYTES {
                self.flush()?;
            }
        }
        layout.end(None, &mut self.buffer);
        Ok(self.flush()?)
    }

    fn begin(&mut self, columns: &[Column]) -> Box<dyn Layout> {
        let follows_another = std::mem::replace(&mut self.has_printed_rows, true);
        let out = &mut self.buffer;
        match self.format {
            Format::Table => Box::new(table::Table::new(columns)),
            Format::Csv => Box::new(csv::Csv::new(columns, out)),
            Format::Json => Box::new(json::Json::new(columns, out)),
            Format::Markdown => Box::new(markdown::Markdown::new(columns, follows_another, out)),
        }
    }

    /// Prints the tag of a statement that returns no rows.
    pub fn status(&mut self, tag: &str) -> io::Result<()> {
        match self.format {
            _ if self.is_muted => {}
            Format::Table => writeln!(self.buffer, "{}", printable(tag))?,
            Format::Json => json::status(tag, &mut self.buffer),
            // A tag among the rows would be read as one of them.
            Format::Csv | Format::Markdown => messages::line(printable(tag)),
        }
        self.flush()
    }

    /// Ends the output of a statement that failed.
    pub fn error(&mut self, error: &Error) -> io::Result<()> {
        match self.unfinished.take() {
            Some(mut layout) => layout.end(Some(error), &mut self.buffer),
            None if self.format == Format::Json => json::error(error, &mut self.buffer),
            None => {}
        }
        self.flush()
    }

    /// Prints a plan or code: as it is, or in JSON as a result with a row for each line.
    pub fn listing(&mut self, text: &str) -> Result<(), Failure> {
        if self.format == Format::Json {
            let lines: ArrayRef = Arc::new(StringArray::from_iter_values(text.lines()));
            let batch = RecordBatch::try_from_iter([("line", lines)]).map_err(Error::internal);
            let column = Column { name: "line".to_owned(), ty: DataType::Text };
            return self.rows(&[column], [batch].into_iter());
        }
        for line in text.lines() {
            writeln!(self.buffer, "{}", printable(&line.replace('\t', "    ")))?;
        }
        Ok(self.flush()?)
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.is_muted {
            let mut stdout = io::stdout().lock();
            stdout.write_all(&self.buffer)?;
            stdout.flush()?;
        }
        self.buffer.clear();
        Ok(())
    }
}
