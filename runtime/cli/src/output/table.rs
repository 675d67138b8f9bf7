//! Aligned columns for a person to read, in the manner of psql. On a terminal, long text is
//! wrapped so that the table fits. Nothing is ever left out.

use std::io::Write;

use shardlift::{Column, DataType, Error, SqlState};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Cells, Layout};
use crate::printable::printable;

/// How much text is held back to find the columns' widths. After it, rows are printed page by
/// page, and a column widens if it must.
const PAGE_BYTES: usize = 4 << 20;

/// One huge cell must not pad every other row to its width.
const MAX_PADDED_WIDTH: usize = 200;

/// Text is not wrapped into less room than this.
const MIN_WRAPPED_WIDTH: usize = 12;

/// Ends a line of a cell that goes on below.
const GOES_ON: &str = "↩";

/// When each column of a row gets a line of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expansion {
    Off,
    On,
    /// If the table cannot be made to fit the terminal.
    Auto,
}

pub struct Table {
    columns: Vec<TableColumn>,
    /// The terminal's width.
    room: Option<usize>,
    expansion: Expansion,
    /// The cells not yet printed, row by row.
    page: Vec<String>,
    page_bytes: usize,
    rows: usize,
    has_heading: bool,
}

struct TableColumn {
    name: String,
    width: usize,
    is_numeric: bool,
    may_wrap: bool,
}

impl Table {
    pub fn new(columns: &[Column], room: Option<usize>, expansion: Expansion) -> Self {
        use DataType::{Array, Bytea, Char, Text, Varchar};
        let columns = columns.iter().map(|Column { name, ty, .. }| {
            let name = printable(name).into_owned();
            let may_wrap = matches!(ty, Text | Varchar(_) | Char(_) | Bytea | Array(_));
            TableColumn { width: name.width(), name, is_numeric: ty.is_numeric(), may_wrap }
        });
        let (columns, page) = (columns.collect(), Vec::new());
        Self { columns, room, expansion, page, page_bytes: 0, rows: 0, has_heading: false }
    }

    fn widths(&self, most: usize) -> Vec<usize> {
        let width = |it: &TableColumn| if it.may_wrap { it.width.min(most) } else { it.width };
        self.columns.iter().map(width).collect()
    }

    /// The most that a column of text may take, if the table can fit at all.
    fn wrapping_width(&self, room: usize) -> Option<usize> {
        let fits = |&most: &usize| self.widths(most).iter().map(|it| it + 3).sum::<usize>() <= room;
        (MIN_WRAPPED_WIDTH..=room.min(MAX_PADDED_WIDTH)).rev().find(fits)
    }

    fn print_page(&mut self, out: &mut Vec<u8>) {
        let is_first = !std::mem::replace(&mut self.has_heading, true);
        let most = self.room.map_or(Some(usize::MAX), |room| self.wrapping_width(room));
        if is_first && self.expansion == Expansion::Auto && most.is_none() && self.rows > 0 {
            self.expansion = Expansion::On;
        }
        let (page, most) = (std::mem::take(&mut self.page), most.unwrap_or(usize::MAX));
        let (rows, widths) = (page.chunks(self.columns.len().max(1)), self.widths(most));
        self.page_bytes = 0;
        if self.expansion == Expansion::On {
            let numbers = 1 + self.rows - rows.len()..;
            return rows.zip(numbers).for_each(|(row, number)| self.print_record(row, number, out));
        }
        if is_first {
            let names: Vec<_> = self.columns.iter().map(|column| column.name.clone()).collect();
            self.print_row(&names, &widths, most, out);
            let rules: Vec<_> = widths.iter().map(|width| "-".repeat(width + 2)).collect();
            _ = writeln!(out, "{}", rules.join("+"));
        }
        rows.for_each(|row| self.print_row(row, &widths, most, out));
    }

