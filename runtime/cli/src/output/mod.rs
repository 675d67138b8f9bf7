//! What goes to stdout: results in one of four formats, printed as their rows arrive.

mod cells;
mod csv;
mod json;
mod markdown;
mod screen;
mod table;

use std::io::{self, Write};

use arrow_array::StringArray;
use clap::ValueEnum;
use shardlift::{Column, DataType, Error};

pub use self::cells::{Batch, Cells};
use self::screen::Screen;
pub use self::table::Expansion;
use self::table::Table;
use crate::backend::{Audience, Batches};
use crate::messages;
use crate::monitor::Monitor;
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

/// A plan in JSON or HTML, which is of use only as it is.
struct Document;

impl Layout for Document {
    fn rows(&mut self, cells: &mut Cells, out: &mut Vec<u8>) {
        (0..cells.rows()).for_each(|row| lines(cells.get(row, 0).unwrap_or("NULL"), out));
    }
}

fn lines(text: &str, out: &mut Vec<u8>) {
    text.lines().for_each(|line| _ = writeln!(out, "{}", printable(&line.replace('\t', "    "))));
}

/// Why a result was not printed whole.
pub enum Failure {
    Statement(Error),
    Output(io::Error),
    /// Its reader has left the pager.
    Unwanted,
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
    pub format: Format,
    pub expansion: Expansion,
    pub screen: Screen,
    pub is_muted: bool,
    buffer: Vec<u8>,
    /// A result that an error cut short, which [`Printer::end`] ends.
    unfinished: Option<Box<dyn Layout>>,
    has_printed_rows: bool,
}

impl Audience for Printer {
    fn rows(&mut self, columns: &[Column], batches: Batches) -> Result<(), Failure> {
        let mut batches = batches.filter(|batch| !batch.as_ref().is_ok_and(|it| it.rows() == 0));
        // A query that fails before its first row prints no heading.
        let first = batches.next().transpose()?;
        let mut layout = self.begin(columns, first.as_ref().map_or(0, Batch::rows));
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
        self.flush()
    }

    fn status(&mut self, tag: &str) -> Result<(), Failure> {
        self.screen.monitor.end_bar();
        match self.format {
            _ if self.is_muted => {}
            Format::Table => writeln!(self.buffer, "{}", printable(tag))?,
            Format::Json => json::status(tag, &mut self.buffer),
            // A tag among the rows would be read as one of them.
            Format::Csv | Format::Markdown => messages::line(printable(tag)),
        }
        self.flush()
    }

    fn notice(&mut self, notice: &str) {
        self.screen.monitor.above_bar(|| messages::notice(notice));
    }
}

impl Printer {
    pub fn new(format: Format, monitor: Monitor, pages: bool) -> Self {
        Self {
            format,
            expansion: Expansion::Auto,
            screen: Screen::new(monitor, pages),
            is_muted: false,
            buffer: Vec::new(),
            unfinished: None,
            has_printed_rows: false,
        }
    }

    fn begin(&mut self, columns: &[Column], first_rows: usize) -> Box<dyn Layout> {
        let follows_another = std::mem::replace(&mut self.has_printed_rows, true);
        let is_plan = matches!(columns, [only] if only.name == "QUERY PLAN");
        let out = &mut self.buffer;
        match self.format {
            Format::Table if is_plan && first_rows == 1 => Box::new(Document),
            // Wrapping would break up the table inside it.
            Format::Table if is_plan => Box::new(Table::new(columns, None, Expansion::Off)),
            Format::Table => {
                let room = self.screen.size().map(|(_, width)| width);
                Box::new(Table::new(columns, room, self.expansion))
            }
            Format::Csv => Box::new(csv::Csv::new(columns, out)),
            Format::Json => Box::new(json::Json::new(columns, out)),
            Format::Markdown => Box::new(markdown::Markdown::new(columns, follows_another, out)),
        }
    }

    /// Ends the output of every statement, with its error if it failed.
    pub fn end(&mut self, error: Option<&Error>) -> io::Result<()> {
        match (self.unfinished.take(), error) {
            (Some(mut layout), _) => layout.end(error, &mut self.buffer),
            (None, Some(error)) if self.format == Format::Json => {
                json::error(error, &mut self.buffer)
            }
            (None, _) => {}
        }
        match self.flush() {
            Err(Failure::Output(error)) => Err(error),
            _ => self.screen.end(),
        }
    }

    /// Prints a plan or code: as it is, or in JSON as a result with a row for each line.
    pub fn listing(&mut self, text: &str) -> Result<(), Failure> {
        if self.format == Format::Json {
            let lines = StringArray::from_iter_values(text.lines());
            let batch = Batch::Text(vec![lines], text.lines().count());
            let column = Column::new("line", DataType::Text);
            return self.rows(&[column], &mut [Ok(batch)].into_iter());
        }
        lines(text, &mut self.buffer);
        self.flush()
    }

    fn flush(&mut self) -> Result<(), Failure> {
        let is_silent = self.is_muted || self.buffer.is_empty();
        let outcome = if is_silent { Ok(()) } else { self.screen.write(&self.buffer) };
        self.buffer.clear();
        outcome
    }
}