    fn print_row(&self, cells: &[String], widths: &[usize], most: usize, out: &mut Vec<u8>) {
        let mut rests: Vec<_> = cells.iter().map(String::as_str).collect();
        loop {
            for (index, (rest, column)) in rests.iter_mut().zip(&self.columns).enumerate() {
                let text = take_line(rest, if column.may_wrap { most } else { usize::MAX });
                let is_last = index + 1 == cells.len();
                let padding = widths[index].saturating_sub(text.width());
                let (left, right) = match column.is_numeric {
                    true => (padding, 0),
                    false if is_last && rest.is_empty() => (0, 0),
                    false => (0, padding),
                };
                out.extend_from_slice(if index == 0 { b" " } else { b"| " });
                out.resize(out.len() + left, b' ');
                out.extend_from_slice(text.as_bytes());
                out.resize(out.len() + right, b' ');
                let gap = if is_last { "" } else { " " };
                out.extend_from_slice(if rest.is_empty() { gap } else { GOES_ON }.as_bytes());
            }
            out.push(b'\n');
            if rests.iter().all(|rest| rest.is_empty()) {
                return;
            }
        }
    }

    fn print_record(&self, cells: &[String], number: usize, out: &mut Vec<u8>) {
        let names = self.columns.iter().map(|column| column.name.width()).max().unwrap_or(0);
        let left = |room: usize| room.saturating_sub(names + 4).max(MIN_WRAPPED_WIDTH);
        let most = self.room.map_or(usize::MAX, left);
        let values = self.columns.iter().map(|column| column.width).max().unwrap_or(0).min(most);
        let width = (names + 3 + values).min(MAX_PADDED_WIDTH);
        _ = writeln!(out, "{:-<width$}", format!("-[ RECORD {number} ]"));
        for (cell, column) in cells.iter().zip(&self.columns) {
            let (mut name, mut rest) = (column.name.as_str(), cell.as_str());
            loop {
                let (text, padding) =
                    (take_line(&mut rest, most), " ".repeat(names - name.width()));
                let end = if rest.is_empty() { "" } else { GOES_ON };
                _ = writeln!(out, "{name}{padding} | {text}{end}");
                if rest.is_empty() {
                    break;
                }
                name = "";
            }
        }
    }
}

/// Takes as much as fits in `width`, up to a blank if there is one in its second half.
fn take_line<'a>(rest: &mut &'a str, width: usize) -> &'a str {
    if rest.len() <= width {
        return std::mem::take(rest);
    }
    let mut used = 0;
    let overflow = rest.char_indices().find(|(_, c)| {
        used += c.width().unwrap_or(0);
        used > width
    });
    let end = overflow.map_or(rest.len(), |(end, _)| {
        rest[..end].rfind(' ').filter(|&blank| blank >= end / 2).map_or(end, |blank| blank + 1)
    });
    let (line, after) = rest.split_at(end);
    *rest = after;
    line
}

impl Layout for Table {
    fn rows(&mut self, cells: &mut Cells, out: &mut Vec<u8>) {
        for row in 0..cells.rows() {
            for (index, column) in self.columns.iter_mut().enumerate() {
                let text = printable(cells.get(row, index).unwrap_or("NULL")).into_owned();
                column.width = column.width.max(text.width().min(MAX_PADDED_WIDTH));
                self.page_bytes += text.len() + size_of::<String>();
                self.page.push(text);
            }
        }
        self.rows += cells.rows();
        if self.page_bytes >= PAGE_BYTES {
            self.print_page(out);
        }
    }

    fn end(&mut self, error: Option<&Error>, out: &mut Vec<u8>) {
        // Whoever has cancelled a query wants no more of its rows.
        if error.is_none_or(|error| error.code() != SqlState::CANCELED) {
            self.print_page(out);
        }
        // A count would pass the rows off as the whole result.
        if error.is_none() {
            let noun = if self.rows == 1 { "row" } else { "rows" };
            _ = write!(out, "({} {noun})\n\n", self.rows);
        }
    }
}
